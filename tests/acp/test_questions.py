"""Every kind of question reaches the person in the editor."""

import json
import sys

import pytest

from tests.extensions.authoring import group, plugin, specific
from tests.support.model import bash, call

COLOURS = {"question": "Which colour?", "options": [{"label": "Red", "description": "warm"}, {"label": "Blue"}]}


def test_an_edit_shows_its_diff_and_the_answer_holds(editor, model, work):
    model.play(*(call("write_file", path=name, content=name) for name in "abc"))
    zed = editor("--agent", "ask")
    zed.choices += ["approve", "deny", "made-up"]
    assert zed.prompt() == "cancelled"
    assert sorted(path.name for path in work.iterdir()) == ["a"]
    asked = zed.questions[0]["toolCall"]
    assert asked["toolCallId"] == zed.calls[0]["toolCallId"]
    assert asked["content"][-1] == {"type": "diff", "path": str(work / "a"), "newText": "a"}
    assert [one["status"] for one in zed.calls] == ["completed", "failed", "failed"]


def test_a_kept_answer_is_not_asked_again_and_the_whole_command_is_shown(editor, model):
    command = f"touch {'x' * 200} last"
    model.play(bash(command), bash(command))
    zed = editor("--agent", "ask")
    zed.choices.append("approve_for_session")
    zed.prompt()
    (question,) = zed.questions
    assert question["toolCall"]["content"][-1]["content"]["text"] == f"```sh\n{command}\n```"
    assert [one["status"] for one in zed.calls] == ["completed"] * 2


def test_an_error_is_a_no_and_a_cancel_withdraws_the_question(editor, model, work):
    model.play(bash("touch a"), bash("touch b"))
    zed = editor("--agent", "ask")
    zed.handlers.clear()
    turn = zed.begin()
    first = zed.until(lambda seen: seen.get("method") == "session/request_permission")
    zed.send(id=first["id"], error={"code": -32603, "message": "broken"})
    second = zed.until(lambda seen: seen.get("method") == "session/request_permission" and seen is not first)
    zed.cancel()
    assert zed.finish(turn) == "cancelled"
    zed.until(lambda _: zed.sent("$/cancel_request") == [{"requestId": second["id"]}])
    zed.send(id=second["id"], result={"outcome": {"outcome": "selected", "optionId": "approve"}})
    assert zed.prompt() == "end_turn" and not list(work.iterdir())


def test_a_hook_asks(editor, model, home, work):
    plugin(home, PreToolUse=group(specific(permissionDecision="ask", permissionDecisionReason="Sure?")))
    model.play(bash("touch made"))
    zed = editor()
    zed.choices.append("approve")
    zed.prompt()
    assert "Sure?" in json.dumps(zed.questions) and (work / "made").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only a setting opens a port on macOS")
def test_a_connection_asks_as_a_call_of_its_own(editor, model):
    model.pages["/page"] = {"found": "it"}
    model.play(bash(f"curl -s localhost:{model.server_port}/page"))
    zed = editor()
    zed.choices.append("approve")
    zed.prompt()
    assert str(model.server_port) in zed.questions[0]["toolCall"]["title"] and "found" in model.requests[1].results[0]
    assert [one["status"] for one in zed.calls] == ["completed"] * 2


def test_a_subagents_question_is_a_call_of_its_own(editor, model, home):
    plugin(home, PreToolUse=group(specific(permissionDecision="ask", permissionDecisionReason="Sure?"), matcher="Grep"))
    model.play(call("task", task="look"), call("grep", pattern="needle"), "Nothing.")
    zed = editor()
    assert zed.prompt() == "end_turn" and "needle" in zed.questions[0]["toolCall"]["title"]
    assert [(one["kind"], one["status"]) for one in zed.calls] == [("think", "completed"), ("search", "failed")]


def test_a_limit_asks(editor, model):
    model.play(*(call("read_file", path=name) for name in "abc"))
    zed = editor("--max-turns", "1")
    zed.choices.append("approve")
    assert zed.prompt() == "max_turn_requests" and len(zed.questions) == len(model.requests) == 2


@pytest.mark.parametrize("choice", ["trust", "later", "distrust"])
def test_a_folders_files_load_only_once_it_is_trusted(editor, model, work, choice):
    (work / ".vibe").mkdir()
    (work / ".vibe/hooks.toml").write_text('[[hooks]]\nname = "x"\ntype = "pre_tool"\ncommand = "touch hooked"\n')
    (work / "AGENTS.md").write_text("Speak like a pirate.")
    model.play(call("grep", pattern="x"))
    zed = editor()
    zed.choices.append(choice)
    assert zed.prompt() == zed.prompt() == "end_turn"
    assert len(zed.questions) == 1 and "touch hooked" in json.dumps(zed.questions)
    assert (work / "hooked").exists() == ("pirate" in model.requests[0].text) == (choice == "trust")
    again = editor()
    again.prompt()
    assert len(again.questions) == (choice == "later")


def test_the_models_question_is_a_form_or_else_a_choice(editor, model):
    model.play(call("ask_user_question", questions=[COLOURS]), "Ok.")
    plain = editor()
    plain.choices.append("1")
    plain.prompt()
    assert model.requests[-1].results == ["Which colour?\nAnswer: Blue"]
    model.play(call("ask_user_question", questions=[COLOURS | {"multi_select": True}, COLOURS]))
    zed = editor(elicitation={"form": {}})
    filled = {"choice0": ["Red", "Blue"], "other1": "Teal"}
    zed.handlers["elicitation/create"] = lambda _: {"action": "accept", "content": filled}
    zed.prompt()
    assert model.requests[-1].results == ["Which colour?\nAnswer: Red, Blue\nWhich colour?\nAnswer: Teal"]
    model.play(call("ask_user_question", questions=[COLOURS]))
    zed.handlers["elicitation/create"] = lambda _: {"action": "decline"}
    zed.prompt()
    assert model.requests[-1].results[-1] == "The user did not answer." and not zed.questions


def test_an_approved_plan_changes_the_editors_mode(editor, model):
    model.play(call("exit_plan_mode", plan="1. Do it"))
    zed = editor("--agent", "plan", elicitation={"form": {}})
    zed.choices.append("1")
    zed.prompt()
    assert "1. Do it" in json.dumps(zed.questions) and zed.calls[0]["kind"] == "switch_mode"
    assert zed.updates("current_mode_update")[-1]["currentModeId"] == "ask"
