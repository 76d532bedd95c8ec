"""Forgiving matching for short lists."""

from collections.abc import Sequence


def ranked(query: str, names: Sequence[str], details: Sequence[str] = ()) -> list[int]:
    """The indexes of the names that match, best first. A detail matches by whole substrings only."""
    query = query.casefold()

    def rank(index: int) -> int | None:
        name = names[index].casefold()
        whole = f"{name} {details[index].casefold()}" if details else name
        letters = iter(name)
        tests = (
            name == query,
            name.startswith(query),
            all(word in whole for word in query.split()),
            all(letter in letters for letter in query),
        )
        return tests.index(True) if any(tests) else None

    ranks = {index: found for index in range(len(names)) if (found := rank(index)) is not None}
    return sorted(ranks, key=ranks.__getitem__)
