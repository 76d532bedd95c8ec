"""Highlighted code and coloured diffs."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING

from vibe.cli.text.lines import Line, Span, split_lines

if TYPE_CHECKING:
    from pygments.lexer import Lexer

PIECE_LINES = 30
LONGEST_PIECE = 120
GROWING_PIECE = 8
LONGEST_HIGHLIGHTED = 20_000
HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
TOKEN_ROLES = {
    "Comment": "comment",
    "Generic.Deleted": "bad",
    "Generic.Inserted": "good",
    "Generic.Subheading": "muted",
    "Keyword": "keyword",
    "Literal.Number": "number",
    "Literal.String": "string",
    "Name.Attribute": "name",
    "Name.Builtin": "code",
    "Name.Class": "name",
    "Name.Decorator": "name",
    "Name.Function": "name",
    "Name.Tag": "name",
    "Name.Variable": "code",
    "Operator.Word": "keyword",
}


def highlighted(code: str, language: str) -> list[Line]:
    return split_lines(_spans(code, language), verbatim=True)


def pieces(code: str, *, growing: bool = False) -> Iterator[str]:
    """Cuts long code where a definition seems to start, so that each piece is highlighted once and only if seen.

    The last piece of `growing` code is highlighted anew in each frame, so those pieces are short.
    """
    longest = GROWING_PIECE if growing else LONGEST_PIECE
    lines, start = code.split("\n"), 0
    for number, line in enumerate(lines):
        size = number - start
        if size >= longest or (size >= PIECE_LINES and not lines[number - 1] and line[:1].strip()):
            yield "\n".join(lines[start:number])
            start = number
    yield "\n".join(lines[start:])


@lru_cache(maxsize=256)
def _spans(code: str, language: str) -> list[Span]:
    lexer = _lexer(language) if language and len(code) <= LONGEST_HIGHLIGHTED else None
    if lexer is None:
        return [Span(code)]
    runs = groupby((token for token in lexer.get_tokens_unprocessed(code + "\n") if token[2]), _role_of)
    spans = [Span("".join(text for _, _, text in run), role) for role, run in runs]
    # A few lexers drop what they do not understand, and the text matters more than its colours.
    if "".join(span.text for span in spans) != code + "\n":
        return [Span(code)]
    return [*spans[:-1], Span(spans[-1].text[:-1], spans[-1].role)]


@lru_cache(maxsize=64)
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None


def _role_of(token: tuple[int, object, str]) -> str:
    return _role(token[1])


@lru_cache(maxsize=256)
def _role(kind: object) -> str:
    return next((role for name, role in TOKEN_ROLES.items() if str(kind).startswith(f"Token.{name}")), "")


def diff_lines(diff: str, *, names: bool = False) -> list[Line]:
    """A unified diff with line numbers. File names are left out unless `names`."""
    lines: list[Line] = []
    old = new = old_left = new_left = 0
    source, numbered = "", False
    for text in diff.rstrip("\n").split("\n") if diff else ():
        if hunk := HUNK.match(text):
            old, old_left, new, new_left = (int(number) for number in hunk.groups("1"))
            lines += [Line().behind(Span("   ⋮", "muted"))] if numbered else []
        elif (old_left > 0 or new_left > 0) and text[:1] in ("+", "-", " ", ""):
            sign, fill = text[:1] or " ", {"+": "added", "-": "removed"}.get(text[:1], "")
            line = Line(text[1:].removesuffix("\r"), fill=fill, verbatim=True)
            line.behind(Span(f"{sign} ", {"+": "good", "-": "bad"}.get(sign, "")))
            lines.append(line.behind(Span(f"{old if sign == '-' else new:>4} ", "muted")))
            old, old_left = old + (sign != "+"), old_left - (sign != "+")
            new, new_left = new + (sign != "-"), new_left - (sign != "-")
            numbered = True
        elif text.startswith("--- "):
            source, numbered = text[4:].removeprefix("a/"), False
        elif text.startswith("+++ "):
            name = source if text == "+++ /dev/null" else text[4:].removeprefix("b/")
            lines += [*([Line()] if lines else []), Line(Span(name, "bold"))] if names else []
        elif not text.startswith(("diff --git ", "index ")):
            lines.append(Line(Span(text, "muted")))
    return lines


def diff_counts(diff: str) -> tuple[int, int]:
    """How many lines were added and removed."""
    body = diff[diff.find("@@") :]
    return body.count("\n+"), body.count("\n-")
