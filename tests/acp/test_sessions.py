"""The handshake, sessions, selectors and slash commands."""

import fcntl
import json
import subprocess
from pathlib import Path

import pytest

from tests.extensions.authoring import skill, write
from tests.support.command import wait_until
from tests.support.model import Answer, bash, call
from vibe import __version__

GREETING = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}})


def test_no_optional_field_is_needed_and_a_session_is_named_before_its_updates(launch, model, configure, work):
    configure(top="no_such_key = 1")
    zed = launch()
    zed.send(id="hello", method="initialize", params={"protocolVersion": 2}, type="request")
    zed.open(work)
    assert zed.answer_to("hello")["result"]["protocolVersion"] == 1 and not zed.sent("session/update")
    assert zed.prompt() == "end_turn" and zed.updates("available_commands_update") and "no_such_key" in zed.text()
    assert "metadata" not in model.requests[0].json


def test_without_a_key_the_editor_is_sent_to_sign_in(launch, home, model, work):
    (home / "config.toml").write_text(model.config(key_variable="SCRIPTED_KEY"))
    zed = launch()
    assert zed.greet()["authMethods"] == []
    (method,) = zed.greet(auth={"terminal": True})["authMethods"]
    assert (method["type"], method["args"]) == ("terminal", ["--setup"])
    assert zed.greet(_meta={"terminal-auth": True})["authMethods"] == [method]
    assert Path(method["_meta"]["terminal-auth"]["command"]).is_file()
    assert zed.error("session/new", cwd=str(work), mcpServers=[])["code"] == -32000
    assert zed.error("authenticate", methodId="setup")["code"] == -32000
    assert zed.call("auth/status")["state"] == "unauthenticated"
    (home / ".env").write_text("SCRIPTED_KEY=a-key-for-the-test\n")
    assert zed.call("authenticate", methodId="setup") == {} and zed.call("auth/status")["state"] == "authenticated"
    zed.open(work)
    assert zed.prompt() == "end_turn"
    ide = {
        "clientInfo": {"name": "JetBrains.PyCharm", "version": "1"},
        "clientCapabilities": {"auth": {"terminal": True}},
    }
    assert zed.call("initialize", protocolVersion=1, **ide)["authMethods"] == []


def test_the_command_line(vibe, tmp_path):
    assert vibe("-v", program="vibe-acp").stdout == f"vibe-acp {__version__}\n"
    assert "apply in an editor" in vibe("-p", "go", program="vibe-acp", status=1).stderr
    assert vibe(program="vibe-acp", input=None, stdin=subprocess.DEVNULL).stdout == ""
    (tmp_path / "requests").write_bytes(f"\ufeff{GREETING}\r\n\r\n".encode())
    with (tmp_path / "requests").open() as requests:
        assert json.loads(vibe("acp", input=None, stdin=requests).stdout)["id"] == 1


@pytest.mark.parametrize("leave", [lambda process: process.stdin.close(), subprocess.Popen.terminate])
def test_an_editor_that_leaves_takes_the_running_command_with_it(editor, model, work, leave):
    holder = "import fcntl, time; fcntl.flock(f := open('lock', 'w'), 2); open('began', 'w'); time.sleep(600)"
    model.play(bash(f'python3 -c "{holder}"'))
    zed = editor("--auto-approve")
    zed.begin()
    wait_until((work / "began").exists)
    leave(zed.process)
    assert zed.process.wait(30) == 0 and zed.process.stderr.read() == ""
    with (work / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)


def test_the_registry_entry_names_this_version():
    entry = json.loads((Path(__file__).parents[2] / "packaging/acp-registry/safevibe/agent.json").read_text())
    assert (entry["version"], entry["distribution"]["uvx"]["package"]) == (__version__, f"safevibe=={__version__}")


def test_bad_input_gets_an_error_and_the_session_goes_on(editor, work):
    zed = editor()
    for line in (b"{", b"\xff", b"[]", b'{"id": 1, "method": []}', b"[" * 100_000, b"x" * 64_000_001):
        zed.send_line(line)
    assert zed.error("no/such")["code"] == -32601
    assert len([seen for seen in zed.seen if "error" in seen and seen["id"] is None]) == 6
    assert zed.error("session/new", cwd="relative", mcpServers=[])["code"] == -32602
    assert "missing" in zed.error("session/new", cwd=str(work / "missing"), mcpServers=[])["message"]
    assert zed.error("session/prompt", sessionId="unknown", prompt=[])["code"] == -32002
    assert zed.prompt() == "end_turn"


def test_list_load_resume_rename_close_and_delete(editor, launch, model, work):
    model.play(Answer(reasoning="Hm.", calls=[call("write_file", path="a", content="x")]), "Written.")
    first = editor("--auto-approve")
    first.prompt("write a")
    zed, place = launch(), {"cwd": str(work), "mcpServers": []}
    zed.greet()
    zed.id = first.id
    assert zed.error("session/load", sessionId=zed.id, **place)["data"]["code"] == "conflict"
    first.do("close")
    assert zed.do("set_title", title="Mine") == {"title": "Mine"}
    (listed,) = zed.call("session/list", cwd=str(work))["sessions"]
    assert (listed["sessionId"], listed["title"], listed["cwd"]) == (zed.id, "Mine", str(work))
    assert zed.call("session/list", cwd=str(work.parent))["sessions"] == []
    assert zed.error("session/load", sessionId=zed.id[:8], **place)["code"] == -32002

    assert zed.do("load", **place)["modes"]
    told = [zed.text(f"{kind}_chunk") for kind in ("user_message", "agent_thought", "agent_message")]
    assert told == ["write a", "Hm.", "Written."] and zed.calls[0]["content"] == first.calls[0]["content"]
    zed.do("close")
    zed.seen.clear()
    assert zed.do("resume", **place)["configOptions"] and zed.prompt("again") == "end_turn"
    assert zed.text() == "Done." and model.requests[-1].answers == ["Written."]

    zed.call("session/delete", sessionId=zed.id[:8])
    assert zed.call("session/list")["sessions"]
    assert zed.do("delete") == zed.do("delete") == {} and zed.call("session/list")["sessions"] == []


def test_sessions_run_side_by_side_and_closing_one_cancels_it(editor, model, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "extra").mkdir()
    model.play(Answer("never", delay=600), bash("touch here ../extra/there"))
    zed = editor("--auto-approve")
    slow, turn = zed.id, zed.begin()
    model.wait_for(1)
    role = {"mode": "append", "content": [{"type": "text", "text": "Be brief."}]}
    zed.open(tmp_path / "other", additionalDirectories=[str(tmp_path / "extra")], systemPrompt=role)
    assert zed.prompt() == "end_turn" and "Be brief." in model.requests[1].text
    assert (tmp_path / "other/here").exists() and (tmp_path / "extra/there").exists()
    zed.call("session/close", sessionId=slow)
    assert zed.finish(turn) == "cancelled"


def test_selectors_change_the_next_request_and_stay_in_step(editor, model, configure):
    configure(tables='[[models]]\nname = "other"\nprovider = "scripted"\n')
    zed = editor("--auto-approve")
    assert zed.opened["modes"]["currentModeId"] == "auto-approve"
    for key, value in {"mode": "plan", "model": "other", "thinking": "high"}.items():
        options = zed.do("set_config_option", configId=key, value=value)["configOptions"]
    chosen = {option["category"]: option["currentValue"] for option in options}
    assert chosen == {"mode": "plan", "model": "other", "thought_level": "high"}
    zed.prompt()
    assert model.requests[0].json["model"] == "other" and "Profile plan" in model.requests[0].text
    assert zed.updates("current_mode_update")[-1]["currentModeId"] == "plan"
    assert zed.updates("config_option_update")[-1]["configOptions"] == options
    for key in ("mode", "model", "thinking", "colour"):
        assert zed.error("session/set_config_option", sessionId=zed.id, configId=key, value="x")["code"] == -32602


def test_slash_commands_and_skills(editor, model, home, work):
    model.play(call("write_file", path="a", content="new text\n"))
    zed = editor("--auto-approve")

    def run(command):
        zed.seen.clear()
        assert zed.prompt(command) == "end_turn"
        return zed.text()

    assert "nothing to undo" in run("/undo") and "nothing to summarise" in run("/compact")
    run("write")
    assert "+new text" in run("/diff") and zed.id in run("/status") and "Mine" in run("/rename Mine")
    assert "Nothing was changed" in run("/undo") and (work / "a").exists()
    zed.choices += ["yes", "yes"]
    assert "a: restored" in run("/undo") and not (work / "a").exists()
    assert "a: restored" in run("/redo") and (work / "a").exists()
    assert len(model.requests) == 2
    assert "summarised" in run("/compact the names") and "the names" in model.requests[-1].text
    write(home, {"skills/greet/SKILL.md": skill(body="Wave twice.", head="name: greet")})
    run("/reload")
    assert {"greet", "undo"} < {
        one["name"] for one in zed.updates("available_commands_update")[-1]["availableCommands"]
    }
    run("/greet Ann")
    assert "Wave twice." in model.requests[-1].text
    assert run("/usr/bin is a folder") == "Done."


def test_undo_takes_back_a_jobs_changes_on_request(editor, model, work):
    def let_the_job_work(_):
        (work / "go").touch()
        wait_until(lambda: not (work / "a").exists())
        return "Done."

    (work / "a").write_text("precious\n")
    model.play(bash("until [ -e go ]; do sleep 0.02; done; rm go a; sleep 60", background=True), let_the_job_work)
    zed = editor()
    zed.prompt()
    zed.choices.append("yes")
    zed.prompt("/undo --background")
    assert (work / "a").read_text() == "precious\n"
