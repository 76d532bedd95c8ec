"""A host whose workspace files are the editor's buffers, and whose unconfined commands run in its terminals."""

from __future__ import annotations

import asyncio
import contextlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from vibe.app_server.client_tools import ask_client
from vibe.core.config.settings import Settings
from vibe.core.host import Host, Running
from vibe.core.needs import Access
from vibe.core.tools.base import ToolError
from vibe.protocol.methods import Method
from vibe.protocol.methods import client_tool as api
from vibe.protocol.wire import Empty

if TYPE_CHECKING:
    from vibe.app_server.session import Session

MAX_BUFFER_BYTES = 4_000_000
TERMINAL_BYTES = 1_000_000
KILLED = 137


class EditorHost(Host):
    def __init__(self, session: Session, settings: Settings) -> None:
        super().__init__(settings, session.workspace, session.sandbox, session.redactor)
        self._session = session
        self._offered = session.server.capabilities.client_tools

    async def open(self, path: Path) -> BinaryIO:
        buffers = await self.unsaved([path])
        return io.BytesIO(buffers[path]) if buffers else await super().open(path)

    async def unsaved(self, paths: Sequence[Path]) -> dict[Path, bytes]:
        buffers = {}
        for path in filter(self.workspace.contains, paths) if "filesystem/read" in self._offered else ():
            with contextlib.suppress(ToolError):  # The editor does not know the file, so the disk has the last word.
                if (buffer := await self._buffer(path)) is not None:
                    buffers[path] = buffer
        return buffers

    async def write(self, path: Path, data: bytes) -> None:
        text = _as_text(data)
        if text is None or "filesystem/write" not in self._offered or not self.workspace.contains(path):
            return await super().write(path, data)
        self.sandbox.accept(path)
        await ask_client(self._session, api.WRITE_FILE, api.WriteParams(self._session.id, str(path), text))
        return None

    async def shell(self, command: str, *, access: Access, stdin: bool = False) -> Running:
        if access.confined or stdin or "terminal" not in self._offered:
            return await super().shell(command, access=access, stdin=stdin)
        params = api.CreateTerminalParams(
            self._session.id, "bash", ["-c", command], str(self.settings.cwd), TERMINAL_BYTES
        )
        return EditorTerminal(self._session, await ask_client(self._session, api.CREATE_TERMINAL, params))

    async def _buffer(self, path: Path) -> bytes | None:
        """The editor's text, where it differs from the disk's by more than the BOM and line ends that editors hide."""
        try:
            with await super().open(path) as file:
                saved = _as_text(file.read(MAX_BUFFER_BYTES + 1))
        except FileNotFoundError:
            saved = ""
        if saved is None:
            return None
        held = await ask_client(self._session, api.READ_FILE, api.ReadParams(self._session.id, str(path)))
        text = _plain(held.content)
        if text == _plain(saved):
            return None
        is_crlf = saved.count("\r\n") * 2 > saved.count("\n")
        return ("\ufeff" * saved.startswith("\ufeff") + (text.replace("\n", "\r\n") if is_crlf else text)).encode()


def _as_text(data: bytes) -> str | None:
    with contextlib.suppress(UnicodeDecodeError):
        return data.decode() if len(data) <= MAX_BUFFER_BYTES and b"\0" not in data else None
    return None


def _plain(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


class EditorTerminal:
    def __init__(self, session: Session, terminal: api.Terminal) -> None:
        self.stdin: asyncio.StreamWriter | None = None
        self.stdout = asyncio.StreamReader()
        self._session = session
        self._params = api.TerminalParams(session.id, terminal.terminal_id)
        self._exit = asyncio.create_task(self._follow())

    async def wait(self) -> int:
        return await asyncio.shield(self._exit)

    def kill(self) -> None:
        if not self._exit.done():
            self._session.server.spawn(self._tell(api.KILL_TERMINAL))

    def lingering(self) -> list[str]:
        return []

    async def notes(self, output_tail: str) -> list[str]:
        return []

    async def _follow(self) -> int:
        try:
            ended = await ask_client(self._session, api.WAIT_TERMINAL, self._params, None)
            printed = await ask_client(self._session, api.READ_TERMINAL, self._params)
            self.stdout.feed_data(("[The editor kept only the end.]\n" * printed.truncated + printed.output).encode())
            return KILLED if ended.exit_code is None else ended.exit_code
        except ToolError as error:
            self.stdout.feed_data(str(error).encode())
            return KILLED
        finally:
            await self._tell(api.RELEASE_TERMINAL)
            self.stdout.feed_eof()

    async def _tell(self, method: Method[api.TerminalParams, Empty]) -> None:
        with contextlib.suppress(ToolError):
            await ask_client(self._session, method, self._params, 5)
