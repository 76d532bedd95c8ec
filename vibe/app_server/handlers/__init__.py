"""One module for each area of the method table, imported when the area is first called."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from vibe.protocol.errors import VibeError
from vibe.protocol.methods import Method, P, R

if TYPE_CHECKING:
    from vibe.app_server.server import Server

Handler = Callable[["Server", P], Awaitable[R]]

_HANDLERS: dict[str, tuple[Method[Any, Any], Handler[Any, Any]]] = {}


def handles(method: Method[P, R]) -> Callable[[Handler[P, R]], Handler[P, R]]:
    def register(handler: Handler[P, R]) -> Handler[P, R]:
        _HANDLERS[method.name] = method, handler
        return handler

    return register


def find_handler(name: str) -> tuple[Method[Any, Any], Handler[Any, Any]]:
    area = name.partition("/")[0]
    if name not in _HANDLERS and area.isalpha() and find_spec(f"{__name__}.{area}"):
        import_module(f"{__name__}.{area}")
    if name not in _HANDLERS:
        raise VibeError("method_not_found", f"There is no method {name!r}")
    return _HANDLERS[name]
