"""The agents of the race: where each is, and how it is pointed at a scripted model with nothing calling home.

RACE_PEERS (default ~/.cache/race-peers) holds `vibe`, a virtual environment with mistral-vibe, and `node`, an npm
prefix with @openai/codex and @mariozechner/pi-coding-agent.
"""

import json
import os
import sys
from pathlib import Path

import tomlkit

from tests.support.model import bash, call

PEERS = Path(os.environ.get("RACE_PEERS", Path.home() / ".cache/race-peers"))
WINDOW = 5_000_000


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class Vibe:
    dialect = "openai"
    shell = staticmethod(bash)

    def __init__(self, name, program):
        self.name, self.program = name, program
        self.interactive = [program, "--trust", "--auto-approve"]
        self.headless = [*self.interactive, "-p"]

    def configure(self, home, work, url):
        config = dict.fromkeys(
            ("enable_telemetry", "enable_update_checks", "enable_auto_update", "enable_connectors"), False
        )
        config |= {"active_model": "mock", "experiments": {"enable": False}}
        config["providers"] = [{"name": "mock", "api_base": url}]
        config["models"] = [{"name": "mock", "alias": "mock", "provider": "mock", "auto_compact_threshold": WINDOW}]
        save(home / ".vibe/config.toml", tomlkit.dumps(config))


class Codex:
    """The native program, without its Node launcher, and with its sandbox on."""

    name, dialect = "Codex", "responses"
    program = next(PEERS.glob("node/node_modules/@openai/codex-*/vendor/*/bin/codex"), PEERS / "codex")
    interactive, headless = [program], [program, "exec"]

    def shell(self, command):
        return call("exec_command", cmd=command, login=False)

    def configure(self, home, work, url):
        config = {"model": "mock", "model_provider": "mock", "approval_policy": "never", "web_search": "disabled"}
        config |= {"sandbox_mode": "workspace-write", "check_for_update_on_startup": False}
        config |= {name: {"enabled": False} for name in ("analytics", "feedback")}
        config["features"] = {"apps": False, "plugins": False}
        config["model_providers"] = {"mock": {"name": "mock", "base_url": url, "wire_api": "responses"}}
        config["projects"] = {str(work): {"trust_level": "trusted"}}
        save(home / ".codex/config.toml", tomlkit.dumps(config))


class Pi:
    name, dialect = "pi", "openai"
    shell = staticmethod(bash)
    program = PEERS / "node/node_modules/.bin/pi"
    interactive = [program, "--provider", "mock", "--model", "mock"]
    headless = [*interactive, "-p"]

    def configure(self, home, work, url):
        mock = {"api": "openai-completions", "baseUrl": url, "apiKey": "unused"}
        mock["models"] = [{"id": "mock", "contextWindow": WINDOW}]
        save(home / ".pi/agent/models.json", json.dumps({"providers": {"mock": mock}}))


def installed():
    ours = Vibe("SafeVibe", Path(sys.executable).with_name("vibe"))
    return [one for one in (ours, Vibe("Mistral Vibe", PEERS / "vibe/bin/vibe"), Codex(), Pi()) if one.program.exists()]
