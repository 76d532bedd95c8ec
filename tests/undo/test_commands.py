"""Undo as a user meets it: after a real run, through the command and the protocol."""

import os
import signal
import time

from tests.support.command import wait_until
from tests.support.model import bash, call
from vibe.protocol.methods.files import SEARCH
from vibe.protocol.methods.session import REWIND
from vibe.protocol.methods.undo import DIFF


def contents(work):
    return {str(path.relative_to(work)): path.is_file() and path.read_text() for path in work.rglob("*")}


def test_undo_previews_asks_and_reverts_the_last_turn(vibe, model, work):
    (work / "a").write_text("old\n")
    model.play(call("write_file", path="new/b", content="b\n"), bash("echo agent > a"), "Done.")
    vibe("-p", "go")
    (work / "c").write_text("user\n")
    changed = contents(work)

    refused = vibe("undo", input="n\n", status=1)
    assert "-agent\n+old\n" in refused.stdout and "delete   new/b" in refused.stdout
    assert "--yes" in vibe("undo", status=1).stderr
    assert contents(work) == changed
    vibe("undo", input="y\n")
    assert contents(work) == {"a": "old\n", "c": "user\n"}
    vibe("redo", "--yes")
    assert contents(work) == changed


def test_a_conflict_is_printed_inertly_and_fails_the_command(vibe, model, work):
    model.play(bash(r"printf 'agent\033[2J\n' > a"), "Done.")
    vibe("-p", "go")
    (work / "a").write_text("user\n")

    shown = vibe("undo", "--yes", status=1).stdout
    assert "conflict a stays as it is" in shown and r"-agent\x1b[2J" in shown
    assert contents(work) == {"a": "user\n"}


def test_an_undo_with_a_conflict_says_how_to_try_again(vibe, model, work):
    (work / "a").write_text("precious\n")
    model.play(bash("rm a"), "Done.")
    vibe("-p", "go")
    (work / "a").mkdir()
    (work / "a/in-the-way").touch()
    assert "`vibe redo && vibe undo`" in vibe("undo", "--yes", status=1).stdout

    (work / "a/in-the-way").unlink()
    (work / "a").rmdir()
    vibe("redo", "--yes")
    vibe("undo", "--yes")
    assert contents(work) == {"a": "precious\n"}


def test_ctrl_c_at_the_question_changes_nothing(vibe, model, work):
    model.play(bash("touch a"), "Done.")
    vibe("-p", "go")
    process, shown = vibe.start("undo"), ""
    while not shown.endswith("[y/N] ") and (letter := process.stdout.read(1)):
        shown += letter
    process.send_signal(signal.SIGINT)

    assert (process.wait(), process.stderr.read().strip(), os.listdir(work)) == (-signal.SIGINT, "", ["a"])


def test_with_nothing_to_undo_it_says_so_and_stores_nothing(vibe, home):
    assert "nothing to undo" in vibe("undo", "--yes", status=1).stderr
    assert not (home / "projects").exists()


def test_a_run_killed_in_a_command_can_be_undone(vibe, model, work):
    (work / "a").write_text("old\n")
    model.play(bash("rm a; echo new > b; sleep 60"))
    process = vibe.start("-p", "go")
    wait_until((work / "b").exists)
    time.sleep(0.3)
    process.kill()
    process.wait()

    vibe("undo", "--yes")
    assert contents(work) == {"a": "old\n"}


def test_what_a_background_job_deleted_between_calls_can_be_brought_back(vibe, model, work):
    def let_the_job_finish(_):
        (work / "go").touch()
        wait_until(lambda: not (work / "a").exists())
        return "Done."

    (work / "a").write_text("precious\n")
    model.play(bash("until [ -e go ]; do sleep 0.02; done; rm go a", background=True), let_the_job_finish)
    vibe("-p", "go")

    assert "they stay: a." in vibe("undo", input="n\n", status=1).stdout
    vibe("undo", "--background", "--yes")
    assert contents(work) == {"a": "precious\n"}


def test_a_file_too_big_for_undo_is_read_only_and_the_user_is_told(vibe, model, work):
    (work / "disk.img").touch()
    os.truncate(work / "disk.img", 5 << 30)
    model.play(bash("touch notes"), bash("echo x > disk.img"), bash("truncate -s 0 disk*"), "Done.")

    assert "Too big for undo" in vibe("-p", "go").stderr
    assert (work / "disk.img").stat().st_size == 5 << 30


async def test_a_conversation_shows_its_diff_finds_files_and_rewinds(session, model, work):
    (work / "a").write_text("one\n")
    model.play(bash("echo two >> a"), "Done.", bash("echo three >> a; echo b > beta"), "Done.")
    driver = await session()
    await driver.say()
    second = await driver.say()
    (work / "users").touch()

    changes = await driver.call(DIFF)
    assert [(file.path, file.action) for file in changes.files] == [("a", "modify"), ("beta", "create")]
    assert changes.files[0].diff.endswith(" one\n+two\n+three\n")
    assert (await driver.call(SEARCH, "bt")).paths == ["beta"]
    rewound = await driver.call(REWIND, second.input_entry_id, restore_files=True, inplace=True)
    assert (rewound.restored_paths, rewound.restore_errors) == (["a", "beta"], [])
    assert contents(work) == {"a": "one\ntwo\n", "users": ""}


def test_nothing_is_changed_while_the_store_is_broken_and_reading_goes_on(vibe, model, work, home):
    model.play(bash("echo precious > a"), "Done.")
    vibe("-p", "go")
    for file in home.glob("projects/*/undo/store.db*"):
        file.write_text("not a database" * 100)
    model.play(bash("rm a"), call("write_file", path="b", content="b"), bash("cat a"), "Done.")

    assert "delete that folder" in vibe("-p", "go").stderr
    assert contents(work) == {"a": "precious\n"}
    assert model.requests[-1].text.count("This did not run") == 2 and "precious" in model.requests[-1].text


def test_two_conversations_in_one_folder_are_undone_one_by_one(vibe, model, work):
    model.play(bash("echo 1 > first; until [ -e second ]; do sleep 0.02; done; sleep 0.5; echo 1 > last"))
    slow = vibe.start("-p", "go")
    slow.stdin.close()
    wait_until((work / "first").exists)
    model.play(call("write_file", path="second", content="2\n"))
    vibe("-p", "go")
    assert slow.wait() == 0

    vibe("undo", "--yes")
    assert contents(work) == {"second": "2\n"}
    vibe("undo", "--yes")
    assert contents(work) == {}
