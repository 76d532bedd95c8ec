"""The one place that turns proxy and certificate variables into HTTP connections."""

import ipaddress
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from msgspec import Struct
from pyqwest import Client, HTTPTransport, Proxy, SyncHTTPTransport

from vibe.core.config.schema import ProviderConfig
from vibe.core.config.settings import Settings
from vibe.core.models.pyqwest_start import start_pyqwest
from vibe.protocol.errors import VibeError

start_pyqwest()

T = TypeVar("T", HTTPTransport, SyncHTTPTransport)
LOOPBACK = "localhost,127.0.0.0/8,::1,0.0.0.0"
EVERY_HOST = "*,0.0.0.0/0,::/0"


class Route(Struct, frozen=True):
    """All that decides whether two callers can share connections."""

    proxy: str
    no_proxy: str
    tls: bool
    certificate_file: str
    certificate_folder: str
    connect_timeout: float


def http_client(settings: Settings, url: str = "https://") -> Client:
    """A client for URLs with the scheme of `url`. It follows no redirect, so a key stays with its host."""
    return Client(http_transport(settings, url))


def http_transport(settings: Settings, url: str = "https://", **options: Any) -> HTTPTransport:
    """Shared by all callers with equal settings, unless pyqwest `options` make it the caller's own."""
    route = route_for(url, settings.variables, settings.config.api_connect_timeout)
    return _open(HTTPTransport, route, **options) if options else _shared(route)


def blocking_transport(settings: Settings, url: str) -> SyncHTTPTransport:
    """For a library that runs in a thread."""
    return _open(SyncHTTPTransport, route_for(url, settings.variables, settings.config.api_connect_timeout))


def proxy_for(settings: Settings, url: str) -> str | None:
    """The proxy that carries a request for `url`, and so looks up its host."""
    route = route_for(url, settings.variables, 0)
    host = urlsplit(url).hostname or ""
    exempt = any(_covers(rule.strip().lower(), host) for rule in f"{LOOPBACK},{route.no_proxy}".split(","))
    return route.proxy if route.proxy and not exempt else None


def _covers(rule: str, host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return bool(rule) and f".{host}".endswith("." + rule.removeprefix("."))
    try:
        return address in ipaddress.ip_network(rule, strict=False)
    except ValueError:
        return False


def route_for(url: str, variables: Mapping[str, str], connect_timeout: float) -> Route:
    def variable(name: str) -> str:
        return (variables.get(name.lower()) or variables.get(name) or "").strip()

    secure = not url.lower().startswith("http:")
    proxy = variable("HTTPS_PROXY" if secure else "HTTP_PROXY") or variable("ALL_PROXY")
    exempt = variable("NO_PROXY")
    if not proxy or "*" in exempt.replace(" ", "").split(","):
        proxy = exempt = ""
    elif "://" not in proxy:
        proxy = f"http://{proxy}"
    tls = secure or proxy.startswith("https:")
    file, folder = (variables.get(name, "") if tls else "" for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
    return Route(proxy, exempt, tls, file, folder, connect_timeout)


def base_url(provider: ProviderConfig) -> str:
    """A local server's bare address is enough, since they all serve under /v1."""
    base = provider.api_base.rstrip("/").removesuffix("/chat/completions")
    return f"{base}/v1" if base.count("/") == 2 and is_local(base) else base


def is_local(url: str) -> bool:
    """Whether the URL names this machine or a private network, where a model may be slow to start."""
    host = ""
    try:
        host = urlsplit(url).hostname or ""
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal", ".lan"))


def _open(kind: type[T], route: Route, **options: Any) -> T:
    # Given no proxy, pyqwest would read this process's variables, which need not be the session's.
    exempt = f"{LOOPBACK},{route.no_proxy}" if route.proxy else EVERY_HOST
    try:
        proxy = Proxy(route.proxy or "http://proxy.invalid", no_proxy=exempt)
    except ValueError:
        raise VibeError("config_error", "HTTP_PROXY, HTTPS_PROXY or ALL_PROXY is not a valid URL.") from None
    defaults: dict[str, Any] = {
        "proxy": proxy,
        "tls_include_system_certs": route.tls,
        "connect_timeout": route.connect_timeout or None,
        "pool_max_idle_per_host": 128,
        "use_system_dns": True,
        "follow_redirects": False,
        "enable_otel": False,
    }
    try:
        return kind(tls_ca_cert=_certificates(route), **defaults | options)
    except (OSError, ValueError, RuntimeError) as error:
        raise VibeError("config_error", f"Cannot load SSL_CERT_FILE or SSL_CERT_DIR: {error}") from None


@lru_cache(maxsize=16)
def _shared(route: Route) -> HTTPTransport:
    return _open(HTTPTransport, route)


def _certificates(route: Route) -> bytes | None:
    files = [Path(route.certificate_file).expanduser()] if route.certificate_file else []
    for folder in filter(None, route.certificate_folder.split(":")):
        files += [path for path in Path(folder).expanduser().glob("*") if path.is_file()]
    return b"\n".join({path.read_bytes().removeprefix(b"\xef\xbb\xbf") for path in files}) or None
