"""Subagents work side by side, within their parent's permissions and limits."""

import json
import threading

from tests.support.model import Answer, bash, call
from vibe.protocol.callbacks import Answer as Choice
from vibe.protocol.callbacks import Answers, UserInput


def subagent(home, name, text=""):
    (home / "agents").mkdir(exist_ok=True)
    (home / "agents" / f"{name}.toml").write_text(f'agent_type = "subagent"\ndescription = "Does {name} work"\n{text}')


def test_several_run_at_once_and_their_journals_are_linked(vibe, model, tmp_path):
    both = threading.Barrier(2, timeout=20)

    def child(request):
        both.wait()
        return f"Report on {request.prompts[0]}."

    model.play([call("task", task="cats"), call("task", task="dogs")], child, child)
    entries = vibe.entries("-p", "the parent's task", "--output-dir", tmp_path / "out")
    cats, dogs = model.requests[-1].results
    assert "Report on cats." in cats and "Report on dogs." in dogs and cats.startswith("<data")
    assert "the parent's task" not in model.requests[1].text and "task" not in model.requests[1].tool_names
    assert "<data" not in json.dumps(entries)
    export = json.loads((tmp_path / "out/export.json").read_text())
    calls = {entry["id"] for entry in entries if entry["type"] == "effect"}
    assert {child["spawn_action_id"] for child in export["subagents"]} == calls and export["steps"] == 2
    assert all((tmp_path / "out" / child["journal_dir"] / "journal.jsonl").exists() for child in export["subagents"])
    assert "3 of 3" in vibe("audit", "verify").stdout


def test_explore_changes_nothing_even_when_everything_is_approved(vibe, model, work):
    model.play(
        call("task", task="look"), [call("write_file", path="a", content=""), bash("touch b"), call("task", task="x")]
    )
    vibe("-p", "go", "--yolo")
    assert list(work.iterdir()) == [] and len(model.requests) == 4


async def test_a_subagent_asks_where_its_parent_would(session, model, home, work):
    subagent(home, "writer", 'bypass_tool_permissions = true\n[tools.write_file]\npermission = "always"')
    model.play(call("task", task="write", agent="writer"), call("write_file", path="a", content=""))
    talk = await session(agent="ask")
    talk.will_answer("approve", "deny")
    await talk.say()
    assert "Does writer work" in model.requests[0].tools["task"]["description"]
    assert talk.questions[-1].effect.kind == "file_write" and not (work / "a").exists()


def test_a_subagent_lacks_the_tools_that_its_parent_lacks(vibe, model, home):
    subagent(home, "writer", 'enabled_tools = ["bash", "read_file"]')
    (home / "agents/careful.toml").write_text('disabled_tools = ["bash"]')
    model.play(call("task", task="write", agent="writer"))
    vibe("-p", "go", "--agent", "careful", "--yolo")
    assert model.requests[1].tool_names == ["read_file"]


def test_a_subagent_spends_its_parents_budget(vibe, model):
    model.play(call("task", task="look"))
    model.default = lambda request: call("read_file", path=f"file{len(model.requests)}")
    assert "turn_limit" in vibe("-p", "go", "--max-turns", "4", status=3).stderr and len(model.requests) == 4


def test_outside_text_that_a_subagent_read_counts_for_its_parent(vibe, model, home):
    subagent(home, "reader", 'enabled_tools = ["web_fetch"]')
    model.pages["/v1/page"] = {"some": "text"}
    model.play(call("task", task="read", agent="reader"), call("web_fetch", url=f"{model.url}/page"))
    vibe("-p", "go", "--yolo", "--allow-host", f"127.0.0.1:{model.server_port}")
    (journal,) = home.glob("logs/session/safevibe/*/journal.jsonl")
    assert '"kind":"untrusted_content"' in journal.read_text()


async def test_an_interrupt_stops_the_subagent(session, model):
    model.play(call("task", task="look"), Answer("never", hold=threading.Event()))
    talk = await session()
    await talk.begin("go")
    await talk.until(lambda: len(model.requests) == 2)
    await talk.interrupt()
    await talk.say("and now?")
    assert "Interrupted" in model.requests[-1].results[0]


async def test_an_approved_plan_is_carried_out(session, model, work):
    write = call("write_file", path="a", content="")
    model.play(write, call("exit_plan_mode", plan="1. Write a."), write)
    talk = await session(agent="plan")
    talk.will_answer(UserInput(Answers([Choice("", "Yes, carry it out")])))
    await talk.say()
    assert "1. Write a." in talk.questions[0].request.questions[0].question
    assert [effect.state.status for effect in talk.effects] == ["failed", "completed", "completed"]
    assert (work / "a").exists()
