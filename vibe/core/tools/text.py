"""Files as text, without loss: a byte that is not UTF-8 is carried along, and is shown to the model as \\xNN."""

import re
from collections.abc import Iterable, Iterator
from io import BytesIO

from vibe.core.redaction import Redactor
from vibe.core.tools.base import ToolError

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


def clipped(text: str, limit: int, redactor: Redactor) -> str:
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
        mark = "\ufeff".encode(self._codec)
        self._mark = mark if data.startswith(mark) else b""

    def to_bytes(self, pieces: Iterable[str]) -> bytes:
        data = BytesIO()
        data.write(self._mark)
        data.writelines(piece.encode(self._codec, "surrogateescape") for piece in pieces)
        return data.getvalue()

    def adopt(self, typed: str, encoding: str = "") -> str:
        """The model's text in this file's own terms. In one that is not UTF-8, that means bytes of `encoding`."""
        typed = typed.removeprefix("\ufeff") if self._mark else typed
        legacy = not self.text.isascii() and re.search(RAW_BYTE, self.text)
        if not (legacy or (encoding and self.text.isascii() and not self._mark)):
            return typed
        if foreign := sorted(each for each in set(typed) if not each.isascii() and each not in self.text):
            typed = typed.translate(self._spellings(foreign, encoding))
        for escape in set(re.findall(r"\\x[89a-f][0-9a-f]", typed)):
            if legacy and escape not in self.text:
                typed = typed.replace(escape, chr(0xDC00 + int(escape[2:], 16)))
        return typed

    def _spellings(self, characters: list[str], encoding: str) -> dict[int, str]:
        """Bytes do not tell which legacy encoding they are in, so it is named and checked, never guessed."""
        if not encoding:
            raise ToolError(
                f"This file is not UTF-8, so {characters[0]!r} needs its encoding. Nothing was changed. "
                "Call again with encoding set, such as cp1252 or shift_jis."
            )
        try:
            if "ascii".encode(encoding) != b"ascii":
                raise LookupError
            self.to_bytes([self.text]).decode(encoding)
            return {ord(each): each.encode(encoding).decode(errors="surrogateescape") for each in characters}
        except UnicodeEncodeError as error:
            raise ToolError(f"{encoding} cannot hold {error.object!r}. Nothing was changed.") from None
        except (LookupError, ValueError):
            raise ToolError(f"This file is not in the encoding {encoding!r}. Nothing was changed.") from None
