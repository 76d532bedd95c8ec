"""No history is refused."""

import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import model_rules
from tests.support.model import DIALECTS, Received, bash
from tests.support.model_streams import signature
from tests.support.model_talk import IMAGE, TOOLS, user
from vibe.core.config.schema import ModelConfig, ProviderConfig
from vibe.core.messages import AssistantMessage, Request, ToolMessage
from vibe.core.models.anthropic import AnthropicAdapter
from vibe.core.models.chat import ChatAdapter, MistralAdapter
from vibe.core.models.responses import ResponsesAdapter
from vibe.protocol.effects import ToolCall

ADAPTERS = dict(
    zip(DIALECTS, [ChatAdapter, MistralAdapter, ChatAdapter, AnthropicAdapter, ResponsesAdapter], strict=True)
)
THINKING = {"type": "thinking", "thinking": "Hmm", "signature": signature("Hmm")}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signature("")}
REPLAYS = [
    None,
    ["not ours"],
    {"origin": "openai/m", "field": "reasoning_content"},
    {"origin": "mistral/m", "field": "content"},
    {"origin": "reasoning/m", "field": "content"},
    {"origin": "anthropic/m", "layout": [THINKING, {"type": "text"}, THINKING, {"type": "tool_use"}, THINKING]},
    {"origin": "responses/m", "layout": [REASONING, {"type": "function_call", "id": "fc_1"}, REASONING]},
]

texts = st.sampled_from(["", " \n", "words", 'é"\\\0', "lone \udce9"])
ids = st.sampled_from(["", "a", "abcdefghi", "c00000000", "functions.bash:0", "x" * 70 + "1", "x" * 70 + "2", "é|\n"])
names = st.sampled_from(["bash", "", "no such.tool", "n" * 80])
arguments = st.sampled_from(["{}", '{"a": [1]}', "", '{"a": "cut', "[]", "null", "{} {}", '{"a": "\\ud83d"}'])
calls = st.lists(st.builds(ToolCall, ids, names, arguments), max_size=3).map(tuple)
messages = st.one_of(
    st.lists(texts | st.just(IMAGE), max_size=3).map(lambda blocks: user(*blocks)),
    st.builds(AssistantMessage, texts, texts, calls, st.sampled_from(REPLAYS)),
    st.builds(ToolMessage, ids, names, texts, st.sampled_from([(), (IMAGE,)]), st.booleans()),
)


def adapter_for(dialect, sees=False):
    return ADAPTERS[dialect](
        ProviderConfig(dialect, "http://localhost/v1"), ModelConfig("m", supports_images=sees), "s"
    )


@settings(derandomize=True, deadline=None, max_examples=int(os.environ.get("HISTORY_EXAMPLES", 150)))
@given(st.lists(messages, max_size=12), st.booleans())
def test_every_api_accepts_every_history_however_it_grew(history, sees):
    for dialect in DIALECTS:
        growing = adapter_for(dialect, sees)
        for length in range(len(history) + 1):
            request = Request("Be brief.", history[:length], TOOLS)
            body = growing.body(request)
            model_rules.check(json.loads(body), dialect)
        assert body == adapter_for(dialect, sees).body(request)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_step_encodes_only_what_is_new(dialect, monkeypatch):
    adapter, history, encoded = adapter_for(dialect), [user("Go")], []
    monkeypatch.setattr(adapter, "encode", lambda turn, encode=adapter.encode: encoded.append(turn) or encode(turn))
    for step in range(50):
        adapter.body(Request("", history))
        history += [AssistantMessage(calls=(ToolCall(f"{step}", "bash", "{}"),)), ToolMessage(f"{step}", "bash", "ok")]
    assert len(encoded) == 50


async def test_mistral_gets_its_order_after_interrupts_denials_and_steering(talk_to):
    talk = talk_to("mistral")
    talk.messages += [user("First"), AssistantMessage(reasoning="Interrupted")]
    await talk.say("Second", then=[[bash("a"), bash("b"), bash("c")]])
    talk.messages[-2:] = [user("Steer"), ToolMessage("call00002", "bash", "Denied.", failed=True)]
    await talk.say("The mode is now plan.")
    roles = [message["role"] for message in talk.sent.messages]
    assert roles == ["system", "user", "assistant", "tool", "tool", "tool", "assistant", "user"]
    assert talk.sent.prompts == ["First\n\nSecond", "Steer\n\nThe mode is now plan."]
    assert talk.sent.results[:2] == ['ran {"command": "a"}', "Denied."]
    assert "No result" in talk.sent.results[2]


def test_long_ids_become_distinct_short_ones_that_keep_their_results():
    long_ids = ["call_abcdefg_first", "call_abcdefg_second"]
    history = [user("Go"), AssistantMessage(calls=tuple(ToolCall(id, "bash", f'{{"n":"{id}"}}') for id in long_ids))]
    history += [ToolMessage(id, "bash", id) for id in reversed(long_ids)]
    sent = Received("", {}, adapter_for("mistral").body(Request("", history)))
    model_rules.check(sent.json, "mistral")
    called = {made["id"]: json.loads(made["function"]["arguments"])["n"] for made in sent.messages[1]["tool_calls"]}
    assert called == {result["tool_call_id"]: result["content"] for result in sent.messages[2:]}
    assert sorted(called.values()) == long_ids
