"""What an editor sees of a turn."""

import base64
import threading

from tests.extensions.authoring import group, plugin
from tests.support.command import wait_until
from tests.support.model import Answer, HttpError, bash, call

PICTURE = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(20)).decode()


def test_text_reasoning_plan_and_usage_stream_in(editor, model, configure):
    configure(input_price=1.0, output_price=1.0)
    todos = [{"id": "1", "content": "Look"}, {"id": "2", "content": "No", "status": "cancelled"}]
    rest = threading.Event()
    last = Answer(reasoning="Hm.", pieces=["One ", "two ", "three"], hold=rest, hold_after=3)
    model.play(call("todo", action="write", todos=todos), last)
    zed = editor()
    turn = zed.begin("count")
    zed.until(lambda _: "One" in zed.text())
    assert "three" not in zed.text()
    rest.set()
    assert zed.finish(turn) == "end_turn"
    assert (zed.text(), zed.text("agent_thought_chunk"), zed.text("user_message_chunk")) == ("One two three", "Hm.", "")
    assert zed.updates("plan")[-1]["entries"] == [{"content": "Look", "priority": "medium", "status": "pending"}]
    usage = zed.updates("usage_update")[-1]
    assert 0 < usage["used"] < usage["size"] and usage["cost"]["amount"] > 0
    assert zed.updates("session_info_update")[0]["title"] == "count"


def test_calls_have_kinds_places_diffs_and_inert_output(editor, model, work):
    (work / "a.txt").write_bytes(b"one\r\n-two\r\nend")
    model.play(
        call("read_file", path="a.txt"),
        call("edit", path="a.txt", old_string="-two", new_string="+2"),
        call("write_file", path="new/b.txt", content="b\n"),
        bash("echo '```'; echo '![x](y)'"),
        call("edit", path="missing", old_string="a", new_string="b"),
        call("nonsense"),
    )
    zed = editor("--auto-approve")
    assert zed.prompt() == "end_turn"
    read, edit, write, command, missed, unknown = zed.calls
    assert [one["kind"] for one in zed.calls] == ["read", "edit", "edit", "execute", "edit", "other"]
    assert read["locations"] == edit["locations"] == [{"path": str(work / "a.txt"), "line": 1}]
    change = {"oldText": "one\n-two\nend", "newText": "one\n+2\nend"}
    assert edit["content"] == [{"type": "diff", "path": str(work / "a.txt"), **change}]
    assert write["content"] == [{"type": "diff", "path": str(work / "new/b.txt"), "newText": "b\n"}]
    assert command["content"][0]["content"]["text"] == "````\n```\n![x](y)\n````"
    assert (command["status"], missed["status"], unknown["status"]) == ("completed", "failed", "failed")


def test_images_and_context_reach_the_model_and_audio_is_refused(editor, model, configure):
    configure(supports_images=True)
    zed = editor()
    zed.prompt(
        [
            {"type": "text", "text": "look"},
            {"type": "image", "mimeType": "image/png", "data": PICTURE},
            {"type": "resource", "resource": {"uri": "file:///a.png", "mimeType": "image/png", "blob": PICTURE}},
            {"type": "resource", "resource": {"uri": "file:///a.py#L2", "text": "selected = 1"}},
            {"type": "resource_link", "uri": "file:///b.py", "name": "b.py"},
        ]
    )
    assert model.requests[0].images == [PICTURE] * 2
    assert all(part in model.requests[0].text for part in ("look", "selected = 1", "a.py#L2", "file:///b.py"))
    for refused in ([{"type": "audio", "mimeType": "audio/wav", "data": ""}], [], [{"type": "text"}]):
        assert zed.answer_to(zed.begin(refused))["error"]["code"] == -32602


def test_unsaved_buffers_count_and_commands_stay_with_us(editor, model, work):
    (work / "a.txt").write_text("saved\n")
    model.play(call("read_file", path="a.txt"), call("edit", path="a.txt", old_string="typed", new_string="edited"))
    model.play(bash("touch made"))
    zed = editor("--auto-approve", "--no-sandbox", fs={"readTextFile": True, "writeTextFile": True}, terminal=True)
    zed.handlers |= {"fs/read_text_file": lambda _: {"content": "saved\ntyped\n"}, "fs/write_text_file": lambda _: None}
    assert zed.prompt() == "end_turn"
    written = {"sessionId": zed.id, "path": str(work / "a.txt"), "content": "saved\nedited\n"}
    assert zed.sent("fs/write_text_file") == [written] and zed.calls[1]["status"] == "completed"
    assert (work / "made").exists() and not zed.sent("terminal/create")


def test_auto_approve_a_printing_hook_and_cancel(editor, model, home, work):
    plugin(home, PreToolUse=group("echo noise; echo more >&2"), SessionStart=group("echo noise"))
    model.play(bash("touch began; echo so far; sleep 600"), "Still here.")
    zed = editor("--agent", "ask")
    zed.do("set_mode", modeId="auto-approve")
    turn = zed.begin()
    zed.until(lambda _: "so far" in str([one.get("content") for one in zed.calls]))
    zed.cancel()
    assert zed.finish(turn) == "cancelled" and zed.calls[0]["status"] == "failed"
    assert zed.prompt() == "end_turn" and zed.text().endswith("Still here.")
    assert zed.questions == [] and (work / "began").exists()
    zed.process.stdin.close()
    assert zed.process.stdout.read() == "" and zed.process.wait() == 0


def test_a_cancel_at_any_moment_ends_the_prompt(editor, model):
    model.default = Answer("never", delay=600)
    zed = editor()
    for pause in (0, 0.001, 0.003, 0.01, 0.1):
        turn = zed.begin()
        threading.Event().wait(pause)
        zed.cancel()
        assert zed.finish(turn) == "cancelled"
    turn = zed.begin("withdrawn")
    wait_until(lambda: model.requests and "withdrawn" in model.requests[-1].text)
    zed.send(method="$/cancel_request", params={"requestId": turn})
    assert zed.answer_to(turn)["error"]["code"] == -32800
    model.default = "Back."
    zed.cancel()
    assert zed.prompt() == "end_turn" and zed.text() == "Back."


def test_each_way_that_a_turn_ends(editor, model, configure):
    configure(top="output_limit_retries = 0")
    model.play(Answer("No.", finish="refusal"), Answer("Cut", finish="length"), HttpError(400, "Out of order"), "Fine.")
    zed = editor()
    assert [zed.prompt(), zed.prompt()] == ["refusal", "max_tokens"]
    error = zed.answer_to(zed.begin())["error"]
    assert error["code"] == -32603 and "Out of order" in error["message"]
    assert zed.prompt("/retry") == "end_turn" and zed.text() == "No.CutFine."


def test_a_turn_that_a_jobs_end_starts_is_shown_and_takes_a_prompt(editor, model, work):
    rest = threading.Event()
    woken = Answer(pieces=["The job ended.", " Truly."], hold=rest, hold_after=1)
    model.play(bash("until [ -e go ]; do sleep 0.05; done", background=True), "Started.", woken, " Heard you.")
    zed = editor("--auto-approve")
    assert zed.prompt() == "end_turn"
    (work / "go").touch()
    zed.until(lambda _: "The job ended." in zed.text())
    turn = zed.begin("meanwhile")
    rest.set()
    assert zed.finish(turn) == "end_turn"
    assert zed.text() == "Started.The job ended. Truly. Heard you." and "meanwhile" in model.requests[-1].text


def test_warnings_are_notices_where_the_editor_has_them(editor, configure):
    configure(top="no_such_key = 1")
    old, new = editor(), editor(session={"notices": {}})
    assert old.prompt() == new.prompt() == "end_turn"
    assert "no_such_key" in old.text() and not old.updates("notice")
    assert "no_such_key" in new.updates("notice")[0]["title"] and new.text() == "Done."
