"""The same promises, kept by the whole product."""

import pytest

from tests.support.model import DIALECTS, Answer, Call, HttpError, ScriptedModel, call
from tests.support.model_talk import IMAGE, KEY
from vibe.protocol.content import Text
from vibe.protocol.events import Retrying

every_api = pytest.mark.parametrize("model", DIALECTS, indirect=True)


def test_a_conversation_moves_through_every_api_and_back(vibe, home, work):
    (work / "x.txt").write_text("the content\n")
    for number, dialect in enumerate([*DIALECTS, "anthropic"]):
        with ScriptedModel(dialect) as server:
            (home / "config.toml").write_text(server.config(dialect, thinking="high"))
            read = Call("read_file", '{"path": "x.txt"}', f"call_{'long' * 12}|{number}")
            server.play(Answer(calls=[read], reasoning=f"Thought by {dialect}."), "Read.")
            assert vibe("-p", "go", *(["-c"] if number else [])).stdout == "Read.\n"
        assert server.refusals == []
        assert len(server.requests[-1].results) == number + 1
        assert server.requests[-1].body.count(b"Thought by") == server.requests[-1].body.count(f"by {dialect}".encode())
    assert server.requests[-1].body.count(b"Thought by anthropic") == 2


@every_api
def test_a_dropped_stream_doubles_no_text_and_runs_no_half_call(vibe, model, work):
    write = call("write_file", path="made.txt", content="never")
    model.play(Answer("Half an ans", [write, write], cut_after=3, then="drop"), "The answer.")
    assert vibe("-p", "go", "--auto-approve").stdout == "The answer.\n"
    assert not (work / "made.txt").exists()


@every_api
async def test_a_write_that_is_cut_off_writes_nothing_and_the_turn_goes_on(session, model, work):
    model.play(Call("write_file", '{"path": "made.txt", "content": "the begin'))
    await (await session(auto_approve=True)).say()
    assert not (work / "made.txt").exists()
    assert "smaller" in model.requests[1].results[0]


async def test_a_countdown_can_be_interrupted(session, model):
    model.play(HttpError(503, "Back soon", {"Retry-After": "200"}))
    driver = await session()
    await driver.begin("go")
    waits = await driver.until(lambda: [event for event in driver.events if isinstance(event, Retrying)])
    assert "Back soon" in waits[0].detail
    assert (await driver.interrupt()).status == "interrupted"
    await driver.say("again")


@every_api
async def test_a_refused_image_is_not_sent_again(session, model, configure):
    configure(supports_images=True)
    model.default = lambda request: HttpError(400, "Image too tall") if request.images else "Done."
    driver = await session()
    await driver.say([Text("look"), IMAGE])
    await driver.say("continue")
    assert [len(request.images) for request in model.requests] == [1, 0, 0]


def test_a_spent_quota_ends_the_run_with_the_reason_and_without_the_key(vibe, model, home):
    (home / "config.toml").write_text(model.config(key_variable="SCRIPTED_KEY"))
    model.play(HttpError(429, f"The monthly quota of {KEY} is spent."))
    result = vibe("-p", "go", env={"SCRIPTED_KEY": KEY}, status=None)
    assert result.returncode != 0
    assert "The monthly quota of [key] is spent." in result.stderr


def test_a_prompt_that_the_server_cut_short_is_told_with_the_remedy(vibe, model):
    model.play(Answer("Yes.", usage=(4096,)))
    assert "OLLAMA_CONTEXT_LENGTH" in vibe("-p", "word " * 7200).stderr


def test_tracing_variables_of_another_program_do_no_harm(vibe):
    assert vibe("-p", "go", env={"OTEL_PROPAGATORS": "b3,xray"}).stdout == "Done.\n"
