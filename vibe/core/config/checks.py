"""Checks one source against the schema, so that a mistake is told with its file and key."""

from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgspec

from vibe.core.config.old_names import is_unused, means_unset
from vibe.core.config.patterns import matches, suggestion
from vibe.core.config.schema import Table, ToolConfig
from vibe.protocol.errors import VibeError


def mistake(source: str, key: str, problem: str) -> VibeError:
    return VibeError("config_error", f"{source}: {key}: {problem}")


def alternatives(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def table_type(kind: Any) -> type[Table] | None:
    return next((one for one in alternatives(kind) if isinstance(one, type) and issubclass(one, Table)), None)


def choices(kind: Any) -> list[str]:
    return [value for one in alternatives(kind) if get_origin(one) is Literal for value in get_args(one)]


def kind_at(kind: Any, path: list[str]) -> Any:
    """The type of a nested key, or None for a key that the schema lacks."""
    for key in path:
        if table := table_type(kind):
            kind = table.__annotations__.get(key)
        else:
            kind = get_args(kind)[1] if get_origin(kind) is dict else None
    return kind


class Checker:
    """A wrong value raises. An unknown key is dropped with a warning, since it may be a newer Mistral Vibe's."""

    def __init__(self, source: str, warnings: list[str]) -> None:
        self._source = source
        self._warnings = warnings

    def checked(self, value: Any, kind: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            if table := table_type(kind):
                return self._table(value, table, f"{key}." if key else "")
            if get_origin(kind) is dict:
                return {name: self.checked(item, get_args(kind)[1], f"{key}.{name}") for name, item in value.items()}
        try:
            # Lax, as Mistral Vibe is: "30" is a number and "true" a boolean.
            return value if kind is Any else msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            if valid := choices(kind):
                problem = f"{value!r} is not one of {', '.join(valid)}.{suggestion(str(value), valid)}"
            else:
                problem = f"{str(error).replace(' | null', '').replace('`object`', '`table`')}."
            raise mistake(self._source, key, problem) from None

    def _table(self, value: dict[str, Any], table: type[Table], prefix: str) -> dict[str, Any]:
        kinds = table.__annotations__
        result = {}
        for name, item in value.items():
            if name in kinds:
                result[name] = None if means_unset(name, item) else self.checked(item, kinds[name], prefix + name)
            elif table is ToolConfig and not _resembles(name, list(kinds)):
                result[name] = item
            elif not is_unused(name):
                self._warnings.append(f"{self._source}: unknown key {prefix + name!r}.{suggestion(name, kinds)}")
        required = table.__struct_fields__[: len(table.__struct_fields__) - len(table.__struct_defaults__)]
        if missing := [name for name in required if name not in result]:
            raise mistake(self._source, prefix + missing[0], "this key is required.")
        return result


def check_meaning(source: str, table: dict[str, Any]) -> None:
    """What types alone do not catch, in a table whose types are right."""
    for name, provider in table.get("providers", {}).items():
        if provider.get("api_style") != "vertex-anthropic":
            require_http_url(provider["api_base"], f"{source}: providers.{name}.api_base")
    for name, server in table.get("mcp_servers", {}).items():
        needed = "command" if server["transport"] == "stdio" else "url"
        if not server.get(needed):
            raise mistake(source, f"mcp_servers.{name}.{needed}", "this key is required.")
    for key in (key for key in table if key.startswith(("enabled_", "disabled_", "allowed_"))):
        try:
            for pattern in table[key]:
                matches("", [pattern])
        except VibeError as error:
            raise mistake(source, key, error.message) from None


def require_http_url(url: str, label: str) -> None:
    scheme, _, rest = url.partition("://")
    if scheme.lower() not in ("http", "https") or not rest.partition("/")[0]:
        raise VibeError("config_error", f"{label} must be a URL that begins with http:// or https://.")


def _resembles(name: str, known: list[str]) -> bool:
    """Custom tools have keys of their own, so only a near miss counts as a misspelling."""
    from difflib import get_close_matches

    return bool(get_close_matches(name, known, cutoff=0.85))


def build(value: Any, kind: Any) -> Any:
    """Turns checked tables into structs. Only the tables present are visited, which keeps start-up short."""
    if not isinstance(value, dict):
        return value
    if table := table_type(kind):
        kinds = table.__annotations__
        known = {name: build(item, kinds[name]) for name, item in value.items() if name in kinds}
        if table is ToolConfig:
            known["extra"] = {name: item for name, item in value.items() if name not in kinds}
        return table(**known)
    if get_origin(kind) is dict:
        return {name: build(item, get_args(kind)[1]) for name, item in value.items()}
    return value
