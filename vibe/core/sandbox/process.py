"""One command and all that it starts."""

import asyncio
import fcntl
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress

from vibe.core.sandbox.running import shells
from vibe.core.sandbox.running.descendants import Descendants, command_line

KILLED = 137
_LINE_LIMIT = 1 << 20
_MAX_EVENTS = 10

# Starts a keeper from its command line, its socket and the descriptors that it inherits.
Starter = Callable[[list[str], int, Sequence[int]], subprocess.Popen[bytes]]


class Process:
    def __init__(self, starter: Starter, mark: int) -> None:
        self.stdin: asyncio.StreamWriter | None = None
        self.stdout = asyncio.StreamReader(_LINE_LIMIT)
        self.stderr = asyncio.StreamReader(_LINE_LIMIT)
        # As the host numbers it. Under a back end, `keeper` is the program that started this one.
        self.keeper_pid = 0
        self._events: list[str] = []
        self.explain: Callable[[str], list[str]] = lambda output_tail: []
        self._exit: asyncio.Task[int] | None = None
        self._transports: list[asyncio.BaseTransport] = []
        self._control, theirs = socket.socketpair()
        self._control.setblocking(False)
        if sys.platform == "linux":
            self._control.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        (stdin, feed), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
        self._pipes = [os.fdopen(feed, "wb", 0), os.fdopen(out, "rb", 0), os.fdopen(err, "rb", 0)]
        # The shells keep the one-digit descriptors for themselves.
        ends = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in (stdin, stdout, stderr)]
        try:
            self.keeper = starter(shells.keeper(*ends), theirs.fileno(), ends)
        except BaseException:
            self._control.close()
            for pipe in self._pipes:
                pipe.close()
            raise
        finally:
            theirs.close()
            for end in (stdin, stdout, stderr, *ends):
                os.close(end)
        self.descendants = Descendants(mark, self.keeper.pid)

    async def wait(self) -> int:
        """The command's own exit status, whatever its children still do. A signal gives 128 plus its number."""
        assert self._exit
        return await asyncio.shield(self._exit)

    def kill(self) -> None:
        """Ends the command and all that it started."""
        if self.keeper.returncode is None and not (self.exited and self.descendants.is_gone()):
            self.descendants.kill()

    def lingering(self) -> list[str]:
        """The command lines of what still runs."""
        lines = filter(None, map(command_line, self.descendants.members()))
        return ["a subshell of the command" if shells.GATE in line else line for line in lines]

    async def notes(self, output_tail: str) -> list[str]:
        """What the sandbox denied or restored since the last call, in words for the model."""
        events, self._events = self._events, []
        return events + self.explain(output_tail)

    def tell(self, event: str) -> None:
        if event not in self._events and len(self._events) < _MAX_EVENTS:
            self._events.append(event)

    @property
    def exited(self) -> bool:
        return bool(self._exit and self._exit.done())

    async def greet(self, variables: Mapping[str, str], confined: bool) -> None:
        """Waits until the gate is inside the boundary, and hands it its environment."""
        loop = asyncio.get_running_loop()
        for pipe, reader in zip(self._pipes[1:], (self.stdout, self.stderr), strict=True):
            protocol = asyncio.StreamReaderProtocol(reader)
            self._transports.append((await loop.connect_read_pipe(lambda: protocol, pipe))[0])  # noqa: B023
        await readable(self._control.fileno())
        said, credentials, *_ = self._control.recvmsg(4096, socket.CMSG_SPACE(12))
        if said != b"\n":
            reason = said.decode(errors="replace").strip() or "it ended without a word"
            raise OSError(reason)
        if credentials:
            self.keeper_pid = self.descendants.adopt(struct.unpack("3i", credentials[0][2])[0], confined)
        await loop.sock_sendall(self._control, shells.as_line(shells.exports(variables)))

    async def run(self, order: bytes, stdin: bool, afterwards: Callable[[], Awaitable[None]]) -> None:
        loop = asyncio.get_running_loop()
        if stdin:
            protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
            transport, _ = await loop.connect_write_pipe(lambda: protocol, self._pipes[0])
            self.stdin = asyncio.StreamWriter(transport, protocol, None, loop)
        self._exit = loop.create_task(self._status(afterwards))
        with suppress(ConnectionError):
            await loop.sock_sendall(self._control, order)

    async def end(self) -> None:
        """Kills what is left and frees what the process holds. Output that was not read yet stays readable."""
        if self.keeper.returncode is None:
            self.descendants.kill()
            self.keeper.wait()
        if self._exit:
            # Whoever may still hold the other end must not keep this waiting.
            with suppress(OSError):
                self._control.shutdown(socket.SHUT_RDWR)
            await asyncio.wait([self._exit])
        else:
            self.close_streams()
        self._control.close()
        if self.stdin:
            self.stdin.close()
        else:
            self._pipes[0].close()

    def close_streams(self) -> None:
        for transport in self._transports:
            transport.close()
        for pipe in self._pipes[len(self._transports) + 1 :]:
            pipe.close()

    async def _status(self, afterwards: Callable[[], Awaitable[None]]) -> int:
        said = b""
        with suppress(ConnectionError):
            said = (await asyncio.get_running_loop().sock_recv(self._control, 16)).strip()
        if not said.isdigit() and self.keeper.returncode is None:
            # Nothing may go on without its keeper.
            self.descendants.kill()
        await afterwards()
        return int(said) if said.isdigit() else KILLED


async def readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
