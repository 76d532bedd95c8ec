"""History in, messages for the model out. Each entry is translated once, so a step costs the same at any length."""

import itertools
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from vibe.core.conversation import INTERRUPTED, Conversation
from vibe.core.messages import AssistantMessage, ModelMessage, ToolMessage, UserMessage
from vibe.protocol.content import Block, Image, Resource, Text, text_of
from vibe.protocol.entries import Checkpoint, Effect, Entry, Message, Reasoning
from vibe.protocol.objects import Usage

BYTES_PER_TOKEN = 3.5
IMAGE_TOKENS = 1500
MASKED = "[Old output, removed to save room. search_history can find it.]"
_UPDATE = "This replaces what you were told about "
IMAGE_REMOVED = Text("[An image was here. The provider refused it.]")


def text_tokens(text: str) -> int:
    return int(len(text.encode(errors="replace")) / BYTES_PER_TOKEN)


def tokens_of(messages: Iterable[ModelMessage]) -> int:
    """An estimate, which the provider's own count corrects after each reply."""
    total = 0
    for message in messages:
        match message:
            case UserMessage(content):
                total += sum(text_tokens(part.text) if isinstance(part, Text) else IMAGE_TOKENS for part in content)
            case AssistantMessage(text, reasoning, calls):
                total += text_tokens(text + reasoning) + sum(10 + text_tokens(call.arguments) for call in calls)
            case ToolMessage():
                total += text_tokens(message.text) + IMAGE_TOKENS * len(message.images)
        total += 8
    return total


def masked(message: ModelMessage) -> ModelMessage:
    if isinstance(message, ToolMessage) and (
        len(message.text) > len(message.lasting) + 2 * len(MASKED) or message.images
    ):
        return replace(message, text=f"{MASKED}\n{message.lasting}".strip(), images=())
    return message


def clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters left out to save room]\n{text[-limit // 2 :]}"


def clipped(message: ModelMessage, limit: int) -> ModelMessage:
    """Shorten what tools and the model wrote. What the user wrote stays whole."""
    match message:
        case ToolMessage() if tokens_of([message]) * BYTES_PER_TOKEN > limit:
            return replace(message, text=clip(message.text, limit), images=())
        case AssistantMessage() if tokens_of([message]) * BYTES_PER_TOKEN > limit:
            calls = tuple(
                call if len(call.arguments) <= limit else replace(call, arguments="{}") for call in message.calls
            )
            return AssistantMessage(clip(message.text, limit), clip(message.reasoning, limit), calls)
    return message


def _without_images(message: ModelMessage) -> ModelMessage:
    match message:
        case UserMessage(content) if any(isinstance(part, Image) for part in content):
            return UserMessage(tuple(IMAGE_REMOVED if isinstance(part, Image) else part for part in content))
        case ToolMessage() if message.images:
            return replace(message, text=f"{message.text}\n{IMAGE_REMOVED.text}", images=())
    return message


def _part(block: Block) -> Text | Image:
    if not isinstance(block, Resource):
        return block
    uri, text = block.resource.uri, block.resource.text
    return Text(f"[See {uri}]" if text is None else f'<attachment uri="{uri}">\n{text}\n</attachment>')


def update_on(topic: str, text: str) -> str:
    return f"{_UPDATE}{topic}:\n{text}"


def as_data(text: str, source: str) -> str:
    source = source.replace('"', "'").replace("\n", " ")
    return f'<data from="{source}">\n{text.replace("</data>", "</ data>")}\n</data>'


def result_text(effect: Effect) -> str:
    text = effect.state.output_text if effect.state.settled else INTERRUPTED
    text = text if effect.state.untrusted is None else as_data(text, effect.state.untrusted)
    return "\n\n".join(filter(None, [text or "(no output)", *effect.state.notes, effect.state.instructions]))


class Context:
    """`sources[i]` is the id of the entry that `messages[i]` came from, which is how a checkpoint names a place."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._folded = 0
        self.messages: list[ModelMessage] = []
        self.sources: list[str] = []
        self.prompts: dict[str, str] = {}
        # Nested AGENTS.md files, by heading.
        self.instructions: dict[str, str] = {}
        self.updates: dict[str, str] = {}
        self.size = 0
        self.prefix_size = 0
        self.shortened = False
        # A window that only the provider's refusal revealed.
        self.ceiling: int | None = None
        self._correction = 0

    @property
    def tokens(self) -> int:
        return max(self.prefix_size + self.size + self._correction, 0)

    def calibrate(self, usage: Usage, reply: AssistantMessage) -> None:
        if usage.input_tokens:
            counted = usage.input_tokens + usage.output_tokens
            self._correction = counted - self.prefix_size - self.size - tokens_of([reply])

    def catch_up(self) -> None:
        conversation = self._conversation
        fresh = conversation.entries[self._folded - conversation.shed_count :]
        self._folded += len(fresh)
        visible = [entry for entry in fresh if _reaches_model(entry)]
        for reply_id, group in itertools.groupby(visible, lambda entry: entry.reply_id):
            if reply_id:
                self._fold_reply(list(group))
            else:
                for entry in group:
                    self._fold(entry)

    def _append(self, source: Entry, message: ModelMessage) -> None:
        self.sources.append(source.id)
        self.messages.append(message)
        self.size += tokens_of([message])

    def _fold_reply(self, entries: Sequence[Entry]) -> None:
        made = [(entry, entry.call) for entry in entries if isinstance(entry, Effect) and entry.call]
        text = "".join(text_of(entry.content) for entry in entries if isinstance(entry, Message))
        reasoning = "".join(entry.text for entry in entries if isinstance(entry, Reasoning))
        replay = self._conversation.replays.get(entries[0].reply_id)
        self._append(entries[0], AssistantMessage(text, reasoning, tuple(call for _, call in made), replay))
        for effect, call in made:
            state, text = effect.state, result_text(effect)
            failed, lasting = state.status != "completed", text if effect.detail.kind == "skill" else state.instructions
            self._append(effect, ToolMessage(call.id, call.name, text, tuple(state.images), failed, lasting))
            if state.instructions:
                self.instructions[state.instructions.partition("\n")[0]] = state.instructions

    def _fold(self, entry: Entry) -> None:
        match entry:
            case Message(role="assistant"):
                self._append(entry, AssistantMessage(text_of(entry.content)))
            case Message():
                self._append(entry, UserMessage(tuple(map(_part, entry.content))))
                text = text_of(entry.content)
                if entry.source != "harness":
                    self.prompts[entry.id] = text
                elif text.startswith(_UPDATE):
                    topic, _, text = text.removeprefix(_UPDATE).partition(":\n")
                    self.updates[topic] = text
            case Effect():
                ran = f"I ran this command myself:\n$ {entry.detail.display.message}\n{result_text(entry)}"
                self._append(entry, UserMessage((Text(ran),)))
            case Checkpoint():
                self._shorten(entry)
                self.size = tokens_of(self.messages)

    def _shorten(self, checkpoint: Checkpoint) -> None:
        details = checkpoint.details
        kept = self.sources.index(details["keptFrom"]) if details.get("keptFrom") in self.sources else len(self.sources)
        if checkpoint.kind == "images_removed":
            self.messages = [_without_images(message) for message in self.messages]
        elif checkpoint.kind == "mask":
            self.messages[:kept] = map(masked, self.messages[:kept])
            self.shortened = True
        elif checkpoint.kind == "compaction":
            tail = [clipped(message, details["clip"]) for message in self.messages[kept:]]
            self.messages = [UserMessage((Text(details["handover"]),)), *tail]
            self.sources[:kept] = [checkpoint.id]
            self.shortened, self._correction = True, 0
            self.updates = dict.fromkeys(self.updates, "(forgotten)")


def _reaches_model(entry: Entry) -> bool:
    if isinstance(entry, Message | Reasoning):
        discarded = entry.outcome is not None and entry.outcome.type == "discarded"
        return entry.generation_status == "completed" and not discarded
    if isinstance(entry, Effect):
        # A call that belongs to no reply is a skill's inline command, whose output is in the skill's text.
        return entry.call is None or entry.reply_id is not None
    return isinstance(entry, Checkpoint)
