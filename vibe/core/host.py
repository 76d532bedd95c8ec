"""The one way from a tool to files and processes. An editor subclasses it for unsaved buffers and its terminals."""

import asyncio
import errno
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Protocol

from vibe.core.needs import Access

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings
    from vibe.core.redaction import Redactor
    from vibe.core.sandbox.sandbox import Sandbox
    from vibe.core.workspace.workspace import Workspace

MAX_FILE_BYTES = 64_000_000
PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class Running(Protocol):
    """A command that has started, in the sandbox or in an editor's terminal."""

    stdin: asyncio.StreamWriter | None
    stdout: asyncio.StreamReader

    async def wait(self) -> int: ...

    def kill(self) -> None: ...

    def lingering(self) -> list[str]: ...

    async def notes(self, output_tail: str) -> list[str]: ...


class Host:
    """Paths are those that `resolve` gave, and failures are OSError. `settings` is reassigned on a model switch."""

    def __init__(self, settings: "Settings", workspace: "Workspace", sandbox: "Sandbox", redactor: "Redactor") -> None:
        self.settings = settings
        self.workspace = workspace
        self.sandbox = sandbox
        self.redactor = redactor

    def resolve(self, text: str) -> Path:
        """What a command would mean by this path, with every link followed."""
        if text.partition("/")[0] == "~":
            text = str(self.settings.user_home) + text[1:]
        return Path(os.path.realpath(self.sandbox.host_path(self.settings.cwd / text)))

    def shown(self, path: Path) -> str:
        """The short name by which a command, or the model, reaches a resolved path."""
        if path.is_relative_to(self.settings.cwd):
            return str(path.relative_to(self.settings.cwd))
        if path.is_relative_to(self.sandbox.tmp):
            inside = "/tmp" / path.relative_to(self.sandbox.tmp)
            if self.sandbox.host_path(inside) == path:
                return str(inside)
        return str(path)

    async def open(self, path: Path) -> BinaryIO:
        """Every read passes here, so this is what an editor overrides."""
        with _folder(path.parent) as folder:
            # Checked first too, since merely opening a device can act on it.
            _require_regular(os.stat(path.name or ".", dir_fd=folder, follow_symlinks=False))
            descriptor = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
        try:
            _require_regular(os.fstat(descriptor))
        except OSError:
            os.close(descriptor)
            raise
        return os.fdopen(descriptor, "rb")

    async def read(self, path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
        with await self.open(path) as file:
            if file.seek(0, os.SEEK_END) > limit:
                raise OSError(errno.EFBIG, f"Larger than the limit of {limit:,} bytes")
            file.seek(0)
            return await asyncio.to_thread(file.read)

    async def write(self, path: Path, data: bytes) -> None:
        await asyncio.to_thread(replace_file, path, data)

    async def unsaved(self, paths: Sequence[Path]) -> dict[Path, bytes]:
        """What an editor holds for these files, where that is not what the disk has."""
        return {}

    async def entries(self, path: Path) -> list[str]:
        """The names in a folder, sorted, with a slash after those of folders."""
        return await asyncio.to_thread(_entries, path)

    async def shell(self, command: str, *, access: Access, stdin: bool = False) -> Running:
        return await self.sandbox.shell(command, access=access, stdin=stdin, merge_stderr=True)


def replace_file(path: Path, data: bytes) -> None:
    """Swaps a new file in whole, so a crash leaves the old one, and a hard link's other names keep their content."""
    with _folder(path.parent, create=True) as folder:
        old = None
        with suppress(FileNotFoundError):
            old = _require_regular(os.stat(path.name or ".", dir_fd=folder, follow_symlinks=False))
        if old and not old.st_mode & 0o222:
            raise OSError(errno.EACCES, "The file is read-only")
        draft = f".vibe-{os.urandom(6).hex()}.tmp"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666, dir_fd=folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                if old:
                    _copy_metadata(path, old, descriptor)
                    os.fsync(descriptor)
            os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            os.unlink(draft, dir_fd=folder)
            raise


def _copy_metadata(path: Path, status: os.stat_result, descriptor: int) -> None:
    """Owner, mode, access lists and labels. What would give the new content privileges is left behind."""
    with suppress(OSError):
        os.fchown(descriptor, status.st_uid, status.st_gid)
    os.fchmod(descriptor, status.st_mode & 0o777)
    if sys.platform == "linux":
        with suppress(OSError):
            for name in set(os.listxattr(path, follow_symlinks=False)) - {"security.capability"}:
                os.setxattr(descriptor, name, os.getxattr(path, name, follow_symlinks=False))


@contextmanager
def _folder(path: Path, create: bool = False) -> Iterator[int]:
    """Opens a resolved folder name by name, so that a link swapped in since it was checked is never followed."""
    descriptor = os.open("/", PASS_THROUGH)
    try:
        for name in path.parts[1:]:
            try:
                child = os.open(name, PASS_THROUGH, dir_fd=descriptor)
            except FileNotFoundError:
                if not create:
                    raise
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
                child = os.open(name, PASS_THROUGH, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = child
        yield descriptor
    finally:
        os.close(descriptor)


def _entries(path: Path) -> list[str]:
    with _folder(path) as folder:
        descriptor = os.open(".", os.O_RDONLY, dir_fd=folder)
    try:
        with os.scandir(descriptor) as found:
            return sorted(entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in found)
    finally:
        os.close(descriptor)


def _require_regular(status: os.stat_result) -> os.stat_result:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "Is a folder")
    if stat.S_ISLNK(status.st_mode):
        raise OSError(errno.ELOOP, "Is a link that loops, or that appeared after the path was checked")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Is a pipe, socket or device, not a regular file")
    return status
