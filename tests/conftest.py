"""Every test drives the product as a user would, in a scratch home and folder, against a scripted model."""

import contextlib
import os

import pytest

from tests.support.command import Vibe
from tests.support.driver import open_session
from tests.support.model import ScriptedModel


@pytest.fixture
def model(request):
    """Choose another API with `@pytest.mark.parametrize("model", DIALECTS, indirect=True)`."""
    with ScriptedModel(getattr(request, "param", "openai")) as server:
        yield server
    assert server.refusals == []


@pytest.fixture
def user_home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def home(user_home, model):
    """VIBE_HOME, with a config.toml that names `model`."""
    folder = user_home / ".vibe"
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / "config.toml").write_text(model.config())
    return folder


@pytest.fixture
def configure(home, model):
    """Rewrite config.toml: `configure(top='a = 1', tables='[b]', **model_keys)`."""

    def write(top="", tables="", **model_keys):
        (home / "config.toml").write_text(f"{top}\n{model.config(**model_keys)}\n{tables}\n")

    return write


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def environ(user_home, home):
    """The agent's whole environment. Change it before starting one."""
    return {
        "HOME": str(user_home),
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
    } | {name: os.environ[name] for name in ("TMPDIR",) if name in os.environ}


@pytest.fixture
def vibe(work, environ):
    """`vibe("-p", "go")` runs the real command; `vibe.start(...)` leaves it running."""
    command = Vibe(work, environ)
    yield command
    command.stop_all()


@pytest.fixture
async def session(work, environ):
    """`await session(agent="ask")` opens a conversation through the public client, with these options."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(**options):
            return await stack.enter_async_context(open_session(environ, **{"cwd": str(work)} | options))

        yield start
