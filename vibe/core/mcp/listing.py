"""What a server offers, kept on disk: as a cache, and as the pin that shows when it changes."""

import re
from collections import Counter
from hashlib import sha256
from typing import Any

import msgspec

from vibe.core.config.saving import write_private
from vibe.core.config.schema import McpServerConfig
from vibe.core.config.settings import Settings

MAX_NAME_LENGTH = 64
MAX_MESSAGE_BYTES = 32_000_000


class Definition(msgspec.Struct):
    name: str
    description: str
    schema: dict[str, Any]


class Listing(msgspec.Struct):
    tools: list[Definition] = []
    instructions: str = ""


class Pinned(msgspec.Struct):
    """`accepted` has the digest of each definition so far, so a tool that comes and goes is reviewed once."""

    listing: Listing
    accepted: set[str]


class Pin:
    """Belongs to one way of starting a server. Whoever edits that sees the server for the first time again."""

    def __init__(self, settings: Settings, config: McpServerConfig) -> None:
        project = str(settings.cwd) if config.origin == "project" else ""
        key = config.name, config.command, config.args, config.env, config.cwd, config.url, config.auth, project
        self.path = settings.home / "mcp" / f"{digest(key)[:32]}.json"

    def read(self) -> Pinned | None:
        try:
            return msgspec.json.decode(self.path.read_bytes(), type=Pinned)
        except (OSError, ValueError):
            return None

    def accept(self, listing: Listing) -> None:
        before = self.read()
        after = Pinned(listing, {*map(digest, listing.tools), *(before.accepted if before else ())})
        if after != before:
            write_private(self.path, msgspec.json.encode(after), durable=False)


def digest(value: object) -> str:
    return sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def changes(old: Listing, new: Listing) -> str:
    from difflib import unified_diff

    def lines(listing: Listing) -> list[str]:
        return msgspec.json.format(msgspec.json.encode(listing, order="deterministic")).decode().split("\n")

    return "\n".join(unified_diff(lines(old), lines(new), "accepted", "now", n=6, lineterm=""))


def tool_names(prefix: str, originals: list[str]) -> list[str]:
    """Names that every provider takes. One that is too long, or like another, ends in a digest of the original."""
    names = [re.sub(r"[^A-Za-z0-9_-]", "_", prefix + original) for original in originals]
    counts = Counter(names)
    return [
        name
        if len(name) <= MAX_NAME_LENGTH and (counts[name] == 1 or name == prefix + original)
        else marked(name, prefix + original)
        for name, original in zip(names, originals, strict=True)
    ]


def marked(name: str, identity: object) -> str:
    return f"{name[: MAX_NAME_LENGTH - 9]}_{digest(identity)[:8]}"
