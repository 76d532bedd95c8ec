"""Redaction of a whole entry, wherever text sits in it."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import msgspec

from vibe.protocol.content import Image
from vibe.protocol.effects import ToolCall

T = TypeVar("T")


def scrubbed(value: T, redact: Callable[[str], str]) -> T:
    return cast(T, _walk(value, redact))


def _walk(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        # A file name that is no UTF-8 comes with surrogates, which JSON cannot hold.
        return redact(value if value.isascii() else value.encode(errors="replace").decode())
    if not value or isinstance(value, Image):
        return value
    if isinstance(value, ToolCall):
        return ToolCall(value.id, value.name, _arguments(value.arguments, redact))
    if isinstance(value, msgspec.Struct):
        return type(value)(**{name: _walk(getattr(value, name), redact) for name in value.__struct_fields__})
    if isinstance(value, dict):
        return {_walk(key, redact): _walk(item, redact) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_walk(item, redact) for item in value)
    return value


def _arguments(text: str, redact: Callable[[str], str]) -> str:
    """JSON's escapes could hide a secret from the redactor, and a placeholder could break the JSON."""
    with contextlib.suppress(ValueError, RecursionError):
        given = msgspec.json.decode(text)
        clean = _walk(given, redact)
        return text if clean == given else msgspec.json.encode(clean).decode()
    return redact(text)
