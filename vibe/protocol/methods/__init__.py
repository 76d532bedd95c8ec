"""The method table. It yields dispatch, the typed client, the JSON Schema and the reference page.

A method `area/name` is declared in this package's module `area` and served by the app server's handler module of
the same name, so a run imports only the areas that it calls.
"""

from importlib import import_module
from typing import Any, Generic, TypeVar

from vibe.protocol.wire import Wire

P = TypeVar("P", bound=Wire)
R = TypeVar("R", bound=Wire)

_TABLE: dict[str, "Method[Any, Any]"] = {}


class Method(Generic[P, R]):
    def __init__(self, name: str, params: type[P], result: type[R], summary: str, *, to_client: bool = False) -> None:
        self.name = name
        self.params = params
        self.result = result
        self.summary = summary
        self.to_client = to_client
        _TABLE[name] = self


class Params(Wire, forbid_unknown_fields=True):
    """Parameters are strict, so that a misspelt key is an error and not a silent default."""


class SessionParams(Params):
    session_id: str


def method_table() -> list[Method[Any, Any]]:
    import pkgutil

    for area in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{area.name}")
    return sorted(_TABLE.values(), key=lambda method: method.name)
