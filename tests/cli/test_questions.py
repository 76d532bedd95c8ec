"""Approvals and the model's questions show everything, and are never answered by accident."""

import asyncio
import threading

from tests.support.model import Answer, bash, call
from vibe.cli.screens.menu import READING_TIME
from vibe.protocol.entries import Callback

TOUCH = bash("touch made")


async def test_an_approval_shows_the_command_and_runs_it_on_yes(ui, model, work):
    model.play(TOUCH)
    async with ui(agent="ask") as app:
        await app.send("go")
        await app.sees("Allow this command?", "$ touch made", "○ Run touch made", "Waiting for your answer")
        await app.choose("Yes, once")
        await app.sees("Done.")
    assert (work / "made").exists()


async def test_a_sentence_that_is_being_typed_answers_nothing_and_survives(ui, model, work):
    hold = threading.Event()
    model.play(Answer(calls=[TOUCH], hold=hold))
    async with ui(agent="ask") as app:
        await app.send("go")
        await app.type("also try ")
        hold.set()
        await app.sees("Allow this command?")
        await asyncio.sleep(READING_TIME)
        await app.type("y 1")
        assert app.draft == "also try y 1"
        await app.press("enter", "enter", "enter")
        await app.type("2 more things")
        assert app.draft == "2 more things"
        assert app.app.question and not (work / "made").exists()
        await app.sees("also try y 1")
        await app.press("tab", "enter")
        await app.until((work / "made").exists)
        assert app.draft == "2 more things"


async def test_always_is_remembered_after_a_restart_until_it_is_revoked(ui, model, work):
    model.play(TOUCH, "Done.", TOUCH, "Done.", TOUCH)
    async with ui(agent="ask") as app:
        await app.send("go")
        await app.choose("Yes, always in this project")
        await app.sees("Done.")
    (work / "made").unlink()
    async with ui(agent="ask") as app:
        await app.ask("go")
        assert (work / "made").exists()
        await app.send("/permissions")
        await app.sees("Kept answers", "touch")
        await app.press("enter")
        await app.choose("Yes")
        await app.sees("Revoked")
        await app.send("again")
        await app.sees("Allow this command?")


async def test_no_can_carry_a_message(ui, model, work):
    model.play(TOUCH)
    async with ui(agent="ask") as app:
        await app.send("go")
        await app.choose("No, and say")
        await app.sees("What should it do instead?")
        await app.ask("use the makefile")
    assert "use the makefile" in model.requests[1].text and not (work / "made").exists()


async def test_escape_at_an_approval_stops_the_turn(ui, model, work):
    model.play(TOUCH)
    async with ui(agent="ask") as app:
        await app.send("go")
        await app.sees("Allow this command?")
        await app.press("escape")
        await app.sees("Stopped")
        await app.loses("Allow this command?")
    assert len(model.requests) == 1 and not (work / "made").exists()


async def test_the_whole_of_a_long_diff_can_be_read(ui, model):
    model.play(call("write_file", path="big.txt", content="".join(f"row {number}.\n" for number in range(60))))
    async with ui(agent="ask") as app:
        await app.send("go")
        await app.sees("big.txt", "+ row 0.", "more below", "1. Yes, once")
        await app.press(*["pagedown"] * 20)
        await app.sees("+ row 59.")


async def test_a_long_reason_cannot_push_the_command_or_the_answers_off_the_screen(ui, model):
    model.play(bash("touch made", outside_sandbox_reason="It is fine.\n" * 300))
    async with ui() as app:
        await app.send("go")
        await app.sees("$ touch made", "outside the sandbox", "1. Yes, once", "No, and say", "contained · ")


async def test_control_characters_in_a_command_are_spelt_out(ui, model):
    model.play(bash("touch a \x1b[8mhidden\x1b[0m\rls"))
    async with ui(agent="ask") as app:
        await app.send("go")
        await app.sees(r"$ touch a \x1b[8mhidden\x1b[0m\rls")


async def test_the_model_can_ask_several_questions(ui, model):
    options = [{"label": "Red"}, {"label": "Green"}, {"label": "Blue"}]
    questions = [
        {"question": "Which colours?", "options": options, "multi_select": True},
        {"question": "And the border?", "options": options},
    ]
    model.play(call("ask_user_question", questions=questions))
    async with ui() as app:
        await app.send("go")
        await app.sees("Which colours?", "[ ] Red")
        await asyncio.sleep(READING_TIME)
        await app.press("1", "space", "3", "space", "enter")
        await app.sees("1. Red")
        await app.choose("Something else")
        await app.sees("Type your answer")
        await app.ask("dotted")
    assert "Red, Blue" in model.requests[1].results[0] and "dotted" in model.requests[1].results[0]


async def test_a_plan_is_handed_over(ui, model):
    model.play(call("exit_plan_mode", plan="1. Rename **the thing**"))
    async with ui(agent="plan") as app:
        await app.send("go")
        await app.sees("1. Rename the thing")
        await app.choose("Yes, carry it out")
        await app.sees("Done.", "contained · ")


async def test_a_small_window_shows_the_command_and_lets_every_answer_be_reached(ui, model):
    model.play(TOUCH)
    async with ui(agent="ask", size=(100, 40)) as app:
        await app.send("go")
        await app.sees("6. No, and say")
        await app.pilot.resize_terminal(40, 12)
        await app.sees("$ touch made", "1. Yes, once", " more", "ask · ")
        await asyncio.sleep(READING_TIME)
        await app.press("up")
        await app.sees("$ touch made", "› 6. No, and say", "ask · ")


async def test_each_of_twenty_options_can_be_seen_and_chosen_by_number(ui, model):
    options = [{"label": f"Colour {number}"} for number in range(1, 21)]
    model.play(call("ask_user_question", questions=[{"question": "Which one?", "options": options}]))
    async with ui() as app:
        await app.send("go")
        await app.sees("1. Colour 1", "contained · ")
        await asyncio.sleep(READING_TIME)
        await app.press("up", "up")
        await app.sees("› 20. Colour 20")
        await app.press("1", "2", "enter")
        await app.sees("Done.")
    assert "Answer: Colour 12" in model.requests[1].results[0]


async def test_escape_refuses_a_question_that_comes_between_turns(ui, model):
    model.play(TOUCH)
    async with ui(agent="ask") as app:
        await app.send("go")
        await app.choose("Yes, once")
        await app.sees("Done.")
        await app.idle()
        asked = next(entry for entry in app.app.chat.history.values() if isinstance(entry, Callback))
        answering = asyncio.create_task(app.app.chat.answer(asked))
        await app.sees("Allow this command?")
        await app.press("escape")
        assert (await answering).decision.type == "deny"
