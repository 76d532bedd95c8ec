"""Finds the text that an edit names, and fits the new text to the file's own line endings and indentation."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable
from heapq import nlargest
from itertools import islice

from vibe.core.tools.base import ToolError
from vibe.core.tools.diff import LineMatcher, Splice
from vibe.core.tools.text import RAW_BYTE, lines_of, printable

MAX_REPLACEMENTS = 2000
MAX_HINTED_LENGTH = 2_000_000
LOOKALIKES = ("'\u2018\u2019", '"\u201c\u201d', "-\u2013\u2014")
LOOKALIKE_PATTERNS = {each: f"[{group}]" for group in LOOKALIKES for each in group}
BLANK = r"[^\S\r\n]"


def replacements(text: str, old: str, new: str, everywhere: bool) -> list[Splice]:
    """Matches exactly, line endings aside. Failing that, matches whole lines whatever their spacing and quotes."""
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    exact = r"(?:\r\n|(?<!\r)\n)".join(map(re.escape, old.split("\n")))
    if found := _find(exact, text, everywhere):
        return [Splice(*match.span(), refitted(match[0], old, new, ending_at(text, match.start()))) for match in found]
    core, body = _without_blank_edges(old, new)
    found = _find(_loose_pattern(core), text, everywhere) if core else []
    if not found:
        raise ToolError(f"old_string was not found. Nothing was changed. {_nearest(text, core)}")
    splices = []
    for match in found:
        start, end = match.span()
        ending = ending_at(text, start)
        if not body and old.endswith("\n"):
            end = text.find("\n", end) + 1 or end
        splices.append(Splice(start, end, refitted(match[0], core, body, ending)))
    return splices


def refitted(real: str, old: str, new: str, ending: str) -> str:
    """`old` is how the model wrote `real`, line for line. A line that `new` repeats keeps its real bytes."""
    reals, olds, news = real.split("\n"), old.split("\n"), new.split("\n")
    indents = {_indent(typed): _indent(actual) for typed, actual in zip(olds, reals, strict=True) if typed.strip()}
    moved = any(typed != actual for typed, actual in indents.items())
    lines = [(_reindented(line, indents) if moved and line.strip() else line) + ending for line in news]
    for was, now in LineMatcher(olds, news).pairs():
        lines[now] = reals[was] + ("\n" if was < len(reals) - 1 else ending)
    last = lines.pop()
    return "".join(lines) + last.removesuffix("\n").removesuffix("\r")


def ending_at(text: str, position: int) -> str:
    """The ending of the line at this position, or else of the line before."""
    found = text.find("\n", position)
    found = text.rfind("\n") if found < 0 else found
    return "\r\n" if found > 0 and text[found - 1] == "\r" else "\n"


def _find(source: str, text: str, everywhere: bool) -> list[re.Match[str]]:
    pattern = re.compile(source, re.MULTILINE)
    found = list(islice(pattern.finditer(text), MAX_REPLACEMENTS + 1))
    if not everywhere and len(found) == 1 and (overlapping := pattern.search(text, found[0].start() + 1)):
        found.append(overlapping)
    if len(found) > 1 and not everywhere:
        places = ", ".join(str(text.count("\n", 0, match.start()) + 1) for match in found[:8])
        raise ToolError(
            f"old_string matches more than one place (lines {places}). Nothing was changed. "
            "Add neighbouring lines to pick one, or set replace_all."
        )
    if len(found) > MAX_REPLACEMENTS:
        raise ToolError(f"old_string matches more than {MAX_REPLACEMENTS} places. Nothing was changed. Use sed.")
    # In Shift-JIS and its kin, the second byte of a character can look like a letter.
    if any(re.fullmatch(f"{RAW_BYTE}[@-~]", text[max(match.start() - 1, 0) : match.start() + 1]) for match in found):
        raise ToolError("old_string may begin in the middle of a character. Nothing was changed. Start it earlier.")
    return found


def _without_blank_edges(old: str, new: str) -> tuple[str, str]:
    """Drops the blank lines around `old`, and as many from around `new`."""
    olds, news = old.split("\n"), new.split("\n")
    for edge in (-1, 0):
        while olds and not olds[edge].strip():
            olds.pop(edge)
            if news and not news[edge].strip():
                news.pop(edge)
    return "\n".join(olds), "\n".join(news)


def _loose_pattern(old: str) -> str:
    def word(text: str) -> str:
        return "".join(LOOKALIKE_PATTERNS.get(each) or re.escape(each) for each in text)

    lines = (f"{BLANK}*+" + f"{BLANK}++".join(map(word, line.split())) + f"{BLANK}*+" for line in old.split("\n"))
    return "^" + r"\r?\n".join(lines) + r"(?=\r?$)"


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _reindented(line: str, indents: dict[str, str]) -> str:
    """Moves a new line as the matched lines moved. `indents` maps each typed indentation to the real one."""
    own = _indent(line)
    nearest = min(indents, key=lambda typed: abs(len(typed) - len(own)))
    real, extra = indents[nearest], len(own) - len(nearest)
    if "\t" in "".join(indents.values()) and "\t" not in own + nearest:
        extra = round(extra / (len(nearest) / len(real) if nearest and real else 4))
        real += "\t" * extra
    else:
        real += own[len(nearest) :]
    return real[: max(len(real) + min(extra, 0), 0)] + line[len(own) :]


def _nearest(text: str, old: str) -> str:
    lines = lines_of(text) if len(text) <= MAX_HINTED_LENGTH else []
    places: dict[str, list[int]] = {}
    for number, line in enumerate(lines):
        if len(line) < 500:
            places.setdefault(line.strip(), []).append(number)
    wanted = [line.strip() for line in old.split("\n")]
    votes: Counter[int] = Counter()
    for index, line in sorted(enumerate(wanted), key=lambda item: -len(item[1]))[:4]:
        for similar in [line] if line in places else _most_like(line[:500], places):
            votes.update(max(number - index, 0) for number in places[similar] if similar)
    if not votes:
        return "Read the file again."
    start = votes.most_common(1)[0][0]
    excerpt = "".join(line for line in lines[start : start + min(len(wanted), 40)] if len(line) < 2000)
    return f"The nearest text, from line {start + 1}:\n" + printable(excerpt).replace("\r\n", "\n")


def _most_like(line: str, candidates: Iterable[str]) -> list[str]:
    """Comparing letters is slow, so it is kept for the lines that share the most words."""
    words = re.compile(r"\w+").findall
    wanted = set(words(line))
    likely = nlargest(300, candidates, key=lambda each: len(wanted.intersection(words(each))))
    return difflib.get_close_matches(line, likely, 1, 0.5)
