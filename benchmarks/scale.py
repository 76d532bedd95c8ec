"""Each large input through each interface, at a usual size and ten times that: `python -m benchmarks.scale`."""

import asyncio
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import tomlkit

from benchmarks.large_repository import make_repository
from benchmarks.mcp_tools import tool
from tests.support.command import Vibe
from tests.support.model import ScriptedModel, bash, call
from tests.support.rpc import Rpc
from tests.support.terminal import Terminal
from tests.support.ui import save_long_conversation

ROUNDS = 3
REPLY = "Forty-two."
GO = [{"type": "text", "text": "go"}]


class Setting:
    """A home and a workspace. Each method fills them with `size` of something."""

    def __init__(self, folder, model):
        self.home, self.work = folder / ".vibe", folder / "work"
        self.home.mkdir(parents=True)
        self.work.mkdir()
        (self.home / "config.toml").write_text(model.config())
        self.environ = {"HOME": str(folder), "PATH": os.defpath, "LANG": "C.UTF-8"}
        self.steps, self.resume, self.round = [], None, 0

    def nothing(self, size):
        pass

    def files(self, size):
        make_repository(self.work, size)
        self.steps = [bash("echo more >> notes.txt"), call("grep", pattern="value = 77$")]

    def megabytes_in_a_file(self, size):
        (self.work / "big.txt").write_text("first\n" + "some words on a line\n" * (size * 1_000_000 // 21))
        self.steps = [
            call("read_file", path="big.txt"),
            call("edit", path="big.txt", old_string="first", new_string="first!"),
        ]

    def messages_resumed(self, size):
        self.resume = asyncio.run(save_long_conversation(self.environ, self.work, size))

    def saved_conversations(self, size):
        self.resume = asyncio.run(save_long_conversation(self.environ, self.work, 2))
        saved = self.home / "logs/session/safevibe"
        for number in range(size):
            shutil.copytree(saved / self.resume, saved / f"copy-{number}")

    def skills(self, size):
        for number in range(size):
            (folder := self.home / f"skills/skill-{number}").mkdir(parents=True)
            (folder / "SKILL.md").write_text(f"---\nname: skill-{number}\ndescription: Does job {number}.\n---\nSteps.")

    def mcp_tools(self, size):
        script = shutil.copy(Path(__file__).parents[1] / "tests/mcp/peer.py", self.home.parent)
        Path(script).with_suffix(".json").write_text(json.dumps({"tools": list(map(tool, range(size)))}))
        server = {"name": "many", "transport": "stdio", "command": sys.executable, "args": [script]}
        server["sandbox"] = {"read": [str(Path(script).with_suffix(".json"))]}
        with (self.home / "config.toml").open("a") as config:
            config.write(tomlkit.dumps({"mcp_servers": [server]}))

    @property
    def flags(self):
        return ["--resume", self.resume] if self.resume else []


def headless(setting, vibe):
    assert REPLY in vibe("-p", "go", *setting.flags).stdout
    return time.perf_counter()


def terminal(setting, vibe):
    with Terminal(["go", *setting.flags], setting.work, setting.environ, (120, 40)) as screen:
        screen.until(lambda: f"{REPLY}{setting.round}".encode() in screen.output)
        return time.perf_counter()


def acp(setting, vibe):
    rpc, place = Rpc(vibe.start(program="vibe-acp")), {"cwd": str(setting.work), "mcpServers": []}
    rpc.call("initialize", protocolVersion=1, clientCapabilities={})
    if setting.resume:
        rpc.call("session/list", cwd=place["cwd"])
        rpc.call("session/resume", sessionId=setting.resume, **place)
    rpc.call("session/prompt", sessionId=setting.resume or rpc.call("session/new", **place)["sessionId"], prompt=GO)
    return finished(rpc)


def app_server(setting, vibe):
    rpc = Rpc(vibe.start(program="vibe-app-server"))
    rpc.call("initialize", clientInfo={"name": "scale", "version": "1"})
    rpc.send(method="initialized")
    if setting.resume:
        rpc.call("session/list")
    opened = rpc.call("session/resume", sessionId=setting.resume) if setting.resume else rpc.call("session/start")
    rpc.call("turn/start", sessionId=opened["state"]["session"]["id"], message=GO)
    rpc.until(lambda message: message.get("method") == "turn/completed")
    return finished(rpc)


def finished(rpc):
    now = time.perf_counter()
    assert REPLY in str(rpc.seen[-20:])
    rpc.process.communicate(timeout=30)
    return now


LARGE = {
    Setting.nothing: 0,
    Setting.files: 100_000,
    Setting.megabytes_in_a_file: 50,
    Setting.messages_resumed: 5000,
    Setting.saved_conversations: 2000,
    Setting.skills: 600,
    Setting.mcp_tools: 150,
}


def milliseconds(interface, setting, model):
    setting.round = time.monotonic_ns()
    model.requests.clear()
    model.play(*setting.steps, f"{REPLY}{setting.round}")
    started = time.perf_counter()
    return (interface(setting, Vibe(setting.work, setting.environ)) - started) * 1000


def main():
    print("| Input | `-p` | Terminal | ACP | App server |\n|---|---:|---:|---:|---:|")
    for fill, large in LARGE.items():
        for size in sorted({large // 10, large}):
            with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, ScriptedModel(strict=False) as model:
                fill(setting := Setting(Path(folder), model), size)
                milliseconds(headless, setting, model)  # The first run in a folder fills caches.
                cells = [
                    statistics.median(milliseconds(interface, setting, model) for _ in range(ROUNDS))
                    for interface in (headless, terminal, acp, app_server)
                ]
            name = f"{size:,} {fill.__name__.replace('_', ' ')}" if size else "Nothing"
            print(f"| {name} |", *(f"{cell:,.0f} |" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
