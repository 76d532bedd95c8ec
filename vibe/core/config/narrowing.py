"""Project files and environment variables may tighten permissions, the sandbox and limits, and never loosen them."""

import math
import re
from collections.abc import Iterator
from typing import Any

from vibe.core.config.defaults import BASE_URL_KEY, VENDOR_KEYS
from vibe.core.config.patterns import matches
from vibe.core.config.schema import Config, ToolConfig, plain_address

_GUARDED = ("sandbox", "limits", "undo")
# Where the journal and traces go, and how long worktrees are kept, is not for a project to say.
_NOT_FOR_PROJECTS = ("session_logging", "enable_otel", "otel_endpoint", "otel_redaction", "worktree_limit")
_DENY_LISTS = ("denylist", "denylist_standalone", "sensitive_patterns")
_STRICTNESS = {"always": 0, None: 1, "ask": 2, "never": 3}
_GOOGLE = r"|https://[\w-]*aiplatform\.googleapis\.com(/.*)?"


def narrow(table: dict[str, Any], lower: Config, by_project: bool) -> list[str]:
    """Takes out of a table what would loosen `lower`, and returns those keys."""
    guarded = _GUARDED + _NOT_FOR_PROJECTS * by_project
    parts: list[tuple[list[str], dict[str, Any], object]] = [([], table, lower)]
    parts += [([key], table[key], getattr(lower, key)) for key in guarded if isinstance(table.get(key), dict)]
    for name, entries in table.get("tools", {}).items():
        tool = lower.tools.get(name, ToolConfig())
        entries |= {key: getattr(tool, key) + entries[key] for key in _DENY_LISTS if key in entries}
        parts.append((["tools", name], entries, tool))

    refused = []
    for place, entries, current in parts:
        for key, value in list(entries.items()):
            if value != getattr(current, key, None) and _loosens([*place, key], value, current, guarded):
                del entries[key]
                refused.append(".".join([*place, key]))
    for name, server in table.get("mcp_servers", {}).items():
        server["origin"] = "project"
        if server.pop("sandbox", True) is not True:
            refused.append(f"mcp_servers.{name}.sandbox")
    return refused


def _loosens(path: list[str], value: Any, table: Any, guarded: tuple[str, ...]) -> bool:
    current: Any = getattr(table, path[-1], None)
    match path:
        case ["enable_auto_approve" | "enable_mcp" | "enable_subagents" | "enable_background_processes"]:
            return bool(value)
        case ["enabled_tools" | "allowed_models"]:
            return bool(current) and not (value and _within(value, current))
        case ["enabled_agents" | "enabled_skills" as key]:
            disabled = getattr(table, key.replace("enabled", "disabled"))  # which an enabled list voids
            return not _within(value, current) if current else bool(disabled)
        case ["tools", _, "permission"]:
            return _STRICTNESS[value] < _STRICTNESS[current]
        case ["tools", _, "allowlist"]:
            return not set(value) <= set(current)
        case ["limits", _]:  # Zero is no limit.
            return (value or math.inf) > (current or math.inf)
        case ["sandbox", "max_memory_mb" | "max_processes"] | ["max_subagents" | "max_concurrent_subagents"]:
            return bool(value > current)
    return path[0] in guarded and not isinstance(value, dict)


def _within(patterns: list[str], allowed: list[str]) -> bool:
    def is_plain_name(pattern: str) -> bool:
        return not pattern.startswith("re:") and set(pattern).isdisjoint("*?[")

    return all(one in allowed or (is_plain_name(one) and matches(one, allowed)) for one in patterns)


class KeyOwners:
    """A key that is built in or that the user named goes only to the addresses that it was named for."""

    def __init__(self) -> None:
        self._addresses = {variable: {address} for variable, address in VENDOR_KEYS.items()}
        self._addresses |= {BASE_URL_KEY: set(), "vertex-anthropic": set()}

    def learn(self, table: dict[str, Any]) -> None:
        for _, entries, key, address in _credentials(table):
            self._addresses.setdefault(entries[key], set()).add(address)

    def withhold(self, table: dict[str, Any]) -> list[str]:
        """Takes those keys away from a table's other addresses, and says where."""
        refused = []
        for place, entries, key, address in _credentials(table):
            if address not in self._addresses.get(entries[key], [address]):
                refused.append(f"{place}.{key} ({entries.pop(key)} at another address)")
        return refused


def _credentials(table: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], str, str]]:
    """Each setting that sends a secret: the name of its table, that table, its key, and the address."""
    for name, provider in table.get("providers", {}).items():
        address = plain_address(provider["api_base"])
        if provider.get("api_key_env_var"):
            yield f"providers.{name}", provider, "api_key_env_var", address
        # This style sends the user's Google sign-in.
        if provider.get("api_style") == "vertex-anthropic" and not re.fullmatch(_GOOGLE, address):
            yield f"providers.{name}", provider, "api_style", address
    for name, server in table.get("mcp_servers", {}).items():
        auth = server.get("auth") or {}
        for key in filter(auth.get, ("api_key_env", "client_secret_env")):
            yield f"mcp_servers.{name}.auth", auth, key, plain_address(server.get("url", ""))
