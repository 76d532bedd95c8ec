"""Takes one set of edits out of a text that has since been edited elsewhere."""

import io
from difflib import SequenceMatcher
from itertools import pairwise

Edit = tuple[int, int, list[bytes]]


def merged(base: bytes, one: bytes, other: bytes) -> bytes | None:
    """Both texts' changes to `base`, or None if they touch the same line or one of the three is binary."""
    if any(b"\0" in text for text in (base, one, other)):
        return None
    lines = _lines(base)
    edits = _edits(lines, _lines(one))
    edits = sorted(edits + [edit for edit in _edits(lines, _lines(other)) if edit not in edits])
    for first, second in pairwise(edits):
        # Two insertions at one place have no order.
        if first[1] > second[0] or first[:2] == second[:2]:
            return None
    for start, end, replacement in reversed(edits):
        lines[start:end] = replacement
    return b"".join(lines) if all(line.endswith(b"\n") for line in lines[:-1]) else None


def _lines(text: bytes) -> list[bytes]:
    return io.BytesIO(text).readlines()


def _edits(base: list[bytes], changed: list[bytes]) -> list[Edit]:
    edits: list[Edit] = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, base, changed).get_opcodes():
        if kind != "equal":
            edits.append((start, end, changed[new_start:new_end]))
    return edits
