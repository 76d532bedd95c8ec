"""Other people's clients drive real turns."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.acp.editor import CLIENTS, validate
from tests.support.command import BIN, wait_until
from tests.support.model import bash, call

pytestmark = pytest.mark.skipif(not CLIENTS, reason="ACP_CLIENTS names no folder with acpx and the TypeScript SDK")
EDIT = call("edit", path="a.txt", old_string="old", new_string="new")


@pytest.fixture
def node(work, environ):
    (work / "a.txt").write_text("old\n")
    started = []

    def start(*arguments):
        command = [shutil.which("node"), *map(str, arguments)]
        started.append(subprocess.Popen(command, cwd=work, env=environ, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def acpx(node):
    options = ["--agent", f"{BIN / 'vibe-acp'} --agent ask", "--format", "json", "--timeout", "60", "--ttl", "1"]
    return lambda *arguments: node(os.path.realpath(CLIENTS / ".bin/acpx"), *options, *arguments)


def traffic(process, status=0):
    """acpx prints both directions together. A response answers the latest request with its id."""
    output = process.communicate(timeout=90)[0]
    assert process.returncode == status, output
    messages, unanswered = [json.loads(line) for line in output.splitlines()], {}
    for message in messages:
        if "method" in message and "id" in message:
            unanswered.setdefault(message["id"], []).append(message)
        if "jsonrpc" in message:
            validate([message], [] if "method" in message else [unanswered[message["id"]].pop()])
    return messages


def test_acpx_approves_an_edit_and_denies_a_command(acpx, model, work):
    model.play(EDIT, call("write_file", path="new/b.txt", content="b"), "Edited.", bash("touch made"))
    approved = traffic(acpx("--approve-all", "exec", "edit"))
    assert approved[-1]["result"] == {"stopReason": "end_turn"}
    assert {"session/request_permission", "fs/write_text_file"} <= {message.get("method") for message in approved}
    assert ((work / "a.txt").read_text(), (work / "new/b.txt").read_text()) == ("new\n", "b")
    traffic(acpx("--deny-all", "exec", "run"), status=5)
    assert not (work / "made").exists() and "denied" in model.requests[-1].results[0]


def test_acpx_cancels_and_comes_back_to_a_session(acpx, model, work, user_home):
    model.play(bash("touch began; sleep 600"), "Back.")
    traffic(acpx("sessions", "new"))
    running = acpx("--approve-all", "prompt", "first")
    wait_until((work / "began").exists)
    traffic(acpx("cancel"))
    assert {"stopReason": "cancelled"} in [message.get("result") for message in traffic(running)]
    wait_until(lambda: not list(user_home.glob(".acpx/queues/*.lock")))
    again = traffic(acpx("prompt", "second"))
    assert {"session/load", "session/resume"} & {message.get("method") for message in again}
    assert "first" in model.requests[-1].prompts[0] and "Back." in json.dumps(again)
    traffic(acpx("sessions", "close"))


def test_the_typescript_sdk_edits_denies_cancels_and_loads(node, model, work):
    model.play(EDIT, "Edited.", bash("touch made"), "Left it.", bash("sleep 600"), "Back.")
    sdk = CLIENTS / "@agentclientprotocol/sdk/dist/v1/stable/acp.js"
    process = node(Path(__file__).with_name("sdk_client.mjs"), sdk, BIN / "vibe-acp", work)
    report = json.loads(process.communicate(timeout=90)[0])
    assert report["stops"] == ["end_turn", "end_turn", "cancelled", "end_turn"]
    assert (work / "a.txt").read_text() == "new\n" and not (work / "made").exists()
    said = [update["content"]["text"] for update in report["updates"] if update["sessionUpdate"].endswith("_chunk")]
    assert said == ["edit", "Edited.", "denied", "Left it.", "cancelled", "Back."]
    assert [update["status"] for update in report["updates"] if "status" in update] == ["completed", "failed", "failed"]
    for from_agent, from_editor in report["traffic"]:
        validate(from_agent, from_editor)
