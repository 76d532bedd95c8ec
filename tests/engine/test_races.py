"""Whatever happens at the same moment, no message is lost, nothing runs unasked, and the conversation goes on."""

import asyncio
import random
import threading

import pytest

from tests.support.model import Answer, bash, call
from vibe.protocol.content import Text, text_of
from vibe.protocol.entries import Callback, Message
from vibe.protocol.errors import VibeError
from vibe.protocol.events import TurnCompleted, TurnStarted
from vibe.protocol.methods import session as api
from vibe.protocol.methods.turn import INTERRUPT, START_TURN, STEER


def hook(home, kind, command):
    (home / "hooks.toml").write_text(f"[[hooks]]\nname = 'h'\ntype = '{kind}'\ncommand = '''{command}'''\n")


async def test_a_jobs_question_can_be_answered_after_its_turn(session, model, work):
    asked, answered = threading.Event(), asyncio.Event()

    async def slowly(callback):
        asked.set()
        await answered.wait()
        return "deny"

    job = f"curl -s --noproxy '' -x \"$http_proxy\" {model.url}/page; touch done"
    model.play(bash(job, background=True), Answer("Started.", hold=asked))
    talk = await session()
    talk.will_answer(slowly)
    await talk.say()
    assert [process.command for process in (await talk.call(api.READ)).state.background_processes] == [job]
    answered.set()
    await talk.until(lambda: talk.of(Callback)[0].state.status != "open", 20)
    assert talk.of(Callback)[0].state.status == "answered"
    await talk.until((work / "done").exists)


async def test_a_prompt_outlasts_an_interrupt_while_servers_start(session, model):
    slow = {"name": "slow", "transport": "stdio", "command": "sleep", "args": ["60"]}
    talk = await session(mcp_servers=[slow], headless=True)
    await talk.begin("the long request")
    await talk.interrupt()
    await talk.say("go on")
    assert "the long request" in model.requests[-1].text


async def test_no_call_runs_after_the_answer_that_ends_the_turn(session, model):
    model.play([bash("touch a"), call("todo", action="write", todos=[{"content": "more"}])])
    talk = await session(agent="ask")
    talk.will_answer("cancel_turn")
    await talk.say(status="interrupted")
    assert [effect.state.status for effect in talk.effects] == ["failed", "cancelled"]


async def test_a_closing_conversation_starts_no_turn_and_can_be_resumed_at_once(session, model, home):
    hook(home, "session_end", "sleep 0.3")
    talk = await session()
    await talk.say()
    closed, started, resumed = await asyncio.gather(
        talk.call(api.STOP), talk.call(START_TURN, [Text("late")]), talk.call(api.RESUME), return_exceptions=True
    )
    assert closed.closed and started.name == "not_found" and resumed.state.session.id == talk.id
    await talk.say("again")
    assert model.requests[-1].prompts == ["go", "again"]


async def test_one_refused_prompt_does_not_take_the_queue_with_it(session, model, home):
    hook(home, "user_prompt", """if grep -q forbidden; then echo '{"decision": "deny", "reason": "no"}'; fi""")
    model.play(Answer("Working.", hold=(hold := threading.Event())))
    talk = await session()
    await talk.begin("go")
    await talk.until(lambda: model.requests)
    for text in ("forbidden", "welcome"):
        await talk.call(api.ENQUEUE, [api.QueuedMessage([Text(text)])])
    with pytest.raises(VibeError, match="refused"):
        await talk.call(api.STEER_QUEUE)
    hold.set()
    await talk.finish()
    assert model.requests[-1].prompts == ["go", "welcome"]


async def test_two_changes_of_settings_both_hold(session, model, home):
    (home / "config.toml").write_text(model.config(key_variable="SAVED_KEY"))
    (home / ".env").write_text("SAVED_KEY=abc")
    talk = await session()
    await asyncio.gather(talk.call(api.SET_AGENT, "plan"), talk.call(api.SET_MODEL, model="other"))
    now = (await talk.call(api.READ)).state.session
    assert (now.agent, now.model) == ("plan", "other")


async def test_subagents_at_a_limit_ask_once(session, model, configure):
    configure(tables="[limits]\nmax_steps = 1")
    model.play([call("task", task="cats"), call("task", task="dogs")])
    talk = await session()
    open_at_once = []

    async def count(callback):
        await asyncio.sleep(0.2)
        open_at_once.append(len((await talk.call(api.READ)).state.active_callbacks))
        return "approve"

    talk.will_answer(count, count, count)
    await talk.say()
    assert set(open_at_once) == {1}


async def test_a_message_id_that_is_used_twice_loses_nothing(session):
    talk = await session()
    for text in ("one", "two"):
        talk.turn = (await talk.call(START_TURN, [Text(text)], "same")).turn
        await talk.finish()
    assert [message.content[0].text for message in talk.of(Message) if message.role == "user"] == ["one", "two"]


async def test_a_fork_of_a_running_turn_has_nothing_unfinished(session, model):
    model.play(Answer(pieces=["Half ", "a reply"], hold=threading.Event(), hold_after=1))
    talk = await session()
    await talk.begin("go")
    await talk.until(lambda: len(talk.of(Message)) == 2)
    fork = await talk.client.call(api.FORK, api.ForkParams(talk.id))
    assert {entry.generation_status for entry in fork.state.history} == {"completed"}


@pytest.mark.parametrize("model", ["mistral"], indirect=True)
@pytest.mark.parametrize("seed", range(4))
async def test_requests_in_any_overlap_leave_a_conversation_that_works(session, model, seed):
    chance, steered = random.Random(seed), set()
    steps = ["Done.", Answer(pieces=["a ", "b"], pace=0.005), bash("sleep .02"), [call("task", task="look")] * 2]
    model.play(*chance.choices(steps, k=40))
    talk = await session(agent="ask")
    talk.will_answer(*chance.choices(["approve", "deny", "cancel_turn"], k=40))

    async def act(text):
        turn = next((event.turn.id for event in reversed(talk.events) if isinstance(event, TurnStarted)), "")
        prompts = [(START_TURN, [Text(text)]), (api.ENQUEUE, [api.QueuedMessage([Text(text)])])]
        changes = [(api.STEER_QUEUE,), (api.COMPACT,), (api.SHELL, "true"), (api.SET_AGENT, "ask")]
        request = chance.choice([*prompts, *changes, (STEER, turn, [Text(text)]), (INTERRUPT, turn)])
        try:
            await talk.call(*request)
            steered.update([text] if request[0] is STEER else [])
        except VibeError as error:
            assert error.name != "internal_error"

    async with asyncio.TaskGroup() as requests:
        for number in range(60):
            requests.create_task(act(f"message {number}"))
            await asyncio.sleep(chance.choice([0, 0.002, 0.02]))
    async with asyncio.timeout(60):
        while not (await talk.call(api.READ)).state.is_quiescent:
            await asyncio.sleep(0.02)
    assert steered <= {text_of(message.content) for message in talk.of(Message)}
    assert {entry.generation_status for entry in talk.entries.values()} == {"completed"}
    assert not any(event.turn.error for event in talk.events if isinstance(event, TurnCompleted))
