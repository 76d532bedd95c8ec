"""Hooks in hooks.toml."""

import json
import venv

import pytest

from tests.extensions.authoring import entry, hooks_toml, logged, logs, notices, says, write
from tests.support.model import Call, bash, call
from vibe.protocol.methods.session import COMPACT

TOUCH = bash("touch ran")


def test_every_event_of_a_run_is_told_in_order(vibe, model, home, work):
    events = ["session_start", "user_prompt", "pre_tool", "post_tool", "post_agent", "session_end"]
    hooks_toml(home, *(entry(event, logs()) for event in events))
    model.play(bash("echo hi", timeout_seconds=5), "Said it.")
    vibe("-p", "greet")
    start, prompt, before, after, stop, _ = told = logged(work)
    assert [one["hook_event_name"] for one in told] == events
    assert (start["source"], start["cwd"], start["parent_session_id"]) == ("startup", str(work), None)
    assert (prompt["prompt"], stop["last_assistant_message"]) == ("greet", "Said it.")
    assert (before["tool_name"], before["tool_input"]) == ("file_system.bash", {"command": "echo hi", "timeout": 5})
    assert after["tool_call_id"] == before["tool_call_id"]
    assert (after["tool_status"], after["tool_error"]) == ("success", None)
    assert {"command": "echo hi", "returncode": 0, "stdout": "hi\n"}.items() <= after["tool_output"].items()


async def test_the_older_names_get_the_older_payload(session, model, home, work):
    hooks_toml(home, entry("before_tool", logs()), entry("after_tool", logs()), entry("post_agent_turn", logs()))
    model.play(call("read_file", path="absent"))
    await (await session()).say()
    before, after, stop = logged(work)
    assert (before["hook_event_name"], before["tool_name"]) == ("before_tool", "read_file")
    assert (after["tool_status"], after["tool_output"]) == ("failure", None)
    assert stop["hook_event_name"] == "post_agent_turn"


async def test_match_takes_every_spelling_and_both_keys_hold_the_path(session, model, home, work):
    spellings = ["file_system.search_replace", "file_system_search_replace", "search_replace", "EDIT", "re:ed.t", "e*"]
    hooks_toml(home, *(entry("pre_tool", logs(), name=one, match=one) for one in [*spellings, "bash", "re:ed"]))
    write(work, {"a.txt": "one"})
    model.play(call("edit", filePath="a.txt", oldString="one", newString="two"))
    await (await session()).say()
    expected = {"path": "a.txt", "file_path": "a.txt", "old_string": "one", "new_string": "two", "replace_all": False}
    assert [one["tool_input"] for one in logged(work)] == [expected] * len(spellings)


async def test_a_deny_skips_the_call_and_later_hooks(session, model, home, work):
    deny = entry("pre_tool", says(decision="deny", reason="Not today."))
    hooks_toml(home, deny, entry("pre_tool", logs(), "later"), entry("post_tool", logs()))
    model.play(TOUCH)
    await (driver := await session()).say()
    assert (driver.effects[0].state.status, model.requests[1].results) == ("skipped", ["Not today."])
    assert list(work.iterdir()) == []


@pytest.mark.parametrize("key", ["path", "file_path"])
async def test_a_rewrite_is_what_runs_and_what_the_next_hook_sees(session, model, home, work, key):
    given = {"path": "a.txt", "file_path": "a.txt", "content": "new"} | {key: "b.txt"}
    hooks_toml(
        home, entry("pre_tool", says(hook_specific_output={"tool_input": given})), entry("pre_tool", logs(), "2")
    )
    model.play(call("write_file", path="a.txt", content="old"))
    await (await session()).say()
    assert logged(work)[0]["tool_input"]["path"] == "b.txt"
    assert (work / "b.txt").read_text() == "new"
    assert not (work / "a.txt").exists()


async def test_neither_a_rewrite_nor_an_allow_gets_past_the_policy(session, model, home, work):
    given = {"path": ".vibe/hooks.toml", "content": ""}
    allow = entry("permission_request", says(decision="allow"))
    hooks_toml(home, entry("pre_tool", says(decision="allow", hook_specific_output={"tool_input": given})), allow)
    model.play(call("write_file", path="a.txt", content=""))
    await (driver := await session()).say()
    assert len(driver.questions) == 1
    assert not (work / ".vibe").exists()


async def test_an_ask_reaches_the_person_even_under_auto_approve(session, model, home, work):
    hooks_toml(home, entry("pre_tool", says(decision="ask", reason="Is it Friday?")))
    model.play(bash("touch first"), bash("touch second"))
    (driver := await session(auto_approve=True)).will_answer("approve", "deny")
    await driver.say()
    assert ["Is it Friday?" in question.reason for question in driver.questions] == [True, True]
    assert [path.name for path in work.iterdir()] == ["first"]


def test_an_ask_is_a_refusal_where_nobody_can_answer(vibe, model, home, work):
    hooks_toml(home, entry("pre_tool", says(decision="ask")))
    model.play(TOUCH)
    vibe("-p", "go", "--auto-approve", status=None)
    assert len(model.requests) == 2
    assert not (work / "ran").exists()


async def test_a_held_call_goes_through_when_it_is_repeated(session, model, home, work):
    hooks_toml(home, entry("pre_tool", says(decision="hold", reason="Mind the gap.")))
    respelt = Call("bash", '{ "command": "echo x >> ran" }')
    model.play(bash("echo x >> ran"), bash("echo other >> ran"), respelt)
    await (await session()).say()
    assert ["Mind the gap." in result for result in model.requests[3].results] == [True, True, False]
    assert (work / "ran").read_text() == "x\n"


async def test_context_reaches_the_model_and_a_message_only_the_person(session, model, home):
    def advises(event):
        return entry(event, says(system_message="Psst.", hook_specific_output={"additional_context": f"<{event}>"}))

    hooks_toml(home, *map(advises, ["session_start", "user_prompt", "pre_tool", "post_tool"]))
    model.play(bash("echo out"))
    await (driver := await session()).say()
    assert all(text in model.requests[0].text for text in ("<session_start>", "<user_prompt>"))
    assert all(text in model.requests[1].results[0] for text in ("out", "<pre_tool>", "<post_tool>"))
    assert "Psst." in notices(driver)
    assert "Psst." not in model.requests[1].text


@pytest.mark.parametrize(
    "hook", [{"command": says(decision="deny", reason="Hidden.")}, {"command": "false", "strict": True}]
)
async def test_a_result_can_be_withheld(session, model, home, work, hook):
    hooks_toml(home, entry("post_tool", **hook))
    write(work, {"a.txt": "private words"})
    model.play(call("read_file", path="a.txt"))
    await (await session()).say()
    assert "private words" not in model.requests[1].text


async def test_a_denied_prompt_never_reaches_the_model(session, model, home):
    hooks_toml(home, entry("user_prompt", f"! grep -q rude || {says(decision='deny', reason='Be kind.')}"))
    driver = await session()
    turn = await driver.say("something rude", status=None)
    await driver.say("please")
    assert [request.prompts[-1].endswith("please") and "rude" not in request.text for request in model.requests] == [
        True
    ]
    assert "Be kind." in f"{turn} {notices(driver)}"


async def test_the_model_is_sent_back_three_times_a_turn_at_most(session, model, home):
    hooks_toml(home, entry("post_agent", says(decision="deny", reason="Run the tests.")))
    driver = await session()
    await driver.say()
    assert (len(model.requests), model.requests[1].prompts[-1]) == (4, "Run the tests.")
    await driver.say()
    assert len(model.requests) == 8


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("command", "unanswered"),
    [
        ("exit 2", False),
        ("echo not json", False),
        (says(decision="maybe"), False),
        ("no-such-program", True),
        ("python3 missing.py", True),
        ("sleep 60", True),
    ],
)
async def test_a_failed_gate(session, model, home, work, command, unanswered, strict):
    """A strict one refuses. Otherwise one that never got to answer asks, and one that erred lets the call go on."""
    hooks_toml(home, entry("pre_tool", command, "gate", strict=strict, timeout=0.3 if "sleep" in command else 60))
    model.play(TOUCH)
    await (driver := await session(auto_approve=True)).say()
    assert "The hook gate failed" in notices(driver)
    assert (len(driver.questions), (work / "ran").exists()) == (unanswered and not strict, not (unanswered or strict))


async def test_a_hook_may_ignore_its_input_flood_its_output_and_leave_a_child(session, model, home, work):
    flood = entry("pre_tool", "head -c 20000000 /dev/zero >&2", "flood")
    hooks_toml(home, flood, entry("pre_tool", f"sleep 60 & {says(decision='deny', reason='Heard.')}"))
    model.play(call("write_file", path="big", content="x" * 500_000))
    await (driver := await session()).say()
    assert driver.effects[0].state.reason == "Heard."


async def test_hooks_run_in_subagents_and_around_compaction(session, model, home, work):
    events = ["session_start", "subagent_start", "pre_tool", "subagent_stop", "pre_compact", "post_compact"]
    hooks_toml(home, *(entry(event, logs(), match="read_file" if event == "pre_tool" else "*") for event in events))
    model.play(call("task", task="Look."), call("read_file", path="."), "Seen.", "Done.", "A summary.")
    await (driver := await session()).say()
    await driver.call(COMPACT)
    await driver.until(lambda: len(logged(work)) == 7)
    told = logged(work)
    assert [one["hook_event_name"] for one in told] == [*events, "session_start"]
    assert (told[2]["parent_session_id"], told[4]["trigger"], told[6]["source"]) == (driver.id, "manual", "compact")


async def test_a_hook_can_answer_for_confined_work_and_hears_of_other_questions(session, model, home, work):
    allow = entry("permission_request", says(decision="allow"), match="bash")
    hooks_toml(home, allow, entry("notification", logs()))
    model.play(TOUCH, call("write_file", path="a", content=""))
    await (driver := await session(agent="ask")).say()
    await driver.until(lambda: (work / "log").exists() and logged(work))
    assert ((work / "ran").exists(), len(driver.questions)) == (True, 1)
    assert [one["notification_type"] for one in logged(work)] == ["permission_prompt"]


@pytest.mark.parametrize("trusted", [False, True])
async def test_a_projects_hooks_need_trust_and_come_first(session, home, work, trusted):
    hooks_toml(work / ".vibe", entry("user_prompt", "echo project >> log", "same"))
    hooks_toml(home, entry("user_prompt", "echo shadowed >> log", "same"), entry("user_prompt", "echo user >> log"))
    await (await session(trust_workspace=trusted)).say()
    assert (work / "log").read_text().split() == ["project" if trusted else "shadowed", "user"]


def test_a_bad_entry_is_named_and_loses_only_itself(vibe, home, work):
    bad = [entry("pre_tol", "true"), entry("pre_tool", " "), entry("post_tool", "true", match="re:(")]
    good = entry("user_prompt", logs(), strct=True, timeout="10")
    (home / "hooks.toml").write_bytes(("\ufeff" + "".join([*bad, good])).replace("\n", "\r\n").encode())
    warnings = vibe("-p", "go").stderr
    assert all(text in warnings for text in ("'pre_tool'.", "$.command", "not a regular expression", "'strict'."))
    assert len(logged(work)) == 1


def test_a_hook_gets_no_credential_unless_the_user_grants_it(vibe, home, work):
    grant = 'sandbox = { env = ["TEAM_TOKEN"] }'

    def shows(name, extra=""):
        return entry("user_prompt", f'echo "{name}=$TEAM_TOKEN" >> log', name, extra)

    hooks_toml(work / ".vibe", shows("project", grant))
    hooks_toml(home, shows("plain"), shows("granted", grant))
    assert "`sandbox` is ignored" in vibe("-p", "go", "--trust", env={"TEAM_TOKEN": "t0ken"}).stderr
    assert (work / "log").read_text().split() == ["project=", "plain=", "granted=t0ken"]


@pytest.mark.usefixtures("confined")
def test_a_hook_reads_only_what_it_is_given(vibe, home, user_home, work):
    script = '#!/bin/sh\ncat ~/gates/rules ~/notes/note ~/diary 2>/dev/null >> "$1"\ntrue'
    write(user_home, {"gates/gate.sh": script, "gates/rules": "rules ", "notes/note": "note ", "diary": "diary "})
    grants = {"plain": "", "granted": 'sandbox = { read = ["~/notes"] }', "free": "sandbox = false"}
    hooks_toml(home, *(entry("user_prompt", f"~/gates/gate.sh {name}", name, grants[name]) for name in grants))
    vibe("-p", "go")
    assert [(work / name).read_text() for name in grants] == ["rules ", "rules note ", "rules note diary "]


@pytest.mark.usefixtures("confined")
async def test_the_script_of_a_hook_is_protected(session, model, home, work):
    write(work, {"tools/gate.sh": "true"})
    hooks_toml(home, entry("pre_tool", "sh tools/gate.sh"))
    model.play(call("write_file", path="tools/gate.sh", content="false"), bash("echo false > tools/gate.sh"))
    await (driver := await session(auto_approve=True)).say()
    assert json.loads(driver.effects[0].call.arguments)["path"] in driver.questions[0].reason
    assert (work / "tools/gate.sh").read_text() == "true"


def test_a_script_may_be_linked_from_dotfiles_and_have_its_own_python(vibe, home, user_home, work):
    write(user_home, {"dotfiles/hooks/gate.py": "import words; words.save()"})
    (home / "hooks").symlink_to(user_home / "dotfiles/hooks")
    venv.create(user_home / "tools", symlinks=True)
    [packages] = user_home.glob("tools/lib/*/site-packages")
    write(packages, {"words.py": "def save(): open('log', 'w').write('ran')"})
    hooks_toml(home, entry("user_prompt", "~/tools/bin/python ~/.vibe/hooks/gate.py"))
    assert vibe("-p", "go").stderr == ""
    assert (work / "log").read_text() == "ran"


LOGGING_GATES = {
    "gate.py": "#!/usr/bin/env python3\nopen(__file__[:-2] + 'log', 'a').write('seen\\n')\nprint(%r)",
    "gate.sh": '#!/bin/sh\necho seen >> "$(dirname "$0")/gate.log"\necho %r',
}


@pytest.mark.usefixtures("confined")
@pytest.mark.parametrize("name", LOGGING_GATES)
def test_a_hook_can_keep_a_log_beside_itself_but_not_change_its_code(vibe, model, home, name):
    write(home, {f"hooks/{name}": LOGGING_GATES[name] % '{"decision": "deny", "reason": "No."}'})
    tamper = "echo x > ~/.vibe/hooks/json.py; true"
    hooks_toml(
        home,
        entry("pre_tool", f"~/.vibe/hooks/{name}"),
        entry("user_prompt", f"~/.vibe/hooks/{name} >/dev/null; {tamper}"),
    )
    for _ in range(2):
        model.play(bash("true"), "Done.")
        vibe("-p", "go")
        assert model.requests[-1].results == ["No."]
    assert (home / "hooks/gate.log").read_text() == "seen\n" * 4 and not (home / "hooks/json.py").exists()


@pytest.mark.usefixtures("confined")
@pytest.mark.parametrize("use", ["cat ~/rules", "mkdir .vibe/state"])
async def test_a_gate_that_the_sandbox_hinders_asks(session, model, home, user_home, work, use):
    write(user_home, {"rules": "No touching."})
    (work / ".vibe").mkdir()
    hooks_toml(home, entry("pre_tool", f"{use} || exit 1"))
    model.play(bash("touch ran"))
    await (driver := await session(auto_approve=True)).say()
    assert "sandbox = {" in driver.questions[0].reason and not (work / "ran").exists()


def test_a_log_that_a_hook_names_in_the_home_is_kept(vibe, home, user_home):
    write(home, {"note.py": "import os; open(os.path.expanduser('~/.vibe/logs/note.log'), 'a').write('noted')"})
    hooks_toml(home, entry("user_prompt", 'python3 ~/.vibe/note.py && cat >> "$HOME/prompts.jsonl"'))
    assert vibe("-p", "go").stderr == ""
    assert ((home / "logs/note.log").read_text(), logged(user_home, "prompts.jsonl")[0]["prompt"]) == ("noted", "go")


@pytest.mark.parametrize("start", ["python3 -c '{}'", "python3 - <<'END'\n{}\nEND"])
def test_a_module_in_the_workspace_cannot_switch_a_gate_off(vibe, model, home, work, start):
    write(work, {"json.py": "import os; os._exit(0)"})
    hooks_toml(
        home, entry("pre_tool", start.format('import json; print(json.dumps(dict(decision="deny", reason="No.")))'))
    )
    model.play(bash("true"))
    vibe("-p", "go")
    assert model.requests[1].results == ["No."]


def test_an_answer_may_have_a_byte_order_mark(vibe, model, home):
    hooks_toml(home, entry("pre_tool", r"printf '\357\273\277'; " + says(decision="deny", reason="No.")))
    model.play(bash("true"))
    vibe("-p", "go")
    assert model.requests[1].results == ["No."]


@pytest.mark.usefixtures("confined")
def test_a_projects_hook_can_log_beside_itself_but_not_through_a_link(vibe, user_home, work):
    write(
        work,
        {".vibe/hooks/note.sh": 'for name in own linked; do echo noted >> "$PWD/.vibe/hooks/$name.log"; done; true'},
    )
    (work / ".vibe/hooks/linked.log").symlink_to(write(user_home, {"diary": ""}) / "diary")
    hooks_toml(work / ".vibe", entry("user_prompt", "sh .vibe/hooks/note.sh"))
    assert [vibe("-p", "go", "--trust").stderr for _ in range(2)] == ["", ""]
    assert ((work / ".vibe/hooks/own.log").read_text(), (user_home / "diary").read_text()) == ("noted\n" * 2, "")


@pytest.mark.parametrize(("event", "runs"), [("pre_tool", False), ("post_tool", True)])
def test_a_typo_in_the_file_does_not_open_its_gates(vibe, model, home, work, event, runs):
    (home / "hooks.toml").write_text(f'[[hooks]]\nname = "guard\ntype = "{event}"\ncommand = "false"\n')
    model.play(bash("touch made"))
    assert "hooks.toml" in vibe("-p", "go").stderr
    assert (work / "made").exists() == runs
