"""What the model last saw of each file, so that it never overwrites a change that it does not know of."""

from array import array
from binascii import crc32
from collections.abc import Iterable
from pathlib import Path

MAX_TRACKED_BYTES = 1 << 20


def fingerprint(data: bytes, so_far: str = "0-0") -> str:
    """Size and checksum. `so_far` continues from the bytes before these."""
    size, checksum = so_far.split("-")
    return f"{int(size) + len(data)}-{crc32(data, int(checksum, 16)):x}"


class Seen:
    def __init__(self) -> None:
        self._files: dict[Path, tuple[str, array[int]]] = {}

    def note(self, path: Path, mark: str, text: str = "") -> None:
        """With `text`, its lines stay editable after others in the file have changed."""
        lines = text.split("\n") if 0 < len(text) <= MAX_TRACKED_BYTES else []
        self._files[path] = mark, array("q", map(hash, lines))

    def note_lines(self, path: Path, lines: Iterable[str]) -> None:
        self._files[path][1].extend(map(hash, lines))

    def is_stale(self, path: Path, data: bytes) -> bool:
        return path in self._files and self._files[path][0] != fingerprint(data)

    def knows_lines(self, path: Path, lines: Iterable[str]) -> bool:
        return set(self._files[path][1]).issuperset(map(hash, lines))
