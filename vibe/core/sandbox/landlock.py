"""The reduced sandbox on Linux, which needs no namespace: Landlock for files, seccomp for the rest."""

import ctypes
import os
import socket
import stat
import struct
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from vibe.core.sandbox import seccomp
from vibe.core.sandbox.cell import Cell
from vibe.core.sandbox.supervisor import Supervisor
from vibe.core.workspace.names import lineage

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _LIST, _TRUNCATE = 1, 1 << 1, 1 << 2, 1 << 3, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_READ = _EXECUTE | _READ_FILE
_WRITE = (1 << 15) - 1 & ~(_READ | _LIST | _MAKE_DEVICES)
_FOR_FILES = _READ | _WRITE_FILE | _TRUNCATE
_SCOPE_SOCKETS_AND_SIGNALS = 3
_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS, _SET_FILTER, _NEW_LISTENER = 36, 38, 1, 8
_CAPABILITY_VERSION, _DAC_OVERRIDE = 0x20080522, 1 << 1
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/shm")
_OLDEST_VERSION, SIGNALS_VERSION = 3, 6

_libc = ctypes.CDLL(None, use_errno=True)


def version() -> int:
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)))


class Landlock(Cell):
    network_class = Supervisor
    protects_parts = False

    def start(
        self, argv: list[str], control: int, inherited: Sequence[int], confine: Callable[[], None] | None = None
    ) -> subprocess.Popen[bytes]:
        assert isinstance(self.network, Supervisor)
        if version() < _OLDEST_VERSION:
            raise OSError("it needs Linux 6.2 or later with Landlock enabled")
        self._stamps: dict[str, object] = {path: _stamp(path, listing=False) for path in self.plan.rules}
        program = ctypes.create_string_buffer(code := seccomp.program(supervised=True))
        # Root in a container often works in a folder that belongs to someone else.
        foreign = any(os.stat(path).st_uid != os.getuid() for path in self.plan.having("write"))
        kept = _DAC_OVERRIDE if foreign and os.getuid() == 0 else 0
        ours, theirs = socket.socketpair()

        def enter() -> None:
            # The keeper adopts orphans, since the agent may be allowed to inspect its descendants only.
            for option in (_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS):
                _checked(_libc.prctl(option, *map(ctypes.c_ulong, (1, 0, 0, 0))))
            header, capabilities = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION), (ctypes.c_uint32 * 6)(kept, kept)
            _checked(_libc.syscall(seccomp.number("capset"), header, capabilities))
            _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
            described = struct.pack("HP", len(code) // 8, ctypes.addressof(program))
            listener = _checked(_libc.syscall(seccomp.number("seccomp"), _SET_FILTER, _NEW_LISTENER, described))
            socket.send_fds(theirs, [b"\0"], [listener])

        with ours, theirs:
            ruleset = self._ruleset()
            try:
                keeper = super().start(argv, control, inherited, enter)
            except subprocess.SubprocessError:
                raise OSError("the kernel refused the restrictions") from None
            finally:
                os.close(ruleset)
            self.network.supervise(socket.recv_fds(ours, 1, 1)[1][0], self.plan)
        return keeper

    def holds(self, keeper: int) -> bool:
        return all(stamp == _stamp(path, isinstance(stamp, tuple)) for path, stamp in self._stamps.items())

    def _ruleset(self) -> int:
        scoped = _SCOPE_SOCKETS_AND_SIGNALS if version() >= SIGNALS_VERSION else 0
        handled = struct.pack("3Q", _READ | _LIST | _WRITE | _MAKE_DEVICES, 0, scoped)
        ruleset = _checked(_libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
        for path, rights in self._grants():
            with suppress(OSError):
                descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
                rights &= -1 if stat.S_ISDIR(os.fstat(descriptor).st_mode) else _FOR_FILES
                _libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
                os.close(descriptor)
        return ruleset

    def _grants(self) -> Iterator[tuple[str, int]]:
        hidden = self.plan.having("hidden")
        # A hidden file may be replaced, as undo can restore it. That lets new files be made beside it.
        unwritable = [*self.plan.having("uncovered"), *filter(os.path.isdir, hidden)]
        yield "/proc", _READ | _LIST
        yield from ((path, _READ | _LIST | _WRITE) for path in (*_DEVICES, self.stand_in_home()))
        for path in self.plan.having("read", "write"):
            yield path, _LIST
            yield from ((part, _READ) for part in self._around(path, hidden))
        for path in self.plan.having("write"):
            yield from ((part, _WRITE) for part in self._around(path, unwritable))

    def _around(self, path: str, holes: list[str]) -> Iterator[str]:
        """Landlock can only add rights, so a folder with a hole in it is granted entry by entry."""
        split = {above for hole in holes for above in lineage(hole)}
        pending = [path]
        while pending:
            if (part := pending.pop()) not in split:
                yield part
            elif part not in holes:
                self._stamps[part] = _stamp(part, listing=True)
                with suppress(OSError):
                    pending += [os.path.join(part, name) for name in os.listdir(part)]


def _stamp(path: str, listing: bool) -> object:
    with suppress(OSError):
        status = os.lstat(path)
        return (status.st_ino, status.st_ctime_ns) if listing else status.st_ino
    return None


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
