"""A change to one file, worked out in full before anything is written."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from vibe.core.redaction import Redactor
from vibe.core.tools.base import ToolError
from vibe.core.tools.diff import Splice, line_span, spliced, unified_diff
from vibe.core.tools.matching import ending_at, refitted, replacements
from vibe.core.tools.seen import MAX_TRACKED_BYTES, Seen, fingerprint
from vibe.core.tools.syntax import new_error
from vibe.core.tools.text import Document, clipped, printable

MAX_KEPT_LENGTH = 16_000
MAX_DIFF_LENGTH = 500_000
STALE = "The file has changed since you read it. Nothing was written. Read it again first."


class Change:
    """`before` is None for a new file. Call `overwrite` or `edit` to fill the rest in.

    The file may be large, so only one copy is kept: `text`, the new one, is left empty beyond what is tracked.
    """

    def __init__(self, path: Path, name: str, before: bytes | None, seen: Seen, redactor: Redactor) -> None:
        self.path, self.name, self.existed = path, name, before is not None
        self._seen, self._redactor = seen, redactor
        self._origin = hash(before)
        self._document = Document(before or b"")
        self.stale = before is not None and seen.is_stale(path, before)

    def starts_from(self, current: bytes | None) -> bool:
        return self.existed == (current is not None) and hash(current) == self._origin

    def overwrite(self, content: str, encoding: str = "") -> None:
        if self.stale:
            raise ToolError(STALE)
        text, content = self._document.text, self._adopt(content, self._document.text, encoding)
        if "\r\n" in text:
            content = refitted(text, text.replace("\r\n", "\n"), content.replace("\r\n", "\n"), ending_at(text, 0))
        self._apply([Splice(0, len(text), content)])

    def edit(self, old: str, new: str, everywhere: bool, encoding: str = "") -> None:
        text = self._document.text
        if not old:
            if text:
                raise ToolError("old_string is empty. Give the text to replace, or use write_file.")
            self.overwrite(new, encoding)
            return
        old = self._adopt(old, "", encoding)
        splices = replacements(text, old, self._adopt(new, old, encoding), everywhere)
        if self.stale and not self._seen.knows_lines(self.path, _touched_lines(text, splices)):
            raise ToolError(STALE)
        self._apply(splices)
        if not self.differs:
            raise ToolError("Nothing was changed: the file already reads as new_string does.")

    @cached_property
    def after(self) -> bytes:
        return self._document.to_bytes(self._pieces())

    def note_written(self) -> str | None:
        """Gives the new fingerprint, unless the file still holds changes that the model has not seen."""
        if not self.stale:
            mark = fingerprint(self.after)
            self._seen.note(self.path, mark, self.text)
            return mark
        written, growth = [], 0
        for splice in self._splices:
            written.append(Splice(splice.start + growth, splice.start + growth + len(splice.text), ""))
            growth += len(splice.text) - (splice.end - splice.start)
        self._seen.note_lines(self.path, _touched_lines(self.text, written))
        return None

    def occurrences(self) -> list[dict[str, Any]]:
        text, found = self._document.text, []
        line, position = 1, 0
        for each in self._splices:
            line, position = line + text.count("\n", position, each.start), each.start
            old = printable(text[each.start : each.end])
            found.append({"startLine": line, "oldText": old, "newText": printable(each.text)})
        return found

    def details(self) -> dict[str, Any]:
        """The part of an effect's output that writing and editing share."""
        text = self._document.text
        return {
            "filePath": str(self.path),
            "diff": clipped(self.diff, MAX_DIFF_LENGTH, self._redactor),
            "previousContent": printable(text) if self.existed and len(text) <= MAX_KEPT_LENGTH else None,
        }

    def _adopt(self, typed: str, replaced: str, encoding: str) -> str:
        return self._document.adopt(self._redactor.restore(typed, self._document.text, replaced), encoding)

    def _pieces(self) -> Iterator[str]:
        return spliced(self._document.text, self._splices, 0, len(self._document.text))

    def _apply(self, splices: list[Splice]) -> None:
        text, self._splices = self._document.text, splices
        self.differs = not self.existed or any(each.text != text[each.start : each.end] for each in splices)
        self.text = "".join(self._pieces()) if sum(map(len, self._pieces())) <= MAX_TRACKED_BYTES else ""
        self.diff = unified_diff(self.name, text, splices, self.existed)
        self.syntax_error = new_error(self.path.suffix, text, self.text)


def _touched_lines(text: str, splices: list[Splice]) -> list[str]:
    spans = {line_span(text, splice) for splice in splices}
    return [line for start, end in spans for line in text[start:end].removesuffix("\n").split("\n")]
