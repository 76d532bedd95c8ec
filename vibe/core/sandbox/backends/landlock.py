"""The reduced sandbox on Linux, which needs no namespace: Landlock for files, seccomp for the rest."""

import ctypes
import os
import socket
import stat
import struct
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from vibe.core.sandbox.backends import seccomp
from vibe.core.sandbox.backends.cell import Cell, start_bare
from vibe.core.sandbox.backends.split_folders import Spares, SplitFolders
from vibe.core.sandbox.backends.stopped_calls import checked, libc
from vibe.core.sandbox.backends.supervisor import Supervisor
from vibe.core.workspace.names import lineage

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _LIST, _TRUNCATE = 1, 1 << 1, 1 << 2, 1 << 3, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_READ = _EXECUTE | _READ_FILE
_WRITE = (1 << 15) - 1 & ~(_READ | _LIST | _MAKE_DEVICES)
_FOR_FILES = _READ | _WRITE_FILE | _TRUNCATE
_SCOPE_SOCKETS_AND_SIGNALS = 3
_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS, _SET_FILTER = 36, 38, 1
# Once the agent acts on a stopped call, no signal may restart it.
_NEW_PATIENT_LISTENER = 8 | 32
_CAPABILITY_VERSION, _DAC_OVERRIDE = 0x20080522, 1 << 1
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/shm")
_OLDEST_VERSION, SIGNALS_VERSION = 3, 6


def version() -> int:
    return max(0, int(libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)))


class Landlock(Cell):
    network_class = Supervisor
    protects_parts = False

    def start(self, argv: list[str], control: int, inherited: Sequence[int]) -> subprocess.Popen[bytes]:
        assert isinstance(self.network, Supervisor)
        if version() < _OLDEST_VERSION:
            raise OSError("it needs Linux 6.2 or later with Landlock enabled")
        self._stamps: dict[str, object] = {path: _stamp(path, listing=False) for path in self.plan.rules}
        hidden = self.plan.having("hidden")
        # A hidden file may be replaced, as undo can restore it. That lets new files be made beside it.
        unwritable = [*self.plan.having("uncovered"), *filter(os.path.isdir, hidden)]
        spares = self._spares(guarded := _with_folders([*hidden, *unwritable]))
        folders = SplitFolders(spares, spares.keys() & _with_folders(unwritable), guarded)
        program = ctypes.create_string_buffer(code := seccomp.program(supervised=True, stopped=folders.calls))
        # Root in a container often works in a folder that belongs to someone else.
        foreign = any(os.stat(path).st_uid != os.getuid() for path in self.plan.having("write"))
        kept = _DAC_OVERRIDE if foreign and os.getuid() == 0 else 0
        ours, theirs = socket.socketpair()

        def enter() -> None:
            # The keeper adopts orphans, since the agent may be allowed to inspect its descendants only.
            for option in (_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS):
                checked(libc.prctl(option, *map(ctypes.c_ulong, (1, 0, 0, 0))))
            header, capabilities = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION), (ctypes.c_uint32 * 6)(kept, kept)
            checked(libc.syscall(seccomp.number("capset"), header, capabilities))
            checked(libc.syscall(_RESTRICT_SELF, ruleset, 0))
            described = struct.pack("HP", len(code) // 8, ctypes.addressof(program))
            listener = checked(libc.syscall(seccomp.number("seccomp"), _SET_FILTER, _NEW_PATIENT_LISTENER, described))
            socket.send_fds(theirs, [b"\0"], [listener])

        with ours, theirs:
            ruleset = _ruleset(self._grants(hidden, unwritable, set(spares.values())))
            try:
                keeper = start_bare(argv, control, inherited, enter)
            except subprocess.SubprocessError:
                raise OSError("the kernel refused the restrictions") from None
            finally:
                os.close(ruleset)
            self.network.supervise(socket.recv_fds(ours, 1, 1)[1][0], self.plan, folders)
        return keeper

    def holds(self, keeper: int) -> bool:
        return all(stamp == _stamp(path, isinstance(stamp, tuple)) for path, stamp in self._stamps.items())

    def _spares(self, split: set[str]) -> dict[str, Spares]:
        """For each of those folders that the command may write to."""
        found: dict[str, Spares] = {}
        for root in self.plan.having("write"):
            if folders := [folder for folder in split if self.plan.rule_for(folder) == root]:
                with suppress(OSError):
                    self.temporary.append(store := self._store_beside(Path(root)) / os.urandom(4).hex())
                    found |= dict.fromkeys(folders, Spares(store))
        return found

    def _store_beside(self, root: Path) -> Path:
        """Files move only within one mount. In a container, that often leaves only the workspace itself."""
        places = (self.sandbox.scratch, self.sandbox.settings.project_state, root / ".git", root)
        place = next(place for place in places if _mount_of(place) == _mount_of(root))
        store = place / f".{self.sandbox.scratch.name}.spare"
        if not os.path.lexists(store):
            self.sandbox.janitor.also_remove(store)
            store.mkdir()
            # These keep git, undo and backups out.
            (store / ".gitignore").write_text("*\n")
            (store / "CACHEDIR.TAG").write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
        if store.resolve() != store:
            raise OSError(f"{store} was replaced by a link")
        return store

    def _grants(self, hidden: list[str], unwritable: list[str], spares: set[Spares]) -> Iterator[tuple[str, int]]:
        yield from ((path, _READ | _WRITE) for store in spares for path in (*store.files, *store.folders))
        yield "/proc", _READ | _LIST
        yield from ((path, _READ | _LIST | _WRITE) for path in (*_DEVICES, self.stand_in_home()))
        for path in self.plan.having("read", "write"):
            yield path, _LIST
            yield from ((part, _READ) for part in self._around(path, hidden))
        for path in self.plan.having("write"):
            yield from ((part, _WRITE) for part in self._around(path, unwritable))

    def _around(self, path: str, holes: list[str]) -> Iterator[str]:
        """Landlock can only add rights, so a folder with a hole in it is granted entry by entry."""
        split = _with_folders(holes)
        pending = [path]
        while pending:
            if (part := pending.pop()) not in split:
                yield part
            elif part not in holes:
                self._stamps[part] = _stamp(part, listing=True)
                with suppress(OSError):
                    pending += [os.path.join(part, name) for name in os.listdir(part)]


def _ruleset(grants: Iterable[tuple[str, int]]) -> int:
    scoped = _SCOPE_SOCKETS_AND_SIGNALS if version() >= SIGNALS_VERSION else 0
    handled = struct.pack("3Q", _READ | _LIST | _WRITE | _MAKE_DEVICES, 0, scoped)
    ruleset = checked(libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
    for path, rights in grants:
        with suppress(OSError):
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            rights &= -1 if stat.S_ISDIR(os.fstat(descriptor).st_mode) else _FOR_FILES
            libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
            os.close(descriptor)
    return ruleset


def _with_folders(paths: list[str]) -> set[str]:
    return {above for path in paths for above in lineage(path)}


def _mount_of(folder: Path) -> str | None:
    with suppress(OSError), ExitStack() as opened:
        opened.callback(os.close, descriptor := os.open(folder, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW))
        return Path(f"/proc/self/fdinfo/{descriptor}").read_text().partition("mnt_id:")[2].split()[0]
    return None


def _stamp(path: str, listing: bool) -> object:
    with suppress(OSError):
        status = os.lstat(path)
        return (status.st_ino, status.st_ctime_ns) if listing else status.st_ino
    return None
