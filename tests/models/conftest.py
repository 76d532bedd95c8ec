import contextlib

import pytest

from tests.support.model import DIALECTS, ScriptedModel
from tests.support.model_talk import Talk
from vibe.core.models import retries


@pytest.fixture(params=DIALECTS)
def dialect(request):
    return request.param


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_DELAY", 0.005)


@pytest.fixture
def talk_to(tmp_path):
    """Starts a strict server, and gives a conversation with it."""
    with contextlib.ExitStack() as stack:

        def start(dialect="openai", *, window=None, strict=True, **options):
            server = stack.enter_context(ScriptedModel(dialect, window=window, strict=strict))
            stack.callback(lambda: server.refusals and pytest.fail(f"refused: {server.refusals}"))
            return Talk(server, tmp_path / str(server.server_port), **options)

        yield start
