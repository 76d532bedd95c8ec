"""A box with a title, something to read, and something to answer."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.geometry import Size
from textual.widget import Widget

from vibe.cli.text.lines import Line, plain
from vibe.cli.transcript.document import START, Document, Item
from vibe.cli.transcript.viewer import Viewer
from vibe.cli.widgets import Field, Panel, clean_paste

T = TypeVar("T")
LEAST_BODY_ROWS = 2


class Body(Viewer):
    """As tall as its text, or as the room that the rest of the dialog leaves."""

    def __init__(self, lines: Sequence[Line], dialog: "Dialog[T]") -> None:
        super().__init__(Document([Item(lines)]))
        self._dialog = dialog

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        taken = sum(len(panel.rows(width)) for panel in self._dialog.query(Panel))
        room = max(self._dialog.room() - taken, LEAST_BODY_ROWS)
        return len(list(islice(self.document.rows(START, 1, width), room)))


class Dialog(Widget, Generic[T]):
    # The border, the status line, what is being waited for, and a glimpse of the transcript.
    ROWS_AROUND = 6

    def __init__(self, title: str, body: Sequence[Line] = (), hint: str = "") -> None:
        super().__init__()
        self.result: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()
        self.hint = hint
        self.border_title = Content(Line(title).text)
        self.body = Body(body, self)
        self.foot = Panel()

    def compose(self) -> ComposeResult:
        self.redraw()
        yield from (self.body, *self.inputs(), self.foot)

    def inputs(self) -> Iterable[Widget]:
        return ()

    def room(self) -> int:
        return self.app.size.height - self.ROWS_AROUND

    def redraw(self) -> None:
        self.border_subtitle = Content(self.hint)

    def refit(self) -> None:
        self.redraw()
        self.body.refresh(layout=True)

    def close(self, result: T | None) -> None:
        if not self.result.done():
            self.result.set_result(result)

    async def take(self, event: events.Key | events.Paste) -> None:
        if isinstance(event, events.Paste):
            self.paste(" ".join(clean_paste(event.text).strip().splitlines()))
        elif event.key in ("escape", "ctrl+c"):
            self.close(None)
        elif event.key in ("pageup", "pagedown"):
            self.turn_page(1 if event.key == "pagedown" else -1)
        else:
            await self.press(event)
        self.redraw()

    def turn_page(self, pages: int) -> None:
        self.body.turn_page(pages)

    def paste(self, text: str) -> None:
        pass

    async def press(self, key: events.Key) -> None:
        pass


class Pager(Dialog[None]):
    def __init__(self, title: str, body: Sequence[Line]) -> None:
        super().__init__(title, body, "↑↓ PgUp PgDn scroll · esc close")

    async def press(self, key: events.Key) -> None:
        if key.key in ("enter", "q"):
            self.close(None)
        elif key.key == "space":
            self.turn_page(1)
        else:
            self.body.move({"up": -1, "down": 1}.get(key.key, 0))


class Blank(NamedTuple):
    label: str = ""
    value: str = ""
    placeholder: str = ""


class Form(Dialog[list[str]]):
    """The result is what stands in each blank."""

    def __init__(self, title: str, blanks: Sequence[Blank], body: Sequence[Line] = ()) -> None:
        super().__init__(title, body, "tab next · enter save · esc cancel" if blanks[1:] else "enter ok · esc cancel")
        self._blanks = blanks
        self.fields = [Field(blank.value, blank.placeholder) for blank in blanks]
        self._current = 0

    def inputs(self) -> Iterator[Widget]:
        for blank, field in zip(self._blanks, self.fields, strict=True):
            yield HorizontalGroup(Panel(plain(blank.label, "accent")), field) if blank.label else field

    def on_mount(self) -> None:
        self.fields[0].focus()

    def on_descendant_focus(self) -> None:
        self._current = next((n for n, field in enumerate(self.fields) if field is self.app.focused), self._current)

    def paste(self, text: str) -> None:
        self.fields[self._current].type(text)

    async def press(self, key: events.Key) -> None:
        if key.key == "enter":
            self.close([field.text.strip() for field in self.fields])
        elif step := {"tab": 1, "down": 1, "shift+tab": -1, "up": -1}.get(key.key):
            self._current = (self._current + step) % len(self.fields)
            self.screen.set_focus(self.fields[self._current])
        else:
            await self.fields[self._current].press(key)
