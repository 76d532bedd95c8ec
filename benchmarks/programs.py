"""Launch to first reply over ACP and the app server, beside Mistral Vibe's programs. Run: python benchmarks/programs.py

RACE_PEERS (default ~/.cache/race-peers) is a folder whose `vibe` is a virtual environment with mistral-vibe in it.
"""

import compileall
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.model import ScriptedModel
from tests.support.rpc import Rpc

ROUNDS = 7
REPLY = "Forty-two."
OURS = Path(sys.executable).parent
THEIRS = Path(os.environ.get("RACE_PEERS", Path.home() / ".cache/race-peers")) / "vibe/bin"
# Nothing may call home.
QUIET = (
    "enable_telemetry = false\nenable_update_checks = false\nenable_auto_update = false\nenable_connectors = false\n"
)
MESSAGE = [{"type": "text", "text": "go"}]


def over_acp(rpc, work):
    rpc.call("initialize", protocolVersion=1, clientCapabilities={}, clientInfo={"name": "race", "version": "1"})
    session = rpc.call("session/new", cwd=work, mcpServers=[])["sessionId"]
    rpc.send(id=0, method="session/prompt", params={"sessionId": session, "prompt": MESSAGE})


def over_app_server(rpc, work):
    rpc.call("initialize", clientInfo={"name": "race", "version": "1"}, capabilities={})
    rpc.send(method="initialized", params={})
    session = rpc.call("session/start", agentConfig={"cwd": work})["state"]["session"]["id"]
    rpc.send(id=0, method="turn/start", params={"sessionId": session, "message": MESSAGE})


def first_reply(program, begin, home):
    environ = {"HOME": str(home), "PATH": os.defpath, "LANG": "C.UTF-8", "SCRIPTED_API_KEY": "none"}
    environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.null.Keyring"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    started = time.perf_counter()
    with subprocess.Popen([program], cwd=home / "work", env=environ, text=True, **pipes) as process:
        try:
            begin(rpc := Rpc(process), str(home / "work"))
            last = rpc.until(lambda message: REPLY in str(message) or "error" in message)
            spent = (time.perf_counter() - started) * 1000
            assert "error" not in last, last
            process.communicate(timeout=20)
        finally:
            process.kill()
    return spent


def main(scratch):
    for package in ("vibe", "acp", "pydantic", "pydantic_core", "msgspec", "pyqwest"):  # As an installer would.
        compileall.compile_dir(Path(importlib.util.find_spec(package).origin).parent, quiet=1)
    homes = {folder: scratch / str(place) for place, folder in enumerate((OURS, THEIRS)) if folder.exists()}
    met = True
    with ScriptedModel(strict=False) as model:
        model.default = REPLY
        for home in homes.values():
            (home / "work").mkdir(parents=True)
            (home / ".vibe").mkdir()
            config = model.config(key_variable="SCRIPTED_API_KEY", alias="scripted")
            (home / ".vibe/config.toml").write_text(f"{QUIET}{config}\n[experiments]\nenable = false\n")
        for name, begin, limit in (("vibe-acp", over_acp, 0.5), ("vibe-app-server", over_app_server, 0.2)):
            rounds = [
                [first_reply(folder / name, begin, home) for folder, home in homes.items()] for _ in range(ROUNDS + 1)
            ]
            ours, *theirs = map(statistics.median, zip(*rounds[1:], strict=True))
            if theirs:
                met &= (ratio := ours / theirs[0]) <= limit
                print(f"{name}: {ours:.0f} ms against {theirs[0]:.0f} ms, a ratio of {ratio:.2f} (at most {limit})")
            else:
                print(f"{name}: {ours:.0f} ms; not compared, as there is no {THEIRS}")
    return 0 if met else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder).resolve()))
