"""One HTTP request under the network rules: the host is approved, then resolved, and only that address is dialled."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from urllib.parse import urlsplit, urlunsplit

from msgspec import Struct, structs
from pyqwest import Client, ReadError, RemoteProtocolError, StreamError, WriteError

from vibe.core.config.settings import Settings
from vibe.core.models.http import http_transport, proxy_for
from vibe.core.needs import Connects
from vibe.core.sandbox.addresses import checked_addresses, kind_of, plain_host
from vibe.core.tools.base import ToolError
from vibe.protocol.errors import VibeError

PORTS = {"http": 80, "https": 443}
MAX_URL_LENGTH = 8000


class Page(Struct):
    """Header names are in lower case. `cut` says that the body went on past the limit."""

    status: int
    headers: dict[str, str]
    body: bytes
    cut: bool


def destination(url: str) -> Connects:
    """Its `url` is rebuilt around the checked host, so that no other parser can read another host into it."""
    try:
        parts = urlsplit(url.strip())
        if parts.scheme not in PORTS or parts.username is not None or len(url) > MAX_URL_LENGTH:
            raise ValueError(f"it must be http or https, with no user name and at most {MAX_URL_LENGTH} characters")
        host, port = plain_host(parts.hostname or ""), parts.port or PORTS[parts.scheme]
    except (ValueError, VibeError) as error:
        raise ToolError(f"Not a usable URL: {error}.") from None
    if kind_of(host) == "metadata":
        raise ToolError(f"{host} is a cloud metadata or link-local address, which is never allowed.")
    authority = (f"[{host}]" if ":" in host else host) + (f":{port}" if parts.port else "")
    rebuilt = urlunsplit((parts.scheme, authority, parts.path, parts.query, ""))
    return Connects(host, port, rebuilt, private=kind_of(host) == "private")


async def guarded_request(
    settings: Settings,
    method: str,
    url: str,
    require: Callable[[Connects], Awaitable[None]],
    *,
    headers: Mapping[str, str] = {},
    body: bytes | None = None,
    limit: int = 1_000_000,
    seconds: float = 30,
) -> Page:
    """Follows no redirect, and raises ToolError. Time spent on a question does not count against `seconds`."""
    target = destination(url)
    assert target.url

    async def may_connect(need: Connects) -> bool:
        await require(structs.replace(need, url=target.url))
        return True

    try:
        proxied = proxy_for(settings, target.url) is not None
        addresses = await checked_addresses(target.host, target.port, may_connect, proxied=proxied)
        transport = await asyncio.to_thread(
            http_transport, settings, target.url, dns_overrides={target.host: addresses}
        )
        async with (
            transport,
            asyncio.timeout(seconds),
            Client(transport).stream(method, target.url, headers, body) as response,
        ):
            data = bytearray()
            async for chunk in response.content:
                data += chunk
                if len(data) > limit:
                    break
            return Page(response.status, dict(response.headers.items()), bytes(data[:limit]), len(data) > limit)
    except VibeError as error:
        raise ToolError(error.message) from None
    except TimeoutError:
        raise ToolError(f"{target.host} did not finish answering within {seconds:g} seconds.") from None
    except (OSError, ValueError, RuntimeError, ReadError, WriteError, StreamError, RemoteProtocolError) as error:
        raise ToolError(f"The request to {target.host} failed: {error}") from None
