"""`vibe -p` keeps the contract that scripts rely on."""

import json
import os
import signal
import threading

import pytest

from tests.support.command import room_for, wait_until
from tests.support.model import Answer, HttpError, bash, call


def test_it_creates_changes_and_runs(vibe, model, work):
    model.play(
        call("write_file", path="hello.sh", content="echo one\n"),
        call("edit", file_path="hello.sh", old_string="one", new_string="two"),
        bash("sh hello.sh"),
        "It prints two.",
    )
    assert vibe("-p", "go").stdout == "It prints two.\n"
    assert (work / "hello.sh").read_text() == "echo two\n"
    assert model.requests[-1].results[-1].strip() == "two"


@pytest.mark.parametrize("arguments", [("-p", "the task"), ("the task", "-p"), ("-p",), ("--prompt-file", "task.md")])
def test_the_prompt_comes_from_a_flag_stdin_or_a_file(vibe, model, work, arguments):
    (work / "task.md").write_bytes(b"\xef\xbb\xbfthe task\r\n")
    vibe(*arguments, input="the task\n" if arguments == ("-p",) else "ignored")
    assert model.requests[0].prompts == ["the task"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (("--frobnicate",), 1, "--frobnicate"),
        (("-p",), 1, "stdin is empty"),
        (("go",), 1, "no terminal"),
        (("--prompt-file", "absent.md"), 1, "absent.md"),
        (("-p", "go", "--max-turns", "-1"), 1, "--max-turns"),
        (("-p", "go", "--resume"), 1, "needs an id"),
        (("-p", "go", "--resume", "abc"), 1, "abc"),
        (("-p", "go", "-c"), 1, "no conversation"),
        (("-p", "go", "--workdir", "absent"), 1, "absent"),
        (("-p", "go", "--agent", "paln"), 2, "plan"),
        (("-p", "go", "--agent", "reviewer"), 2, "The profiles are"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(vibe, model, arguments, status, cause):
    result = vibe(*arguments, status=status)
    assert result.stderr.startswith("Error: ") and result.stderr.count("\n") == 1 and cause in result.stderr
    assert result.stdout == "" and model.requests == []


def test_json_and_streaming_print_the_same_entries(vibe, model):
    script = [Answer(reasoning="hmm", calls=[bash("echo hi")]), "Done."]
    model.play(*script, *script)
    whole = vibe.entries("-p", "go")
    streamed = [json.loads(line) for line in vibe("-p", "go", "--output", "streaming").stdout.splitlines()]
    for entries in (whole, streamed):
        assert [entry["type"] for entry in entries] == ["message", "reasoning", "effect", "message"]
        assert {entry["generationStatus"] for entry in entries} == {"completed"}
        assert {entry["inputEntryId"] for entry in entries} == {entries[0]["id"]}
        effect = entries[2]
        assert (effect["title"], effect["detail"]["input"]) == ("file_system.bash", {"command": "echo hi"})
        assert (effect["state"]["output"]["stdout"], effect["state"]["decision"]) == ("hi\n", "execute")


def test_after_a_resume_only_json_holds_the_whole_conversation(vibe):
    vibe("-p", "first")
    assert len(vibe("-c", "-p", "second", "--output", "streaming").stdout.splitlines()) == 2
    assert len(vibe.entries("-c", "-p", "third")) == 6


def test_a_question_is_answered_no_and_the_flag_is_named(vibe, model, work):
    model.play(bash("touch made"))
    result = vibe("-p", "go", "--agent", "ask", "--output", "json")
    effect = next(entry for entry in json.loads(result.stdout) if entry["type"] == "effect")
    assert (effect["state"]["status"], effect["state"]["error"]["code"]) == ("failed", "tool_denied")
    assert "--auto-approve" in result.stderr and "Denied" in model.requests[1].results[0]
    assert not (work / "made").exists()


@pytest.mark.parametrize(
    ("flags", "outcome"),
    [
        (("--max-turns", "2"), "turn_limit"),
        (("--max-tokens", "150"), "token_limit"),
        (("--max-price", "0.00015"), "price_limit"),
    ],
)
def test_a_limit_stops_the_run(vibe, model, configure, tmp_path, flags, outcome):
    configure(input_price=1.0)
    model.play(*(Answer(calls=[bash(f"echo {number}")], usage=(100, 10)) for number in range(5)))
    result = vibe("-p", "go", *flags, "--output-dir", tmp_path / "out", status=3)
    export = json.loads((tmp_path / "out/export.json").read_text())
    assert f"Stopped: {outcome}" in result.stderr and len(model.requests) == 2
    assert (export["outcome"], export["stop_reason"], export["exit_code"], export["steps"]) == (outcome, "limit", 3, 2)
    assert export["usage"] == {"input_tokens": 200, "output_tokens": 20, "cached_input_tokens": 0, "total_tokens": 220}
    assert export["cost_usd"] == 0.0002 and export["config"]["active_model"] == "scripted"
    assert (tmp_path / "out" / export["journal_dir"] / "journal.jsonl").exists()


def test_the_time_limit_ends_a_running_command(vibe, model):
    model.play(bash("sleep 90"))
    assert "Stopped: deadline" in vibe("-p", "go", "--time-limit", "1", status=3).stderr


def test_sigterm_still_writes_the_export(vibe, model, tmp_path):
    model.play(Answer("never", hold=threading.Event()))
    process = vibe.start("-p", "go", "--output-dir", tmp_path / "out")
    wait_until(lambda: model.requests)
    process.send_signal(signal.SIGTERM)
    assert process.wait(20) == 3
    export = json.loads((tmp_path / "out/export.json").read_text())
    assert (export["outcome"], export["stop_reason"]) == ("terminated", "interrupted")


def test_a_refused_request_is_an_infrastructure_failure(vibe, model, tmp_path):
    model.play(HttpError(400, "no such model"))
    result = vibe("-p", "go", "--output", "json", "--output-dir", tmp_path / "out", status=2)
    export = json.loads((tmp_path / "out/export.json").read_text())
    assert result.stdout == "" and "no such model" in result.stderr
    assert (export["outcome"], export["error"]["code"]) == ("infrastructure_failure", "backend_error")


def test_a_missing_key_is_a_config_error_with_an_export(vibe, model, configure, tmp_path):
    configure(key_variable="SOME_KEY")
    assert "SOME_KEY" in vibe("-p", "go", "--output-dir", tmp_path / "out", status=1).stderr
    assert json.loads((tmp_path / "out/export.json").read_text())["outcome"] == "config_error"


def test_a_url_and_a_model_name_need_no_config(vibe, model, home):
    (home / "config.toml").unlink()
    assert vibe("-p", "go", "--base-url", model.url, "--model", "small").stdout == "Done.\n"
    assert model.requests[0].json["model"] == "small"


def test_a_disabled_tool_is_neither_offered_nor_run(vibe, model, work):
    model.play(bash("touch made"))
    vibe("-p", "go", "--yolo", "--disabled-tools", "ba*")
    assert "bash" not in model.requests[0].tool_names and "edit" in model.requests[0].tool_names
    assert not (work / "made").exists()


def test_a_reply_that_is_cut_off_is_carried_on(vibe, model):
    model.play(Answer("one ", finish="length"), "two")
    assert vibe("-p", "go").stdout == "one two\n"


def test_piped_output_is_verbatim(vibe, model):
    model.play("\x1b[31mred [/bold] é")
    assert vibe("-p", "go").stdout == "\x1b[31mred [/bold] é\n"


def test_a_mention_attaches_only_what_may_be_read_unasked(vibe, model, work, user_home):
    (work / "notes.txt").write_text("inside text")
    (user_home / "private.txt").write_text("outside text")
    vibe("-p", f"see @notes.txt, @{user_home}/private.txt and me@example.com")
    assert "inside text" in model.requests[0].text and "outside text" not in model.requests[0].text


def test_odd_variables_and_file_names_do_no_harm(vibe, model, work):
    (work / os.fsdecode(b"caf\xe9.txt")).write_text("needle")
    (work / ".env").write_text("API_TOKEN=\nPASSWORD=''\n")
    model.play([bash("ls"), call("grep", pattern="needle"), call("read_file", path=".")])
    vibe("-p", "go", env={"SOME_TOKEN": "", "OTHER_KEY": " ", "ODD_SECRET": os.fsdecode(b"\xff\xfe12345678abcdefgh")})
    assert all("caf" in result for result in model.requests[-1].results)


@pytest.mark.parametrize("closed", [0, 1, 2])
def test_a_closed_stream_does_no_harm(vibe, closed):
    vibe("-p", "go", preexec_fn=lambda: os.close(closed))
    vibe("audit", "verify")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("output", ["text", "json", "streaming"])
def test_printing_to_a_full_disk_is_a_failure(vibe, output):
    with open("/dev/full", "w") as full:
        assert "stdout: No space" in vibe("-p", "go", "--output", output, stdout=full, status=2).stderr


def test_an_answer_that_the_journal_has_no_room_for_is_still_shown(vibe, model):
    model.play(Answer(pieces=["Long. " * 10_000, "The end."]))
    result = vibe("-p", "go", status=2, **room_for(50_000))
    assert result.stdout == "" and "Long. The end.\nError: Cannot write the journal" in result.stderr


def test_an_export_that_has_no_room_is_a_failure_and_leaves_no_drafts(vibe, home, work):
    result = vibe("-p", "go", "--output-dir", "out", status=2, **room_for(100))
    assert "export.json: File too large" in result.stderr
    assert [*home.rglob("*.new"), *work.rglob("*.new")] == []


def test_a_broken_installation_is_named_and_not_waited_for(vibe, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['vibe.app_server.session'] = None")
    assert "ModuleNotFoundError" in vibe("-p", "go", env={"PYTHONPATH": str(tmp_path)}, status=2, timeout=20).stderr


def test_a_folder_that_cannot_be_used_is_named_before_the_model_is_asked(vibe, model, work):
    (work / "file").touch()
    (work / "gone").mkdir()
    assert "file/out" in vibe("-p", "go", "--output-dir", "file/out", status=1).stderr
    assert "cannot make the folder" in vibe("-p", "go", "--output-dir", "file", status=1).stderr
    assert "no longer exists" in vibe("-p", "go", cwd=work / "gone", preexec_fn=(work / "gone").rmdir, status=1).stderr
    assert "not UTF-8" in vibe("-p", "go", "--workdir", os.fsdecode(b"\xff"), status=1).stderr
    assert model.requests == []


@pytest.mark.parametrize(
    ("link", "target", "status"),
    [
        ("out", ".", 2),
        ("out/session", ".", 2),
        ("out/session/journal.jsonl", "mine", 0),
        ("out/export.json", "mine", 0),
    ],
)
def test_the_export_follows_no_link_that_the_run_left(vibe, model, work, tmp_path, link, target, status):
    (outside := tmp_path / "outside").mkdir()
    (outside / "mine").write_text("mine")
    script = f"rm -rf {link}; mkdir -p $(dirname {link}); ln -s {outside / target} {link}"
    model.play(call("write_file", path="link.sh", content=script), bash("sh link.sh"))
    vibe("-p", "go", "--yolo", "--output-dir", "out", status=status)
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"mine": "mine"}
