"""Making room in the model's window: first by masking old tool output, then by a summary."""

from typing import Literal

from vibe.core.agent import Agent
from vibe.core.context import BYTES_PER_TOKEN, clip, clipped, masked, text_tokens, tokens_of
from vibe.core.draft import Silent
from vibe.core.hooks.events import AfterCompaction, BeforeCompaction, SessionStart
from vibe.core.messages import AssistantMessage, ModelMessage, Request, ToolMessage, UserMessage
from vibe.core.models.errors import ContextOverflow, ModelError, NoAnswer
from vibe.core.models.model import Model
from vibe.core.prompts.library import prompt_text
from vibe.protocol.content import Text
from vibe.protocol.entries import Checkpoint
from vibe.protocol.errors import VibeError
from vibe.protocol.events import Waiting

LEAST_ROOM = 1200
# Masking costs the provider's cache, so it is done only when it brings the context down to this share.
MASK_TARGET = 0.65
SUMMARY_ATTEMPTS = 3
NO_SUMMARY = "The model gave no summary, so a list of the latest steps stands in."


async def make_room(agent: Agent, overflow: ContextOverflow | None) -> None:
    context = agent.context
    if overflow:
        _learn_window(agent, overflow)
    threshold = min(agent.compaction_threshold, agent.capacity) if overflow else agent.compaction_threshold
    room = _room(agent, threshold)
    start = _tail_start(agent, room // 4)
    saved = tokens_of(context.messages[:start]) - tokens_of(map(masked, context.messages[:start]))
    enough = context.tokens - saved <= MASK_TARGET * threshold and saved >= context.size // 4
    if saved and enough:
        details = {"keptFrom": context.sources[start]}
        agent.conversation.add(Checkpoint("mask", "Old tool output was set aside to save room.", details))
    elif overflow or (len(context.messages) > 1 and context.tokens > context.prefix_size + room):
        await compact(agent, "auto", threshold=threshold, needed=overflow is not None)


async def compact(
    agent: Agent,
    trigger: Literal["manual", "auto"],
    guidance: str = "",
    *,
    threshold: float | None = None,
    needed: bool = False,
) -> str:
    """Put a summary in place of all but the latest messages, and return it."""
    context, hooks = agent.context, agent.extensions.hooks
    outcome = await hooks.fire(BeforeCompaction(trigger, guidance))
    if outcome.verdict in ("deny", "halt") and not needed:
        if trigger == "manual":
            raise VibeError("compaction_failed", f"A hook refused the compaction. {outcome.reason}")
        return ""
    room = _room(agent, threshold or min(agent.compaction_threshold, agent.capacity))
    start = len(context.messages) if trigger == "manual" else _tail_start(agent, room // 5) or _tail_start(agent, 0)
    agent.conversation.emit(Waiting("compaction"))
    try:
        summary = await _summary(agent, agent.redactor.text("\n\n".join([guidance, *outcome.context])), room // 5)
    except ModelError as error:
        if trigger == "manual" and not isinstance(error, ContextOverflow):
            raise VibeError("compaction_failed", error.message) from None
        if not (needed or isinstance(error, ContextOverflow | NoAnswer)):
            # An outage passes, whereas a history that was given up stays lost.
            agent.warn(f"The summary is put off. {error.message}")
            return ""
        agent.warn(f"{NO_SUMMARY} {error.message}")
        summary = ""
    summary = clip(summary or _list_of_steps(context.messages[:start]), int(room / 4 * BYTES_PER_TOKEN))
    tail = context.messages[start:]
    details = {
        "summary": summary,
        "handover": _handover(agent, summary, start, room // 5),
        "keptFrom": context.sources[start] if tail else None,
        "clip": _fitting_clip(tail, room // 2),
    }
    checkpoint = agent.conversation.add(Checkpoint("compaction", "The conversation was summarised.", details))
    context.catch_up()
    ids = [entry.id for entry in agent.conversation.entries]
    agent.conversation.shed(ids.index(details["keptFrom"] if details["keptFrom"] in ids else checkpoint.id))
    for event in (AfterCompaction(trigger, summary), SessionStart("compact")):
        agent.tell(*(await hooks.fire(event)).context)
    return summary


def _room(agent: Agent, threshold: float) -> int:
    """The tokens that messages may take."""
    return max(int(threshold) - agent.context.prefix_size, LEAST_ROOM)


def _learn_window(agent: Agent, overflow: ContextOverflow) -> None:
    """Take the provider's word for its window. Failing that, or if that did not help, assume less than was sent."""
    context = agent.context
    if overflow.window and overflow.window < (context.ceiling or overflow.window + 1):
        context.ceiling = overflow.window
    else:
        assumed = max(int(0.85 * (context.prefix_size + context.size)), context.prefix_size + 2 * LEAST_ROOM)
        context.ceiling = min(assumed, agent.window)


def _tail_start(agent: Agent, allowance: int) -> int:
    """Where the messages to keep begin: never between a call and its result, nor after something unread."""
    context = agent.context
    start, size = len(context.messages), 0
    holds_latest = False
    for index in reversed(range(start)):
        message = context.messages[index]
        size += tokens_of([message])
        if holds_latest and size > allowance:
            break
        if not isinstance(message, ToolMessage):
            start = index
            holds_latest |= isinstance(message, AssistantMessage) or context.sources[index] in context.prompts
    return start


def _fitting_clip(messages: list[ModelMessage], allowance: int) -> int:
    """The most characters that each message may keep, for all of them to fit."""
    limit = int(allowance * BYTES_PER_TOKEN)
    while limit > 200 and tokens_of(clipped(message, limit) for message in messages) > allowance:
        limit = limit * 2 // 3
    return limit


async def _summary(agent: Agent, guidance: str, length: int) -> str:
    """The request is the conversation's own with one message more, so the provider's cache serves most of it."""
    settings, config, context = agent.settings, agent.settings.config, agent.context
    model = agent.model
    if config.compaction_model or config.compaction_thinking:
        from msgspec.structs import replace

        chosen = config.compaction_model or settings.model
        chosen = replace(chosen, thinking=config.compaction_thinking or chosen.thinking)
        model = Model(settings, agent.conversation.info.id, chosen)
        await model.prepare()
    words = min(length * 2 // 3, 1500)
    prompt = f"{prompt_text(settings, config.compaction_prompt_id)}\nUse at most {words} words.\n\n{guidance}".strip()
    window = min(agent.window, model.window)
    output_limit = min(config.compaction_max_output_tokens, max(window // 8, 256))
    allowance = window - context.prefix_size - text_tokens(prompt) - output_limit
    for attempt in range(1, SUMMARY_ATTEMPTS + 1):
        messages = [*_within(context.messages, allowance), UserMessage((Text(prompt),))]
        request = Request(agent.conversation.system or "", messages, agent.toolbox.specs(), output_limit)
        try:
            reply = await agent.reply(model, request, Silent(agent))
        except ModelError as error:
            agent.count_failure(model, error)
            if attempt == SUMMARY_ATTEMPTS or not isinstance(error, ContextOverflow):
                raise
            allowance = min(allowance, tokens_of(messages)) // 2
        else:
            agent.count(model, reply)
            if reply.message.calls or not reply.message.text.strip():
                agent.warn(NO_SUMMARY)
                return ""
            return agent.redactor.text(reply.message.text.strip())
    return ""


def _within(messages: list[ModelMessage], allowance: int) -> list[ModelMessage]:
    """Give up old tool output, then the middle of long messages, then old messages, until the rest fits."""
    fitted, size = list(messages), tokens_of(messages)
    for shorten in (masked, lambda message: clipped(message, max(allowance // 2, 200))):
        for index, message in enumerate(fitted):
            if size <= allowance:
                return fitted
            fitted[index] = shorten(message)
            size += tokens_of([fitted[index]]) - tokens_of([message])
    # The first message is the task or the last summary, so it goes last.
    first = 1 if tokens_of(fitted[:1]) < allowance // 2 else 0
    end = first
    while end < len(fitted) and (size > allowance or isinstance(fitted[end], ToolMessage)):
        size -= tokens_of([fitted[end]])
        end += 1
    return fitted[:first] + fitted[end:]


def _list_of_steps(messages: list[ModelMessage]) -> str:
    lines = []
    for message in messages:
        if isinstance(message, AssistantMessage):
            lines += [f"- You said: {clip(message.text, 300)}"] if message.text else []
            lines += [f"- You called {call.name} {clip(call.arguments, 150)}" for call in message.calls]
    return "\n".join(["The latest steps:", *lines[-60:]])


def _handover(agent: Agent, summary: str, start: int, allowance: int) -> str:
    """What the model reads in place of the history. Nothing but the summary depends on the model's care."""
    context = agent.context
    kept = set(context.sources[start:])
    quoted: list[str] = []
    for age, (entry_id, prompt) in enumerate(reversed(context.prompts.items())):
        if entry_id not in kept and (age == 0 or text_tokens(prompt) <= allowance):
            quoted.insert(0, f"<message>\n{prompt}\n</message>")
            allowance -= text_tokens(prompt) + 8
    todos = [f"- [{todo.status}] {todo.id}: {todo.content}" for todo in agent.todos]
    sections = {
        "Earlier messages were summarised to save room; search_history can still find them. The summary:": [summary],
        "Instructions that still hold:": list(context.instructions.values()),
        "Your todo list:": todos,
        "The user's messages, word for word, the latest last:": quoted,
    }
    return "\n\n".join("\n".join([heading, *lines]) for heading, lines in sections.items() if lines)
