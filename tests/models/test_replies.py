"""What every API can do."""

import asyncio
import os
import threading

import msgspec
import pytest

from tests.support.model import Answer, Call, bash, call
from tests.support.model_talk import IMAGE, KEY, PIXEL, Talk, user
from vibe.core.messages import AssistantMessage, ToolMessage
from vibe.protocol.objects import Usage


async def test_a_reply_has_text_reasoning_parallel_calls_and_usage(talk_to, dialect):
    talk = talk_to(dialect)
    calls = [bash("ls é"), call("read_file")]
    reply = await talk.say("Go", then=[Answer(pieces=["A ", "😀"], calls=calls, reasoning="Hmm.", usage=(90, 7, 50))])
    assert (reply.message.text, reply.message.reasoning, reply.finish) == ("A 😀", "Hmm.", "stop")
    assert [(made.name, made.arguments) for made in reply.message.calls] == [(c.name, c.arguments) for c in calls]
    assert reply.usage == Usage(90, 7, 97, 50)
    assert ("".join(talk.heard.texts), "".join(talk.heard.thoughts)) == ("A 😀", "Hmm.")
    assert (talk.sent.system, talk.sent.prompts, talk.sent.tool_names) == ("Be brief.", ["Go"], ["bash", "read_file"])
    assert KEY in talk.sent.headers["x-api-key" if dialect == "anthropic" else "authorization"]


@pytest.mark.parametrize("finish", ["length", "refusal"])
async def test_an_unfinished_reply_says_why(talk_to, dialect, finish):
    assert (await talk_to(dialect).say("Go", then=[Answer(finish=finish)])).finish == finish


async def test_text_is_heard_while_the_stream_is_open_and_a_cancelled_reply_harms_nothing(talk_to, dialect):
    talk = talk_to(dialect)
    held = Answer(pieces=["One", " two"], hold=threading.Event(), hold_after=1)
    task = asyncio.create_task(talk.say("Go", then=[held]))
    while not talk.heard.texts:
        await asyncio.sleep(0.005)
    assert talk.heard.texts == ["One"]
    task.cancel()
    await asyncio.wait([task])
    assert (await talk.say("Again")).message.text == "Done."
    assert talk.sent.prompts == ["Go\n\nAgain"]


async def test_a_long_answer_reaches_the_listener_in_few_calls(talk_to, dialect):
    talk, pieces = talk_to(dialect), [f"wörd{number} " for number in range(3000)]
    await talk.say("Go", then=[Answer(pieces=pieces)])
    assert "".join(talk.heard.texts) == "".join(pieces)
    assert len(talk.heard.texts) < 300


async def test_reasoning_goes_back_to_its_own_model_and_to_no_other(talk_to, dialect):
    talk = talk_to(dialect, thinking="high")
    await talk.say("Go", then=[Answer(calls=[bash("ls")], reasoning="A private thought.")])
    await talk.say()
    assert b"A private thought." in talk.sent.body
    other = talk_to(dialect, name="other")
    other.messages = talk.messages
    await other.say("And you?")
    assert b"A private thought." not in other.sent.body


async def test_images_are_sent_from_the_user_and_from_tools(talk_to, dialect):
    talk = talk_to(dialect, supports_images=True)
    await talk.say("Look", IMAGE, then=[bash("shot")])
    talk.messages[-1] = msgspec.structs.replace(talk.messages[-1], images=(IMAGE,))
    await talk.say()
    assert talk.sent.images == [PIXEL, PIXEL]


async def test_a_model_without_sight_gets_a_note(talk_to, dialect):
    talk = talk_to(dialect)
    await talk.say("Look", IMAGE)
    assert talk.sent.images == []
    assert "cannot see images" in talk.sent.prompts[0]


@pytest.mark.parametrize(
    ("dialect", "level", "key", "value"),
    [
        ("openai", "off", "reasoning_effort", None),
        ("openai", "medium", "reasoning_effort", "medium"),
        ("reasoning", "high", "reasoning_effort", "high"),
        ("mistral", "low", "reasoning_effort", "none"),
        ("mistral", "max", "reasoning_effort", "high"),
        ("anthropic", "off", "thinking", None),
        ("anthropic", "max", "output_config", {"effort": "max"}),
        ("responses", "low", "reasoning", {"effort": "low", "summary": "auto"}),
    ],
)
async def test_thinking_levels(talk_to, dialect, level, key, value):
    talk = talk_to(dialect, thinking=level)
    await talk.say("Go")
    assert talk.sent.json.get(key) == value


async def test_each_request_repeats_the_one_before_even_after_a_resume(talk_to, dialect, tmp_path):
    talk = talk_to(dialect)
    await talk.say("Go", then=[Answer("First.", [bash("a"), Call("bash", "{", "an id|too odd")], "Hmm.")])
    await talk.say("Also this")
    resumed = Talk(talk.server, tmp_path / "resumed")
    resumed.messages = [msgspec.json.decode(msgspec.json.encode(old), type=type(old)) for old in talk.messages]
    await resumed.say("Next")
    bodies = [request.body for request in talk.server.requests]
    for before, after in zip(bodies, bodies[1:], strict=False):  # noqa: RUF007
        assert after.startswith(before[: before.rindex(b"}],")])


async def test_cut_off_arguments_are_returned_as_they_came_and_replayed_as_a_placeholder(talk_to, dialect):
    talk = talk_to(dialect)
    reply = await talk.say("Go", then=[Call("bash", '{"command": "echo unfin')])
    assert reply.message.calls[0].arguments == '{"command": "echo unfin'
    talk.messages[-1] = ToolMessage(reply.message.calls[0].id, "bash", "Cut off.", failed=True)
    await talk.say()
    assert b"unfin" not in talk.sent.body
    assert talk.sent.results == ["Cut off."]


async def test_an_id_that_the_server_uses_again_is_replaced(talk_to, dialect):
    talk, same = talk_to(dialect), Call("bash", "{}", "call00000")
    replies = [await talk.say("Go", then=[same]) for _ in range(2)]
    assert len({reply.message.calls[0].id for reply in replies}) == 2


async def test_a_file_name_that_is_no_unicode_can_be_sent(talk_to, dialect):
    talk = talk_to(dialect)
    await talk.say("Go", then=[bash("ls")])
    talk.messages[-1] = ToolMessage("call00001", "bash", os.fsdecode(b"caf\xe9.txt"))
    await talk.say()
    assert talk.sent.results == ["caf?.txt"]


async def test_a_rewritten_history_replaces_the_old_one(talk_to, dialect):
    talk = talk_to(dialect)
    await talk.say("Old")
    talk.messages[:] = [user("Summary"), AssistantMessage("Yes.")]
    await talk.say("New")
    assert talk.sent.prompts == ["Summary", "New"]


def test_cost_prices_cached_tokens_apart(talk_to):
    usage = Usage(1_000_000, 100_000, 1_100_000, 500_000)
    assert talk_to(input_price=2, output_price=10, cached_input_price=0.2).model.cost(usage) == pytest.approx(2.1)
    assert talk_to(input_price=2, output_price=10).model.cost(usage) == pytest.approx(3)


async def test_writing_to_the_cache_costs_a_quarter_more(talk_to, dialect):
    talk = talk_to(dialect, input_price=4, output_price=10, cached_input_price=0.4)
    usage = (await talk.say("Go", then=[Answer("Yes.", usage=(1_000_000, 10_000, 500_000, 400_000))])).usage
    assert talk.model.cost(usage) == pytest.approx(0.1 * 4 + 0.5 * 0.4 + 0.4 * 5 + 0.01 * 10)
