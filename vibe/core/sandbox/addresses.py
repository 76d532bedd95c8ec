"""Which addresses may be dialled. The proxy and web_fetch obey the same rules."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Literal

from vibe.core.needs import Connects
from vibe.protocol.errors import VibeError

MayConnect = Callable[[Connects], Awaitable[bool]]
Resolver = Callable[[str, int], Awaitable[Sequence[str]]]
Kind = Literal["public", "private", "metadata"]

_METADATA_NAMES = {"metadata", "metadata.google.internal", "metadata.goog", "instance-data"}
_METADATA = [
    ip_network(block)
    for block in (
        "169.254.0.0/16",
        "100.100.100.200/32",  # Alibaba
        "168.63.129.16/32",  # Azure
        "192.0.0.192/32",  # Oracle
        "fd00:ec2::/32",
        "fd20:ce::254/128",
        "fe80::/10",
    )
]
# IPv6 blocks whose last 32 bits are an IPv4 address: mapped, compatible, translated and NAT64.
_CARRIERS = [ip_network(block) for block in ("::ffff:0:0/96", "::/96", "::ffff:0:0:0/96", "64:ff9b::/96")]


def parse_address(host: str) -> IPv4Address | IPv6Address | None:
    """The address that a host spells out in any form a resolver accepts, such as `0x7f.1`. None for a name."""
    try:
        address = ip_address(host)
    except ValueError:
        try:
            return IPv4Address(socket.inet_aton(host))
        except (OSError, ValueError):
            return None
    if isinstance(address, IPv4Address) or int(address) <= 1:
        return address
    if any(address in block for block in _CARRIERS):
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.sixtofour or address


def kind_of(host: str) -> Kind:
    """What can be told without resolving: most names count as public until they are."""
    address = parse_address(host)
    if address is None:
        if host in _METADATA_NAMES:
            return "metadata"
        return "private" if host == "localhost" or host.endswith(".localhost") else "public"
    if any(address in block for block in _METADATA):
        return "metadata"
    return "public" if address.is_global and not address.is_multicast else "private"


def plain_host(host: str) -> str:
    """The one spelling that is shown, remembered and resolved."""
    name = host.removeprefix("[").removesuffix("]").removesuffix(".").lower()
    try:
        name = name.encode("idna").decode()
    except UnicodeError:
        name = ""
    if not name or len(name) > 253 or not all(letter.isalnum() or letter in ".-_:" for letter in name):
        raise VibeError("invalid_params", f"{host[:100]!r} is not a host name")
    return name


async def resolve(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


async def checked_addresses(
    host: str, port: int, may_connect: MayConnect, *, proxied: bool = False, resolver: Resolver = resolve
) -> list[str]:
    """Asks, then resolves, then asks again if the name led somewhere private. Dial only what is returned.

    Raises `forbidden` or `not_found`. With `proxied`, a name that only the user's proxy can resolve gives no address.
    """
    host = plain_host(host)

    async def require(kind: Kind) -> None:
        if kind == "metadata":
            raise VibeError("forbidden", f"{host} is a cloud metadata or link-local address, which is never allowed")
        if not await may_connect(Connects(host, port, private=kind == "private")):
            what = "the private address" if kind == "private" else "the host"
            raise VibeError("forbidden", f"Connecting to {what} {host}:{port} was not allowed")

    await require(asked := kind_of(host))
    try:
        addresses = list(await resolver(host, port))
    except OSError as error:
        if proxied:
            return []
        raise VibeError("not_found", f"Cannot resolve {host}: {error.strerror or error}") from None
    kinds = set(map(kind_of, addresses))
    if "metadata" in kinds:
        await require("metadata")
    if "private" in kinds and asked != "private":
        await require("private")
    return addresses
