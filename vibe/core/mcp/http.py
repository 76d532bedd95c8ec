"""The HTTP transports, with the session's proxy and certificates, and a server's credentials."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from pyqwest.httpx2 import AsyncPyqwestTransport

from vibe.core.config.schema import McpAuth
from vibe.core.host import Host
from vibe.core.mcp.listing import MAX_MESSAGE_BYTES
from vibe.core.mcp.server import McpServer
from vibe.core.models.http import http_transport
from vibe.core.needs import Connects
from vibe.core.tools.base import ToolError


class Bounded(httpx2.AsyncByteStream):
    """An event stream lasts, so the SDK bounds each of its events instead."""

    def __init__(self, response: httpx2.Response) -> None:
        self._stream: Any = response.stream
        self.is_events = response.is_success and "text/event-stream" in response.headers.get("content-type", "")
        self.ended = asyncio.Event()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES and not self.is_events:
                raise httpx2.ReadError(f"it sent a message of more than {MAX_MESSAGE_BYTES} bytes")
            yield chunk

    async def aclose(self) -> None:
        self.ended.set()
        await self._stream.aclose()


def new_client(host: Host) -> httpx2.AsyncClient:
    async def learn(request: httpx2.Request) -> None:
        host.redactor.learn(request.headers.get("authorization", "").rpartition(" ")[2], "token")

    async def bound(response: httpx2.Response) -> None:
        response.stream = Bounded(response)

    mounts = {start: AsyncPyqwestTransport(http_transport(host.settings, start)) for start in ("http://", "https://")}
    hooks: dict[str, list[Any]] = {"request": [learn], "response": [bound]}
    return httpx2.AsyncClient(transport=mounts["https://"], mounts=mounts, event_hooks=hooks, timeout=None)


class Http:
    def __init__(self, server: McpServer) -> None:
        self._server = server
        self.ended = asyncio.Event()
        self._refusal = ""

    async def last_words(self) -> str:
        return self._refusal

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        from vibe.core.mcp.oauth import user_auth

        server, host = self._server, self._server.around.host
        url, auth = httpx2.URL(server.config.url), server.config.auth or McpAuth()
        need = Connects(url.host, url.port or (80 if url.scheme == "http" else 443))
        if server.config.origin == "project" and not await server.around.may_connect(need, server.holder):
            raise ToolError(f"a project's server may not connect to {need.host}:{need.port} unasked (--allow-host)")
        async with new_client(host) as client:
            client.event_hooks["response"].append(self._note)
            client.headers.update(auth.headers)
            if auth.api_key_env:
                if not (key := await asyncio.to_thread(host.settings.secret, auth.api_key_env)):
                    raise ToolError(f"{auth.api_key_env} is not set")
                host.redactor.learn(key, auth.api_key_env)
                client.headers[auth.api_key_header] = auth.api_key_format.replace("{token}", key)
            elif auth.type == "oauth" or not (auth.headers or url.userinfo):
                client.auth = await user_auth(server)
            async with self._streams(client) as streams:
                yield streams

    def _streams(self, client: httpx2.AsyncClient) -> Any:
        config = self._server.config
        if config.transport == "sse":
            lend: Any = lambda **_: nullcontext(client)  # noqa: E731
            return sse_client(config.url, httpx_client_factory=lend, max_sse_event_size=MAX_MESSAGE_BYTES)
        return streamable_http_client(
            config.url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
        )

    async def _note(self, response: httpx2.Response) -> None:
        """The SDK's errors leave the status out, and it does not say when the old transport's one stream ends."""
        stream = response.stream
        if self._server.config.transport == "sse" and isinstance(stream, Bounded) and stream.is_events:
            self.ended = stream.ended
        if response.request.method == "POST":
            self._refusal = f"HTTP {response.status_code}" * response.is_error
