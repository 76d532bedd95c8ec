"""A full window never ends a conversation, and never costs it the task."""

import base64

import pytest

from tests.support.model import DIALECTS, Answer, HttpError, call
from vibe.protocol.content import Attachment, Image, ImageSource, Text
from vibe.protocol.entries import Checkpoint
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import session as api

every_api = pytest.mark.parametrize("model", DIALECTS, indirect=True)
SUMMARY = "Task one is done."


def is_summary_request(request):
    return "Use at most" in request.prompts[-1]


def play_around_summaries(model, steps, summary=SUMMARY):
    steps = list(steps)
    model.default = lambda request: summary if is_summary_request(request) else steps.pop(0) if steps else "Done."


def reading(work, number, size=2000):
    (work / f"f{number}").write_text(f"marker{number}.\n" + "some words in a line\n" * (size // 21))
    return call("read_file", path=f"f{number}")


def kinds(talk):
    return [checkpoint.kind for checkpoint in talk.of(Checkpoint)]


@every_api
async def test_old_output_is_masked_before_anything_is_summarised(session, model, configure, work):
    configure(max_context_length=16_000)
    model.window = 16_000
    model.play(*(reading(work, number, 3000) for number in range(20)), call("search_history", text="MARKER0."))
    talk = await session()
    await talk.say()
    assert kinds(talk) == ["mask"] and model.overflows == []
    last = model.requests[-1]
    assert "marker0." not in last.results[0] and "marker19." in last.results[19] and "marker0." in last.results[20]


@every_api
async def test_a_long_turn_is_summarised_twice_and_keeps_unread_results(session, model, configure, work):
    configure(max_context_length=8000)
    model.window = 8000
    steps = [[f"Step {number}. " + "Thinking aloud. " * 60, reading(work, number, 300)] for number in range(40)]
    play_around_summaries(model, [*steps, [reading(work, number, 5000) for number in range(40, 46)]])
    talk = await session()
    await talk.say("the one task")
    assert kinds(talk).count("compaction") >= 2 and model.overflows == []
    last = model.requests[-1]
    assert "the one task" in last.text and all(f"marker{number}." in last.text for number in range(40, 46))


@every_api
async def test_rules_todos_and_the_users_words_survive_a_poor_summary(session, model, work):
    (work / "AGENTS.md").write_text("Never touch vendor/.")
    (work / "lib").mkdir()
    (work / "lib/AGENTS.md").write_text("Keep lib pure.")
    todo = call("todo", action="write", todos=[{"id": "1", "content": "finish task two"}])
    play_around_summaries(model, [[todo, call("write_file", path="lib/a", content="")], "One done.", "On it."])
    talk = await session(trust_workspace=True)
    await talk.say("Do task one.")
    await talk.say("Now do task two,\n  word for word.")
    assert (await talk.call(api.COMPACT, "mind the tests")).summary == SUMMARY
    before, asked = model.requests[-2:]
    assert "mind the tests" in asked.prompts[-1] and (asked.system, asked.tools) == (before.system, before.tools)
    await talk.call(api.STOP)
    await (await session(resume=talk.id, trust_workspace=True)).say("go on")
    kept = ("Never touch vendor/.", "Keep lib pure.", "finish task two", "Do task one.", "task two,\n  word for word.")
    assert all(text in model.requests[-1].text for text in (*kept, SUMMARY)) and "On it." not in model.requests[-1].text


@every_api
@pytest.mark.parametrize("summary", [SUMMARY, HttpError(400, "no summaries here")])
async def test_a_limit_that_only_an_error_reveals_is_met_from_far_over_it(session, model, work, summary):
    steps = [["Reading. " * 300, reading(work, number, 2000)] for number in range(10)]
    play_around_summaries(model, steps, summary)
    talk = await session()
    await talk.say("first task")
    model.window = 8000
    await talk.say("second task")
    assert model.requests[-2].tokens > 3000 and len(model.overflows) <= 2
    assert "second task" in model.requests[-1].text and "first task" in model.requests[-1].text


async def test_an_overflow_that_names_no_limit_is_met_too(session, model, work):
    steps = [reading(work, number, 6000) for number in range(12)]

    def serve(request):
        if request.tokens > 7000:
            return HttpError(400, {"error": {"code": "context_length_exceeded", "message": "Too long."}})
        return SUMMARY if is_summary_request(request) else steps.pop(0) if steps else "Done."

    model.default = serve
    await (await session()).say()
    assert steps == []


async def test_a_message_too_big_for_the_window_fails_alone(session, model):
    model.window = 8000
    play_around_summaries(model, [])
    talk = await session()
    assert "does not fit" in (await talk.say("word " * 20_000, status="failed")).error.message
    await talk.say("something shorter")
    assert "something shorter" in model.requests[-1].text


async def test_the_providers_own_count_triggers_a_summary(session, model, configure):
    configure(auto_compact_threshold=50_000)
    play_around_summaries(model, [Answer("First answer.", usage=(60_000, 10))])
    talk = await session()
    await talk.say("first")
    await talk.say("second")
    await talk.say("third")
    assert kinds(talk) == ["compaction"] and SUMMARY in model.requests[-1].text


async def test_summaries_can_have_their_own_model_and_prompt(session, model, configure, home):
    (home / "prompts").mkdir()
    (home / "prompts/mine.md").write_text("Summarise like a pirate.")
    configure('compaction_prompt_id = "mine"', '[compaction_model]\nname = "cheap"\nprovider = "scripted"')
    talk = await session()
    with pytest.raises(VibeError, match="nothing to summarise"):
        await talk.call(api.COMPACT)
    await talk.say()
    await talk.call(api.COMPACT)
    assert model.requests[-1].json["model"] == "cheap" and "like a pirate" in model.requests[-1].prompts[-1]


@every_api
async def test_a_refused_image_is_not_sent_again(session, model, configure):
    configure(supports_images=True)
    refusal = HttpError(400, "image dimensions exceed the maximum of 8000 pixels")
    model.default = lambda request: refusal if request.images else "Done."
    image = Image(Attachment(ImageSource("inline", data=base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()), "image/png"))
    talk = await session()
    await talk.say([Text("look"), image])
    await talk.say("continue")
    assert kinds(talk) == ["images_removed"] and "An image was here" in model.requests[-1].text
    assert sum(bool(request.images) for request in model.requests) == 1


async def test_a_folders_instructions_outlast_masking(session, model, configure, work):
    configure(max_context_length=16_000)
    (work / "lib").mkdir()
    (work / "lib/AGENTS.md").write_text("Keep lib pure.")
    (work / "lib/a").write_text("old words " * 100)
    model.play(call("read_file", path="lib/a"), *(reading(work, number, 3000) for number in range(20)))
    await (await session(trust_workspace=True)).say()
    assert "Keep lib pure." in model.requests[-1].results[0] and "old words" not in model.requests[-1].results[0]


async def test_an_outage_at_the_moment_of_a_summary_costs_no_history(session, model, configure):
    configure(auto_compact_threshold=10_000)
    model.play(Answer("What I found.", usage=(20_000, 10)), *[HttpError(400, "the account is on hold")] * 2)
    play_around_summaries(model, [])
    talk = await session()
    await talk.say("first")
    await talk.say("second", status="failed")
    assert kinds(talk) == []
    await talk.say("third")
    assert kinds(talk) == ["compaction"] and "What I found." in model.requests[-2].text


async def test_the_context_gauge_counts_only_the_last_attempt(session, model):
    model.play(Answer(reasoning="Hm.", usage=(1000, 10)), Answer("Done.", usage=(1100, 10)))
    talk = await session()
    await talk.say()
    info = (await talk.call(api.READ)).state.session
    assert (info.token_usage.input_tokens, info.context_usage.input_tokens) == (2100, 1100)
