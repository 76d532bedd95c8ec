"""A window on a document, with scrolling, selection and clicks."""

import re
from dataclasses import dataclass
from itertools import islice

from textual import events
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from vibe.cli.palette import Mark, palette
from vibe.cli.text.lines import Line, Span, cells
from vibe.cli.transcript.document import END, FAR, START, Document, Row, Spot

WHEEL_ROWS = 3


class Viewer(Widget):
    """`top` is the first row shown, or None to keep the end in view."""

    ALLOW_SELECT = False
    MORE = "↓ more below · PgDn"

    @dataclass
    class Selected(Message):
        text: str

    def __init__(self, document: Document, top: Spot | None = START) -> None:
        super().__init__()
        self.document = document
        self.top = top
        self.query_text = ""
        self.range: tuple[Spot, Spot] | None = None
        self._pressed: Spot | None = None
        self._shown: list[Row] = []
        self._shown_for: object = None

    def redraw(self) -> None:
        self._shown_for = None
        self.refresh()

    @property
    def shown(self) -> list[Row]:
        """The rows in view, and one more if there are more."""
        self.lay_out()
        return self._shown

    def lay_out(self) -> None:
        if self._shown_for != self.size:
            self._shown_for = width, height = self.size
            self._shown = [] if self.top is None else list(islice(self.document.rows(self.top, 1, width), height + 1))
            if len(self._shown) <= height:
                self._shown = list(islice(self.document.rows(END, -1, width), height))[::-1]

    @property
    def at_end(self) -> bool:
        return len(self.shown) <= self.size.height

    def render_line(self, y: int) -> Strip:
        colours, width = palette(self.app.theme), self.size.width
        if y == self.size.height - 1 and not self.at_end:
            more = Line(Span(self.MORE.center(width), "accent"))
            return colours.row(more, 0, len(more.text), width)
        if y >= len(self.shown):
            return colours.row(Line(), 0, 0, width)
        row = self.shown[y]
        return colours.row(row.line, row.spot.offset, row.end, width, self._marks(row))

    def _marks(self, row: Row) -> list[Mark]:
        marks: list[Mark] = []
        if self.query_text:
            found = re.finditer(re.escape(self.query_text), row.line.text, re.IGNORECASE)
            marks += ((*match.span(), "found") for match in found)
        if self.range:
            (start, end), here = sorted(self.range), row.spot[:3]
            if start[:3] <= here <= end[:3]:
                first, last = start.offset if start[:3] == here else 0, end.offset if end[:3] == here else FAR
                marks.append((first, last, "selected"))
        return marks

    def move(self, rows: int) -> None:
        if self.shown:
            self.show_from(self.shown[0].spot, rows)

    def turn_page(self, pages: int) -> None:
        self.move(pages * max(self.size.height - 1, 1))

    def show_from(self, spot: Spot, rows: int = 0) -> None:
        """Puts the row that is `rows` after `spot` at the top."""
        passed = list(islice(self.document.rows(spot, 1 if rows >= 0 else -1, self.size.width), abs(rows) + 1))
        self.top = passed[-1].spot if passed else None
        self.settle()

    def settle(self) -> None:
        self.redraw()
        if self.at_end:
            self.top = None

    def on_mouse_scroll_up(self) -> None:
        self.move(-WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self.move(WHEEL_ROWS)

    @property
    def selected_text(self) -> str:
        return self.document.text(*sorted(self.range)) if self.range else ""

    def _spot_at(self, event: events.MouseEvent) -> Spot:
        x, y = event.screen_offset - self.content_region.offset
        if not self.shown:
            return END
        spot, line, end = self.shown[min(max(y, 0), len(self.shown) - 1)]
        column = x - sum(cells(span.text) for span in line.margin(spot.offset))
        offset = end if y >= len(self.shown) else line.offset_at(spot.offset, max(column, 0))
        return spot._replace(offset=min(offset, end))

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._pressed, self.range = self._spot_at(event), None
        self.capture_mouse()
        self.refresh()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._pressed is None:
            return
        region = self.content_region
        if edge := (event.screen_y >= region.bottom) - (event.screen_y <= region.y):
            self.move(edge)
        if (spot := self._spot_at(event)) != self._pressed or self.range:
            self.range = (self._pressed, spot)
            self.refresh()

    def on_mouse_up(self, event: events.MouseUp) -> None:
        pressed, self._pressed = self._pressed, None
        self.release_mouse()
        if text := self.selected_text:
            self.post_message(self.Selected(text))
        elif not self.at_end and event.screen_y == self.content_region.bottom - 1:
            self.turn_page(1)
        elif pressed and pressed != END:
            self.top = self.shown[0].spot
            self.document[pressed.item].fold()
            self.settle()
