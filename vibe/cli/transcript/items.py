"""A history entry as an item of the transcript."""

from urllib.parse import unquote

from vibe.cli.text.figures import duration
from vibe.cli.text.lines import Line, Span, indented, plain
from vibe.cli.text.markdown import Block, Markdown
from vibe.cli.transcript.document import Item
from vibe.cli.transcript.effects import (
    QUIET_KINDS,
    command_of,
    diff_of,
    effect_blocks,
    folded,
    output_blocks,
    unwrapped,
)
from vibe.protocol.content import Image, Resource, text_of
from vibe.protocol.entries import Checkpoint, Effect, Entry, Message, Notice, Outcome, Reasoning

GAP = Block(list)
PROMPT_LINES = 12
JOB_LINES = 3
NOTICE_MARKS = {"info": ("· ", "muted"), "warning": ("! ", "warn"), "error": ("✗ ", "bad")}


def typed_text(message: Message) -> str:
    return message.user_display_content or text_of(message.content)


def is_typed(entry: Entry) -> bool:
    return isinstance(entry, Message) and entry.role == "user" and entry.source != "harness"


def notice_lines(message: str, level: str = "info") -> list[Line]:
    mark, role = NOTICE_MARKS[level]
    return indented(plain(message, role), Span(mark, role))


def _is_quiet(entry: Entry | None) -> bool:
    return isinstance(entry, Effect) and entry.detail.kind in QUIET_KINDS


def _is_discarded(entry: Entry) -> bool:
    return isinstance(entry, Message) and entry.outcome == Outcome("discarded")


class EntryItem(Item):
    def __init__(self, entry: Entry, previous: Entry | None, *, opened: bool, width: int) -> None:
        self.entry = entry
        self._width = width
        self._retried = False
        self._opened = opened
        self._spaced = not (_is_quiet(entry) and _is_quiet(previous))
        self._markdown: Markdown | None = None
        self._blocks: list[Block] | None = None

    def update(self, entry: Entry) -> None:
        self.entry, self._blocks = entry, None

    def resize(self, width: int) -> None:
        self._width, self._markdown, self._blocks = width, None, None

    def precede(self, entry: Entry) -> None:
        """A reply that was cut short goes once a retry says it again."""
        if _is_discarded(self.entry) and self.entry.turn_id == entry.turn_id and isinstance(entry, Message | Reasoning):
            self._retried, self._blocks = True, None

    def fold(self, *, opened: bool | None = None) -> None:
        self._opened, self._blocks = not self._opened if opened is None else opened, None

    def unfolded(self) -> Item:
        return self if self._retried else EntryItem(self.entry, None, opened=True, width=self._width)

    def reveal(self, word: str) -> bool:
        match self.entry:
            case Message() as message:
                text = typed_text(message)
            case Reasoning(text=text) | Notice(message=text) | Checkpoint(message=text):
                pass
            case Effect(detail=detail, state=state) as effect:
                text = f"{detail.display.message} {command_of(detail) or ''} {diff_of(effect) or state.output_text}"
            case _:
                return False
        if found := word in text.lower():
            self.fold(opened=True)
        return found

    def blocks(self) -> list[Block]:
        if self._blocks is None:
            blocks = [] if self._retried else self._make()
            self._blocks = [GAP, *blocks] if blocks and self._spaced else blocks
        return self._blocks

    def _make(self) -> list[Block]:
        match self.entry:
            case Message(role="assistant") as message:
                return self._answer(message)
            case Message() as message if is_typed(message):
                return [Block(lambda: self._prompt(message))]
            case Message() as message:
                return self._news(message)
            case Reasoning() as reasoning if reasoning.text.strip():
                return self._thought(reasoning)
            case Effect() as effect:
                return effect_blocks(effect, opened=self._opened or effect.call is None)
            case Notice(message=text, level=level):
                return [Block(lambda: notice_lines(text, level))]
            case Checkpoint(message=text):
                return [Block(lambda: notice_lines(text))]
        return []

    def _answer(self, message: Message) -> list[Block]:
        self._markdown = self._markdown or Markdown("  ", width=self._width)
        blocks = self._markdown.blocks(text_of(message.content))
        cut = Block(lambda: indented(plain("… cut short, and not kept for the model", "muted"), Span("  ")))
        return [*blocks, cut] if blocks and _is_discarded(message) else blocks

    def _prompt(self, message: Message) -> list[Line]:
        lines = plain(typed_text(message))
        lines = lines if self._opened else folded(lines, PROMPT_LINES)
        for block in message.content:
            if isinstance(block, Image):
                lines += plain(f"+ {block.attachment.alias or 'image'}", "muted")
            elif isinstance(block, Resource):
                lines += plain(f"+ {unquote(block.resource.uri.rpartition('/')[2])}", "muted")
        for line in lines:
            line.fill = "prompt"
        return indented(lines, Span("› ", "heading"))

    def _news(self, message: Message) -> list[Block]:
        """A job's end is shown, as it sets the agent to work unasked. Other news is only for the model."""
        source, report = unwrapped(text_of(message.content))
        if source != "job":
            return []
        title, _, output = report.partition("\n")
        return [Block(lambda: notice_lines(title)), *output_blocks(output, None if self._opened else JOB_LINES)]

    def _thought(self, reasoning: Reasoning) -> list[Block]:
        seconds = (reasoning.updated_at - reasoning.created_at) / 1000
        running = reasoning.generation_status == "in_progress"
        title = "Thinking" if running else f"Thought for {duration(seconds)}" if seconds >= 1 else "Thought"
        heading = Line(Span(title, "muted italic")).behind(Span("▾ " if self._opened else "▸ ", "muted"))
        if self._opened:
            self._markdown = self._markdown or Markdown("  ", "muted italic")
            return [Block(lambda: [heading]), *self._markdown.blocks(reasoning.text)]
        latest = reasoning.text.rstrip()[-60:].rpartition("\n")[2]
        glimpse = [Line(Span(f"  …{latest}", "muted italic"), clipped=True)] if running else []
        return [Block(lambda: [heading, *glimpse])]
