"""The stdio transport, over a process in the sandbox."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from vibe.core.config.saving import make_private_dir
from vibe.core.mcp.access import access_of, command_of, folder_of
from vibe.core.mcp.listing import MAX_MESSAGE_BYTES, digest
from vibe.core.mcp.server import McpServer
from vibe.core.sandbox.process import Process
from vibe.core.tools.output import Capture

EXIT_SECONDS = 0.5


class Stdio:
    def __init__(self, server: McpServer) -> None:
        self._config, self._host = server.config, server.around.host
        self.access = access_of(server.config, self._host.settings, server.holder)
        self.ended = asyncio.Event()
        self._process: Process | None = None
        self._stderr = Capture()

    async def notes(self) -> list[str]:
        """What the sandbox denied the server since the last time."""
        return await self._process.notes("") if self._process else []

    async def last_words(self) -> str:
        said = self._host.redactor.text(self._stderr.last(20_000).decode(errors="replace"))[-1000:]
        notes = await self._process.notes(said) if self._process else []
        return re.sub(r"\s+", " ", " ".join([said, *notes])).strip()

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        config, settings = self._config, self._host.settings
        for folder in self.access.write:
            if folder.is_relative_to(settings.home) and not folder.exists():
                make_private_dir(folder)
        self.ended.clear()
        self._process = process = await self._host.sandbox.spawn(
            command_of(config, settings),
            access=self.access,
            cwd=folder_of(config, settings),
            env=config.env,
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
                            with suppress(ValueError):  # Servers print other things too.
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
