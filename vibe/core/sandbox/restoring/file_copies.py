"""Copies of small files, to put back what could not be made read-only."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from vibe.core.workspace.names import is_under

_MAX_FILE_BYTES = 8 << 20


class Copy(Struct, frozen=True):
    """`content` is a file's bytes or a link's target."""

    mode: int
    content: bytes = b""


class Seal:
    def __init__(self) -> None:
        self.paths: set[Path] = set()
        self._copies: dict[Path, Copy] = {}

    def cover(self, paths: set[Path]) -> None:
        """Paths need not exist, and folders are copied whole. A copy once made stays: a command may be writing."""
        removed = {path for path in self.paths & self._copies.keys() if not os.path.lexists(path)}
        paths = paths | {path for path in removed if _is_real_folder(path.parent)}
        if dropped := set(map(str, self.paths - paths)):
            self._copies = {path: copy for path, copy in self._copies.items() if not is_under(str(path), dropped)}
            self.paths = {path for path in self.paths if not is_under(str(path), dropped)}
        self._copies = dict(_copies(paths - self.paths)) | self._copies
        self.paths = paths

    def restore(self, is_exempt: Callable[[Path], bool], set_aside: Callable[[Path], None]) -> list[Path]:
        """Returns what had been changed, added or removed."""
        now, restored = dict(_copies(self.paths)), []
        for path in sorted(now.keys() | self._copies.keys()):
            if now.get(path) == (copy := self._copies.get(path)):
                continue
            # A folder that was moved or removed took its files with it, and a link must not lead this write elsewhere.
            if is_exempt(path) or not _is_real_folder(path.parent):
                self._copies.pop(path, None)
                self._copies |= {path: now[path]} if path in now else {}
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
