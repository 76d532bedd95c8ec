"""`vibe-app-server`, from a client that knows only the documented JSON."""

import json
import random
import subprocess
import sys
import threading
from pathlib import Path

import jsonschema
import pytest

from tests.support.command import wait_until
from tests.support.model import Answer, HttpError, bash, call
from tests.support.rpc import Rpc

ROOT = Path(__file__).parents[2]


class App(Rpc):
    def greet(self, **capabilities):
        self.call("initialize", clientInfo={"name": "test", "version": "1"}, capabilities=capabilities)
        self.send(method="initialized", params={})

    def open(self, **config):
        self.id = self.call("session/start", agentConfig=config)["state"]["session"]["id"]
        return self.id

    def begin(self, text="go"):
        return self.call("turn/start", sessionId=self.id, message=[{"type": "text", "text": text}])["turn"]["id"]

    def finish(self, turn):
        ended = self.until(lambda seen: seen.get("method") == "turn/completed" and seen["params"]["turn"]["id"] == turn)
        return ended["params"]["turn"]["status"]

    def question(self):
        return self.until(lambda seen: seen.get("method") == "callback/call")


@pytest.fixture
def app(vibe):
    return App(vibe.start(program="vibe-app-server"))


@pytest.fixture(scope="module")
def schema():
    return json.loads(subprocess.check_output([Path(sys.executable).with_name("vibe-app-server"), "--schema"]))


@pytest.mark.parametrize("respond", ["callback/respond", "callback/result"])
def test_an_approval_takes_three_steps(app, model, work, schema, respond):
    model.play(bash("touch made"))
    app.greet(callbackKinds=["approval"])
    app.open(agent="ask")
    turn, asked = app.begin(), app.question()
    callback = asked["params"]["callback"]
    assert callback["detail"]["effect"]["input"] == {"command": "touch made"}
    app.send(id=asked["id"], result={"callbackId": callback["callbackId"], "accepted": True})
    assert app.call("session/read", sessionId=app.id)["state"]["session"]["status"]["type"] == "blocked"
    answer = {"callbackId": callback["callbackId"], "output": {"type": "approval", "decision": {"type": "approve"}}}
    assert app.error(respond, sessionId=app.id, result=answer | {"output": 1})["data"]["code"] == "invalid_params"
    assert app.call(respond, sessionId=app.id, result=answer)["accepted"]
    assert app.finish(turn) == "completed" and (work / "made").exists()
    assert app.error(respond, sessionId=app.id, result=answer)["data"]["code"] == "callback_closed"
    for message in app.seen:
        if message.get("method") in schema["notifications"]:
            jsonschema.validate(
                message["params"], schema["notifications"][message["method"]] | {"$defs": schema["$defs"]}
            )


@pytest.mark.parametrize("how", ["undeclared", "error", "declined"])
def test_a_question_that_cannot_be_delivered_counts_as_no(app, model, work, how):
    model.play(bash("touch made"))
    app.greet(callbackKinds=[] if how == "undeclared" else ["approval"])
    app.open(agent="ask")
    turn = app.begin()
    if how == "error":
        app.send(id=app.question()["id"], error={"code": -32601, "message": "What?"})
    elif how == "declined":
        app.send(id=app.question()["id"], result={"callbackId": "", "accepted": False})
    assert app.finish(turn) == "completed" and not (work / "made").exists()


def test_a_client_that_vanishes_loses_no_conversation(app, vibe, model, work):
    model.play(bash("touch made"))
    app.greet(callbackKinds=["approval"])
    app.open(agent="ask")
    app.begin("the task")
    app.question()
    app.process.stdout.close()
    app.process.stdin.close()
    assert app.process.wait(20) == 0 and app.process.stderr.read() == "" and not (work / "made").exists()
    vibe("--resume", app.id, "-p", "go on")
    assert "the task" in model.requests[-1].text


def test_conversations_run_side_by_side(app, model):
    model.play(Answer("slow", hold=(release := threading.Event())))
    app.greet()
    app.open()
    slow = app.begin()
    model.wait_for(1)
    app.open()
    assert app.finish(app.begin()) == "completed" and len(app.sent("turn/completed")) == 1
    release.set()
    assert app.finish(slow) == "completed"


def test_a_client_that_does_not_read_holds_up_no_turn(app, model):
    model.play(["word " * 200_000, call("todo", action="read")])
    app.greet()
    app.open()
    app.send(id=1, method="turn/start", params={"sessionId": app.id, "message": [{"type": "text", "text": "go"}]})
    wait_until(lambda: len(model.requests) >= 2)
    assert app.finish(app.until(lambda message: message.get("id") == 1)["result"]["turn"]["id"]) == "completed"


def test_events_are_numbered_and_can_be_read_again(app):
    app.greet()
    app.open()
    app.finish(app.begin())
    numbered = [message for message in app.seen if "eventId" in message.get("params", {})]
    assert [message["params"]["eventId"] for message in numbered] == list(range(1, len(numbered) + 1))
    assert app.call("events/read", sessionId=app.id, afterEventId=2)["events"] == numbered[2:]
    assert app.error("events/read", sessionId=app.id, afterEventId=9999)["data"]["code"] == "stale_cursor"


def test_errors_have_a_number_and_a_name(app):
    assert app.error("session/list")["data"]["code"] == "not_initialized"
    app.greet()
    app.open()
    assert app.error("session/nothing")["code"] == -32601
    mistake = app.error("session/read", session_id=app.id)
    assert mistake["code"] == -32602 and "session_id" in mistake["data"]["issues"][0]["message"]
    assert app.error("turn/interrupt", sessionId=app.id, expectedTurnId="x")["data"]["code"] == "conflict"
    assert app.error("runtime/read", sessionId="other")["data"]["code"] == "not_found"
    app.send_line("{")
    assert app.until(lambda message: message.get("id", 0) is None)["error"]["code"] == -32700


@pytest.mark.parametrize("later", [False, True])
def test_files_go_through_the_editor_and_stay_undoable(app, vibe, model, work, later):
    (work / "a.txt").write_text("saved\nold\n")
    buffer = {"content": "unsaved\nold\n"}

    def give(params, result):
        if not later:
            return result
        answer = {"callbackId": params["callbackId"], "output": result}
        app.send(id=answer["callbackId"], method="callback/respond", params={"sessionId": app.id, "result": answer})
        return {"callbackId": params["callbackId"], "accepted": True}

    def write(params):
        buffer["content"] = params["content"]
        Path(params["path"]).write_text(params["content"])
        return give(params, {})

    app.handlers = {"clientTool/readTextFile": lambda params: give(params, buffer), "clientTool/writeTextFile": write}
    model.play(call("read_file", path="a.txt"), call("edit", path="a.txt", old_string="old", new_string="new"))
    app.greet(clientTools=["filesystem/read", "filesystem/write"])
    app.open()
    app.finish(app.begin())
    app.call("session/stop", sessionId=app.id)
    assert "unsaved" in model.requests[1].results[0] and buffer["content"] == "unsaved\nnew\n"
    vibe("undo", "--yes")
    assert (work / "a.txt").read_text() == "unsaved\nold\n"


def test_only_a_command_that_leaves_the_sandbox_runs_in_the_editor(app, model):
    def approve(params):
        answer = {
            "callbackId": params["callback"]["id"],
            "output": {"type": "approval", "decision": {"type": "approve"}},
        }
        app.send(id="yes", method="callback/respond", params={"sessionId": app.id, "result": answer})
        return {"callbackId": answer["callbackId"], "accepted": True}

    app.handlers = {
        "callback/call": approve,
        "clientTool/terminal/create": lambda params: {"terminalId": "t1"},
        "clientTool/terminal/wait": lambda params: {"exitCode": 4},
        "clientTool/terminal/output": lambda params: {"output": "from the editor", "truncated": False},
        "clientTool/terminal/release": lambda params: {},
    }
    model.play(bash("echo inside"), call("bash", command="gh pr list", outside_sandbox_reason="needs my login"))
    app.greet(callbackKinds=["approval"], clientTools=["terminal"])
    app.open()
    app.finish(app.begin())
    inside, outside = model.requests[-1].results
    assert inside == "inside\n" and "from the editor" in outside and "code 4" in outside
    assert [params["args"] for params in app.sent("clientTool/terminal/create")] == [["-c", "gh pr list"]]
    assert len(app.sent("clientTool/terminal/release")) == 1


def test_no_framing_or_parameters_crash_or_hang_it(app, schema, work):
    chance = random.Random(7)
    app.greet()
    app.open()
    app.finish(app.begin())
    scalars = [None, True, -1, 0, 3, 10**30, 1.5, "", "x", "../..", "\0", "é" * 300, app.id, str(work)]

    def value(shape, depth=0):
        shape = schema["$defs"][shape["$ref"].rpartition("/")[2]] if "$ref" in shape else shape
        if chance.random() < 0.06 or depth > 4:
            return chance.choice([*scalars, [], {}])
        if "properties" in shape:
            keys = [key for key in shape["properties"] if key in shape["required"] or chance.random() < 0.25]
            return {
                key: app.id if key.endswith("essionId") else value(shape["properties"][key], depth + 1) for key in keys
            }
        if shape.get("type") == "array":
            return [value(shape.get("items", {}), depth + 1) for _ in range(chance.randrange(3))]
        if "anyOf" in shape:
            return value(chance.choice(shape["anyOf"]), depth + 1)
        kind = {"string": str, "integer": int, "boolean": bool, "null": type(None)}.get(shape.get("type"), object)
        return chance.choice(shape.get("enum") or [scalar for scalar in scalars if isinstance(scalar, kind)])

    # The areas that change settings, install or dial out are not given random addresses and paths.
    areas = ("initialize", "session", "turn", "callback", "events", "runtime", "audit", "undo", "files", "permissions")
    methods = [name for name in schema["methods"] if name.startswith(areas) and name != "session/shellCommand"]
    for _ in range(600):
        method = chance.choice(methods)
        params = value(schema["methods"][method]["params"])
        if isinstance(params, dict) and isinstance(params.get("agentConfig"), dict):
            params["agentConfig"] |= {"cwd": str(work), "baseUrl": None, "mcpServers": [], "workspaceRoots": []}
        line = json.dumps({"id": 0, "method": "session/read", "params": params}).encode()
        cut = chance.randrange(len(line))
        app.send_line(chance.choice([line[:cut], line[:cut] + b"\xff" + line[cut:], b"[" * 5000, b"[1]", b"{}", b"7"]))
        response = app.response(method, params)
        assert response.get("error", {}).get("code") != -32603, (method, params, response)
        if method in ("session/stop", "session/history/clear", "session/rewind"):
            app.call("session/resume", sessionId=app.id)
        app.seen.clear()
    app.open()
    assert app.finish(app.begin()) == "completed"


def test_the_reference_page_is_current():
    printed = subprocess.check_output([sys.executable, ROOT / "scripts/protocol_reference.py"], text=True)
    assert printed == (ROOT / "docs/protocol-reference.md").read_text(), "run scripts/protocol_reference.py"


def has(found, keys):
    assert set(keys.split()) <= set(found), set(keys.split()) - set(found)
    return found


def test_a_client_written_for_mistral_vibe_finds_every_field(app, model, work, configure):
    configure(top="no_such_key = 1")
    model.play(bash("echo hi"), "Done.", HttpError(429, headers={"Retry-After": "30"}))
    program = {"name": "test", "version": "1", "title": "Test", "entrypoint": "cli", "terminalEmulator": None}
    app.call("initialize", clientInfo=program, capabilities={"callbackKinds": ["connector_auth"], "sessionSpawn": True})
    app.send(method="initialized", params={})
    config = dict.fromkeys(["cwd", "agent", "enabledTools", "maxTurns", "maxPrice", "maxSessionTokens"])
    config |= {"instructions": "", "mcpServers": [], "worktree": {"kind": "existing", "cwd": str(work)}}
    first = {"message": [{"type": "resource", "resource": {"kind": "text", "uri": "a:b", "text": "hello"}}]}
    options = {"historyLimit": 5, "title": "T", "model": None, "reasoningEffort": None, "idempotencyKey": "k"}
    state = app.call("session/start", agentConfig=config, firstTurn=first, **options)["state"]
    app.id = state["session"]["id"]
    assert app.finish(state["turns"][0]["id"]) == "completed"
    assert "no_such_key" in app.sent("warning")[0]["warning"]["message"]
    turn = app.begin()
    app.until(lambda seen: seen.get("method") == "turn/retrying")

    read = has(app.call("session/read", sessionId=app.id, turns={"limit": 1}), "lastEventId leaseHolder")
    state = has(read["state"], "format historyBeforeCursor activeCallbacks childSessions backgroundProcesses")
    assert [one["id"] for one in state["turns"]] == [turn] == [state["retrying"]["turnId"]]
    has(state["session"], "tokenUsage contextUsage bumpedAt pinnedAt archivedAt isUnseen worktree harness loops")
    (effect,) = (entry for entry in state["history"] if entry["type"] == "effect")
    has(effect["detail"]["display"], "summary content suffix verb message settledVerb settledMessage statusText")
    has(effect["state"], "output outputText durationMs decision approvalType approvalSource")
    has(effect["state"]["output"], "stdout stderr output truncated")
    assert has(effect["state"]["display"], "verb message warnings approvalNote suffix")["success"] is True
    changed = app.call("session/agent/update", sessionId=app.id, agentName="plan")
    has(changed["runtime"], "config activeAgent agents skills tools stats issues hooksCount connectors mcp")
    assert changed["status"] == "applied"


@pytest.mark.parametrize(
    ("choice", "name"),
    [
        ({"kind": "create", "branch": "fix", "name": "fix"}, "fix"),
        ({"kind": "auto", "prompt": "Add tests"}, "add-tests"),
    ],
)
def test_a_worktree_is_asked_for_as_an_object(app, work, environ, choice, name):
    commit = "git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first"
    subprocess.run(commit, shell=True, cwd=work, env=environ, check=True)
    app.greet()
    cwd = app.call("session/start", agentConfig={"worktree": choice})["state"]["session"]["cwd"]
    assert Path(cwd).name.startswith(name) and Path(cwd, ".git").is_file()
