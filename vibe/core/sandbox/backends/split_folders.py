"""Keeps a folder usable under Landlock although it holds a file that is masked, or too big for undo.

Landlock can only add rights, so such a folder is split: it is granted entry by entry, which leaves out what is made
later. But a rule follows its file. So empty spares are granted ahead, and the agent moves one into place when the
command creates something there. Whatever the agent does not do for the command, Landlock judges as usual.
"""

import ctypes
import errno
import os
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct

from vibe.core.sandbox.backends import seccomp
from vibe.core.sandbox.backends.stopped_calls import Call, checked, libc

_SPARE_FILES, _SPARE_FOLDERS = 32, 12
_CWD, _REMOVE_FOLDER, _NO_REPLACE, _NO_REPLACE_OR_EXCHANGE, _MAX_PATH = -100, 0x200, 1, 3, 4096
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_SYNC


class Entry(Struct, frozen=True):
    """A name in a folder that is held open, so that what is checked is what is used."""

    folder: int
    name: bytes

    @property
    def folder_path(self) -> str:
        return os.readlink(f"/proc/self/fd/{self.folder}")

    @property
    def inode(self) -> int | None:
        with suppress(FileNotFoundError):
            return os.lstat(self.name, dir_fd=self.folder).st_ino
        return None


class Spares:
    """Empty files and folders for one process. It may be able to swap them, so each is checked when it is taken."""

    def __init__(self, store: Path) -> None:
        store.mkdir()
        self.files = [f"{store}/file-{number}" for number in range(_SPARE_FILES)]
        self.folders = [f"{store}/folder-{number}" for number in range(_SPARE_FOLDERS)]
        for file in self.files:
            os.close(os.open(file, os.O_CREAT | os.O_EXCL, 0o600))
        for folder in self.folders:
            os.mkdir(folder)
        self._store = store
        self._statuses = {path: os.lstat(path) for path in (str(store), *self.files, *self.folders)}

    def place(self, spare: str, entry: Entry, mode: int, opened: ExitStack) -> str:
        """Returns a path that leads to the spare whatever happens to its name."""
        store = self._pin(str(self._store), opened)
        pinned = f"/proc/self/fd/{self._pin(spare, opened)}"
        _rename(Entry(store, os.fsencode(os.path.basename(spare))), entry, _NO_REPLACE)
        os.chmod(pinned, mode)
        os.utime(pinned)
        return pinned

    def _pin(self, path: str, opened: ExitStack) -> int:
        opened.callback(os.close, descriptor := os.open(path, os.O_PATH | os.O_NOFOLLOW))
        if not os.path.samestat(os.fstat(descriptor), self._statuses[path]):
            raise OSError(f"{path} was replaced")
        return descriptor


class SplitFolders:
    """`spares` are by split folder. In those that are `frozen`, Landlock lets no entry be removed or renamed either."""

    def __init__(self, spares: dict[str, Spares], frozen: set[str], guarded: set[str]) -> None:
        self._spares = spares
        self._frozen = frozen
        self._guarded = guarded
        # By number too, since a file system may know one file by several spellings.
        self._guarded_inodes = {os.lstat(path).st_ino for path in guarded if os.path.lexists(path)}

    @property
    def calls(self) -> tuple[str, ...]:
        """Those that must be stopped."""
        return (seccomp.PLACING if self._spares else ()) + (seccomp.REMOVING if self._frozen else ())

    def serve(self, call: Call) -> None:
        try:
            # The files are closed before the answer, since a program cannot be run while it is open for writing.
            with ExitStack() as opened:
                result = self._act(call, opened)
        except (OSError, LookupError, OverflowError):
            call.let_go_on()
        else:
            call.answer(result)

    def _act(self, call: Call, opened: ExitStack) -> int:
        """Returns the result of the call, and raises if it is left to the kernel."""
        name, (base, path, *rest) = _in_modern_form(call)
        entry = _locate(call, base, path, opened)
        match name, rest:
            case "openat", [flags, mode, *_]:
                return self._create_file(call, entry, flags, mode, opened)
            case "mkdirat", [mode, *_]:
                spares = self._spares_for(entry)
                spares.place(spares.folders.pop(), entry, _under_umask(call, mode), opened)
            case "unlinkat", [flags, *_]:
                remove = os.rmdir if flags & _REMOVE_FOLDER else os.unlink
                remove(self._movable(entry).name, dir_fd=entry.folder)
            case "renameat2", [new_base, new_path, flags, *_]:
                target = _locate(call, new_base, new_path, opened)
                if self._is_better_copied(call, entry, target):
                    return -errno.EXDEV
                _rename(self._movable(entry), self._movable(target), flags)
        return 0

    def _create_file(self, call: Call, entry: Entry, flags: int, mode: int, opened: ExitStack) -> int:
        spares, mode, use = self._spares_for(entry), _under_umask(call, mode), flags & _KEPT_FLAGS
        if spares.files:
            pinned = spares.place(spares.files.pop(), entry, 0o600, opened)
            descriptor = os.open(pinned, use)
        else:
            # It cannot be opened again for reading, but a database's journal never is.
            descriptor = os.open(entry.name, use | os.O_CREAT | os.O_EXCL, dir_fd=entry.folder)
        opened.callback(os.close, descriptor)
        os.fchmod(descriptor, mode)
        return call.give(descriptor, flags)

    def _is_better_copied(self, call: Call, source: Entry, target: Entry) -> bool:
        """A file that moves in would lose its rights. Told that it is on another device, `mv` makes a new one."""
        moves_in = target.folder_path in self._spares and source.folder_path not in self._spares
        is_file = stat.S_ISREG(os.lstat(source.name, dir_fd=source.folder).st_mode)
        return moves_in and is_file and Path(f"/proc/{call.pid}/comm").read_bytes() == b"mv\n"

    def _spares_for(self, entry: Entry) -> Spares:
        spares = self._spares[entry.folder_path]
        if entry.inode is not None:
            raise FileExistsError(entry.name)
        return spares

    def _movable(self, entry: Entry) -> Entry:
        folder, name = entry.folder_path, os.fsdecode(entry.name.rstrip(b"/"))
        if folder not in self._frozen or f"{folder}/{name}" in self._guarded or entry.inode in self._guarded_inodes:
            raise PermissionError(entry.name)
        return entry


def _in_modern_form(call: Call) -> tuple[str, list[int]]:
    first, second, *_ = given = call.arguments
    return {
        "creat": ("openat", [_CWD, first, os.O_WRONLY, second]),
        "open": ("openat", [_CWD, *given]),
        "mkdir": ("mkdirat", [_CWD, *given]),
        "unlink": ("unlinkat", [_CWD, first, 0]),
        "rmdir": ("unlinkat", [_CWD, first, _REMOVE_FOLDER]),
        "rename": ("renameat2", [_CWD, first, _CWD, second, 0]),
        "renameat": ("renameat2", [*given[:4], 0]),
    }.get(call.name, (call.name, given))


def _locate(call: Call, base: int, pointer: int, opened: ExitStack) -> Entry:
    path = call.memory(pointer, _MAX_PATH).partition(b"\0")[0]
    above = os.path.dirname(path.rstrip(b"/"))
    start = "cwd" if (base := ctypes.c_int(base).value) == _CWD else f"fd/{base}"
    folder = os.open(os.path.join(f"/proc/{call.pid}/{start}".encode(), above), os.O_PATH | os.O_DIRECTORY)
    opened.callback(os.close, folder)
    return Entry(folder, path[len(above) :].lstrip(b"/"))


def _under_umask(call: Call, mode: int) -> int:
    return mode & 0o1777 & ~call.octal_field("status", "Umask")


def _rename(source: Entry, target: Entry, flags: int) -> None:
    number, flags = seccomp.number("renameat2"), flags & _NO_REPLACE_OR_EXCHANGE
    checked(libc.syscall(number, source.folder, source.name, target.folder, target.name, flags))
