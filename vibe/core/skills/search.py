"""Finding skills and tools by keywords."""

import re
from collections.abc import Sequence
from typing import Protocol, TypeVar


class Described(Protocol):
    name: str
    description: str


D = TypeVar("D", bound=Described)


def search(query: str, items: Sequence[D]) -> list[D]:
    """Those that are named, or else the best first. A rare word counts for more, and one in the name doubly."""
    names = re.findall(r"[\w:-]+", query.lower())
    if named := [item for item in items if item.name.lower() in names and not item.name.isalpha()]:
        return named
    texts = [(item.name.lower(), item.description.lower()) for item in items]
    scores = [0.0] * len(items)
    for word in set(re.findall(r"[^\W_]+", query.lower())[:30]):
        stem = word[: max(4, len(word) - 3)] if word.isalpha() else word
        hits = [2 * (stem in name) + (stem in description) for name, description in texts]
        weight = 1 / (1 + sum(map(bool, hits)))
        scores = [score + hit * weight for score, hit in zip(scores, hits, strict=True)]
    ranked = sorted(zip(scores, items, strict=True), key=lambda pair: -pair[0])
    return [item for score, item in ranked if score]
