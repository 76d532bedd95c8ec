"""Reads one streamed response into a draft, and notices when it stalls or drops."""

import asyncio
from codecs import BOM_UTF8
from typing import Any, Protocol

import msgspec
from pyqwest import Response

from vibe.core.models.adapter import to_json
from vibe.core.models.draft import Draft
from vibe.core.models.errors import ModelError, Temporary

MAX_STREAM_BYTES = 256 << 20
# After the finish reason only the token counts are still to come.
USAGE_WAIT = 1.0


class Listener(Protocol):
    def text(self, delta: str) -> None: ...

    def reasoning(self, delta: str) -> None: ...

    def retrying(self, category: str, detail: str, attempt: int, delay_s: float) -> None:
        """What was streamed so far is void."""

    def warn(self, message: str) -> None: ...


async def read_stream(
    response: Response, draft: Draft, listener: Listener, deadline: asyncio.Timeout, idle: float
) -> None:
    """Each sign of progress moves `deadline` to `idle` seconds from now."""
    whole = "json" in response.headers.get("content-type", "")
    pending, received = bytearray(), 0
    async for chunk in response.content:
        data = bytes(chunk) if received else bytes(chunk).removeprefix(BOM_UTF8)
        if (received := received + len(data)) > MAX_STREAM_BYTES:
            raise ModelError(f"The reply is longer than {MAX_STREAM_BYTES >> 20} MB.")
        lines, newline, rest = data.rpartition(b"\n")
        if not newline or whole:
            pending += data
            continue
        before = draft.progress, draft.finish
        _take(_payloads(bytes(pending) + lines), draft, listener)
        pending[:] = rest
        if draft.ended:
            return
        if (draft.progress, draft.finish) != before:
            allowed = USAGE_WAIT if draft.finish else idle * (3 if draft.works_in_silence else 1)
            deadline.reschedule(asyncio.get_running_loop().time() + allowed)
    last = bytes(pending)
    _take([last] if last.lstrip().startswith(b"{") else _payloads(last), draft, listener)


async def read_body(response: Response, limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.content:
        body += chunk
        if len(body) > limit:
            break
    return bytes(body[:limit])


def _payloads(lines: bytes) -> list[bytes]:
    return [line[5:] for line in lines.split(b"\n") if line[:5] == b"data:"]


def _take(payloads: list[bytes], draft: Draft, listener: Listener) -> None:
    thoughts, texts = len(draft.thoughts), len(draft.texts)
    events: list[Any] = []
    decode, ended = draft.decoder.decode, False
    try:
        for payload in payloads:
            try:
                events.append(decode(payload))
            except ValueError:
                if ended := payload.strip() == b"[DONE]":
                    break
                events += _decode_leniently(payload, draft)
        draft.take(events)
    except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
        raise Temporary("malformed", f"The server sent an event that cannot be read: {error}") from None
    draft.ended |= ended
    if len(draft.thoughts) > thoughts:
        listener.reasoning("".join(draft.thoughts[thoughts:]))
    if len(draft.texts) > texts:
        listener.text("".join(draft.texts[texts:]))


def _decode_leniently(payload: bytes, draft: Draft) -> list[Any]:
    """Data that is no object is a keep-alive. A broken character must not cost the whole reply."""
    import json

    if not payload.lstrip().startswith(b"{"):
        return []
    return [msgspec.json.decode(to_json(json.loads(payload.decode(errors="replace"))), type=draft.decoder.type)]
