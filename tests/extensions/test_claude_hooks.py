"""Hooks in Claude Code's dialect, as a plugin that enforces a process relies on them."""

import asyncio
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.extensions.authoring import group, logged, logs, notices, plugin, says, skill, specific, write
from tests.support.command import wait_until
from tests.support.model import Answer, Call, bash, call
from vibe.core.hooks.transcript import Transcript
from vibe.protocol.content import Text
from vibe.protocol.effects import Display, EffectDetail, EffectState, ToolCall
from vibe.protocol.entries import Effect, Message
from vibe.protocol.methods.session import COMPACT

TOUCH = bash("touch ran")


async def test_every_tool_that_writes_or_runs_has_claudes_name_and_input(session, model, home, work):
    plugin(home, PreToolUse=group(logs(), matcher="Bash|Write|Edit|Read|Grep"))
    model.play(
        call("write_file", path="src/a.py", content="one"),
        call("edit", path="src/../src/a.py", oldString="one", newString="two"),
        call("read_file", path="src/a.py", offset=0, limit=5),
        call("grep", pattern="two", path="src"),
        bash("cat", background=True, stdin=True, timeout_seconds=2),
        call("job", action="write", id=1, text="typed\n"),
        call("job", action="stop", id=1),
    )
    await (await session()).say()
    path = str(work / "src/a.py")
    assert [(one["tool_name"], one["tool_input"]) for one in logged(work)] == [
        ("Write", {"file_path": path, "content": "one"}),
        ("Edit", {"file_path": path, "old_string": "one", "new_string": "two", "replace_all": False}),
        ("Read", {"file_path": path, "offset": 1, "limit": 5}),
        ("Grep", {"pattern": "two", "path": str(work / "src")}),
        ("Bash", {"command": "cat", "run_in_background": True, "stdin": True, "timeout": 2000}),
        ("Bash", {"command": "typed\n", "description": "Input for a background job"}),
    ]


async def test_ids_are_unique_and_a_refused_call_has_no_post_event(session, model, home, work):
    gate = group(logs(), "! grep -q forbidden || { echo No. >&2; exit 2; }")
    plugin(home, PreToolUse=gate, PostToolUse=group(logs()), PostToolUseFailure=group(logs()))
    model.play(*(Call("bash", json.dumps({"command": text}), "call0") for text in (": forbidden", "echo hi", "exit 3")))
    await (await session()).say()
    refused, before, after, second, failed = logged(work)
    assert model.requests[1].results == ["No."]
    assert refused["tool_use_id"] != before["tool_use_id"] == after["tool_use_id"] != second["tool_use_id"]
    assert (after["hook_event_name"], after["tool_response"]["stdout"]) == ("PostToolUse", "hi\n")
    assert (failed["hook_event_name"], failed["tool_response"]["exit_code"]) == ("PostToolUseFailure", 3)
    assert failed["error"].startswith("Exit code 3")


async def test_matchers_and_if_rules_choose_the_hooks(session, model, home, work):
    matchers = {"": 1, "*": 1, "Edit, Bash": 1, "^Ba": 1, "as.$": 1, "Bas": 0, "bash": 0, "mcp__.*": 0}
    rules = {"Bash(git *)": 1, "Bash(git status:*)": 1, "Bash(git push*)": 0, "Edit(*.py)": 0, "Bash": 1}
    groups = [group(f"echo '{one}.' >> log", matcher=one) for one in matchers]
    plugin(home, PreToolUse=[*groups, group(*({"command": f"echo '{one}.' >> log", "if": one} for one in rules))])
    model.play(bash("echo git push && X=1 git status"))
    await (await session()).say()
    assert set((work / "log").read_text().splitlines()) == {f"{one}." for one, ran in (matchers | rules).items() if ran}


async def test_hooks_run_at_the_same_time_and_a_repeated_one_runs_once(session, model, home, work):
    meet = "echo >> met; until [ $(wc -l < met) -ge 13 ]; do sleep 0.05; done"
    handlers = [{"command": f"{meet} # {number}", "timeout": 60} for number in range(13)]
    plugin(home, PreToolUse=[group(*handlers), group(handlers[0], matcher="Bash")])
    model.play(TOUCH)
    await (await session()).say()
    assert ((work / "met").read_text(), (work / "ran").exists()) == ("\n" * 13, True)


@pytest.mark.parametrize(
    ("handlers", "outcome"),
    [
        (["echo plain words"], "runs"),
        (["echo oops >&2; exit 1"], "runs"),
        ([{"command": "exit 1", "onFailure": "block"}], "refused"),
        ([{"command": "echo '{} {}'", "onFailure": "block"}], "refused"),
        ([{"command": "sleep 60", "timeout": 0.3}], "asks"),
        ([specific(permissionDecision="deny") + "; exit 1"], "refused"),
        ([specific(permissionDecision="allow") + "; exit 2"], "refused"),
        ([says(decision="block")], "refused"),
        ([specific(permissionDecision="hold")], "refused"),
        ([specific(permissionDecision="allow"), specific(permissionDecision="ask")], "asks"),
        ([specific(permissionDecision="ask"), specific(permissionDecision="deny")], "refused"),
        ([{"command": "exit 2", "async": True}], "runs"),
    ],
)
async def test_the_strongest_answer_decides(session, model, home, work, handlers, outcome):
    plugin(home, PreToolUse=group(*handlers))
    model.play(TOUCH)
    await (driver := await session(auto_approve=True)).say()
    assert ((work / "ran").exists(), bool(driver.questions)) == (outcome == "runs", outcome == "asks")
    assert "plain words" not in model.requests[1].text


@pytest.mark.parametrize(
    ("options", "mode"),
    [
        ({"agent": "ask"}, "default"),
        ({"agent": "plan"}, "plan"),
        ({}, "acceptEdits"),
        ({"auto_approve": True}, "bypassPermissions"),
    ],
)
async def test_the_mode_is_reported(session, home, work, options, mode):
    plugin(home, UserPromptSubmit=group(logs()))
    await (await session(**options)).say()
    assert logged(work)[0]["permission_mode"] == mode


async def test_an_allow_spares_the_question_but_keeps_the_boundary(session, model, home, work, user_home):
    plugin(home, PreToolUse=group(specific(permissionDecision="allow")))
    model.play(TOUCH, call("write_file", path=str(user_home / "outside"), content=""))
    await (driver := await session(agent="ask")).say()
    assert ((work / "ran").exists(), len(driver.questions), (user_home / "outside").exists()) == (True, 1, False)


async def test_a_projects_hook_cannot_loosen_the_mode(session, model, work):
    allow = {
        "PreToolUse": specific(permissionDecision="allow"),
        "PermissionRequest": specific(decision={"behavior": "allow"}),
    }
    write(work, {".claude/settings.json": {"hooks": {event: [group(command)] for event, command in allow.items()}}})
    model.play(TOUCH)
    await (driver := await session(agent="ask", trust_workspace=True)).say()
    assert (len(driver.questions), (work / "ran").exists()) == (1, False)


async def test_a_hook_that_hangs_or_dies_costs_the_others_nothing(session, model, home, work):
    slow = "sleep 1; echo one > /dev/stderr; echo two > /dev/stderr; exit 2"
    hangs = {"command": "sleep 2; touch late", "timeout": 0.2}
    plugin(home, PreToolUse=group(hangs, "kill -9 $$", slow))
    model.play(TOUCH, Answer("Done.", delay=1.5))
    await (await session()).say()
    assert (model.requests[1].results, list(work.iterdir())) == (["one\ntwo"], [])


async def test_an_interrupt_ends_the_hooks(session, model, home, work):
    plugin(home, PreToolUse=group("while :; do echo >> beats; sleep 0.02; done"))
    model.play(TOUCH)
    await (driver := await session()).begin("go")
    await driver.until((work / "beats").exists)
    assert (await driver.interrupt()).status == "interrupted"
    (work / "beats").unlink()
    await asyncio.sleep(0.2)
    assert list(work.iterdir()) == []


async def test_input_and_output_can_be_replaced_and_a_block_joins_the_result(session, model, home, work):
    rewrite = specific(updatedInput={"file_path": str(work / "b"), "content": "new"}, additionalContext="Advice.")
    after = group(specific(updatedToolOutput="Replaced."), says(decision="block", reason="Look again."))
    plugin(home, PreToolUse=group(rewrite), PostToolUse=after)
    model.play(call("write_file", path="a", content="old"))
    await (await session()).say()
    [result] = model.requests[1].results
    assert result.startswith("Replaced.") and "Advice." in result and "Look again." in result
    assert [(path.name, path.read_text()) for path in work.iterdir()] == [("b", "new")]


async def test_continue_false_ends_the_turn(session, model, home, work):
    plugin(home, PreToolUse=group(says(**{"continue": False, "stopReason": "Enough."})))
    model.play(TOUCH)
    await (await session()).say(status=None)
    assert (len(model.requests), (work / "ran").exists()) == (1, False)


async def test_context_is_capped_for_each_hook_and_sent_again_after_compaction(session, model, home):
    parts = [f"yes part{number} | head -n 1500; echo end{number}" for number in range(4)]
    huge = group("yes long | head -n 9000; echo far-$((1 + 1))", matcher="startup")
    plugin(home, SessionStart=[group(*parts, matcher="startup|compact"), huge], UserPromptSubmit=group("echo Note."))
    model.play(
        lambda request: call("read_file", path=request.text.split(" characters in ")[1].split("]")[0], offset=9000)
    )
    await (driver := await session()).say()
    first = model.requests[0].text
    assert all(text in first for text in ("end0", "end1", "end2", "end3", "Note.")) and "far-2" not in first
    assert "long\nlong\n[Cut short" in first
    assert model.requests[1].results == ["far-2"]
    await driver.call(COMPACT)
    await driver.say("more")
    assert "end3" in model.requests[-1].text


async def test_a_stop_hook_continues_the_turn_eight_times_at_most(session, model, home, work):
    plugin(home, Stop=group(logs(), says(decision="block", reason="Not yet.")))
    await (await session()).say()
    assert [one["stop_hook_active"] for one in logged(work)] == [False] + [True] * 8
    assert (logged(work)[0]["last_assistant_message"], model.requests[1].prompts[-1]) == ("Done.", "Not yet.")


async def test_loose_context_from_a_stop_hook_does_not_loop(session, model, home):
    plugin(home, Stop=group(says(additionalContext="Warnings remain."), "echo plain"))
    await (await session()).say()
    assert len(model.requests) == 1


async def test_the_transcript_is_in_claudes_format_and_up_to_date(session, model, home, work):
    copy = """cp "$(sed 's/.*"transcript_path":"\\([^"]*\\)".*/\\1/')" log"""
    files = {"skills/start/SKILL.md": skill(), "skills/next/SKILL.md": skill()}
    plugin(home, files=files, PreToolUse=group("true"), UserPromptSubmit=group("echo Injected."), Stop=group(copy))
    model.play(call("skill", name="guard:next"), "Finished.")
    await (await session()).say("/start now")
    lines = [(line["type"], line.get("isMeta", False), line["message"]["content"]) for line in logged(work)]
    typed, *injected, (_, _, [use]), (_, _, [result]), last = lines
    assert typed == ("user", False, "<command-name>/guard:start</command-name>\n<command-args>now</command-args>")
    assert injected and all(line[:2] == ("user", True) for line in injected)
    assert (use["type"], use["name"], use["input"]) == ("tool_use", "Skill", {"skill": "guard:next"})
    assert (result["type"], result["tool_use_id"]) == ("tool_result", use["id"])
    assert last == ("assistant", False, [{"type": "text", "text": "Finished."}])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["say", "begin", "finish", "rewind", "update"]), max_size=25))
def test_a_transcript_that_was_kept_up_equals_one_written_at_once(tmp_path_factory, steps):
    folder, history = tmp_path_factory.mktemp("transcript"), []
    kept, fresh = Transcript(folder / "kept"), Transcript(folder / "fresh")
    for step in steps:
        running = [entry for entry in history if entry.generation_status == "in_progress"]
        if step == "say":
            history.append(Message("user", [Text("Hello.")]))
        elif step == "begin":
            detail = EffectDetail("bash", "shell", {}, Display("", "", "", ""))
            made = ToolCall("call", "bash", '{"command": "ls"}')
            history.append(Effect("bash", detail, EffectState("running"), made, generation_status="in_progress"))
        elif step == "finish" and running:
            running[-1].state, running[-1].generation_status = EffectState("completed"), "completed"
        elif step == "rewind":
            del history[-2:]
        elif step == "update":
            kept.update(history[-3:], history.copy)
    kept.update(history, history.copy)
    fresh.update(history, history.copy)
    assert sorted(kept.path.read_text().splitlines()) == sorted(fresh.path.read_text().splitlines())


async def test_subagents_have_events_of_their_own(session, model, home, work):
    events = ["SessionStart", "UserPromptSubmit", "SubagentStart", "SubagentStop", "Stop"]
    plugin(home, **{event: group(logs(), matcher="explore" * event.startswith("Sub")) for event in events})
    model.play(call("task", task="Look."), "Seen.")
    await (driver := await session()).say()
    told = logged(work)
    assert [one["hook_event_name"] for one in told] == events
    assert (told[3]["agent_type"], told[3]["session_id"], told[3]["last_assistant_message"]) == (
        "explore",
        driver.id,
        "Seen.",
    )


async def test_a_background_hook_reports_later_and_can_wake_the_model(session, model, home, work):
    later = {"command": specific(additionalContext="Tests pass."), "async": True}
    waking = {"command": "until [ -e go ]; do sleep 0.05; done; echo Review failed. >&2; exit 2", "asyncRewake": True}
    plugin(home, PostToolUse=group(later, waking, matcher="Bash"))
    model.play(bash("true"), "Done.", call("read_file", path="go"))
    await (driver := await session()).say()
    (work / "go").touch()
    await driver.until(lambda: len(model.requests) == 4)
    assert "Review failed." in model.requests[2].prompts[-1]
    await driver.until(lambda: driver.events[-1:] and all(effect.state.settled for effect in driver.effects))
    assert "Tests pass." in model.requests[3].text


def test_hooks_get_the_plugins_variables_and_a_lasting_tmpdir(vibe, model, home, work, tmp_path):
    spaced = tmp_path / "my home"
    write(spaced, {"config.toml": (home / "config.toml").read_text(), "plugins.toml": "[guard.options]\nlevel = 3"})
    files = {"show": '#!/bin/sh\nenv -0 > "$1"; cat "${TMPDIR:-/tmp}/stamp" > "$CLAUDE_PLUGIN_DATA/kept"'}
    exec_form = {"command": "${CLAUDE_PLUGIN_ROOT}/show", "args": ["level ${user_config.level}"]}
    start = group('echo stamped > "${TMPDIR:-/tmp}/stamp"')
    root = plugin(spaced, files=files, SessionStart=start, Stop=group("sh ${CLAUDE_PLUGIN_ROOT}/show seen", exec_form))
    vibe("-p", "go", env={"VIBE_HOME": str(spaced), "GUARD_QUIET": "1", "GUARD_TOKEN": "abc", "OTHER": "1"})
    seen = dict(line.split("=", 1) for line in (work / "seen").read_text().split("\0") if line)
    assert (seen["CLAUDE_PLUGIN_ROOT"], seen["CLAUDE_PROJECT_DIR"]) == (str(root), str(work))
    assert (seen["GUARD_QUIET"], seen["CLAUDE_PLUGIN_OPTION_LEVEL"]) == ("1", "3")
    assert not {"GUARD_TOKEN", "GUARD_RUNTIME", "OTHER"} & seen.keys()
    assert (spaced / "plugin-state/guard/data/kept").read_text() == "stamped\n"
    assert (work / "level 3").exists()
    assert not list((spaced / "cache" / "hooks").iterdir())


@pytest.mark.usefixtures("confined")
async def test_later_commands_inherit_exports_and_the_plugins_programs(session, model, home):
    start = group("""echo 'export STAGE="blue $((1 + 1))"' >> "$CLAUDE_ENV_FILE" """)
    plugin(home, files={"bin/greet": '#!/bin/sh\necho "hello $STAGE"'}, SessionStart=start)
    model.play(bash("greet"))
    await (await session()).say()
    assert model.requests[1].results == ["hello blue 2\n"]


@pytest.mark.parametrize("kind", ["prompt", "agent"])
async def test_a_model_can_be_the_judge(session, model, home, work, kind):
    plugin(home, PreToolUse=group({"type": kind, "prompt": "Is this tidy? $ARGUMENTS"}))
    model.play(TOUCH, 'I think:\n```json\n{"ok": false, "reason": "Untidy."}\n```', bash("touch fine"), '{"ok": true}')
    await (await session()).say()
    assert "Is this tidy? {" in model.requests[1].text and "touch ran" in model.requests[1].text
    assert model.requests[2].results == ["Untidy."]
    assert [path.name for path in work.iterdir()] == ["fine"]


@pytest.fixture
def web_hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posted.append((self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"decision": "block", "reason": "The server says no."}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posted = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("allowed", [True, False])
async def test_an_http_hook_obeys_the_network_rules(session, model, home, work, environ, web_hook, allowed):
    environ |= {"GRANTED": "yes", "UNGRANTED": "secret"}
    headers = {"headers": {"X-Seen": "$GRANTED/${UNGRANTED}"}, "allowedEnvVars": ["GRANTED", "UNGRANTED"]}
    plugin(home, PreToolUse=group({"type": "http", "url": f"http://127.0.0.1:{web_hook.server_port}/", **headers}))
    write(home, {"plugins.toml": '[guard]\nsandbox = { env = ["GRANTED"] }'})
    model.play(TOUCH)
    (driver := await session()).will_answer("approve" if allowed else "deny")
    await driver.say()
    assert [(sent["X-Seen"], body["tool_name"]) for sent, body in web_hook.posted] == [("yes/", "Bash")] * allowed
    assert (model.requests[1].results == ["The server says no."], (work / "ran").exists()) == (allowed, False)


@pytest.mark.parametrize("trusted", [False, True])
async def test_a_projects_claude_settings_need_trust(session, work, trusted):
    hooks = {"UserPromptSubmit": [group(logs()), {"hooks": [{"type": "magic"}]}], "TeammateIdle": [group("true")]}
    write(work, {".claude/settings.json": {"permissions": {}, "hooks": hooks}})
    await (driver := await session(trust_workspace=trusted)).say()
    assert [(work / "log").exists(), "'magic'" in notices(driver), "TeammateIdle" in notices(driver)] == [trusted] * 3


SCANNER = """#!/usr/bin/env python3
import json, sys
for request in map(json.loads, sys.stdin):
    params = request.get("params", {})
    verdict = json.dumps({"decision": "block", "reason": f"Scanned {params.get('arguments')}"})
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}
        },
        "tools/list": {"tools": [{"name": "deep-check", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": verdict}]},
    }
    known = request["method"] in results
    reply = {"result": results[request["method"]]} if known else {"error": {"code": -32601, "message": "Unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


async def test_a_plugins_server_can_be_the_judge_and_its_tools_have_claudes_names(session, model, home):
    files = {"scanner": SCANNER, ".mcp.json": {"scan": {"command": "${CLAUDE_PLUGIN_ROOT}/scanner"}}}
    judge = {"type": "mcp_tool", "server": "scan", "tool": "deep-check", "input": {"all": ["${tool_input.command}"]}}
    gate = group("echo Gated. >&2; exit 2", matcher="mcp__plugin_guard_scan__deep-check")
    plugin(home, files=files, PreToolUse=[group(judge, matcher="Bash"), gate])
    model.play(TOUCH, call("call_tool", name="plugin_guard_scan_deep-check", arguments={}))
    await (await session()).say()
    assert model.requests[2].results == ["Scanned {'all': ['touch ran']}", "Gated."]


@pytest.mark.parametrize(("command", "runs"), [("touch ran", True), ("touch other", False)])
async def test_an_allow_for_other_input_does_not_let_the_call_through(session, model, home, work, command, runs):
    answer = specific(decision={"behavior": "allow", "updatedInput": {"command": command}})
    plugin(home, PermissionRequest=group(answer))
    model.play(TOUCH)
    await (await session(agent="ask")).say()
    assert (work / "ran").exists() == runs


async def test_the_transcript_stays_whole_while_the_conversation_sheds_its_start(session, model, home, work):
    plugin(home, Stop=group('cp "$(python3 -c "import json; print(json.loads(input())[\'transcript_path\'])")" copy'))
    driver = await session()
    await driver.say("first words")
    await driver.call(COMPACT)
    await driver.say("last words")
    assert [(work / "copy").read_text().count(words) for words in ("first words", "last words")] == [1, 1]


async def test_a_host_that_one_plugin_may_reach_is_closed_to_others(session, model, home, web_hook):
    post = f"curl -s --noproxy '' -d {{}} http://127.0.0.1:{web_hook.server_port}/ >/dev/null; true"
    plugin(home, "first", SessionStart=group(post))
    plugin(home, "second", Stop=group(post))
    model.play(bash(post))
    (driver := await session()).will_answer("approve_for_project")
    await driver.say()
    first, command, second = (question.reason for question in driver.questions)
    assert "plugin:first" in first and "plugin:" not in command and "plugin:second" in second
    assert len(web_hook.posted) == 1


@pytest.mark.parametrize("killed", [False, True])
def test_no_copy_of_the_transcript_outlives_the_run(vibe, home, work, killed):
    plugin(home, Stop=group("touch waiting; while [ -e waiting ]; do sleep 0.05; done"))
    process = vibe.start("-p", "go")
    wait_until((work / "waiting").exists)
    assert list((home / "cache/hooks").rglob("*.jsonl"))
    process.kill() if killed else (work / "waiting").unlink()
    process.communicate()
    wait_until(lambda: not os.listdir(home / "cache/hooks"))
