"""A fault in our own code ends the work with one line. Nobody is left waiting."""

import asyncio

import pytest

from tests.support.terminal import Terminal
from vibe.app_server.client import connect
from vibe.protocol.content import Text
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.turn import START_TURN, TurnParams
from vibe.protocol.objects import AgentConfig


@pytest.fixture
def break_(environ, tmp_path):
    """Make a method raise in the commands that are started from now on."""

    def write(module, method):
        code = f"import {module} as module\nmodule.{method} = lambda *_, **__: 1 / 0"
        (tmp_path / "sitecustomize.py").write_text(code)
        environ["PYTHONPATH"] = str(tmp_path)

    return write


@pytest.mark.parametrize(
    ("module", "method", "status"),
    [
        ("vibe.core.conversation", "Conversation.settle_unfinished", 2),
        ("vibe.app_server.turns", "write_summary", 2),
        ("vibe.app_server.feed", "Feed.emit", 1),
        ("vibe.headless.run", "Run.on_event", 1),
        ("vibe.headless.run", "Run.on_entry", 1),
    ],
)
def test_a_headless_run_ends(vibe, break_, module, method, status):
    break_(module, method)
    assert vibe("-p", "go", status=status, timeout=20).stderr == "Error: ZeroDivisionError: division by zero\n"


def test_the_terminal_is_given_back(break_, work, environ):
    break_("vibe.cli.chat", "Chat.on_event")
    with Terminal([], work, environ) as terminal:
        terminal.sees("Ask anything")
        terminal.write("go")
        terminal.pause(0.3)
        terminal.write("\r")
        assert terminal.wait() == 1
    assert b"Error: ZeroDivisionError" in terminal.output.rpartition(b"\x1b[?1049l")[2]


async def test_a_program_gets_the_error_of_its_listener(environ, work):
    with pytest.raises(VibeError) as raised:
        async with connect("test", on_event=lambda event: 1 / 0, environ=environ) as client:
            opened = await client.open(AgentConfig(cwd=str(work)))
            await client.call(START_TURN, TurnParams(opened.state.session.id, [Text("go")]))
            await asyncio.Event().wait()
    assert isinstance(raised.value.__cause__, ZeroDivisionError) and not asyncio.current_task().cancelling()
