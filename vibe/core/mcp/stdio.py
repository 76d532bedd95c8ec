"""The stdio transport, over a process in the sandbox."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from vibe.core.config.saving import make_private_dir
from vibe.core.hooks.reach import denials
from vibe.core.mcp.command import Command
from vibe.core.mcp.listing import MAX_MESSAGE_BYTES, digest
from vibe.core.mcp.server import McpServer
from vibe.core.sandbox.process import Process
from vibe.core.tools.output import Capture

EXIT_SECONDS = 0.5


class Stdio:
    def __init__(self, server: McpServer) -> None:
        self._host = server.around.host
        self._command = Command(server.config, self._host.settings)
        self._reach = self._command.reach(server.holder)
        self.access = self._reach.access()
        self.ended = asyncio.Event()
        self._process: Process | None = None
        self._stderr = Capture()

    async def denied(self, output: str = "") -> str:
        """What the sandbox denied the server since the last time."""
        return denials(await self._process.notes(output)) if self._process else ""

    async def last_words(self) -> str:
        said = self._host.redactor.text(self._errors())[-1000:]
        return " ".join(f"{said} {await self.denied(said)}".split())

    def make_logs(self) -> bool:
        return self._reach.make_logs(self._errors())

    def _errors(self) -> str:
        return self._stderr.last(20_000).decode(errors="replace")

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        for folder in self.access.write:
            if folder.is_relative_to(self._host.settings.home) and not folder.exists():
                make_private_dir(folder)
        self._process = process = await self._host.sandbox.spawn(
            self._command.argv,
            access=self.access,
            cwd=self._command.cwd,
            env=self._command.env,
            stdin=True,
            cache=f"mcp-{digest(self.access.holder)[:12]}",
            server=True,
        )
        stdin = process.stdin
        assert stdin
        received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

        async def read() -> None:
            line = bytearray()
            with received, suppress(anyio.BrokenResourceError):
                while chunk := await process.stdout.read(1 << 16):
                    for part in chunk.splitlines(keepends=True):
                        line += part
                        if line.endswith(b"\n"):
                            with suppress(ValueError, RecursionError):  # Servers print other things too.
                                await received.send(_message(line))
                            line.clear()
                    if len(line) > MAX_MESSAGE_BYTES:
                        self._stderr.add(b"\nIt sent a message of more than %d bytes." % MAX_MESSAGE_BYTES)
                        break
            self.ended.set()

        async def write() -> None:
            with to_send, suppress(ConnectionError):
                async for sent in to_send:
                    stdin.write(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                    await stdin.drain()

        async def listen() -> None:
            while chunk := await process.stderr.read(1 << 16):
                self._stderr.add(chunk)

        tasks = [asyncio.create_task(work()) for work in (read, write, listen)]
        try:
            yield incoming, outgoing
        finally:
            stdin.close()
            try:
                await asyncio.wait(tasks[2:], timeout=EXIT_SECONDS)
            finally:
                process.kill()
                for task in tasks:
                    task.cancel()


def _message(line: bytearray) -> SessionMessage:
    """Half a surrogate pair, which JavaScript leaves when it cuts a string, must not lose the whole answer."""
    text = json.dumps(json.loads(line.decode(errors="replace")), ensure_ascii=False).encode(errors="replace")
    return SessionMessage(jsonrpc_message_adapter.validate_json(text, by_name=False))
