"""The network without a namespace. The kernel stops a process at `socket` and `connect`, and the agent acts for it.

No stopped call is ever let go on, since the process could change its arguments after they were checked.
"""

import asyncio
import errno
import fcntl
import os
import select
import socket
import struct
from contextlib import suppress
from typing import Any

from msgspec import Struct

from vibe.core.sandbox import seccomp
from vibe.core.sandbox.addresses import parse_address
from vibe.core.sandbox.listeners import listeners
from vibe.core.sandbox.network import Network
from vibe.core.sandbox.plan import Plan
from vibe.core.sandbox.process import readable
from vibe.protocol.errors import VibeError

_RECEIVE, _ANSWER, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_REPLACE, _AND_ANSWER = 1, 2
_CALL = struct.Struct("=QI4xi12x6Q")


class Call(Struct, frozen=True):
    listener: int
    id: int
    pid: int
    arguments: list[int]

    def answer(self, error: int) -> None:
        with suppress(OSError):
            fcntl.ioctl(self.listener, _ANSWER, struct.pack("=QqiI", self.id, 0, -error, 0))

    def hand_over(self, made: socket.socket, flags: int, how: int, descriptor: int = 0) -> None:
        made.setblocking(not flags & os.O_NONBLOCK)
        request = struct.pack("=Q4I", self.id, how, made.fileno(), descriptor, flags & os.O_CLOEXEC)
        fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, request)


class Supervisor(Network):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # The inodes of sockets made for commands. A port that only they listen on is inside the sandbox.
        self._inside: set[int] = set()

    def supervise(self, listener: int, plan: Plan) -> None:
        os.set_inheritable(listener, False)
        if self.proxy_port:
            self.run(self._listen(listener, plan)).add_done_callback(lambda _: os.close(listener))
        else:
            # A self-test: with nobody listening, the stopped calls fail.
            os.close(listener)

    async def _listen(self, listener: int, plan: Plan) -> None:
        connecting: set[asyncio.Task[None]] = set()
        (poll := select.poll()).register(listener)
        while not (events := sum(event for _, event in poll.poll(0))) & select.POLLHUP:
            if not events & select.POLLIN:
                await readable(listener)
                continue
            with suppress(FileNotFoundError):
                identity, pid, number, *arguments = _CALL.unpack(fcntl.ioctl(listener, _RECEIVE, bytes(_CALL.size)))
                call = Call(listener, identity, pid, arguments)
                connecting.add(task := self.run(self._act(call, number == seccomp.number("connect"), plan)))
                task.add_done_callback(connecting.discard)
            await asyncio.sleep(0)
        for task in connecting:
            task.cancel()

    async def _act(self, call: Call, connects: bool, plan: Plan) -> None:
        try:
            if connects:
                await self._connect(call, plan)
            else:
                with _on_loopback(call.arguments[0] & 0xFFFF) as made:
                    self._inside.add(os.fstat(made.fileno()).st_ino)
                    call.hand_over(made, call.arguments[1], _AND_ANSWER)
        except (OSError, ValueError, OverflowError, struct.error, VibeError) as error:
            call.answer(getattr(error, "errno", None) or errno.EINVAL)

    async def _connect(self, call: Call, plan: Plan) -> None:
        descriptor, pointer, length = call.arguments[0] & 0x7FFFFFFF, call.arguments[1], call.arguments[2] & 0xFF
        with open(f"/proc/{call.pid}/mem", "rb", 0) as memory, open(f"/proc/{call.pid}/fdinfo/{descriptor}") as info:
            address = os.pread(memory.fileno(), length, pointer)
            flags = int(info.read().partition("flags:")[2].split()[0], 8)
        replaced = os.stat(f"/proc/{call.pid}/fd/{descriptor}").st_ino
        family = struct.unpack_from("H", address)[0]
        with socket.socket(socket.AF_UNIX) if family == socket.AF_UNIX else _on_loopback(family) as made:
            made.setblocking(False)
            if family == socket.AF_UNIX:
                _connect_file(made, call.pid, address[2:].partition(b"\0")[0], plan)
            else:
                host = socket.inet_ntop(family, address[4:8] if family == socket.AF_INET else address[8:24])
                await self._connect_port(made, host, int.from_bytes(address[2:4]))
            call.hand_over(made, flags, _REPLACE, descriptor)
        self._inside.discard(replaced)
        call.answer(0)

    async def _connect_port(self, made: socket.socket, host: str, port: int) -> None:
        address = parse_address(host)
        if not (address and (address.is_loopback or address.is_unspecified)):
            raise OSError(errno.ENETUNREACH, "Only loopback is reachable")
        if not (owners := listeners().get(port)):
            raise OSError(errno.ECONNREFUSED, "Nothing listens there")
        if port != self.proxy_port and not owners <= self._inside and not await self.may_reach_host_port(port):
            raise OSError(errno.ECONNREFUSED, "Not allowed")
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.get_running_loop().sock_connect(made, (host, port))


def _on_loopback(family: int) -> socket.socket:
    if family not in (socket.AF_INET, socket.AF_INET6):
        raise OSError(errno.EAFNOSUPPORT, "Only TCP is supported")
    made = socket.socket(family)
    # Only a privileged process can undo this, so a server inside cannot be reached from another machine.
    made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    return made


def _connect_file(made: socket.socket, pid: int, name: bytes, plan: Plan) -> None:
    """Only to a socket where the command can write. An abstract one has an empty name here, and is refused."""
    pinned = os.open(os.path.join(os.fsencode(f"/proc/{pid}/cwd"), name), os.O_PATH)
    try:
        if plan.mode(os.readlink(f"/proc/self/fd/{pinned}")) != "write":
            raise OSError(errno.EACCES, "That socket is outside the sandbox")
        made.connect(f"/proc/self/fd/{pinned}")
    finally:
        os.close(pinned)
