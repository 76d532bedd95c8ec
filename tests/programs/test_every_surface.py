"""One scenario leaves the same files, approvals and journal, whichever surface runs it."""

import json
import re
import subprocess
import sys

import pytest

from tests.acp.editor import Editor
from tests.support.model import Answer, bash, call
from tests.support.terminal import Terminal
from vibe.cli.screens.menu import READING_TIME

PROGRAM = """
import asyncio, sys
from vibe.api import chat

async def main():
    async with chat(approve=lambda request: sys.argv[1] == "True") as talk:
        await talk.run("tidy up")

asyncio.run(main())
"""
SCENARIO = (
    Answer("Looking.", [call("read_file", path="a.txt")], reasoning="First, read."),
    call("edit", path="a.txt", old_string="old", new_string="new"),
    bash("cp a.txt b.txt && echo copied"),
    call("write_file", path="../outside.txt", content="out"),
    "All tidy.",
)
CLOCKS = {"at", "createdAt", "updatedAt", "startedAt", "completedAt", "durationMs"}
# The system prompt and the tools tell the model whether anybody is there to ask, and so the sizes differ too.
SIZES = {"system", "usage", "tokenUsage", "contextUsage"}


def headless(vibe, work, approve):
    vibe("-p", "tidy up", cwd=work)


def terminal(vibe, work, approve):
    with Terminal(["tidy up"], work, vibe.environ) as app:
        app.sees("No, and say what to do instead")
        app.pause(READING_TIME + 0.2)
        app.write(re.search(rf"(\d)\. {'Yes, once' if approve else 'No '}", app.screen)[1] + "\r")
        app.sees("All tidy.")
        app.pause(0.3)


def acp(vibe, work, approve):
    editor = Editor(vibe.start(program="vibe-acp"))
    editor.choices.append("approve" if approve else "deny")
    editor.greet()
    editor.open(work)
    assert editor.prompt("tidy up") == "end_turn"
    editor.do("close")


def python(vibe, work, approve):
    subprocess.run([sys.executable, "-c", PROGRAM, str(approve)], cwd=work, env=vibe.environ, check=True)


@pytest.fixture
def outcome(vibe, model, home, tmp_path):
    """The files and the journal's records, without clocks and with ids numbered in order of appearance."""

    def run(surface, approve):
        (work := tmp_path / surface.__name__ / "work").mkdir(parents=True)
        (work / "a.txt").write_text("old\n")
        earlier = set(home.glob("logs/session/**/*.jsonl"))
        model.play(*SCENARIO)
        surface(vibe, work, approve)
        (journal,) = set(home.glob("logs/session/**/*.jsonl")) - earlier
        text, ids = journal.read_text().replace(str(work.parent), "").replace(journal.parent.name, "session"), {}
        text = re.sub(r'"queued-\w+"', "null", text)  # The terminal UI sends every prompt through the queue.
        text = re.sub(r"\b[a-z]+-[0-9a-f]{16}\b|call\d{5}", lambda one: f"id{ids.setdefault(one[0], len(ids))}", text)
        records = [json.loads(line, object_hook=steady)["record"] for line in text.splitlines()]
        files = {str(path.relative_to(work.parent)): path.read_text() for path in work.parent.rglob("*.txt")}
        return files, records

    return run


def steady(fields):
    return {key: value for key, value in fields.items() if key not in CLOCKS | SIZES}


def questions(records):
    return [record["entry"] for record in records if record.get("entry", {}).get("type") == "callback"]


def test_a_yes_is_the_same_on_every_surface_that_can_ask(outcome):
    files, records = outcome(acp, True)
    assert files == {"work/a.txt": "new\n", "work/b.txt": "new\n", "outside.txt": "out"}
    assert questions(records)[-1]["state"]["output"]["decision"]["type"] == "approve"
    assert outcome(python, True) == (files, records)
    assert outcome(terminal, True) == (files, records)


def test_a_no_is_the_same_on_every_surface(outcome):
    files, records = outcome(acp, False)
    assert files == {"work/a.txt": "new\n", "work/b.txt": "new\n"}
    assert outcome(python, False) == (files, records)
    assert outcome(terminal, False) == (files, records)

    # With -p the same question is put, and only the two records that say who refused it differ.
    unwatched_files, unwatched = outcome(headless, False)
    assert unwatched_files == files and questions(unwatched)[0] == questions(records)[0]
    answer, result = (ours for ours, theirs in zip(unwatched, records, strict=True) if ours != theirs)
    assert answer["entry"]["state"] == {"status": "expired"}
    assert (result["state"]["decision"], result["state"]["approvalSource"]) == ("skip", "never")
