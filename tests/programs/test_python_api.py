"""The Python API, and the examples that show it."""

import contextlib
import os
import threading
from pathlib import Path

import pytest

from tests.support.model import Answer, HttpError, bash, call
from vibe.api import AgentConfig, VibeError, chat

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def in_scratch(monkeypatch, environ, work):
    monkeypatch.setattr(os, "environ", environ)
    monkeypatch.chdir(work)


def test_the_first_example_streams_asks_and_lends_a_tool(vibe, model, work):
    outside = call("write_file", path=str(work / "AGENTS.md"), content="approved")
    model.play(call("ticket", number=7), outside, Answer(pieces=["All ", "done."], pace=0.02))
    printed = vibe(EXAMPLES / "run_task.py", "Do ticket 7", program="python", input="y\n").stdout
    assert "Ticket 7: greet.py" in model.requests[1].results[0] and "[y/N] All done.\nThat cost" in printed
    assert (work / "AGENTS.md").read_text() == "approved"


def test_the_second_example_plans_then_works(vibe, model, work):
    write = call("write_file", path="a.txt", content="x")
    model.play(write, "The plan.", write)
    printed = vibe(EXAMPLES / "review_then_fix.py", "add a.txt", program="python").stdout
    assert printed == "The plan.\ncompleted: write_file: a.txt\nDone.\n" and "Profile plan" in model.requests[0].system


async def test_a_tools_mistakes_go_to_the_model(model):
    async def divide(top: int, bottom: int = 1) -> float:
        """Divide."""
        return top / bottom

    model.play([call("divide", top=1, bottom=0), call("divide", top="many"), call("divide", top=3, bottom=2)])
    async with chat(tools=[divide]) as talk:
        assert (await talk.run("go")).text == "Done."
    assert model.requests[0].tools["divide"]["parameters"]["required"] == ["top"]
    zero, wrong, right = model.requests[1].results
    assert "ZeroDivisionError" in zero and "$.top" in wrong and right == "1.5"


async def test_without_an_approver_the_answer_is_no(model, work):
    model.play(bash("touch made"))
    async with chat(AgentConfig(agent="ask")) as talk:
        await talk.run("go")
    assert not (work / "made").exists()


async def test_a_failure_is_raised_and_the_chat_goes_on(model):
    model.play(HttpError(400, "not now"))
    async with chat() as talk:
        with pytest.raises(VibeError, match="not now"):
            await talk.run("go")
        assert (await talk.run("again")).text == "Done."


async def test_closing_a_stream_interrupts_the_turn(model):
    model.play(Answer(pieces=["one", "two"], hold=threading.Event(), hold_after=2))
    async with chat() as talk:
        async with contextlib.aclosing(talk.stream("go")) as updates:
            async for update in updates:
                if update.text:
                    break
        assert (await talk.run("again")).text == "Done."


async def test_leaving_the_loop_over_a_stream_frees_the_chat(model):
    model.play(Answer(pieces=["one", "two"], hold=threading.Event(), hold_after=2))
    async with chat() as talk:
        async for update in talk.stream("go"):
            if update.text:
                break
        assert (await talk.run("again")).text == "Done."


async def test_an_answer_that_is_no_choice_counts_as_no(model, work):
    model.play(bash("touch made"))
    async with chat(AgentConfig(agent="ask"), approve=lambda question: "y") as talk:
        assert (await talk.run("go")).text == "Done."
    assert not (work / "made").exists()
