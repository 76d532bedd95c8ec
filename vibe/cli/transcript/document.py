"""Items, blocks, lines and rows, walked from a spot in either direction. Nothing ever measures the whole."""

import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vibe.cli.text.lines import Line
from vibe.cli.text.markdown import Block

FAR = sys.maxsize


class Spot(NamedTuple):
    """A place in the text. It does not depend on the width, so it survives a resize."""

    item: int
    block: int = 0
    line: int = 0
    offset: int = 0


START = Spot(-FAR)
END = Spot(FAR)


class Row(NamedTuple):
    spot: Spot
    line: Line
    end: int


class Item:
    """Fixed lines. Subclasses make theirs on demand, and may fold."""

    def __init__(self, lines: Sequence[Line] = ()) -> None:
        self._lines = list(lines)

    def blocks(self) -> list[Block]:
        return [Block(lambda: self._lines)] if self._lines else []

    def fold(self, *, opened: bool | None = None) -> None:
        """Opens or closes the item, or does the opposite of now."""

    def unfolded(self) -> "Item":
        return self

    def reveal(self, word: str) -> bool:
        """Whether a search for `word` should look at this item's lines. Opens it if the word is folded away."""
        return True


def _indexes(size: int, start: int | None, step: int) -> range:
    if step > 0:
        return range(max(start or 0, 0), size)
    return range(size - 1 if start is None else min(start, size - 1), -1, -1)


class Document:
    def __init__(self, items: Sequence[Item] = ()) -> None:
        self.items = list(items)
        # Older items take negative numbers, so that adding them moves no spot.
        self.first = 0

    def __getitem__(self, number: int) -> Item:
        return self.items[number - self.first]

    def prepend(self, items: Sequence[Item]) -> None:
        self.items[:0] = items
        self.first -= len(items)

    def lines(self, spot: Spot, step: int, word: str | None = None) -> Iterator[tuple[Spot, Line]]:
        """The line at `spot` and those after or before it, leaving out items that cannot hold `word`."""
        for index in _indexes(len(self.items), spot.item - self.first, step):
            item = index + self.first
            if word is not None and not self.items[index].reveal(word):
                continue
            blocks = self.items[index].blocks()
            for block in _indexes(len(blocks), spot.block if item == spot.item else None, step):
                lines = blocks[block].lines
                for line in _indexes(len(lines), spot.line if (item, block) == spot[:2] else None, step):
                    yield Spot(item, block, line), lines[line]

    def rows(self, spot: Spot, step: int, width: int) -> Iterator[Row]:
        """The row that holds `spot` and those after or before it."""
        for place, line in self.lines(spot, step):
            starts = line.rows(width)
            here = sum(start <= spot.offset for start in starts) - 1 if place[:3] == spot[:3] else None
            for row in _indexes(len(starts), here, step):
                end = starts[row + 1] if row + 1 < len(starts) else len(line.text)
                yield Row(place._replace(offset=starts[row]), line, end)

    def text(self, start: Spot, end: Spot) -> str:
        """What lies between two spots, without gutters or the breaks of wrapping."""
        parts = []
        for place, line in self.lines(start, 1):
            if place > end:
                break
            first = start.offset if place[:3] == start[:3] else 0
            parts.append(line.text[first : end.offset if place[:3] == end[:3] else None])
        return "\n".join(parts)

    def find(self, query: str, spot: Spot, step: int) -> Spot | None:
        """The nearest line after or before `spot` that holds `query`, in any case."""
        word = max(re.findall(r"\w+", query.lower()), key=len, default="")
        for place, line in self.lines(spot, step, word):
            if place[:3] != spot[:3] and (offset := line.text.lower().find(query.lower())) >= 0:
                return place._replace(offset=offset)
        return None
