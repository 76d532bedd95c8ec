"""The network without a namespace. The kernel stops a process at `socket` and `connect`, and the agent acts for it.

Neither call is ever let go on, since the process could change its arguments after they were checked.
"""

import asyncio
import errno
import os
import select
import socket
import struct
from contextlib import suppress

from vibe.core.needs import Access
from vibe.core.sandbox.addresses import parse_address
from vibe.core.sandbox.backends.listeners import listeners
from vibe.core.sandbox.backends.split_folders import SplitFolders
from vibe.core.sandbox.backends.stopped_calls import Call
from vibe.core.sandbox.network import Network
from vibe.core.sandbox.process import readable
from vibe.core.sandbox.rules.plan import Plan
from vibe.core.sandbox.sandbox import Sandbox
from vibe.protocol.errors import VibeError


class Supervisor(Network):
    def __init__(self, sandbox: Sandbox, access: Access) -> None:
        super().__init__(sandbox, access)
        # The inodes of sockets made for commands. A port that only they listen on is inside the sandbox.
        self._inside: set[int] = set()

    def supervise(self, listener: int, plan: Plan, folders: SplitFolders) -> None:
        os.set_inheritable(listener, False)
        if self.proxy_port:
            self.run(self._listen(listener, plan, folders)).add_done_callback(lambda _: os.close(listener))
        else:
            # A self-test: with nobody listening, the stopped calls fail.
            os.close(listener)

    async def _listen(self, listener: int, plan: Plan, folders: SplitFolders) -> None:
        connecting: set[asyncio.Task[None]] = set()
        (poll := select.poll()).register(listener)
        while not (events := sum(event for _, event in poll.poll(0))) & select.POLLHUP:
            if not events & select.POLLIN:
                await readable(listener)
                continue
            with suppress(FileNotFoundError):
                if (call := Call.receive(listener)).name in folders.calls:
                    folders.serve(call)
                else:
                    connecting.add(task := self.run(self._act(call, plan)))
                    task.add_done_callback(connecting.discard)
            await asyncio.sleep(0)
        for task in connecting:
            task.cancel()

    async def _act(self, call: Call, plan: Plan) -> None:
        try:
            if call.name == "connect":
                await self._connect(call, plan)
            else:
                with _on_loopback(call.arguments[0] & 0xFFFF) as made:
                    self._inside.add(os.fstat(made.fileno()).st_ino)
                    given = call.give(made.fileno(), call.arguments[1])
                call.answer(given)
        except (OSError, ValueError, OverflowError, struct.error, VibeError) as error:
            call.answer(-(getattr(error, "errno", None) or errno.EINVAL))

    async def _connect(self, call: Call, plan: Plan) -> None:
        descriptor, pointer, length = call.arguments[0] & 0x7FFFFFFF, call.arguments[1], call.arguments[2] & 0xFF
        address, flags = call.memory(pointer, length), call.octal_field(f"fdinfo/{descriptor}", "flags")
        replaced = os.stat(f"/proc/{call.pid}/fd/{descriptor}").st_ino
        family = struct.unpack_from("H", address)[0]
        with socket.socket(socket.AF_UNIX) if family == socket.AF_UNIX else _on_loopback(family) as made:
            made.setblocking(False)
            if family == socket.AF_UNIX:
                _connect_file(made, call.pid, address[2:].partition(b"\0")[0], plan)
            else:
                host = socket.inet_ntop(family, address[4:8] if family == socket.AF_INET else address[8:24])
                await self._connect_port(made, host, int.from_bytes(address[2:4]))
            call.give(made.fileno(), flags, replacing=descriptor)
        self._inside.discard(replaced)
        call.answer()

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
