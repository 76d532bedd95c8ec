"""One argument of a shell command, and how much of it is known before it runs."""

import re

from msgspec import Struct

_BARE = re.compile(r"""(?:[^\x00-\x20\\'"`$;&|<>()]|\\[^\n])++""")
_QUOTED = re.compile(r"""(?:[^\\"`$]|\\.|\$(?![\w({\[@*#?!$-]|\\\n))*+""", re.DOTALL)


class Word(Struct, frozen=True):
    """`text` has its quotes removed. `start` is the part before the first expansion or wildcard.

    A word that is not `known` is a `glob`, or depends on the run. One that `splits` can become any arguments at all.
    """

    text: str
    start: str
    known: bool = True
    glob: bool = False
    splits: bool = False

    @property
    def may_be_option(self) -> bool:
        """Whether it could turn out to be an option that its text does not show."""
        return self.splits or not (self.known or (self.start and not self.start.startswith("-")))

    @staticmethod
    def join(pieces: "list[Word]") -> "Word":
        start = ""
        for piece in pieces:
            start += piece.start
            if not piece.known:
                break
        known = all(piece.known for piece in pieces)
        glob = not known and all(piece.glob or (piece.known and not _has_wildcard(piece.text)) for piece in pieces)
        splits = any(piece.splits for piece in pieces)
        return Word("".join(piece.text for piece in pieces), start, known, glob, splits)


def literal(text: str) -> Word:
    return Word(text, text)


def unknown(text: str, *, splits: bool = True) -> Word:
    return Word(text, "", known=False, splits=splits)


def bare_word(source: str, home: str) -> Word | None:
    """An unquoted word. None if it holds more than that."""
    if not _BARE.fullmatch(source) or re.fullmatch(r"\{\w+\}", source):  # `{name}>file` assigns a variable.
        return None
    escaped = "\\" in source
    text = re.sub(r"\\(.)", r"\1", source) if escaped else source
    active = re.sub(r"\\.", "_", source) if escaped else source
    if active == "~" or active.startswith("~/"):
        text, active = home + text[1:], "_" * len(home) + active[1:]
    if active.startswith("~") or ("{" in active and ("," in active or ".." in active)):
        return unknown(text)
    if special := re.search(r"[*?\[]|(?<=[=:])~", active):
        return Word(text, text[: special.start()], known=False, glob=not escaped and "~" not in active)
    return literal(text)


def quoted_text(source: str) -> Word | None:
    """Text between double quotes. None if it holds an expansion."""
    if not _QUOTED.fullmatch(source):
        return None
    return literal(re.sub(r'\\([\\"`$])|\\\n', r"\1", source) if "\\" in source else source)


def _has_wildcard(text: str) -> bool:
    return any(mark in text for mark in "*?[")
