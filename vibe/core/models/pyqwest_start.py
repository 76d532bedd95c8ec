"""pyqwest loads OpenTelemetry on first use even with its tracing off, as it always is here.

That takes a tenth of a short run, and fails if OTEL_PROPAGATORS was set for another program.
"""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import pyqwest

_MODULES = ("opentelemetry.metrics", "opentelemetry.propagate", "opentelemetry.trace")


class _Deferred:
    """Stands for a module, or something in one, until it is called."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Deferred(lambda: getattr(self._load(), name))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._load()(*arguments, **keywords)


def start_pyqwest() -> None:
    """Call it on import, before another thread could import OpenTelemetry and meet a stand-in."""
    if "opentelemetry" in sys.modules:
        return
    stand_ins: dict[str, Any] = {name: _Deferred(partial(import_module, name)) for name in _MODULES}
    sys.modules.update(stand_ins)
    try:
        pyqwest.Request("GET", "http://localhost")  # Making one is enough for pyqwest to look its names up.
    finally:
        for name in _MODULES:
            del sys.modules[name]
