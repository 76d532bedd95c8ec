"""One network namespace for a conversation. No process keeps it: the agent holds descriptors and sockets of it."""

import asyncio
import fcntl
import os
import socket
import subprocess
import sys
from contextlib import closing, suppress
from functools import partial

from vibe.core.needs import Access
from vibe.core.sandbox.backends import inside
from vibe.core.sandbox.backends.listeners import listeners
from vibe.core.sandbox.network import Network
from vibe.core.sandbox.proxy import Stream, dial, splice
from vibe.core.sandbox.sandbox import Sandbox
from vibe.protocol.errors import VibeError

# A virtual environment's link to the interpreter may lie where commands can write.
HELPER = [os.path.realpath(sys.executable), "-I", "-S", inside.__file__]
HELPER_TIMEOUT_S = 30
_MAX_SOCKETS_AT_ONCE = 200
_SPARE_SOCKETS = 16


class Namespace(Network):
    def __init__(self, sandbox: Sandbox, access: Access) -> None:
        super().__init__(sandbox, access)
        self.can_mount_later = True
        self._descriptors: list[int] = []
        self._spare: list[socket.socket] = []
        self._host_ports: dict[int, asyncio.Task[None]] = {}
        self._opened: set[int] = set()
        self._stocking = asyncio.Lock()

    def create(self, sockets: int = 0) -> None:
        # bwrap makes it, since some systems let no other program create a user namespace.
        bwrap = self.sandbox.program("bwrap")
        network = self._fetch([bwrap, "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "--"], sockets)
        self._descriptors = [fcntl.ioctl(network, inside.NS_GET_USERNS), network]

    def entering(self) -> list[str]:
        """Runs a command in the namespace. An ordinary user can join it only through the namespace that owns it."""
        owner, network = (f"/proc/{os.getpid()}/fd/{descriptor}" for descriptor in self._descriptors)
        nsenter = self.sandbox.program("nsenter")
        return [nsenter, f"--user={owner}", f"--net={network}", "--preserve-credentials", "--"]

    async def start(self) -> None:
        await asyncio.to_thread(self.create, len(self._host_listeners()) + _SPARE_SOCKETS)
        self.serve_proxy(_listening(self._spare.pop(), 0))

    async def refresh(self) -> None:
        """Stands in for each service of the host's, at its port, so that a connection to it can raise a question."""
        ports = self._host_listeners()
        for port in self._host_ports.keys() - ports:
            self._host_ports.pop(port).cancel()
        for port in ports - self._host_ports.keys():
            spare = await self._socket()
            try:
                self._host_ports[port] = self.serve(_listening(spare, port), partial(self._to_host, port))
            except OSError:
                # A server inside had the port first. A socket that got as far as binding is spent.
                if spare.getsockname()[1]:
                    spare.close()
                else:
                    self._spare.append(spare)

    async def open_port(self, port: int) -> None:
        if port not in self._opened:
            try:
                self.serve(socket.create_server(("127.0.0.1", port)), partial(self._to_inside, port))
            except OSError as error:
                raise VibeError("conflict", f"Port {port} cannot be opened: {os.strerror(error.errno or 0)}") from None
            self._opened.add(port)
            await self.refresh()

    def release(self) -> None:
        while self._spare:
            self._spare.pop().close()
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _host_listeners(self) -> set[int]:
        with suppress(OSError):
            return listeners().keys() - self._opened
        return set()

    async def _to_host(self, port: int, client: Stream) -> None:
        if await self.may_reach_host_port(port):
            server = await dial(["127.0.0.1", "::1"], port)
            with closing(server[1]):
                await splice(client, server)

    async def _to_inside(self, port: int, client: Stream) -> None:
        for address in ("127.0.0.1", "::1"):
            with await self._socket() as spare, suppress(OSError):
                mapped = spare.family == socket.AF_INET6 and "." in address
                await asyncio.get_running_loop().sock_connect(spare, (f"::ffff:{address}" if mapped else address, port))
                server = await asyncio.open_connection(sock=spare.dup())
                with closing(server[1]):
                    return await splice(client, server)
        return None

    async def _socket(self) -> socket.socket:
        async with self._stocking:
            if not self._spare:
                os.close(await asyncio.to_thread(self._fetch, self.entering(), _SPARE_SOCKETS))
            return self._spare.pop()

    def _fetch(self, prefix: list[str], count: int) -> int:
        """Adds spare sockets, and returns a descriptor of their namespace."""
        count = min(count, _MAX_SOCKETS_AT_ONCE)
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                argv = [*prefix, *HELPER, "sockets", str(count)]
                done = subprocess.run(
                    argv, stdin=theirs.fileno(), capture_output=True, env={}, timeout=HELPER_TIMEOUT_S
                )
            ours.setblocking(False)
            received = socket.recv_fds(ours, 1, count + 1)[1]
        if not received:
            said = done.stderr.decode(errors="replace").strip()
            raise OSError(said or f"{prefix[0]} ended with status {done.returncode}")
        for descriptor in received:
            os.set_inheritable(descriptor, False)
        for descriptor in received[1:]:
            self._spare.append(spare := socket.socket(fileno=descriptor))
            spare.setblocking(False)
        return received[0]


def _listening(spare: socket.socket, port: int) -> socket.socket:
    spare.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    spare.bind(("", port))
    spare.listen(128)
    return spare
