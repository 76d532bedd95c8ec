"""Stacks the sources of configuration, lowest first, and remembers where each key came from."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec

from vibe.core.config.checks import Checker, build, check_meaning, choices, kind_at, mistake
from vibe.core.config.defaults import DEFAULTS
from vibe.core.config.narrowing import KeyOwners, narrow
from vibe.core.config.old_names import modernise, modernise_before_checks
from vibe.core.config.schema import Config
from vibe.protocol.errors import VibeError

Authority = Literal["user", "project", "environment"]

NAMED_ARRAYS = ("providers", "models", "mcp_servers")
_REPLACED_LISTS = ("enabled_tools", "allowed_models")


class Layers:
    """`config` is the whole stack so far, and `own` the part of it that is built in or the user's."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.config: Config = build(DEFAULTS, Config)
        self.own: Config = self.config
        self._all_tables = self._own_tables = DEFAULTS
        self._sources: dict[str, str] = {}
        self._keys = KeyOwners()
        self._keys.learn(DEFAULTS)

    def add(self, source: str, raw: dict[str, Any], authority: Authority = "user") -> None:
        if not raw:
            return
        table = _checked(source, raw, self.warnings)
        refused = [] if authority == "user" else narrow(table, self.config, by_project=authority == "project")
        if authority == "project":
            refused += self._keys.withhold(table)
        else:
            self._keys.learn(table)
        if refused:
            self.warnings.append(
                f"{source}: ignored {', '.join(refused)}. Only your own config.toml or a flag can allow more."
            )
        self._all_tables = _stacked(self._all_tables, table)
        self.config = build(self._all_tables, Config)
        if authority == "user":
            self._own_tables = _stacked(self._own_tables, table)
            self.own = build(self._own_tables, Config)
        for key, value in table.items():
            self._sources[key] = source
            if isinstance(value, dict):
                self._sources |= {f"{key}.{name}": source for name in value}

    def add_environment(self, variables: Mapping[str, str]) -> None:
        for name, table in _environment_tables(variables):
            try:
                self.add(name, table, "environment")
            except VibeError as error:
                self.warnings.append(f"{error.message} The variable is ignored.")

    def source_of(self, key: str) -> str:
        return self._sources.get(key, "the defaults")


def _checked(source: str, raw: dict[str, Any], warnings: list[str]) -> dict[str, Any]:
    table = dict(raw)
    if table.pop("bypass_tool_permissions", False):
        warnings.append(f"{source}: bypass_tool_permissions is ignored. Pass --auto-approve instead.")
    for key in NAMED_ARRAYS:
        if isinstance(table.get(key), list):
            table[key] = {entry_name(source, key, entry): entry for entry in table[key]}
    modernise_before_checks(table)
    checked: dict[str, Any] = Checker(source, warnings).checked(table, Config)
    modernise(checked)
    check_meaning(source, checked)
    return checked


def entry_name(source: str, key: str, entry: object) -> str:
    name = (entry.get("alias") or entry.get("name")) if isinstance(entry, Mapping) else None
    if not isinstance(name, str) or not name:
        raise mistake(source, key, "every entry must be a table with a name.")
    return name


def _stacked(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    return lower | {key: _merge(key, lower[key], value) if key in lower else value for key, value in upper.items()}


def _merge(key: str, lower: Any, upper: Any) -> Any:
    if key in ("models", "tools"):
        return lower | {name: lower.get(name, {}) | entry for name, entry in upper.items()}
    if isinstance(upper, dict) and not key.endswith("_model"):
        return lower | upper
    if isinstance(upper, list) and key not in _REPLACED_LISTS:
        return list(dict.fromkeys(lower + upper))
    return upper


def _environment_tables(variables: Mapping[str, str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """`VIBE_TOOLS__BASH__PERMISSION=ask` becomes `{"tools": {"bash": {"permission": "ask"}}}`."""
    for name in sorted(name for name in variables if name[:5].upper() == "VIBE_" and variables[name]):
        path = name[5:].lower().split("__")
        kind = kind_at(Config, path)
        if kind is None and path != ["bypass_tool_permissions"]:
            continue
        value: Any = variables[name]
        if kind is not str and not choices(kind):
            value = _decoded(value)
        for key in reversed(path):
            value = {key: value}
        yield name, value


def _decoded(text: str) -> Any:
    switches = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError):
        return switches.get(text.lower(), text)
