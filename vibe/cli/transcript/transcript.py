"""The conversation, kept in step with the chat."""

import asyncio
from collections.abc import Iterator, Sequence

from vibe import __version__
from vibe.cli.chat import Chat
from vibe.cli.text.figures import short_path
from vibe.cli.text.lines import Line, Span, indented
from vibe.cli.transcript.document import START, Document, Item
from vibe.cli.transcript.items import EntryItem
from vibe.cli.transcript.viewer import Viewer
from vibe.protocol.entries import Entry, Reasoning

NEAR_TOP = 50


class Transcript(Viewer):
    MORE = "↓ newer below · ctrl+end"

    def __init__(self, chat: Chat) -> None:
        super().__init__(Document(), top=None)
        self._chat = chat
        self._items: dict[str, EntryItem] = {}
        self._latest: Entry | None = None
        self._opened = False
        self._width = 0
        self._printed: set[Item] = set()
        self._loading = asyncio.Lock()

    def follow(self, replaced: bool, entries: Sequence[Entry]) -> None:
        if replaced:
            self.document, self.top, self.range, self._latest = Document(), None, None, None
            self._items.clear()
            self._printed.clear()
            if self._chat.older is None:
                self.document.prepend([self._welcome()])
        for entry in entries:
            if entry.id in self._items:
                self._items[entry.id].update(entry)
            elif self._wanted(entry):
                self.document.items.append(self._item(entry, self._latest))
                self._latest = entry
        if replaced or entries:
            self.redraw()
            self.lay_out()

    def on_resize(self) -> None:
        if self._width != self.size.width:
            self._width = self.size.width
            for item in self._items.values():
                item.resize(self._width)
            self.redraw()

    def add(self, lines: Sequence[Line]) -> None:
        """Shows lines that are no part of the history."""
        self.document.items.append(Item([Line(), *lines]))
        self._latest = None
        self.redraw()

    def _wanted(self, entry: Entry) -> bool:
        return not isinstance(entry, Reasoning) or self._chat.enabled("show_thinking_nodes")

    def _item(self, entry: Entry, previous: Entry | None) -> EntryItem:
        if previous:
            self._items[previous.id].precede(entry)
        self._items[entry.id] = EntryItem(entry, previous, opened=self._opened, width=self._width)
        return self._items[entry.id]

    def _welcome(self) -> Item:
        lines = [
            Line(Span("SafeVibe", "heading"), Span(f" {__version__}", "muted")),
            Line(short_path(self._chat.info.cwd)),
            Line(Span("/ for commands · @ for files · ! for a shell command · /help for keys", "muted")),
        ]
        return Item([Line(), *indented(lines, Span("  "))])

    def jump_to_end(self) -> None:
        self.top = None
        self.redraw()

    async def jump_to_start(self) -> None:
        await self.load_older(everything=True)
        self.show_from(START)

    def toggle_details(self) -> None:
        self._opened, self.range = not self._opened, None
        for item in self.document.items:
            item.fold(opened=self._opened)
        self.redraw()

    def move(self, rows: int) -> None:
        super().move(rows)
        near_top = self.shown and self.shown[0].spot.item < self.document.first + NEAR_TOP
        if near_top and self._chat.older and not self._loading.locked():
            self.run_worker(self.load_older(), exit_on_error=False)

    async def load_older(self, *, everything: bool = False) -> None:
        async with self._loading:
            while self._chat.older:
                document = self.document
                entries = [entry for entry in await self._chat.read_older() if self._wanted(entry)]
                if document is not self.document:
                    return
                document.prepend([self._item(*pair) for pair in zip(entries, [None, *entries], strict=False)])
                if self._chat.older is None:
                    document.prepend([self._welcome()])
                self.redraw()
                if not everything:
                    return

    def unprinted(self) -> Iterator[Line]:
        """The whole of each finished item that the terminal's scrollback does not hold yet."""
        for item in self.document.items:
            if isinstance(item, EntryItem) and item.entry.generation_status == "in_progress":
                return
            if item not in self._printed:
                self._printed.add(item)
                yield from (line for block in item.unfolded().blocks() for line in block.lines)
