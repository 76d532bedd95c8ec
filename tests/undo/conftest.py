"""A working folder in which tests play both the agent's calls and the user."""

import contextlib
import os
import stat
import subprocess
from pathlib import Path

import pytest

from vibe.app_server.client import connect
from vibe.core.config.settings import load_settings
from vibe.core.undo.recorder import Undo
from vibe.core.workspace import tree
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.methods.undo import APPLY, PREVIEW, ApplyParams, PreviewParams
from vibe.protocol.objects import AgentConfig


class Agent:
    def __init__(self, project, name, **options):
        self.project, self.warnings = project, []
        self.settings = load_settings(AgentConfig(cwd=str(project.root), **options), project.environ)
        self.workspace = Workspace(self.settings)
        self.undo = Undo(self.settings, self.workspace, name, self.warnings.append)

    def command(self, turn="turn-1"):
        return self.undo.recording(turn, None)

    async def run(self, script, turn="turn-1"):
        async with self.command(turn):
            self.project.shell(script)

    async def write(self, name, text, turn="turn-1"):
        path = self.project.root / name
        async with self.undo.recording(turn, [path]):
            self.project.write({name: text})

    async def close(self):
        await self.undo.close()
        await self.workspace.close()


class Project:
    def __init__(self, base):
        self.root, self.home = base / "project", base / "user"
        self.root.mkdir()
        (self.home / ".vibe").mkdir(parents=True)
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
        self.environ = {"HOME": str(self.home), "PATH": os.environ["PATH"]}
        self.agents = []

    def agent(self, **options):
        self.agents.append(Agent(self, f"session-{len(self.agents)}", **options))
        return self.agents[-1]

    def limit(self, **limits):
        lines = [f"{key} = {value}" for key, value in limits.items()]
        (self.home / ".vibe/config.toml").write_text("\n".join(["[undo]", *lines]))

    def write(self, files):
        for name, content in files.items():
            (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def shell(self, script):
        done = subprocess.run(["sh", "-ec", script], cwd=self.root, env=self.environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def commit(self):
        self.shell("git init -q; git add -A; git commit -qm start")

    def state(self):
        found = {}
        for folder, folders, files in os.walk(self.root):
            folders[:] = set(folders) - {".git"}
            for path in (Path(folder, name) for name in folders + files):
                mode = path.lstat().st_mode
                content = path.readlink() if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_bytes()
                found[str(path.relative_to(self.root))] = mode, content
        return found

    @property
    def store(self):
        return next(self.home.glob(".vibe/projects/*/undo"))

    async def _call(self, method, params_type, **params):
        # A conversation has stored its last call by the time its turn is over.
        for agent in self.agents:
            await agent.undo._booked()
        async with connect("test", environ=self.environ) as client:
            return await client.call(method, params_type(agent_config=AgentConfig(cwd=str(self.root)), **params))

    async def preview(self, direction="undo"):
        return await self._call(PREVIEW, PreviewParams, direction=direction)

    async def undo(self, **params):
        return await self._call(APPLY, ApplyParams, **params)

    async def redo(self):
        return await self.undo(direction="redo")


@pytest.fixture
def open_project(tmp_path_factory):
    @contextlib.asynccontextmanager
    async def opened():
        project = Project(tmp_path_factory.mktemp("undo").resolve())
        try:
            yield project
        finally:
            for agent in project.agents:
                await agent.close()

    return opened


@pytest.fixture
async def project(open_project):
    async with open_project() as opened:
        yield opened


@pytest.fixture(params=["watched", "walked"])
def either_index(request, monkeypatch):
    def no_watch():
        raise OSError("no inotify")

    if request.param == "walked":
        monkeypatch.setattr(tree, "Watch", no_watch)
