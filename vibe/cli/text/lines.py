"""A line of styled text, which wraps itself and keeps its decoration apart from what is copied."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.cells import cell_len, split_graphemes

from vibe.protocol.terminal import visible

TAB = "    "


class Span(NamedTuple):
    """`role` holds the names of one or more of the palette's styles."""

    text: str
    role: str = ""


Gutter = tuple[Span, ...]


def cells(text: str) -> int:
    return cell_len(text.replace("\t", TAB))


class Line:
    """Every text on screen passes through here, which spells out its control characters.

    `gutter` stands before the first row and `hang` before the others. `fill` colours the whole width.
    A `clipped` line takes one row. A `verbatim` one wraps at the edge and not between words.
    """

    __slots__ = ("_rows", "_width", "clipped", "fill", "gutter", "hang", "spans", "text", "verbatim")

    def __init__(self, *parts: Span | str, fill: str = "", clipped: bool = False, verbatim: bool = False) -> None:
        spans = (Span(part) if isinstance(part, str) else part for part in parts)
        self.spans = [Span(visible(text).replace("\n", " "), role) for text, role in spans if text]
        self.text = "".join(span.text for span in self.spans)
        self.fill = fill
        self.clipped = clipped
        self.verbatim = verbatim
        self.gutter: Gutter = ()
        self.hang: Gutter = ()
        self._width = 0
        self._rows = [0]

    def behind(self, first: Span, rest: Span | None = None) -> "Line":
        self.gutter = (first, *self.gutter)
        self.hang = (rest or Span(" " * cells(first.text)), *self.hang)
        return self

    def margin(self, start: int) -> Gutter:
        return self.hang if start else self.gutter

    def room(self, start: int, width: int) -> int:
        return max(width - sum(cells(span.text) for span in self.margin(start)), len(TAB))

    def rows(self, width: int) -> list[int]:
        """The offset in `text` at which each row starts."""
        if width != self._width and not self.clipped:
            self._width, self._rows = width, [0]
            while (start := self._next_row(self._rows[-1], width)) < len(self.text):
                self._rows.append(start)
        return self._rows

    def _next_row(self, start: int, width: int) -> int:
        end = self.offset_at(start, self.room(start, width))
        if self.verbatim or end >= len(self.text):
            return end
        space = self.text.rfind(" ", start, end + 1)
        word = self.text[space + 1 : space + 2 + end - start].partition(" ")[0]
        # A word that is longer than a row gains nothing by starting on the next.
        return space + 1 if space > start and self.text[start:space].strip() and len(word) <= end - start else end

    def offset_at(self, start: int, column: int) -> int:
        """The offset of the character that is `column` cells after the one at `start`."""
        head = self.text[start : start + column + 1]
        if head.isascii() and "\t" not in head:
            return min(start + column, len(self.text))
        # Marks and joiners take no cell, so a row can hold many more characters than cells.
        for reach in (column + 2, 8 * (column + 1)):
            text, used = self.text[start : start + reach], 0
            for first, _, size in split_graphemes(text.replace("\t", " "))[0]:
                used += len(TAB) if text[first] == "\t" else size
                if used > column:
                    return start + first
        return start + len(text)

    def cut(self, width: int) -> "Line":
        """As much as fits in `width` cells, with an ellipsis for the rest."""
        if self.offset_at(0, max(width, 0)) == len(self.text):
            return self
        return Line(*self.slice(0, self.offset_at(0, max(width - 1, 0))), Span("…", "muted"))

    def slice(self, start: int, end: int) -> Iterator[Span]:
        offset = 0
        for text, role in self.spans:
            if offset >= end:
                return
            if piece := text[max(start - offset, 0) : end - offset]:
                yield Span(piece, role)
            offset += len(text)


def split_lines(spans: Iterable[Span], *, verbatim: bool = False) -> list[Line]:
    rows: list[list[Span]] = [[]]
    for text, role in spans:
        first, *others = text.replace("\r\n", "\n").split("\n")
        rows[-1].append(Span(first, role))
        rows += ([Span(other, role)] for other in others)
    return [Line(*row, verbatim=verbatim) for row in rows]


def plain(text: str, role: str = "") -> list[Line]:
    return split_lines([Span(text.rstrip("\n"), role)])


def indented(lines: list[Line], first: Span, rest: Span | None = None) -> list[Line]:
    """Puts `first` before the first row, and `rest` or as many spaces before the others."""
    rest = rest or Span(" " * cells(first.text))
    return [line.behind(rest if number else first, rest) for number, line in enumerate(lines)]


def facts(pairs: Iterable[tuple[str, str]], role: str = "muted") -> list[Line]:
    """Two columns, the second aligned and wrapping under itself."""
    rows = list(pairs)
    width = max((cells(name) for name, _ in rows), default=0) + 2
    lines = [Line(Span(name + " " * (width - cells(name)), role), value) for name, value in rows]
    for line in lines:
        line.hang = (Span(" " * width),)
    return lines
