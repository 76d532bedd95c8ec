"""Changes to a text, and their unified diff. Only the surroundings of each are compared, whatever the file's size."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from itertools import pairwise

from msgspec import Struct

from vibe.core.tools.text import lines_of, printable

CONTEXT = 3
COMPARED_LINES = 64


class Splice(Struct, frozen=True):
    """`text` takes the place of `[start:end]`."""

    start: int
    end: int
    text: str


def spliced(text: str, splices: list[Splice], start: int, end: int) -> Iterator[str]:
    """The result for `[start:end]`, in pieces, so that a large text is never copied whole."""
    step = 1 << 20
    for splice in (*splices, Splice(end, end, "")):
        yield from (text[at : min(at + step, splice.start)] for at in range(start, splice.start, step))
        yield splice.text
        start = splice.end


class LineMatcher(SequenceMatcher[str]):
    """difflib takes quadratic time, so it sees only short stretches, between lines that each side has just once."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        self.old, self.new = old, new
        super().__init__()

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for was, now in self.pairs():
            size = blocks[-1].size if blocks else 0
            if blocks and blocks[-1][:2] == (was - size, now - size):
                blocks[-1] = Match(was - size, now - size, size + 1)
            else:
                blocks.append(Match(was, now, 1))
        return [*blocks, Match(len(self.old), len(self.new), 0)]

    def pairs(self) -> Iterator[tuple[int, int]]:
        """The two places of each line that stays."""
        old, new = self.old, self.new
        for (was, now), (old_end, new_end) in pairwise([(-1, -1), *_anchors(old, new), (len(old), len(new))]):
            if was >= 0:
                yield was, now
            for left, right in _common(old[was + 1 : old_end], new[now + 1 : new_end]):
                yield was + 1 + left, now + 1 + right


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest run of unique lines that keep their order, by patience sorting."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: now for now, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    tops: list[tuple[int, int]] = []
    previous: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in ((was, places[line]) for was, line in enumerate(old) if line in places):
        pile = bisect(tops, pair[1], key=lambda top: top[1])
        previous[pair] = tops[pile - 1] if pile else None
        tops[pile : pile + 1] = [pair]
    run = tops[-1:]
    while run and (earlier := previous[run[-1]]):
        run.append(earlier)
    return run[::-1]


def _common(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """A long stretch is compared a window at a time. The last match in one is where the next begins."""
    was, now, window = 0, 0, COMPARED_LINES
    while was < len(old) and now < len(new):
        matcher = SequenceMatcher(None, old[was : was + window], new[now : now + window])
        *blocks, _ = matcher.get_matching_blocks()
        yield from ((was + block.a + step, now + block.b + step) for block in blocks for step in range(block.size))
        left, right, size = blocks[-1] if blocks else (window, window, 0)
        was, now = was + left + size, now + right + size


def unified_diff(name: str, text: str, splices: list[Splice], existed: bool) -> str:
    name = name.removeprefix("/")
    rows = [f"--- {f'a/{name}' if existed else '/dev/null'}\n", f"+++ b/{name}\n"]
    skipped = added = position = 0
    for start, end, nearby in _regions(text, splices):
        skipped += text.count("\n", position, start)
        old, new = lines_of(text[start:end]), lines_of("".join(spliced(text, nearby, start, end)))
        for hunk in LineMatcher(old, new).get_grouped_opcodes(CONTEXT):
            (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
            was, now = _range(skipped, old_start, old_end), _range(skipped + added, new_start, new_end)
            rows.append(f"@@ -{was} +{now} @@\n")
            for tag, old_start, old_end, new_start, new_end in hunk:
                rows += [(" " if tag == "equal" else "-") + line for line in old[old_start:old_end]]
                rows += [f"+{line}" for line in new[new_start:new_end] if tag != "equal"]
        position, added = start, added + len(new) - len(old)
    return printable("".join(row if row.endswith("\n") else f"{row}\n\\ No newline at end of file\n" for row in rows))


def _range(skipped: int, start: int, end: int) -> str:
    return f"{skipped + start + (end > start)},{end - start}".removesuffix(",1")


def line_span(text: str, splice: Splice, context: int = 0) -> tuple[int, int]:
    """The whole lines that a splice touches, and `context` more on each side."""
    start, end = text.rfind("\n", 0, splice.start) + 1, max(splice.end - 1, splice.start)
    for _ in range(context):
        start = text.rfind("\n", 0, max(start - 1, 0)) + 1
    for _ in range(context + 1):
        end = text.find("\n", end) + 1 or len(text)
    return start, end


def _regions(text: str, splices: list[Splice]) -> list[tuple[int, int, list[Splice]]]:
    regions: list[tuple[int, int, list[Splice]]] = []
    for splice in splices:
        # One line to spare, for a change that joins two lines.
        start, end = line_span(text, splice, CONTEXT + 1)
        nearby: list[Splice] = []
        if regions and start <= regions[-1][1]:
            start, _, nearby = regions.pop()
        nearby.append(splice)
        regions.append((start, end, nearby))
    return regions
