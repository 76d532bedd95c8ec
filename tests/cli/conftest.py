import contextlib

import pytest

from tests.support.terminal import Terminal
from tests.support.ui import open_ui


@pytest.fixture
def ui(work, environ, monkeypatch):
    """`async with ui(agent="ask") as app` opens the UI with these options, away from the real clipboard."""
    for name in ("TMUX", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSH_CONNECTION", "test")
    return lambda **options: open_ui(environ, **{"cwd": str(work)} | options)


@pytest.fixture
def terminal(work, environ):
    """`terminal("--trust")` starts the real command in a pseudo-terminal."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Terminal(arguments, work, environ, **options))
