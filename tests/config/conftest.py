import keyring
import pytest
from keyring.backend import KeyringBackend
from keyring.backends import fail

from vibe.app_server.client import connect
from vibe.core.config.settings import load_settings
from vibe.protocol.objects import AgentConfig


class Machine:
    """A user's home and one project, in scratch folders."""

    def __init__(self, root):
        self.root, self.home, self.project = root, root / "user/.vibe", root / "project"
        self.home.mkdir(parents=True)
        self.project.mkdir()
        self.environ = {"HOME": str(root / "user")}

    def user_file(self, name, text):
        return self._write(self.home / name, text)

    def project_file(self, name, text):
        return self._write(self.project / name, text)

    def list_as_trusted(self, folder=None):
        self.user_file("trusted_folders.toml", f'trusted = ["{folder or self.project}"]\nuntrusted = []\n')

    def options(self, **options):
        return AgentConfig(**{"cwd": str(self.project), **options})

    def load(self, user=None, project=None, env=None, **options):
        if user is not None:
            self.user_file("config.toml", user)
        if project is not None:
            self.project_file(".vibe/config.toml", project)
            options.setdefault("trust_workspace", True)
        return load_settings(self.options(**options), self.environ | (env or {}))

    def _write(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path.resolve() / "machine")


@pytest.fixture
async def client(machine):
    async with connect("test", environ=machine.environ) as connected:
        yield connected


@pytest.fixture(autouse=True)
def _no_keyring():
    keyring.set_keyring(fail.Keyring())
    yield
    keyring.set_keyring(fail.Keyring())


@pytest.fixture
def vault(_no_keyring):
    """A working keyring, as a dict by service and name."""
    stored = {}

    class Memory(KeyringBackend):
        priority = 0

        def get_password(self, service, username):
            return stored.get((service, username))

        def set_password(self, service, username, password):
            stored[service, username] = password

    keyring.set_keyring(Memory())
    return stored
