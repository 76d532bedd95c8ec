"""The vendors' own SDKs read our scripted streams and accept our requests, so neither can drift."""

import functools
import typing

import pydantic
import pytest

from tests.support.model import Answer, ScriptedModel, bash
from tests.support.model_talk import IMAGE
from vibe.core.messages import ToolMessage

ANSWER = Answer(pieces=["One", " two"], calls=[bash("ls"), bash("pwd")], reasoning="Hmm.", usage=(90, 7, 50))
PROMPT = [{"role": "user", "content": "Go"}]


@pytest.fixture
def server(dialect):
    with ScriptedModel(dialect, strict=False) as server:
        server.play(ANSWER)
        yield server


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def openai_client(server):
    import openai

    return openai.OpenAI(base_url=server.url, api_key="none", _strict_response_validation=True)


@pytest.mark.parametrize("dialect", ["openai"])
def test_openai_reads_our_chat_stream(server):
    with openai_client(server).chat.completions.stream(model="m", messages=PROMPT) as stream:
        final = stream.get_final_completion()
    message = final.choices[0].message
    assert (message.content, final.usage.prompt_tokens_details.cached_tokens) == ("One two", 50)
    assert [made.function.arguments for made in message.tool_calls] == [made.arguments for made in ANSWER.calls]


@pytest.mark.parametrize("dialect", ["responses"])
def test_openai_reads_our_responses_stream(server):
    with openai_client(server).responses.stream(model="m", input=PROMPT) as stream:
        final = stream.get_final_response()
    assert [item.type for item in final.output] == ["reasoning", "message", "function_call", "function_call"]
    assert (final.output_text, final.usage.input_tokens) == ("One two", 90)


@pytest.mark.parametrize("dialect", ["anthropic"])
def test_anthropic_reads_our_stream(server):
    import anthropic

    client = anthropic.Anthropic(
        base_url=server.url.removesuffix("/v1"), api_key="none", _strict_response_validation=True
    )
    with client.messages.stream(model="m", messages=PROMPT, max_tokens=9) as stream:
        final = stream.get_final_message()
    thinking, text, *calls = final.content
    assert (thinking.thinking, text.text, final.usage.input_tokens) == ("Hmm.", "One two", 40)
    assert [made.input for made in calls] == [{"command": "ls"}, {"command": "pwd"}]


@pytest.mark.parametrize("dialect", ["mistral"])
def test_mistral_reads_our_stream(server):
    from mistralai.client import Mistral

    client = Mistral(server_url=server.url.removesuffix("/v1"), api_key="none")
    deltas = [event.data.choices[0].delta for event in client.chat.stream(model="m", messages=PROMPT)]
    assert "".join(d.content[0].thinking[0].text for d in deltas if isinstance(d.content, list)) == "Hmm."
    assert "".join(d.content for d in deltas if isinstance(d.content, str)) == "One two"
    assert [d.tool_calls[0].function.arguments for d in deltas if d.tool_calls] == [c.arguments for c in ANSWER.calls]


@functools.cache
def request_type(dialect):
    if dialect == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params
    elif dialect == "responses":
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Params
    elif dialect == "openai":
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Params
    else:
        from mistralai.client.models import ChatCompletionStreamRequest as Params
    return pydantic.TypeAdapter(Params)


def unknown_keys(sent, understood):
    """Validation drops the keys that it does not know. It checks an iterable only as that is read."""
    if isinstance(sent, dict):
        known = dict(understood)
        return {key for key in sent if key not in known}.union(
            *(unknown_keys(sent[key], known[key]) for key in sent if key in known)
        )
    if isinstance(sent, list) and isinstance(understood, typing.Iterable):
        return set().union(*(unknown_keys(*pair) for pair in zip(sent, understood, strict=True)))
    return set()


@pytest.mark.parametrize("thinking", ["off", "high"])
@pytest.mark.parametrize("dialect", ["openai", "mistral", "anthropic", "responses"])
async def test_our_requests_fit_the_vendors_types(talk_to, dialect, thinking):
    talk = talk_to(dialect, thinking=thinking, supports_images=True, max_output_tokens=5000)
    await talk.say("Look", IMAGE, then=[ANSWER])
    talk.messages[-1] = ToolMessage("call00002", "bash", "Failed.", (IMAGE,), failed=True)
    await talk.say("More")
    await talk.say("And more")
    understood = request_type(dialect).validate_python(talk.sent.json)
    # Compatible servers added that key to OpenAI's format, and only one that sent it gets it back.
    assert unknown_keys(talk.sent.json, understood) == ({"reasoning_content"} if dialect == "openai" else set())
