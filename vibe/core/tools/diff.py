"""A unified diff of the real text. Only the surroundings of each change are compared, whatever the file's size."""

import difflib
import re
from functools import partial

from vibe.core.tools.matching import Splice, spliced
from vibe.core.tools.text import lines_of, printable

CONTEXT = 3


def unified_diff(name: str, text: str, splices: list[Splice], existed: bool) -> str:
    rows: list[str] = []
    skipped = added = position = 0
    for start, end, nearby in _regions(text, splices):
        skipped += text.count("\n", position, start)
        before, after = lines_of(text[start:end]), lines_of(spliced(text, nearby, start, end))
        renumber = partial(_shifted, {"-": skipped, "+": skipped + added})
        for row in list(difflib.unified_diff(before, after, n=CONTEXT))[2:]:
            if row.startswith("@@"):
                row = re.sub(r"([-+])(\d+)", renumber, row)
            rows.append(row if row.endswith("\n") else f"{row}\n\\ No newline at end of file\n")
        position, added = start, added + len(after) - len(before)
    name = name.removeprefix("/")
    return printable(f"--- {f'a/{name}' if existed else '/dev/null'}\n+++ b/{name}\n" + "".join(rows))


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


def _shifted(shifts: dict[str, int], number: re.Match[str]) -> str:
    return f"{number[1]}{int(number[2]) + shifts[number[1]]}"
