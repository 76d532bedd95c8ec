"""Project files and environment variables may tighten permissions, the sandbox and limits, and never loosen them."""

from typing import Any

from vibe.core.config.patterns import matches
from vibe.core.config.schema import Config, ToolConfig

_SWITCHES = ("enable_auto_approve", "enable_mcp", "enable_subagents", "enable_background_processes")
_ALLOW_PATTERNS = ("enabled_tools", "allowed_models")
_TRACING = ("enable_otel", "otel_endpoint", "otel_redaction")
_DENY_LISTS = ("denylist", "denylist_standalone", "sensitive_patterns")
_STRICTNESS = {"always": 0, None: 1, "ask": 2, "never": 3}


def narrowed(table: dict[str, Any], lower: Config, authority: str) -> tuple[dict[str, Any], list[str]]:
    """The table without what would loosen `lower`, and the keys that were taken out."""
    refused: list[str] = []

    def keep(entries: dict[str, Any], prefix: str, current: object) -> dict[str, Any]:
        loose = [key for key, value in entries.items() if _loosens(prefix + key, value, getattr(current, key, None))]
        refused.extend(prefix + key for key in loose)
        return {key: value for key, value in entries.items() if key not in loose}

    result = keep(table, "", lower)
    if authority == "project":
        # Whether traces are sent, where to and with what, is for the user alone to say.
        refused += [key for key in _TRACING if key in result and result.pop(key) != getattr(lower, key)]
    guarded = ["sandbox", "limits", "undo"]
    if authority == "project":
        # A project must not move the journal into its own reach, or switch it off.
        guarded.append("session_logging")
    for key in guarded:
        if key in result:
            result[key] = keep(result[key], f"{key}.", getattr(lower, key))
    for name, entries in result.get("tools", {}).items():
        current = lower.tools.get(name, ToolConfig())
        kept = keep(entries, f"tools.{name}.", current)
        result["tools"][name] = kept | {key: getattr(current, key) + kept[key] for key in _DENY_LISTS if key in kept}
    for name, server in result.get("mcp_servers", {}).items():
        server["origin"] = "project"
        if server.pop("sandbox", True) is not True:
            refused.append(f"mcp_servers.{name}.sandbox")
    return result, refused


def _loosens(key: str, value: Any, current: Any) -> bool:
    table, leaf = key.partition(".")[0], key.rpartition(".")[2]
    if value == current:
        return False
    if key in _SWITCHES:
        return bool(value)
    if key in _ALLOW_PATTERNS:
        return bool(current) and not (value and all(_within(pattern, current) for pattern in value))
    if table == "tools":
        if leaf == "permission":
            return _STRICTNESS[value] < _STRICTNESS[current]
        return leaf == "allowlist" and not set(value) <= set(current)
    if table in ("sandbox", "limits", "max_subagents", "max_concurrent_subagents") and leaf.startswith("max_"):
        return bool(value > current)
    return table != key


def _within(pattern: str, allowed: list[str]) -> bool:
    is_plain_name = not pattern.startswith("re:") and set(pattern).isdisjoint("*?[")
    return pattern in allowed or (is_plain_name and matches(pattern, allowed))
