"""A list to choose from, and to search."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from vibe.cli.text.lines import Line, Span, cells

WIDEST_LABEL = 44


class Option(NamedTuple):
    label: str
    detail: str = ""


def option_lines(
    options: Sequence[Option], chosen: int | None, height: int, wrapped: Container[int | None] = ()
) -> list[Line]:
    """At most `height` options around the chosen one, with their details in a column."""
    first = max(min((chosen or 0) - height // 2, len(options) - height), 0)
    width = min(max((cells(label) for label, _ in options), default=0), WIDEST_LABEL)
    lines = []
    for index, (label, detail) in enumerate(options[first : first + height], first):
        gap = " " * max(width - cells(label), 0) + "  "
        spans = Span(label, "heading" if index == chosen else ""), Span(detail and gap + detail, "muted")
        line = Line(*spans, clipped=index not in wrapped).behind(Span("› " if index == chosen else "  ", "heading"))
        line.hang += (Span("   "),)
        lines.append(line)
    return lines


def ranked(query: str, options: Sequence[Option], *, details: bool) -> list[int]:
    """The indexes of the options that match loosely, best first. Their `details` match by whole words of the query."""
    query = query.casefold()

    def tests(option: Option) -> tuple[bool, ...]:
        label = option.label.casefold()
        whole, letters = f"{label} {option.detail.casefold()}" if details else label, iter(label)
        has_words = all(word in whole for word in query.split())
        return label == query, label.startswith(query), has_words, all(letter in letters for letter in query)

    ranks = {index: passed.index(True) for index, passed in enumerate(map(tests, options)) if any(passed)}
    return sorted(ranks, key=ranks.__getitem__)
