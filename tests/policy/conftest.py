"""A policy over real settings, files and git. Only the sandbox's strength is set, so every tier can be ruled on."""

import os
import subprocess

import pytest

from vibe.core.config.settings import load_settings
from vibe.core.needs import Runs
from vibe.core.policy.policy import Policy
from vibe.core.sandbox.sandbox import Sandbox
from vibe.core.sandbox.tier import Tier
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.objects import AgentConfig


class SandboxOfTier(Sandbox):
    async def tier(self):
        return self._chosen_tier()

    def _chosen_tier(self):
        return Tier(self.tier_name)


class Project:
    def __init__(self, folder):
        self.home, self.work, self.outside = folder / "user", folder / "user/project", folder / "user/notes"
        self.vibe_home = self.home / ".vibe"
        self.environ = {"HOME": str(self.home), "PATH": os.defpath}
        self.opened = []
        for name in ("src/a.py", "README.md", "AGENTS.md", ".env.test", ".env.example", "../notes/plan.txt"):
            self.write(name, "text\n")
        self.write("../.vibe/config.toml", "")
        for command in (["init", "-q"], ["add", "."]):
            subprocess.run(["git", *command], cwd=self.work, env=self.environ, check=True)
        self.write(".env", "API_KEY=planted-for-this-test\n")

    def write(self, name, text):
        (path := self.work / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def settings(self, agent=None, **options):
        return load_settings(AgentConfig(**{"cwd": str(self.work), **options}, agent=agent), self.environ)

    def policy(self, agent=None, tier="bubblewrap", config=None, **options):
        if config is not None:
            self.write("../.vibe/config.toml", config)
        settings = self.settings(agent, **options)
        workspace = Workspace(settings)
        sandbox = SandboxOfTier(settings, workspace, None, print)
        sandbox.tier_name = tier
        self.opened += [sandbox, workspace]
        policy = Policy(settings, workspace, sandbox)
        policy.run = lambda command, reason=None: policy.rule("bash", [Runs(command, reason)])
        self.sandbox, self.workspace = sandbox, workspace
        return policy


@pytest.fixture
async def project(tmp_path):
    yield (project := Project(tmp_path.resolve()))
    for opened in project.opened:
        await opened.close()
