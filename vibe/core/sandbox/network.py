"""The network of a conversation's commands: the proxy, and the questions that connections wait on."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from vibe.core.needs import Access, Connects
from vibe.core.sandbox.process import Process, readable
from vibe.core.sandbox.proxy import Proxy, Stream
from vibe.core.sandbox.sandbox import Sandbox
from vibe.protocol.errors import VibeError

_MAX_CONNECTIONS = 256


class Network:
    """Shared by the processes whose access names the same hosts and holder."""

    def __init__(self, sandbox: Sandbox, access: Access) -> None:
        self.sandbox = sandbox
        self.proxy_port = 0
        self._access = access
        self._users: set[Process] = set()
        self._proxy = Proxy(lambda: sandbox.settings, self.may_connect, self.report)
        self._answers: dict[Connects, asyncio.Task[bool]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._room = asyncio.Semaphore(_MAX_CONNECTIONS)

    async def start(self) -> None:
        self.serve_proxy(socket.create_server(("127.0.0.1", 0)))

    def create(self) -> None:
        """The least that a process needs in order to start, which is all that a self-test asks for."""

    def release(self) -> None:
        """Undoes `create`."""

    async def refresh(self) -> None:
        """Called before each command."""

    async def open_port(self, port: int) -> None:
        """Lets the user reach a server inside. Without a network namespace they already can."""

    def serve_proxy(self, listener: socket.socket) -> None:
        self.proxy_port = listener.getsockname()[1]
        self.serve(listener, self._proxy.serve)

    def serve(self, listener: socket.socket, handle: Callable[[Stream], Awaitable[None]]) -> asyncio.Task[None]:
        """Until the task is cancelled."""

        async def converse(connection: socket.socket) -> None:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError, VibeError):
                client = await asyncio.open_connection(sock=connection)
                try:
                    await handle(client)
                    client[1].close()
                    await client[1].wait_closed()
                finally:
                    client[1].transport.abort()

        async def accept() -> None:
            while True:
                await readable(listener.fileno())
                await self._room.acquire()
                try:
                    self.run(converse(listener.accept()[0])).add_done_callback(lambda _: self._room.release())
                except OSError:
                    self._room.release()
                    await asyncio.sleep(0.1)

        listener.setblocking(False)
        (task := self.run(accept())).add_done_callback(lambda _: listener.close())
        return task

    def run(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def grants(self, need: Connects) -> bool:
        """Whether a pattern, of the form `host` or `host:port`, spares the question."""
        ports = self.sandbox.settings.config.sandbox.host_ports
        granted = (*self._access.hosts, *(f"localhost:{port}" for port in ports))
        # A wildcard does not vouch for whatever private address a name under it may lead to.
        patterns = [pattern.lower() for pattern in granted if not (need.private and "*" in pattern)]
        return any(
            fnmatchcase(name, pattern) for pattern in patterns for name in (need.host, f"{need.host}:{need.port}")
        )

    async def may_connect(self, need: Connects) -> bool:
        """One answer serves every connection to that place until the next command starts."""
        if self.grants(need):
            return True
        if need not in self._answers:
            self._answers[need] = self.run(self._answer(need))
        return await asyncio.shield(self._answers[need])

    async def may_reach_host_port(self, port: int) -> bool:
        if not (allowed := await self.may_connect(Connects("localhost", port, private=True))):
            self.report(f"Port {port} belongs to a service outside the sandbox, and reaching it was not allowed.")
        return allowed

    async def join(self, process: Process) -> None:
        """Each command is asked about afresh."""
        self._users.add(process)
        self._answers = {need: answer for need, answer in self._answers.items() if not answer.done()}
        await self.refresh()

    def leave(self, process: Process) -> None:
        """The last one takes the open questions along."""
        self._users.discard(process)
        while self._answers and not self._users:
            self._answers.popitem()[1].cancel()

    def report(self, denial: str) -> None:
        for process in self._users:
            process.tell(denial)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self.release()

    async def _answer(self, need: Connects) -> bool:
        return await self.sandbox.may_connect(need, self._access.holder)
