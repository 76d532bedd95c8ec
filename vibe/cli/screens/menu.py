"""Choosing from a list."""

import time
from collections.abc import Callable, Sequence

from textual import events

from vibe.cli.screens.dialog import Dialog
from vibe.cli.surface import Surface
from vibe.cli.text.fuzzy import ranked
from vibe.cli.text.lines import Line, Span, plain
from vibe.cli.text.options import Option, option_lines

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
        place = f"  {self._chosen + 1}/{len(self._matches)}" if len(self._matches) > MENU_ROWS else ""
        query = Span(self._query, "accent") if self._query else Span("Type to search", "muted")
        lines = option_lines([self._options[index] for index in self._matches], self._chosen, MENU_ROWS)
        self.foot.show([Line("  ", query, Span(place, "muted")), *(lines or plain("  Nothing matches"))])
        if self._preview and self._matches and not self.result.done():
            self._preview(self._matches[self._chosen])

    def turn_page(self, pages: int) -> None:
        self._chosen = max(min(self._chosen + pages * MENU_ROWS, len(self._matches) - 1), 0)

    def paste(self, text: str) -> None:
        self._search(self._query + text)

    def _search(self, query: str) -> None:
        labels, details = [option.label for option in self._options], [option.detail for option in self._options]
        self._query, self._matches, self._chosen = query, ranked(query, labels, details), 0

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

    def __init__(
        self,
        title: str,
        options: Sequence[Option],
        body: Sequence[Line] = (),
        *,
        notes: Sequence[Line] = (),
        several: bool = False,
        escape: str = "cancel",
    ) -> None:
        super().__init__(title, body, f"↑↓ or number, {'space ticks, ' * several}then enter · esc {escape}")
        self.chosen: int | None = None
        self._options = options
        self._notes = notes
        self._several = several
        self._ticked: set[int] = set()
        self._shown_at = time.monotonic()

    def redraw(self) -> None:
        super().redraw()

        def box(index: int) -> str:
            return ("[x] " if index in self._ticked else "[ ] ") if self._several else ""

        options = [Option(f"{n + 1}. {box(n)}{label}", detail) for n, (label, detail) in enumerate(self._options)]
        lines = option_lines(options, self.chosen, len(options), clipped=False)
        if sum(len(line.rows(self.app.size.width - 4)) for line in lines) > self.room() // 2:
            lines = option_lines(options, self.chosen, len(options))
            if self.chosen is not None:
                lines[self.chosen].clipped = False
        self.foot.show([*self._notes, *lines])

    async def press(self, key: events.Key) -> None:
        if not self.choose(key):
            self.chosen = None

    def choose(self, key: events.Key) -> bool:
        """Whether the key meant something here."""
        size = len(self._options)
        if time.monotonic() - self._shown_at < READING_TIME:
            return False
        if step := STEPS.get(key.key):
            self.chosen = (self.chosen + step) % size if self.chosen is not None else 0 if step > 0 else size - 1
        elif key.key in map(str, range(1, size + 1)):
            self.chosen = int(key.key) - 1
        elif self.chosen is not None and key.key == "space" and self._several:
            self._ticked ^= {self.chosen}
        elif self.chosen is not None and key.key == "enter":
            self.close(sorted(self._ticked) or [self.chosen])
        else:
            return False
        return True


async def confirm(app: Surface, title: str, yes: str, body: Sequence[Line] = ()) -> bool:
    return await app.ask(Choice(title, [Option(yes), Option("No")], body)) == [0]
