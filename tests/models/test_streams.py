"""Streams as servers really send them."""

import asyncio
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyqwest import Response

from tests.support.model import Answer, HttpError, Raw, bash, chunk
from tests.support.model_streams import PIECE, STREAMS, as_bytes
from tests.support.model_talk import Heard
from vibe.core.models import stream
from vibe.core.models.chat import ChatDraft
from vibe.core.models.errors import ModelError

END = [chunk("stop"), "[DONE]"]


def part(name=None, arguments="", **keys):
    return chunk(tool_calls=[keys | {"function": {"name": name, "arguments": arguments}}])


def two_reads(first, second, later_first, later_second):
    yield part("read_file", '{"path":', **first)
    yield part(None, '"x.txt"}', **later_first)
    yield part("read_file", '{"path":', **second)
    yield part(None, '"y.txt"}', **later_second)


@pytest.mark.parametrize(
    "events",
    [
        two_reads({"id": "a"}, {"id": "b"}, {}, {}),
        two_reads({"id": "a", "index": 0}, {"id": "b", "index": 0}, {"index": 0}, {"index": 0}),
        two_reads({"index": 0}, {"index": 1}, {"index": 0}, {"index": 1}),
        two_reads({}, {}, {}, {}),
        two_reads({"id": "a", "index": 0}, {"id": "a", "index": 1}, {"index": 0, "id": ""}, {"index": 1, "id": "a"}),
        two_reads({"id": "a", "index": 0}, {"id": "b", "index": 1}, {"index": 0, "id": "c"}, {"index": 1, "id": "d"}),
        [
            *(part("read_file", "", index=index) for index in (0, 1)),
            *(part("read_file", '{"path":', index=index) for index in (0, 1)),
            *(part("read_file", f'"{name}.txt"}}', index=index) for index, name in enumerate("xy")),
        ],
        [
            *(part("read_file", "", index=0), part(None, '{"path":"x.txt"}', index=0)),
            *(part("read_file", "", index=0), part(None, '{"path":"y.txt"}', index=0)),
        ],
        [part("read_file", {"path": "x.txt"}, id="null", index=0), part("read_file", {"path": "y.txt"}, id="null")],
        [part("read_file", f'{{"path":"{name}.txt"}}', id=name) for name in "xxyy"],
    ],
    ids=[
        *("no index", "one index", "no ids", "neither", "one id", "an id per piece"),
        *("interleaved, names repeated", "one index, no ids", "arguments as objects", "each said twice"),
    ],
)
async def test_two_calls_stay_two_however_they_are_labelled(talk_to, events):
    talk = talk_to()
    calls = (await talk.say("Go", then=[Raw([*events, *END])])).message.calls
    assert [(made.name, json.loads(made.arguments)["path"]) for made in calls] == [
        ("read_file", "x.txt"),
        ("read_file", "y.txt"),
    ]
    await talk.say()
    assert len(talk.sent.results) == 2


async def test_content_may_change_from_list_to_string(talk_to):
    thinking = chunk(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}], "signature": "s1"}])
    talk = talk_to("mistral")
    events = [thinking, chunk(content=[{"type": "text", "text": "One"}]), chunk(content=" two"), *END]
    message = (await talk.say("Go", then=[Raw(events)])).message
    assert (message.reasoning, message.text) == ("Hmm.", "One two")
    await talk.say("More")
    assert talk.sent.messages[2]["content"][0]["signature"] == "s1"


@pytest.mark.parametrize(("field", "provider"), [("reasoning", {}), ("musing", {"reasoning_field_name": "musing"})])
async def test_reasoning_returns_under_the_name_that_it_came_with(talk_to, field, provider):
    talk = talk_to(strict=False, provider=provider)
    reply = await talk.say("Go", then=[Raw([chunk(**{field: "Hmm."}), chunk(content="Yes."), *END])])
    await talk.say("More")
    assert reply.message.reasoning == "Hmm."
    assert talk.sent.messages[2] == {"role": "assistant", "content": "Yes.", field: "Hmm."}


async def test_a_signature_on_a_call_returns_with_it(talk_to):
    talk, extra = talk_to(strict=False), {"google": {"thought_signature": "abc"}}
    await talk.say("Go", then=[Raw([part("bash", "{}", id="a", extra_content=extra), *END])])
    await talk.say()
    assert talk.sent.messages[2]["tool_calls"][0]["extra_content"] == extra


@pytest.mark.parametrize("then", ["end", "drop", "ping", "hang"])
@pytest.mark.parametrize("answer", [Answer(pieces=["Half", " more"]), Answer(calls=[bash("a"), bash("b")])])
async def test_a_stream_that_stops_short_is_tried_again_and_leaves_nothing(talk_to, dialect, then, answer):
    talk = talk_to(dialect, config={"api_stream_idle_timeout": 0.05 if then in ("ping", "hang") else 30})
    cut = Answer(pieces=answer.pieces, calls=answer.calls, cut_after=1, then=then)
    reply = await talk.say("Go", then=[cut, "Whole."])
    assert (reply.message.text, reply.message.calls, talk.heard.texts) == ("Whole.", (), ["Whole."])
    assert talk.heard.categories == ["stalled" if then in ("ping", "hang") else "dropped"]


async def test_a_dropped_stream_is_paid_for(talk_to, dialect):
    talk, cut = talk_to(dialect), Answer(pieces=["word " * 80, "more"], cut_after=1, then="drop")
    reply = await talk.say("Go", then=[HttpError(503), cut, "Whole."])
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (2 * talk.sent.tokens, 100 + 10)
    assert talk.model.last_usage.output_tokens == 10


async def test_a_server_that_counts_nothing_is_paid_for_all_the_same(talk_to):
    talk = talk_to()
    reply = await talk.say("Go", then=[Raw([chunk(content="word " * 80), *END])])
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (talk.sent.tokens, 100)


async def test_reasoning_between_tags_is_kept_apart_and_goes_back_as_it_came(talk_to):
    talk = talk_to()
    reply = await talk.say("Go", then=[Answer(pieces=["<th", "ink>Hmm.</", "think>\n", "\nYes."])])
    assert (reply.message.reasoning, reply.message.text) == ("Hmm.", "Yes.")
    assert ("".join(talk.heard.thoughts), "".join(talk.heard.texts)) == ("Hmm.", "Yes.")
    await talk.say("More")
    assert talk.sent.answers == ["<think>Hmm.</think>\n\nYes."]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "</th", "<thin", "\n", " ", "a"])), st.integers(1, 9))
def test_only_tags_at_the_start_mark_reasoning_wherever_the_pieces_are_cut(parts, size):
    text, draft = "".join(parts), ChatDraft("reasoning_content")
    for start in range(0, len(text), size):
        draft.take([draft.decoder.decode(json.dumps(chunk(content=text[start : start + size])))])
    message, tagged = draft.reply("origin", ()).message, re.fullmatch(r"(?s)\s*<think>(.*?)(?:</think>\s*(.*))?", text)
    assert (message.reasoning, message.text) == (tagged.groups("") if tagged else ("", text))


async def test_the_end_marker_ends_the_reply_though_the_socket_stays_open(talk_to, dialect):
    talk = talk_to(dialect)
    assert (await talk.say("Go", then=[Answer("Yes.", then="hang")])).message.text == "Yes."
    assert talk.heard.retries == []


async def test_a_finish_reason_is_enough_without_an_end_marker(talk_to, monkeypatch):
    monkeypatch.setattr(stream, "USAGE_WAIT", 0.05)
    reply = await talk_to().say("Go", then=[Raw([chunk("stop", content="Yes.")], then="ping")])
    assert reply.message.text == "Yes."


async def test_a_provider_may_be_declared_to_send_no_finish_reason(talk_to):
    talk = talk_to(provider={"emits_finish_reason": False})
    assert (await talk.say("Go", then=[Raw([chunk(content="Yes.")])])).message.text == "Yes."


async def test_a_local_server_may_take_long_over_its_first_token(talk_to, dialect):
    talk = talk_to(dialect, config={"api_stream_idle_timeout": 0.05})
    await talk.say("Go", then=[Answer("Late.", delay=0.3)])
    assert (talk.heard.texts, talk.heard.retries) == (["Late."], [])


async def test_a_server_that_never_answers_is_given_up(talk_to):
    talk = talk_to(config={"api_timeout": 0.05})
    talk.server.default = Answer("Never.", cut_after=0, then="ping")
    with pytest.raises(ModelError, match="sent nothing new"):
        await talk.say("Go")


async def test_a_server_that_does_not_stream_is_understood(talk_to):
    whole = {"choices": [{"message": {"content": "Whole."}, "finish_reason": "stop"}]}
    step = Raw([json.dumps(whole, indent=1).encode()], content_type="application/json")
    assert (await talk_to().say("Go", then=[step])).message.text == "Whole."


async def test_a_broken_event_is_never_skipped(talk_to):
    talk = talk_to()
    reply = await talk.say("Go", then=[Raw([chunk(content="rm "), '{"choices": [{"del', *END]), "Whole."])
    assert (reply.message.text, talk.heard.categories) == ("Whole.", ["malformed"])


async def test_a_broken_character_costs_only_itself(talk_to):
    events = [b'data: {"choices":[{"delta":{"content":"a\xffb\\ud83d"}}]}\n\n', *END]
    assert (await talk_to().say("Go", then=[Raw(events)])).message.text == "a\ufffdb?"


async def test_a_web_page_is_named_as_a_wrong_address(talk_to):
    with pytest.raises(ModelError, match="Check its api_base"):
        await talk_to().say("Go", then=[HttpError(200, b"<html>Welcome</html>", {"Content-Type": "text/html"})])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text(min_size=1), min_size=1), st.integers(1, 400), st.sampled_from([b"\n", b"\r\n"]), st.booleans())
async def test_where_the_network_cuts_a_stream_makes_no_difference(pieces, size, newline, with_bom):
    events = STREAMS["openai"](Answer(pieces=pieces, usage=(1, 1, 0)), "openai")
    data = b"".join(as_bytes(event) for event in events if event is not PIECE).replace(b"\n", newline)

    async def content():
        yield b"\xef\xbb\xbf" * with_bom + data[:size]
        for start in range(size, len(data), size):
            yield data[start : start + size]

    draft, heard = ChatDraft("reasoning_content"), Heard()
    async with asyncio.timeout(None) as deadline:
        await stream.read_stream(Response(status=200, content=content()), draft, heard, deadline, 60)
    assert "".join(heard.texts) == "".join(pieces)
    assert draft.ended
