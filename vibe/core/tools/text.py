"""Files as text, without loss: a byte that is not UTF-8 is carried along, and is shown to the model as \\xNN."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from vibe.core.tools.base import ToolError

if TYPE_CHECKING:
    from vibe.core.redaction import Redactor

RAW_BYTE = "[\udc80-\udcff]"
# Longer than any secret, a private key included.
SECRET_MARGIN = 8192


def decoded(chunks: Iterable[bytes]) -> Iterator[str]:
    """Raises UnicodeError for a binary file."""
    import webencodings

    for index, text in enumerate(webencodings.iter_decode(chunks, "utf-8", "surrogateescape")[0]):
        yield _require_text(text) if index == 0 else text


def printable(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def clipped(text: str, limit: int, redactor: "Redactor") -> str:
    """Redacts before it cuts, since half a secret is no longer recognised."""
    return text if len(text) <= limit else redactor.text(text[: limit + SECRET_MARGIN])[:limit]


def lines_of(text: str) -> list[str]:
    """With their endings. Unlike `str.splitlines`, a form feed or a lone carriage return ends no line."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _require_text(text: str) -> str:
    if "\0" in text[:8192]:
        raise UnicodeError("binary")
    return text


class Document:
    """A whole file's text, and the way back to its bytes. Raises UnicodeError for a binary file."""

    def __init__(self, data: bytes) -> None:
        import webencodings

        text, encoding = webencodings.decode(data, "utf-8", "surrogateescape")
        self.text: str = _require_text(text)
        self._codec: str = encoding.codec_info.name
        self._mark = data[: len(data) - len(self._encode(text))]
        self.legacy = not text.isascii() and re.search(RAW_BYTE, text) is not None

    def to_bytes(self, text: str) -> bytes:
        return self._mark + self._encode(text.removeprefix("\ufeff") if self._mark else text)

    def adopt(self, typed: str) -> str:
        """The model's text in this file's own terms: its \\xNN escapes become the bytes that they stood for."""
        if not self.legacy:
            return typed
        if foreign := sorted(each for each in set(typed) if not each.isascii() and each not in self.text):
            raise ToolError(
                f"This file is not UTF-8, so {foreign[0]!r} cannot safely be written to it. Nothing was changed. "
                "Use ASCII, or convert the file with iconv if the user agrees."
            )
        for escape in set(re.findall(r"\\x[89a-f][0-9a-f]", typed)):
            if escape not in self.text:
                typed = typed.replace(escape, chr(0xDC00 + int(escape[2:], 16)))
        return typed

    def _encode(self, text: str) -> bytes:
        return text.encode(self._codec, "surrogateescape")
