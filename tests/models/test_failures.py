"""What is tried again, what is worked around, and what stops with the server's own words."""

import asyncio
import time
from email.utils import formatdate

import pytest

from tests.support.model import Answer, Call, HttpError, Raw, bash, chunk
from tests.support.model_talk import IMAGE, KEY, Talk, user
from vibe.core.messages import AssistantMessage, ToolMessage
from vibe.core.models.errors import ContextOverflow, ImageRejected, ModelError
from vibe.protocol.effects import ToolCall


async def first_delay(talk, error):
    """The wait that is announced. The reply is then cancelled, as Esc would."""
    task = asyncio.create_task(talk.say("Go", then=[error]))
    while not talk.heard.delays and not task.done():
        await asyncio.sleep(0.005)
    task.cancel()
    await asyncio.wait([task])
    return talk.heard.delays[0]


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 529])
async def test_a_temporary_failure_is_tried_again_with_the_servers_words(talk_to, dialect, status):
    talk = talk_to(dialect)
    assert (await talk.say("Go", then=[HttpError(status, "Busy just now"), "Yes."])).message.text == "Yes."
    assert talk.heard.retries[0][1] == f"{dialect} answered {status}: Busy just now"


@pytest.mark.parametrize(
    ("dialect", "event"),
    [
        ("openai", {"error": {"message": "Overloaded", "code": 503}}),
        ("openai", chunk("error") | {"error": {"message": "Overloaded"}}),
        ("mistral", {"object": "error", "message": "Overloaded"}),
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
        ("responses", {"type": "error", "code": "server_error", "message": "Overloaded"}),
        ("responses", {"type": "response.failed", "response": {"error": {"message": "Overloaded"}}}),
    ],
)
async def test_an_error_inside_a_stream_is_tried_again(talk_to, dialect, event):
    talk = talk_to(dialect)
    await talk.say("Go", then=[Raw([event])])
    assert talk.heard.retries == [("server_error", f"{dialect} failed: Overloaded")]


async def test_the_wait_is_the_one_that_the_server_asks_for(talk_to):
    assert await first_delay(talk_to(), HttpError(429, headers={"Retry-After": "3"})) == 3
    assert await first_delay(talk_to(), HttpError(503, headers={"retry-after-ms": "1500"})) == 1.5
    assert await first_delay(talk_to(), HttpError(429, "Please try again in 1m2.5s.")) == 62.5
    date = formatdate(time.time() + 100, usegmt=True)
    assert 70 < await first_delay(talk_to(), HttpError(429, headers={"Retry-After": date})) <= 100
    assert await first_delay(talk_to(), HttpError(429, headers={"Retry-After": "nan"})) < 1


@pytest.mark.parametrize(
    ("error", "told"),
    [
        (HttpError(429, "Slow down.", {"Retry-After": "864000"}), r"Slow down. It can be tried again on \d{4}-"),
        (HttpError(429, "Your monthly quota is spent. It resets on 1 March."), "resets on 1 March"),
        (HttpError(429, {"error": {"message": "See your plan.", "code": "insufficient_quota"}}), "See your plan"),
        (HttpError(400, "Your credit balance is too low"), "credit balance"),
        (HttpError(401, f"Incorrect key: {KEY}"), r"Incorrect key: \[key\].*Check SCRIPTED_KEY"),
        (HttpError(500, "model requires more system memory (19.1 GiB) than is available"), "more system memory"),
        (HttpError(404, "No such model"), r"No such model\. Check.*api_base"),
        (HttpError(400, {"error": {"message": "Failed", "metadata": {"raw": '{"error": "Bad name"}'}}}), ": Bad name$"),
        (HttpError(200, {"error": "Unexpected endpoint or method."}), "Unexpected endpoint"),
        (HttpError(400, b"<h1>Bad\x1b[2J</h1>\n<p>request</p>"), r"400: Bad \[2J request$"),
    ],
)
async def test_a_lasting_failure_stops_at_once_and_the_next_prompt_works(talk_to, dialect, error, told):
    talk = talk_to(dialect)
    with pytest.raises(ModelError, match=told):
        await talk.say("Go", then=[error])
    assert (await talk.say("Again")).message.text == "Done."
    assert talk.heard.retries == []


@pytest.mark.parametrize("code", ["bio_policy", "misalignment_policy_violation", "data_residency_mismatch"])
async def test_a_response_that_fails_for_good_is_not_tried_again(talk_to, code):
    failed = {"type": "response.failed", "response": {"error": {"code": code, "message": "Not here."}}}
    with pytest.raises(ModelError, match="Not here"):
        await talk_to("responses").say("Go", then=[Raw([failed])])


@pytest.mark.parametrize(
    ("status", "words"),
    [(500, "error parsing tool call: raw='context length'"), (400, "Failed to parse tool call arguments as JSON")],
)
async def test_a_call_that_the_server_cannot_parse_is_asked_for_again_a_few_times(talk_to, status, words):
    talk = talk_to()
    with pytest.raises(ModelError, match="tried 3 times"):
        await talk.say("Go", then=[HttpError(status, words)] * 3)


async def test_retries_end_with_their_budget(talk_to):
    talk = talk_to(config={"api_retry_max_elapsed_time": 0.1})
    talk.server.default = HttpError(500, "Broken")
    with pytest.raises(ModelError, match=r"Broken \(tried \d times\)"):
        await talk.say("Go")
    assert sum(talk.heard.delays) <= 0.1


async def test_sessions_of_one_provider_wait_out_a_rate_limit_together(talk_to, tmp_path):
    first, unrelated = talk_to(), talk_to()
    await first_delay(first, HttpError(429, "Slow down", {"Retry-After": "60"}))
    second = Talk(first.server, tmp_path / "second")
    assert await first_delay(second, "Too early") > 30
    assert len(first.server.requests) == 1
    await unrelated.say("Go")
    assert unrelated.heard.retries == []


@pytest.mark.parametrize(
    "broken",
    [
        Answer(reasoning="Only thinking."),
        " \n",
        'read_fileuwz{"path": "x.txt"}',
        'I will look.\nbash ab cd {"command": "ls"}',
        '<tool_call>\n{"name": "bash", "arguments": {"command": "ls"}}\n</tool_call>',
        '```json\n{"name": "bash", "arguments": {"command": "ls"}}\n```',
    ],
)
async def test_a_reply_that_is_neither_answer_nor_call_is_asked_for_again(talk_to, dialect, broken):
    talk = talk_to(dialect)
    reply = await talk.say("Go", then=[broken, "Yes."])
    assert (reply.message.text, reply.message.calls, talk.heard.texts) == ("Yes.", (), ["Yes."])
    assert "Your last reply" in talk.sent.prompts[-1]
    assert (reply.usage.output_tokens, talk.model.last_usage.output_tokens) == (20, 10)


async def test_asking_again_is_bounded_and_paid_for(talk_to):
    talk = talk_to()
    talk.server.default = ""
    with pytest.raises(ModelError, match="no answer") as caught:
        await talk.say("Go")
    assert (len(talk.server.requests), caught.value.usage.output_tokens) == (3, 30)


@pytest.mark.parametrize(
    "text",
    [
        'You could call it so:\n```\nbash {"command": "ls"}\n```',
        'The log says bash {"command": "ls"}',
        'bash {"command": "ls"} would list them.',
        '{"name": "bash", "version": "5.2"}',
        "bash expands ${HOME}",
    ],
)
async def test_an_answer_that_mentions_a_tool_is_an_answer(talk_to, text):
    assert (await talk_to().say("Go", then=[text])).message.text == text


async def test_an_overflow_names_and_lowers_the_window(talk_to, dialect):
    talk = talk_to(dialect, window=1000)
    with pytest.raises(ContextOverflow) as caught:
        await talk.say("word " * 2000)
    assert caught.value.window == (None if dialect == "responses" else 1000)
    assert talk.model.window == (250_000 if dialect == "responses" else 1000)


@pytest.mark.parametrize(
    ("status", "body", "window"),
    [
        (400, {"error": {"message": "exceeds the available context size", "n_ctx": 8192}}, 8192),
        (400, "The model is loaded with context length of only 4096 tokens", 4096),
        (400, "This endpoint's maximum context length is 131,072 tokens.", 131072),
        (400, "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", 200000),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (1048576).", 1048576),
        (400, "Cannot truncate prompt with n_keep (15028) >= n_ctx (7424)", 7424),
        (400, "Input prompt (35247 tokens) is too long and exceeds limit of 1000", 1000),
        (400, "prompt token count of 130000 exceeds the limit of 128000", 128000),
        (400, "Your request exceeded model token limit: 262144 (requested: 270000)", 262144),
        (400, "prompt too long; exceeded max context length by 900 tokens", None),
        (500, "Context size has been exceeded.", None),
        (413, b"<h1>Request Entity Too Large</h1>", None),
        (429, "Request too large on tokens per min (TPM): Limit 30000, Requested 45000.", None),
    ],
)
async def test_overflows_as_other_servers_word_them(talk_to, status, body, window):
    with pytest.raises(ContextOverflow) as caught:
        await talk_to().say("Go", then=[HttpError(status, body)])
    assert caught.value.window == window


@pytest.mark.parametrize("words", ["At least one of the image dimensions exceeds 8000 pixels", "Invalid request"])
async def test_a_refused_image_is_named(talk_to, dialect, words):
    with pytest.raises(ImageRejected):
        await talk_to(dialect, supports_images=True).say("Look", IMAGE, then=[HttpError(400, words)])


async def test_no_image_is_blamed_where_none_was_sent(talk_to):
    with pytest.raises(ModelError) as caught:
        await talk_to().say("Look", IMAGE, then=[HttpError(400, "Bad image")])
    assert not isinstance(caught.value, ImageRejected)


@pytest.mark.parametrize(
    ("dialect", "offence", "words"),
    [
        ("openai", b'"temperature"', "Unsupported value: 'temperature' does not support 0.2"),
        ("openai", b'"stream_options"', "Unknown parameter: stream_options"),
        ("openai", b'"max_tokens"', "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        ("openai", b"80000", "maximum context length is 8192 tokens (50 in the messages, 80000 in the completion)"),
        ("openai", b"80000", "maximum context length is 8192 tokens. However, you requested 80000 output tokens"),
        ("openai", b'"reasoning_effort"', '"llama3.2" does not support thinking'),
        ("anthropic", b'"effort"', "This model does not support the effort parameter."),
        ("responses", b'"include"', "Encrypted content is not supported with this model."),
        ("openai", b'"reasoning_content"', "property 'reasoning_content' is unsupported"),
        ("openai", b'"call_1"', "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9."),
        ("anthropic", b'"adaptive"', "adaptive thinking is not supported on this model"),
        ("anthropic", b"80000", "max_tokens: 80000 > 64000, which is the maximum allowed"),
        ("anthropic", b'"},"messages"', "cache_control: Extra inputs are not permitted"),
        ("anthropic", b'"signature"', "Invalid `signature` in `thinking` block"),
        ("responses", b'"summary":"auto"', "Your organization must be verified to generate reasoning summaries."),
        ("responses", b'"encrypted_content"', "The encrypted content for item rs_1 could not be verified."),
    ],
)
async def test_what_a_server_refuses_is_left_out_from_then_on(talk_to, dialect, offence, words):
    talk = talk_to(dialect, thinking="high")
    await talk.say("Go", then=[Answer(calls=[Call("bash", "{}", "call_1")], reasoning="Hmm.")])
    talk.server.default = lambda request: HttpError(400, words) if offence in request.body else "Yes."
    for _ in range(2):
        assert (await talk.say("More", max_output_tokens=80000)).message.text == "Yes."
    assert talk.heard.categories == ["adjusting"]


async def test_new_thinking_is_still_sent_back_after_old_signatures_were_refused(talk_to):
    talk = talk_to("anthropic", thinking="high")
    await talk.say("Go", then=[Answer("One.", reasoning="Old thought.")])
    await talk.say("More", then=[HttpError(400, "Invalid `signature`"), Answer("Two.", reasoning="New thought.")])
    await talk.say("More")
    assert b"New thought." in talk.sent.body
    assert b"Old thought." not in talk.sent.body


async def test_a_server_that_demands_reasoning_gets_it_for_another_models_calls(talk_to):
    def demanding(request):
        lacking = [m for m in request.messages if m.get("tool_calls") and not m.get("reasoning_content")]
        return HttpError(400, "Missing `reasoning_content` field in the assistant message") if lacking else "Yes."

    talk = talk_to()
    talk.server.default = demanding
    talk.messages = [user("Go"), AssistantMessage(calls=(ToolCall("a", "bash", "{}"),)), ToolMessage("a", "bash", "ok")]
    assert (await talk.say()).message.text == "Yes."


async def test_a_change_that_did_not_help_is_taken_back(talk_to):
    talk = talk_to()
    with pytest.raises(ModelError):
        await talk.say("Go", then=[HttpError(400, "Bad temperature")] * 2)
    await talk.say("Go")
    assert talk.sent.json["temperature"] == 0.2


async def test_a_silently_shortened_prompt_is_noticed_once(talk_to):
    talk = talk_to()
    talk.server.default = Answer(calls=[bash("ls")], usage=(4096,))
    await talk.say("word " * 7200)
    await talk.say()
    assert talk.model.window == 4096
    assert ["OLLAMA_CONTEXT_LENGTH" in warning for warning in talk.heard.warnings] == [True]


@pytest.mark.parametrize("counted", [2050, 3333])
async def test_a_server_that_cuts_deeper_than_its_window_is_asked_for_it(talk_to, counted):
    def load_and_answer(request):
        talk.server.pages["/api/ps"] = {"models": [{"name": "openai", "context_length": 4096}]}
        return Answer("Yes.", usage=(counted,))

    talk = talk_to()
    await talk.say("word " * 7200, then=[load_and_answer])
    assert (talk.model.window, len(talk.heard.warnings)) == (4096, 1)


@pytest.mark.parametrize(("words", "counted"), [(7200, 0), (7200, 10), (7200, 1024), (7200, 4000), (3500, 4096)])
async def test_a_made_up_or_plausible_count_raises_no_alarm(talk_to, words, counted):
    talk = talk_to()
    await talk.say("word " * words, then=[Answer("Yes.", usage=(counted,))])
    assert (talk.model.window, talk.heard.warnings) == (250_000, [])
