"""The SDK's connection on stdin and stdout."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypedDict, cast

import acp
import msgspec
from acp.core import AgentSideConnection, Connection

from vibe.acp.agent import Agent
from vibe.protocol.errors import ERROR_CODES, VibeError
from vibe.protocol.objects import AgentConfig

MAX_LINE_BYTES = 64_000_000
PARTING_SECONDS = 2
# ACP gives our other codes meanings of its own.
_SHARED_ERRORS = ("parse_error", "invalid_request", "invalid_params", "unauthorized", "not_found")


class _Message(TypedDict, total=False):
    id: int | str | None
    method: str
    params: Any
    result: Any
    error: dict[str, Any] | None


async def serve(options: AgentConfig) -> None:
    async def handle(method: str, params: Any, is_notification: bool) -> Any:
        try:
            return await route(method, params, is_notification)
        except VibeError as error:
            raise _as_acp(error) from None

    async with contextlib.AsyncExitStack() as closing:
        agent = Agent(options, closing)
        async with Connection(handle, Stdio(agent.announced)) as connection:
            agent.editor.rpc, route = AgentSideConnection.attach(cast(acp.Agent, agent), connection)
            listening = asyncio.create_task(connection.main_loop())
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, listening.cancel)
            await asyncio.wait([listening])


class Stdio:
    """The SDK's own streams take pipes only, have no limit on a line, and leave stdout open to stray prints."""

    def __init__(self, announced: Callable[[str], None]) -> None:
        self._announced = announced
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self._writer = ThreadPoolExecutor(1)
        self._owed: list[Any] = []

    async def send(self, message: dict[str, Any]) -> None:
        await asyncio.get_running_loop().run_in_executor(self._writer, self._write, msgspec.json.encode(message))
        if "method" not in message and message["id"] in self._owed:
            self._owed.remove(message["id"])
        if session_id := (message.get("result") or {}).get("sessionId"):
            self._announced(session_id)

    async def receive(self) -> dict[str, Any] | None:
        while line := await asyncio.to_thread(self._read):
            try:
                message: dict[str, Any] = _decoded(line)
            except VibeError as error:
                await self.send({"jsonrpc": "2.0", "id": None, "error": _as_acp(error).to_error_obj()})
                continue
            if "id" in message and message.get("method") not in (None, "session/prompt"):
                self._owed.append(message["id"])
            return message
        for _ in range(PARTING_SECONDS * 100):  # A script that pipes its requests in still wants the answers.
            await asyncio.sleep(0.01 * bool(self._owed))
        return None

    async def close(self) -> None:
        self._writer.shutdown(wait=False)

    def _write(self, line: bytes) -> None:
        with contextlib.suppress(OSError):
            self._out.write(line + b"\n")
            self._out.flush()

    def _read(self) -> bytes:
        while (line := self._in.readline(MAX_LINE_BYTES + 1)).isspace():
            pass
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = self._in.readline(1 << 20)
        return line


def _decoded(line: bytes) -> Any:
    if len(line) > MAX_LINE_BYTES:
        raise VibeError("invalid_request", f"A line may have {MAX_LINE_BYTES:,} bytes at most")
    try:
        return msgspec.json.decode(line.removeprefix(b"\xef\xbb\xbf"), type=_Message)
    except (ValueError, RecursionError) as error:
        name: Any = "invalid_request" if isinstance(error, msgspec.ValidationError) else "parse_error"
        raise VibeError(name, str(error)) from None


def _as_acp(error: VibeError) -> acp.RequestError:
    code = ERROR_CODES[error.name if error.name in _SHARED_ERRORS else "internal_error"]
    return acp.RequestError(code, error.message, {"code": error.name})
