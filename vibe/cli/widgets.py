"""The two small widgets that the rest is built from."""

from collections.abc import Sequence

from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import TextArea

from vibe.cli.palette import palette
from vibe.cli.text.lines import Line
from vibe.cli.transcript.document import START, Document, Item, Row
from vibe.protocol.terminal import inert

EDITING = {binding.key: binding.action for binding in Binding.make_bindings(TextArea.BINDINGS)} | {
    "alt+left": "cursor_word_left",
    "alt+right": "cursor_word_right",
    "ctrl+underscore": "undo",
    "shift+backspace": "delete_left",
}


def clean_paste(text: str) -> str:
    return inert(text.replace("\r\n", "\n").replace("\r", "\n"))


class Panel(Widget):
    """A few lines, as tall as they are."""

    ALLOW_SELECT = False

    def __init__(self, lines: Sequence[Line] = ()) -> None:
        super().__init__()
        self._document = Document([Item(lines)])
        self._rows: dict[int, list[Row]] = {}
        self._look: object = []

    def show(self, lines: Sequence[Line]) -> None:
        look = [(line.gutter, line.spans, line.fill) for line in lines]
        if look != self._look:
            height = len(self.rows(self.size.width))
            self._document, self._rows, self._look = Document([Item(lines)]), {}, look
            self.refresh(layout=not self.size.width or len(self.rows(self.size.width)) != height)

    def rows(self, width: int) -> list[Row]:
        if width not in self._rows:
            self._rows[width] = list(self._document.rows(START, 1, width))
        return self._rows[width]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.rows(width))

    def render_line(self, y: int) -> Strip:
        width = self.size.width
        spot, line, end = rows[y] if y < len(rows := self.rows(width)) else Row(START, Line(), 0)
        return palette(self.app.theme).row(line, spot.offset, end, width)


class Field(TextArea):
    """Editable text. The app hands it keys directly, so that they take effect in the order they were typed."""

    def __init__(self, text: str = "", placeholder: str = "") -> None:
        super().__init__(text, highlight_cursor_line=False, placeholder=placeholder)

    def on_mount(self) -> None:
        self.move_cursor(self.document.end)

    def fill(self, text: str) -> None:
        self.select_all()
        self.type(text)

    def type(self, text: str) -> None:
        self.replace(text, *self.selection, maintain_selection_offset=False)
        if len(text) > 1:
            # How far the field can scroll is known only after it has grown.
            self.call_after_refresh(self.scroll_cursor_visible)

    async def press(self, key: events.Key) -> None:
        if key.is_printable and key.character:
            self.type(key.character)
        elif key.key in EDITING:
            await self.run_action(EDITING[key.key])
