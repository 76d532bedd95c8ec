"""Copies of small files, to put back what could not be made read-only."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

_MAX_FILE_BYTES = 8 << 20


class Copy(Struct, frozen=True):
    """`content` is a file's bytes or a link's target."""

    mode: int
    content: bytes = b""


class Seal:
    def __init__(self, paths: Iterable[Path]) -> None:
        """Paths need not exist. Folders are copied whole."""
        self._paths = list(paths)
        self._copies = dict(_copies(self._paths))

    def restore(self, is_exempt: Callable[[Path], bool], set_aside: Callable[[Path], None]) -> list[Path]:
        """Returns what had been changed, added or removed."""
        now, restored = dict(_copies(self._paths)), []
        for path in sorted(now.keys() | self._copies.keys()):
            # A folder that was moved or removed took its files with it, and a link must not lead this write elsewhere.
            if now.get(path) == (copy := self._copies.get(path)) or is_exempt(path) or not _is_real_folder(path.parent):
                continue
            restored.append(path)
            if copy and path in now and stat.S_ISDIR(copy.mode) and stat.S_ISDIR(now[path].mode):
                path.chmod(stat.S_IMODE(copy.mode))
                continue
            if os.path.lexists(path):
                set_aside(path)
            if copy:
                _recreate(path, copy)
        return restored


def _copies(paths: Iterable[Path]) -> Iterator[tuple[Path, Copy]]:
    for path in paths:
        try:
            status = path.lstat()
        except OSError:
            continue
        copy, beneath = Copy(status.st_mode), []
        with suppress(OSError):
            if stat.S_ISLNK(status.st_mode):
                copy = Copy(status.st_mode, os.readlink(bytes(path)))
            elif stat.S_ISDIR(status.st_mode):
                beneath = list(path.iterdir())
            elif stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_FILE_BYTES:
                copy = Copy(status.st_mode, path.read_bytes())
        yield path, copy
        yield from _copies(beneath)


def _recreate(path: Path, copy: Copy) -> None:
    if stat.S_ISLNK(copy.mode):
        os.symlink(copy.content, path)
    elif stat.S_ISDIR(copy.mode):
        path.mkdir(stat.S_IMODE(copy.mode))
    else:
        with open(path, "xb") as file:
            file.write(copy.content)
            os.fchmod(file.fileno(), stat.S_IMODE(copy.mode))


def _is_real_folder(folder: Path) -> bool:
    return folder.is_dir() and folder.resolve() == folder
