"""The keys that a settings screen can show and edit one at a time."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args, get_origin

from vibe.core.config.checks import alternatives, choices
from vibe.core.config.schema import Table
from vibe.core.config.settings import Settings
from vibe.protocol.methods.config import Setting

_TYPE_NAMES: dict[Any, Literal["boolean", "integer", "number", "string", "list"]] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    Literal: "string",
    list: "list",
}


def listed_settings(settings: Settings) -> list[Setting]:
    known = {
        "active_model": list(settings.config.models),
        "default_agent": [profile.name for profile in settings.profiles() if profile.agent_type == "agent"],
    }
    return [
        Setting(key, name, value, known.get(key) or choices(kind), settings.source_of(key))
        for key, kind, value in _keys(settings.config, "")
        if (name := _TYPE_NAMES.get(_plain(kind)))
    ]


def _keys(table: Table, prefix: str) -> Iterator[tuple[str, Any, Any]]:
    for name, kind in type(table).__annotations__.items():
        value = getattr(table, name)
        if not isinstance(value, Table):
            yield prefix + name, kind, value
        elif kind is type(value):
            yield from _keys(value, f"{name}.")


def _plain(kind: Any) -> Any:
    kind = alternatives(kind)[0]
    return get_args(kind)[0] if get_origin(kind) is Annotated else get_origin(kind) or kind
