"""Name patterns: a glob, or `re:` and a regular expression. Both match the whole name, in any case."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from vibe.protocol.errors import VibeError

# How alike two names are when one is a slip for the other, from 0 to 1.
LIKE = 0.6


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(_matches(name, pattern.strip()) for pattern in patterns)


def selected(name: str, enabled: list[str], disabled: list[str]) -> bool:
    """The rule for profiles and skills: an enabled list that is set voids the disabled one."""
    return matches(name, enabled) if enabled else not matches(name, disabled)


def _matches(name: str, pattern: str) -> bool:
    if not pattern.startswith("re:"):
        return fnmatchcase(name.lower(), pattern.lower())
    try:
        return re.fullmatch(pattern[3:], name, re.IGNORECASE) is not None
    except re.error as error:
        raise VibeError("config_error", f"The pattern {pattern!r} is not a regular expression: {error}.") from None


def nearest(word: str, choices: Iterable[str], likeness: float = 0) -> str | None:
    from difflib import get_close_matches

    spellings = {choice.lower(): choice for choice in choices}
    return next(map(spellings.get, get_close_matches(word.lower(), spellings, n=1, cutoff=likeness)), None)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the nearest valid value, to end a message with."""
    found = nearest(word, choices)
    return f" The nearest valid one is {found!r}." if found else ""
