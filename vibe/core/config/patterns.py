"""Name patterns: a glob, or `re:` and a regular expression. Both match the whole name, in any case."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from vibe.protocol.errors import VibeError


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


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the nearest valid value, to end a message with."""
    from difflib import get_close_matches

    nearest = get_close_matches(word, list(choices), n=1, cutoff=0)
    return f" The nearest valid one is {nearest[0]!r}." if nearest else ""
