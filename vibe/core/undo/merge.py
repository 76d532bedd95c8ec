"""Takes one set of edits out of a text that has since been edited elsewhere."""

from itertools import pairwise

from vibe.core.tools.diff import LineMatcher
from vibe.core.tools.text import lines_of

Edit = tuple[int, int, tuple[str, ...]]
# Any bytes pass through it unchanged.
_ENCODING = "latin-1"


def merged(base: bytes, one: bytes, other: bytes) -> bytes | None:
    """Both texts' changes to `base`, or None if they touch the same line or one of the three is binary."""
    if any(b"\0" in text for text in (base, one, other)):
        return None
    lines, ours, theirs = (lines_of(text.decode(_ENCODING)) for text in (base, one, other))
    edits = sorted(_edits(lines, ours) | _edits(lines, theirs))
    for first, second in pairwise(edits):
        # Two insertions at one place have no order.
        if first[1] > second[0] or first[:2] == second[:2]:
            return None
    for start, end, replacement in reversed(edits):
        lines[start:end] = replacement
    return "".join(lines).encode(_ENCODING) if all(line.endswith("\n") for line in lines[:-1]) else None


def _edits(base: list[str], changed: list[str]) -> set[Edit]:
    return {
        (start, end, tuple(changed[new_start:new_end]))
        for kind, start, end, new_start, new_end in LineMatcher(base, changed).get_opcodes()
        if kind != "equal"
    }
