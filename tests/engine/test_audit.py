"""The journal shows who allowed what, and any change to it shows."""

import pytest

from tests.support.command import room_for
from tests.support.model import bash, call

TAMPERINGS = {
    "changed": lambda lines: [line.replace(b"the task", b"one task") for line in lines],
    "given a key": lambda lines: [*lines[:-1], lines[-1].replace(b'{"hash"', b'{"x":1,"hash"')],
    "dropped": lambda lines: lines[:2] + lines[3:],
    "first dropped": lambda lines: lines[1:],
    "last dropped": lambda lines: lines[:-1],
    "cut off": lambda lines: [*lines[:-1], lines[-1][:-20]],
    "emptied": lambda lines: [],
}


@pytest.mark.parametrize("tampering", TAMPERINGS)
def test_verify_finds_a_tampered_record(vibe, home, tmp_path, tampering):
    vibe("-p", "the task")
    assert "1 of 1 journals" in vibe("audit", "verify").stdout
    (journal,) = home.rglob("journal.jsonl")
    journal.write_bytes(b"".join(TAMPERINGS[tampering](journal.read_bytes().splitlines(keepends=True))))
    assert str(journal) in vibe("audit", "verify", status=1).stderr
    vibe("audit", "verify", cwd=tmp_path)


def test_a_resume_does_not_hide_dropped_records(vibe, home):
    vibe("-p", "the task")
    (journal,) = home.rglob("journal.jsonl")
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:-2]))
    vibe("-c", "-p", "more")
    assert "missing" in vibe("audit", "verify", status=1).stderr


async def test_show_lists_who_allowed_what(session, vibe, model):
    model.play(bash("touch yes"), bash("touch no"), call("read_file", path="yes"))
    talk = await session(agent="ask")
    talk.will_answer("approve", "deny")
    await talk.say()
    rows = [" ".join(line.split()[3:]) for line in vibe("audit", "show").stdout.splitlines()]
    assert {"allowed user bash: touch yes", "denied user bash: touch no"} <= set(rows)
    assert any(row.startswith("allowed") and "user" not in row and "read_file" in row for row in rows)


def test_nothing_runs_once_the_journal_cannot_be_written(vibe, model, work):
    model.play(bash("touch ran # " + "x" * 60_000))
    result = vibe("-p", "go", "--yolo", status=2, **room_for(50_000))
    assert "Cannot write the journal" in result.stderr and not (work / "ran").exists()
    vibe("-c", "-p", "there is room again")
    vibe("audit", "verify")
