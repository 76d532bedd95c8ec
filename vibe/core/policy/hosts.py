"""Rules on a connection. They look at names only: whoever resolves one asks again if it turns out private."""

from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from vibe.core.needs import Connects
from vibe.core.policy.grants import Grant
from vibe.core.policy.review import Review
from vibe.core.policy.ruling import Question
from vibe.core.sandbox.addresses import kind_of, plain_host

_WEB_PORTS = {"http": 80, "https": 443}


def rule_on_host(review: Review, need: Connects, may_carry_data: bool) -> None:
    """`may_carry_data` is set for a URL that the model composed after it had read untrusted content."""
    host = _one_spelling(plain_host(need.host))
    kind = kind_of(host)
    if kind == "metadata":
        review.refuse(f"{host} is a cloud metadata or link-local address, which is never allowed.")
        return
    private = need.private or kind == "private"
    # A command's tool settings are about commands.
    own = review.tool if review.tool_name.startswith("web_") else None
    if own and (entry := next((one for one in own.denylist if _matches(one, host, need.port)), None)):
        review.refuse_by_config("denylist", entry)
        return
    allowlist = own.allowlist if own else []
    if own and own.permission == "never" and not any(_matches(one, host, need.port) for one in allowlist):
        review.refuse_by_config("permission", "never")
        return

    settings = review.settings
    address = f"[{host}]:{need.port}" if ":" in host else f"{host}:{need.port}"
    name = address if private or need.port not in _WEB_PORTS.values() else address.rpartition(":")[0]
    entries = [*settings.options.allow_hosts, *settings.config.sandbox.allow_hosts, *allowlist]
    if private:
        # A name that merely turned out to be private must have been given with its port. A pattern never counts.
        entries = [one for one in entries if "*" not in one and (kind == "private" or _split(one)[1])]
        entries += [f"localhost:{port}" for port in settings.config.sandbox.host_ports]
    trusting = review.mode == "auto-approve" or (own is not None and own.permission == "always")
    kept = name in review.granted("private" if private else "host") or address in review.granted("private")
    if not (kept or (trusting and not private) or any(_matches(one, host, need.port) for one in entries)):
        reason = f"{address} is on this machine or its private network." if private else f"{name} is a new host."
        review.ask(
            Question(reason, need.url or name, Grant("private" if private else "host", name), f"--allow-host {name}")
        )
    elif may_carry_data and need.url and not trusting and private == (kind == "private"):
        reason = f"The model wrote this URL after reading outside content, so it could carry your data to {host}."
        review.ask(Question(reason, need.url, flag="--auto-approve"))
    review.findings.source = "grant" if kept else "bypass" if trusting else "config"


def _matches(entry: str, host: str, port: int) -> bool:
    """An entry is a host or a pattern, with a port or without, or an origin as Mistral Vibe saves it."""
    pattern, wanted = _split(entry)
    return fnmatchcase(host, pattern) and wanted in (None, port)


def _split(entry: str) -> tuple[str, int | None]:
    if entry.count(":") > 1 and "[" not in entry and "//" not in entry:
        entry = f"[{entry}]"
    try:
        parts = urlsplit(entry if "//" in entry else f"//{entry}")
        return _one_spelling((parts.hostname or "").removesuffix(".")), parts.port or _WEB_PORTS.get(parts.scheme)
    except ValueError:
        return "", None


def _one_spelling(host: str) -> str:
    return "localhost" if host in ("127.0.0.1", "::1") else host
