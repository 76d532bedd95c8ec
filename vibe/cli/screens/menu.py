"""Choosing from a list."""

import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from textual import events

from vibe.cli.screens.dialog import LEAST_BODY_ROWS, Dialog
from vibe.cli.text.lines import Line, Span, plain
from vibe.cli.text.options import Option, option_lines, ranked

if TYPE_CHECKING:
    from vibe.cli.app import VibeApp

STEPS = {"up": -1, "down": 1, "shift+tab": -1, "tab": 1}
MENU_ROWS = 10
# Keys that come this soon after a question were typed before it could be read.
READING_TIME = 0.4


class Menu(Dialog[int]):
    """Typing narrows the list. With `removable`, Delete also closes it, and sets `remove_asked`."""

    def __init__(
        self,
        title: str,
        options: Sequence[Option],
        chosen: int = 0,
        *,
        removable: bool = False,
        preview: Callable[[int], None] | None = None,
    ) -> None:
        super().__init__(title, hint=f"↑↓ · enter choose · {'del delete · ' * removable}esc close")
        self.remove_asked = False
        self._options = options
        self._removable = removable
        self._preview = preview
        self._query = ""
        self._matches = list(range(len(options)))
        self._chosen = chosen

    def redraw(self) -> None:
        super().redraw()
        rows = max(min(MENU_ROWS, self.room()), 1)
        place = f"  {self._chosen + 1}/{len(self._matches)}" if len(self._matches) > rows else ""
        query = Span(self._query, "accent") if self._query else Span("Type to search", "muted")
        lines = option_lines([self._options[index] for index in self._matches], self._chosen, rows)
        self.foot.show([Line("  ", query, Span(place, "muted")), *(lines or plain("  Nothing matches"))])
        if self._preview and self._matches and not self.result.done():
            self._preview(self._matches[self._chosen])

    def turn_page(self, pages: int) -> None:
        self._chosen = max(min(self._chosen + pages * MENU_ROWS, len(self._matches) - 1), 0)

    def paste(self, text: str) -> None:
        self._search(self._query + text)

    def _search(self, query: str) -> None:
        self._query, self._matches, self._chosen = query, ranked(query, self._options, details=True), 0

    async def press(self, key: events.Key) -> None:
        if key.is_printable and key.character:
            self._search(self._query + key.character)
        elif key.key == "backspace":
            self._search(self._query[:-1])
        elif self._matches and key.key in STEPS:
            self._chosen = (self._chosen + STEPS[key.key]) % len(self._matches)
        elif self._matches and (key.key == "enter" or (self._removable and key.key in ("delete", "ctrl+d"))):
            self.remove_asked = key.key != "enter"
            self.close(self._matches[self._chosen])


class Choice(Dialog[list[int]]):
    """A decision. Nothing is chosen at first, so no single key can make it: it takes a choice and then Enter.

    With `several`, Space ticks options. The result holds the indexes of those chosen.
    """

    ESCAPE = "cancel"

    def __init__(
        self,
        title: str,
        options: Sequence[Option],
        body: Sequence[Line] = (),
        *,
        notes: Sequence[Line] = (),
        several: bool = False,
    ) -> None:
        super().__init__(title, body, f"↑↓ or number, {'space ticks, ' * several}then enter · esc {self.ESCAPE}")
        self.chosen: int | None = None
        self._options = options
        self._notes = [Line(), *notes] if body else list(notes)
        self._several = several
        self._digits = ""
        self._ticked: set[int] = set()
        self._shown_at = math.inf

    def on_mount(self) -> None:
        self._shown_at = time.monotonic()

    def redraw(self) -> None:
        super().redraw()

        def box(index: int) -> str:
            return ("[x] " if index in self._ticked else "[ ] ") if self._several else ""

        options = [Option(f"{n + 1}. {box(n)}{label}", detail) for n, (label, detail) in enumerate(self._options)]
        self.foot.show(self._fitted(options))

    def _fitted(self, options: list[Option]) -> list[Line]:
        """Where room is short only the chosen option wraps. Where it is shorter, notes are cut and the list scrolls."""

        def height(lines: list[Line]) -> int:
            return sum(len(line.rows(self.app.size.width - 4)) for line in lines)

        size, room = len(options), self.room() - LEAST_BODY_ROWS
        lines = option_lines(options, self.chosen, size, wrapped=range(size))
        if height(lines) > self.room() // 2:
            lines = option_lines(options, self.chosen, size, wrapped=[self.chosen])
        if height(self._notes + lines) <= room:
            return self._notes + lines
        notes = [Line(*note.spans, clipped=True) for note in self._notes if note.text]
        lines = option_lines(options, self.chosen, max(room - len(notes) - 1, 1))
        return notes + lines + (plain(f"  … {size - len(lines)} more", "muted") if len(lines) < size else [])

    async def press(self, key: events.Key) -> None:
        if not self.choose(key):
            self.chosen = None

    def choose(self, key: events.Key) -> bool:
        """Whether the key meant something here."""
        size = len(self._options)
        numbers = [*map(str, range(1, size + 1))]
        digits, self._digits = self._digits + key.key, ""
        if time.monotonic() - self._shown_at < READING_TIME:
            return False
        if step := STEPS.get(key.key):
            self.chosen = (self.chosen + step) % size if self.chosen is not None else 0 if step > 0 else size - 1
        elif digits in numbers or key.key in numbers:
            self.chosen, self._digits = numbers.index(digits if digits in numbers else key.key), digits
        elif self.chosen is not None and key.key == "space" and self._several:
            self._ticked ^= {self.chosen}
        elif self.chosen is not None and key.key == "enter":
            self.close(sorted(self._ticked) or [self.chosen])
        else:
            return False
        return True


async def confirm(app: "VibeApp", title: str, yes: str, body: Sequence[Line] = ()) -> bool:
    return await app.ask(Choice(title, [Option(yes), Option("No")], body)) == [0]
