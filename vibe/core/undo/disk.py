"""Looking at paths and putting them back, never through a symbolic link that has taken a folder's place."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

from msgspec import Struct

from vibe.core.workspace.names import CACHE_FOLDERS
from vibe.core.workspace.tree import Entry, entry_of

CHUNK_BYTES = 256 << 10
# What lies in a folder that cannot be entered counts as a file that cannot be read.
_OUT_OF_SIGHT = Entry(stat.S_IFREG, 0, -2)
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class Sighting(Struct, gc=False):
    """A path at one moment. Sockets, pipes and devices count as absent. `data` is a link's target or a small file."""

    path: str
    entry: Entry = Entry(0, 0, -1)
    inode: int = 0
    changed_ns: int = 0
    data: bytes | None = None
    is_linked: bool = False

    def pieces(self) -> Iterator[bytes]:
        """Raises OSError if the file is no longer as it was seen."""
        if self.data is not None:
            yield from [self.data] if self.data else []
            return
        with open(os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
            for _ in range(0, self.entry.size, CHUNK_BYTES):
                yield file.read(CHUNK_BYTES)
            self.confirm(os.fstat(file.fileno()))

    def confirm(self, status: os.stat_result) -> None:
        if (status.st_ino, _changed_ns(status, self.is_linked)) != (self.inode, self.changed_ns):
            raise OSError("it changed just now")


class Spelling:
    """Where a disk ignores case, a file renamed from `a` to `A` must not be seen under both names."""

    def __init__(self) -> None:
        self.of = cache(self._of)
        self._names_in = cache(lambda folder: {name.casefold(): name for name in os.listdir(folder)})

    def _of(self, path: str) -> str:
        folder, name = os.path.split(path)
        with suppress(OSError):
            twin = os.path.join(folder, name.swapcase())
            if twin != path and os.path.samestat(os.lstat(twin), os.lstat(path)):
                name = self._names_in(folder).get(name.casefold(), name)
        return os.path.join(self.of(folder), name) if name else path


def sight(paths: Iterable[str], read_bytes: int = 0) -> list[Sighting]:
    """Reads small files at once, up to `read_bytes` in all."""
    sightings, real_path, spelling = [], cache(os.path.realpath), Spelling()
    for path in sorted(paths):
        folder = os.path.dirname(path)
        try:
            seen = _look(path) if real_path(folder) == folder and spelling.of(path) == path else Sighting(path)
        except (FileNotFoundError, NotADirectoryError):
            seen = Sighting(path)
        except OSError:
            seen = Sighting(path, _OUT_OF_SIGHT)
        if stat.S_ISREG(seen.entry.mode) and 0 < seen.entry.size < min(read_bytes, CHUNK_BYTES):
            read_bytes -= max(seen.entry.size, 4096)
            with suppress(OSError):
                seen.data = b"".join(seen.pieces())
        sightings.append(seen)
    return sightings


def _look(path: str) -> Sighting:
    status = os.lstat(path)
    if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
        return Sighting(path)
    target = os.readlink(os.fsencode(path)) if stat.S_ISLNK(status.st_mode) else None
    is_linked = stat.S_ISREG(status.st_mode) and status.st_nlink > 1
    return Sighting(path, entry_of(status), status.st_ino, _changed_ns(status, is_linked), target, is_linked)


def _changed_ns(status: os.stat_result, is_linked: bool) -> int:
    """Putting back one name of a hard-linked file moves the ctime of the others."""
    return status.st_mtime_ns if is_linked else status.st_ctime_ns


@contextmanager
def _beside(path: str) -> Iterator[tuple[int, str]]:
    """The path's folder, opened one name at a time, and its own name."""
    *above, name = path.split("/")[1:]
    folder = os.open("/", _FOLDER)
    try:
        for part in above:
            folder, parent = os.open(part, _FOLDER, dir_fd=folder), folder
            os.close(parent)
        yield folder, name
    finally:
        os.close(folder)


def remove(seen: Sighting) -> None:
    with _beside(seen.path) as (folder, name):
        if not stat.S_ISDIR(seen.entry.mode):
            seen.confirm(os.lstat(name, dir_fd=folder))
            os.unlink(name, dir_fd=folder)
            return
        import shutil

        for cache_folder in CACHE_FOLDERS:
            shutil.rmtree(f"{name}/{cache_folder}", ignore_errors=True, dir_fd=folder)
        os.rmdir(name, dir_fd=folder)


def set_mode(path: str, mode: int) -> None:
    with _beside(path) as (folder, name):
        if not stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
            os.chmod(name, stat.S_IMODE(mode), dir_fd=folder)


def place(seen: Sighting, mode: int, pieces: Iterable[bytes]) -> None:
    """Replaces what was seen in one step, so that no half-written file is left and no hard link's twin changes."""
    with _beside(seen.path) as (folder, name):
        draft = f".undo-{os.urandom(6).hex()}"
        try:
            if stat.S_ISDIR(mode):
                os.mkdir(draft, 0o700, dir_fd=folder)
            elif stat.S_ISLNK(mode):
                os.symlink(b"".join(pieces), draft, dir_fd=folder)
            else:
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                    file.writelines(pieces)
                    os.fchmod(file.fileno(), stat.S_IMODE(mode))
            try:
                seen.confirm(owner := os.lstat(name, dir_fd=folder))
            except FileNotFoundError:
                owner = os.fstat(folder)
            if os.geteuid() == 0:
                os.chown(draft, owner.st_uid, owner.st_gid, dir_fd=folder, follow_symlinks=False)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            with suppress(OSError):
                (os.rmdir if stat.S_ISDIR(mode) else os.unlink)(draft, dir_fd=folder)
            raise
