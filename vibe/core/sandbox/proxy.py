"""The HTTP proxy that is a confined process's only way out. It holds a connection while the user is asked."""

import asyncio
import re
from base64 import b64encode
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from urllib.parse import SplitResult, unquote, urlsplit

from vibe.core.config.settings import Settings
from vibe.core.models.http import proxy_for
from vibe.core.sandbox.addresses import MayConnect, checked_addresses, plain_host
from vibe.protocol.errors import VibeError

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_CONNECT_TIMEOUT_S = 30
_CHUNK = 1 << 16
_HEAD = re.compile(r"([A-Z-]+) ([!-~]+) (HTTP/1\.[01])\r\n((?:[\w!#$%&'*+.^`|~-]+:[^\r\n]*\r\n)*)\r\n")
_REPLACED = ("host", "connection", "keep-alive", "proxy-connection", "proxy-authorization")
_STATUS = {"forbidden": "403 Forbidden", "invalid_params": "400 Bad Request"}


class Proxy:
    def __init__(
        self, settings: Callable[[], Settings], may_connect: MayConnect, report: Callable[[str], None]
    ) -> None:
        self._settings = settings
        self._may_connect = may_connect
        self._report = report

    async def serve(self, client: Stream) -> None:
        try:
            await self._serve(client)
        except VibeError as error:
            self._report(f"The sandbox's proxy: {error.message}.")
            status = _STATUS.get(error.name, "502 Bad Gateway")
            client[1].write(f"HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{error.message}.\n".encode())
            client[1].write_eof()
            # Closing with a request's body unread would reset the connection before the answer is seen.
            async with asyncio.timeout(1):
                while await client[0].read(_CHUNK):
                    pass

    async def _serve(self, client: Stream) -> None:
        method, url, version, headers = parse_request(await client[0].readuntil(b"\r\n\r\n"))
        tunnel, host, port = method == "CONNECT", plain_host(url.hostname or ""), url.port or 80
        proxy = proxy_for(self._settings(), f"{'https' if tunnel else 'http'}://{url.netloc}")
        upstream = _split(proxy, "The user's proxy variable") if proxy else None
        addresses = await checked_addresses(host, port, self._may_connect, proxied=bool(upstream))
        server = await (_dial_upstream(upstream) if upstream else dial(addresses, port))
        with closing(server[1]):
            if tunnel and not upstream:
                client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                return await splice(client, server)
            authority = f"[{host}]" if ":" in host else host
            authority += f":{port}" if tunnel or port != 80 else ""
            target = "" if tunnel else (url.path or "/") + (f"?{url.query}" if url.query else "")
            kept = [f"{name}:{value}" for name, value in headers if name.lower() not in _REPLACED and not tunnel]
            if upstream:
                target = authority if tunnel else f"http://{authority}{target}"
                kept += _credentials(upstream)
            # The user's proxy would serve a second request to any host, so it is sent exactly one.
            length = _body_length(headers) if upstream and not tunnel else None
            lines = [f"{method} {target} {version}", f"Host: {authority}", *kept, "Connection: close", "", ""]
            server[1].write("\r\n".join(lines).encode("latin-1"))
            if tunnel:
                answer = await server[0].readuntil(b"\r\n\r\n")
                if answer.split()[1:2] != [b"200"]:
                    raise VibeError("disconnected", f"The user's own proxy refused to connect to {authority}")
                client[1].write(answer)
            return await splice(client, server, length)


def parse_request(head: bytes) -> tuple[str, SplitResult, str, list[tuple[str, str]]]:
    if not (match := _HEAD.fullmatch(head.decode("latin-1"))):
        raise VibeError("invalid_params", "That is not an HTTP request")
    method, target, version, lines = match.groups()
    url = _split(f"http://{target}" if method == "CONNECT" else target, "The address")
    if url.scheme != "http":
        raise VibeError("invalid_params", "Only http:// addresses and CONNECT are served")
    return method, url, version, [line.partition(":")[::2] for line in lines.split("\r\n")[:-1]]


async def dial(addresses: list[str], port: int, tls: bool = False) -> Stream:
    failure = "no address"
    for address in addresses:
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                return await asyncio.open_connection(address, port, ssl=tls)
        except OSError as error:
            failure = error.strerror or "no answer"
    raise VibeError("disconnected", f"Cannot connect to {', '.join(addresses)}, port {port}: {failure}")


async def splice(client: Stream, server: Stream, request_bytes: int | None = None) -> None:
    """Copies both ways until the server is done. The client may finish sending first."""
    sending = asyncio.create_task(_copy(client[0], server[1], request_bytes))
    try:
        await _copy(server[0], client[1], None)
    finally:
        sending.cancel()


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter, limit: int | None) -> None:
    try:
        while data := await source.read(_CHUNK if limit is None else min(_CHUNK, limit)):
            limit = limit and limit - len(data)
            sink.write(data)
            await sink.drain()
        if limit is None and sink.can_write_eof():
            sink.write_eof()
    except OSError:
        sink.close()


def _dial_upstream(upstream: SplitResult) -> Awaitable[Stream]:
    if upstream.scheme not in ("http", "https"):
        raise VibeError("disconnected", f"The user's own proxy speaks {upstream.scheme}, and only HTTP is supported")
    tls = upstream.scheme == "https"
    return dial([upstream.hostname or ""], upstream.port or (443 if tls else 80), tls)


def _credentials(upstream: SplitResult) -> list[str]:
    pair = unquote(f"{upstream.username}:{upstream.password or ''}").encode()
    return [f"Proxy-Authorization: Basic {b64encode(pair).decode()}"] if upstream.username else []


def _body_length(headers: list[tuple[str, str]]) -> int:
    stated = [value.strip() for name, value in headers if name.lower() in ("content-length", "transfer-encoding")]
    if not re.fullmatch(r"[0-9]{0,18}", ",".join(stated)):
        raise VibeError("invalid_params", "A plain HTTP request through the user's proxy needs one Content-Length")
    return int("".join(stated) or 0)


def _split(text: str, what: str) -> SplitResult:
    with suppress(ValueError):
        if (url := urlsplit(text)).hostname and url.port != 0:
            return url
    raise VibeError("invalid_params", f"{what} is not a valid URL")
