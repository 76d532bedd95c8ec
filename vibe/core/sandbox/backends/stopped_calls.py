"""A system call that the kernel has stopped, so that the agent can answer it or act in its place."""

import ctypes
import fcntl
import os
import struct
from contextlib import suppress
from typing import Self

from msgspec import Struct

from vibe.core.sandbox.backends import seccomp

_RECEIVE, _ANSWER, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_GO_ON = _REPLACE = 1
_NOTIFICATION = struct.Struct("=QI4xi12x6Q")

libc = ctypes.CDLL(None, use_errno=True)


class Call(Struct, frozen=True):
    listener: int
    id: int
    pid: int
    name: str
    arguments: list[int]

    @classmethod
    def receive(cls, listener: int) -> Self:
        """Raises FileNotFoundError if the process has given up meanwhile."""
        notification = fcntl.ioctl(listener, _RECEIVE, bytes(_NOTIFICATION.size))
        identity, pid, number, *arguments = _NOTIFICATION.unpack(notification)
        return cls(listener, identity, pid, seccomp.name(number), arguments)

    def memory(self, pointer: int, length: int) -> bytes:
        with open(f"/proc/{self.pid}/mem", "rb", 0) as memory:
            return os.pread(memory.fileno(), length, pointer)

    def octal_field(self, file: str, name: str) -> int:
        """From one of the process's files in /proc."""
        with open(f"/proc/{self.pid}/{file}", "rb") as fields:
            return int((b"\n" + fields.read()).partition(f"\n{name}:".encode())[2].split()[0], 8)

    def answer(self, result: int = 0) -> None:
        """A failure is the negative of its error number."""
        self._send(max(result, 0), min(result, 0), 0)

    def let_go_on(self) -> None:
        """Only for calls that Landlock then judges: the process can change its arguments after they were read."""
        self._send(0, 0, _GO_ON)

    def give(self, descriptor: int, flags: int, replacing: int | None = None) -> int:
        """Returns the number that the process has it under."""
        os.set_blocking(descriptor, not flags & os.O_NONBLOCK)
        how = 0 if replacing is None else _REPLACE
        request = struct.pack("=Q4I", self.id, how, descriptor, replacing or 0, flags & os.O_CLOEXEC)
        return int(fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, bytearray(request)))

    def _send(self, result: int, error: int, flags: int) -> None:
        with suppress(OSError):
            fcntl.ioctl(self.listener, _ANSWER, struct.pack("=QqiI", self.id, result, error, flags))


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
