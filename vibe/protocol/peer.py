"""One end of a two-way JSON-RPC 2.0 connection. It knows lines of bytes, not where they travel."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec
from msgspec import UNSET, Raw, UnsetType

from vibe.protocol.errors import ERROR_CODES, VibeError
from vibe.protocol.methods import Method, P, R
from vibe.protocol.wire import Wire

W = TypeVar("W", bound=Wire)
RequestId = int | str | None

_encode = msgspec.json.Encoder().encode


class _Error(msgspec.Struct):
    code: int | str = 0
    message: str = ""
    data: Any = None


class _Envelope(msgspec.Struct):
    id: RequestId | UnsetType = UNSET
    method: str | None = None
    params: Raw = Raw(b"{}")
    result: Raw = Raw(b"")
    error: _Error | None = None


def notification(method: str, params: Wire) -> bytes:
    return _encode({"jsonrpc": "2.0", "method": method, "params": params})


def decode_params(params: Raw, kind: type[W]) -> W:
    try:
        return msgspec.json.decode(b"{}" if params == Raw(b"null") else params, type=kind)
    except (ValueError, RecursionError) as error:
        problem, _, place = str(error).partition(" - at ")
        issues = [{"path": place.strip("`") or "$", "message": problem}]
        raise VibeError("invalid_params", str(error), {"errorCount": 1, "issues": issues}) from None


class Peer:
    """Subclasses say how to serve a request and take a notification. Requests are served side by side."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self.send = send
        self.closed = False
        self._ids = itertools.count(1)
        self._awaited: dict[RequestId, asyncio.Future[_Envelope]] = {}
        self._tasks: set[asyncio.Future[None]] = set()

    def serve(self, method: str, params: Raw) -> Awaitable[Wire]:
        raise NotImplementedError

    def take(self, method: str, params: Raw) -> None:
        raise NotImplementedError

    async def call(self, method: Method[P, R], params: P) -> R:
        return decode_params(await self.request(method.name, params), method.result)

    async def request(self, method: str, params: Wire) -> Raw:
        if self.closed:
            raise VibeError("disconnected", "The connection is closed")
        request_id = next(self._ids)
        self._awaited[request_id] = asyncio.get_running_loop().create_future()
        try:
            self.send(_encode({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}))
            response = await self._awaited[request_id]
        except UnicodeEncodeError as unfit:
            raise VibeError("invalid_params", f"{unfit.object[:200]!r} is not UTF-8 text") from None
        finally:
            del self._awaited[request_id]
        if error := response.error:
            name = next((name for name, code in ERROR_CODES.items() if code == error.code), "internal_error")
            raise VibeError.named(name, error.message, error.data if isinstance(error.data, dict) else None)
        return response.result

    def receive(self, line: bytes) -> None:
        try:
            message = msgspec.json.decode(line, type=_Envelope)
        except msgspec.ValidationError as error:
            return self.refuse(None, VibeError("invalid_request", str(error)))
        except (ValueError, RecursionError) as error:
            return self.refuse(None, VibeError("parse_error", str(error)))
        request_id = None if message.id is UNSET else message.id
        if message.method is None:
            return self._settle(request_id, message)
        if message.id is UNSET:
            return self.take(message.method, message.params)
        try:
            # Served in the order of arrival, even though the answers may take their time.
            work = self.serve(message.method, message.params)
        except Exception as error:  # Whatever it is, the caller must not wait for ever.
            return self.refuse(request_id, VibeError.of(error))
        self.spawn(self._answer(request_id, work))
        return None

    def refuse(self, request_id: RequestId, error: VibeError) -> None:
        body = _Error(ERROR_CODES[error.name], error.message, {**error.data, "code": error.name})
        self.send(_encode({"jsonrpc": "2.0", "id": request_id, "error": body}))

    def spawn(self, work: Awaitable[None]) -> asyncio.Future[None]:
        """Run beside the connection, until it closes."""
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def finish_serving(self, seconds: float) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    async def close(self) -> None:
        self.closed = True
        for response in self._awaited.values():
            if not response.done():
                response.set_exception(VibeError("disconnected", "The connection closed"))
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _settle(self, request_id: RequestId, message: _Envelope) -> None:
        if not message.result and not message.error:
            self.refuse(request_id, VibeError("invalid_request", "A message needs a method, a result or an error"))
        elif (response := self._awaited.get(request_id)) and not response.done():
            response.set_result(message)

    async def _answer(self, request_id: RequestId, work: Awaitable[Wire]) -> None:
        try:
            self.send(_encode({"jsonrpc": "2.0", "id": request_id, "result": await work}))
        except Exception as error:
            self.refuse(request_id, VibeError.of(error))
