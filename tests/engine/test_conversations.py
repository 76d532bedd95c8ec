"""A conversation is written as it happens, and can always go on."""

import json
import stat
import threading

import pytest

from tests.support.command import wait_until
from tests.support.model import DIALECTS, Answer, Call, bash, call
from vibe.protocol.content import Text
from vibe.protocol.entries import Message
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import session as api
from vibe.protocol.methods.turn import RETRY, STEER
from vibe.protocol.objects import AgentConfig

every_api = pytest.mark.parametrize("model", DIALECTS, indirect=True)
mistral = pytest.mark.parametrize("model", ["mistral"], indirect=True)


def journal_in(home):
    (path,) = home.glob("logs/session/safevibe/*/journal.jsonl")
    return path


def test_what_is_saved_is_for_the_owner_alone(vibe, home):
    vibe("-p", "go")
    for path in (home / "logs").rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_continue_is_by_folder_and_resume_by_the_start_of_an_id(vibe, model, tmp_path):
    first = vibe.entries("-p", "in work")[0]["sessionId"]
    (tmp_path / "other").mkdir()
    vibe("-p", "elsewhere", cwd=tmp_path / "other")
    vibe("-c", "-p", "again")
    assert model.requests[-1].prompts == ["in work", "again"]
    vibe("--resume", first[:8], "-p", "moved", cwd=tmp_path / "other")
    assert "in work" in model.requests[-1].text and f"Working folder: {tmp_path / 'other'}" in model.requests[-1].text


@every_api
@pytest.mark.parametrize("torn", [False, True])
def test_after_a_kill_each_call_has_one_result_and_none_runs_again(vibe, model, work, home, torn):
    model.play([bash("echo 1 >> runs; echo first"), bash("echo 2 >> runs; sleep 90"), bash("echo 3 >> runs")])
    process = vibe.start("-p", "go", "--yolo")
    wait_until(lambda: (work / "runs").exists() and "2" in (work / "runs").read_text())
    process.kill()
    process.wait()
    if torn:
        with journal_in(home).open("ab") as file:
            file.write(b'{"hash":"12","record":{"type":"eff')
    vibe("-c", "-p", "go on", "--yolo")
    first, second, third = model.requests[-1].results
    assert "first" in first and "effects are unknown" in second and "Not run" in third
    assert (work / "runs").read_text() == "1\n2\n"
    vibe("audit", "verify")


@mistral
async def test_a_journal_cut_at_any_record_can_go_on(session, model, home):
    model.play(Answer("Two things.", reasoning="hmm", calls=[call("todo", action="read"), call("nothing")]))
    first = await session()
    await first.say()
    await first.call(api.STOP)
    whole = journal_in(home).read_bytes()
    ends = [index + 1 for index, byte in enumerate(whole) if byte == ord("\n")]
    for cut in (*ends, *(end - 9 for end in ends)):
        journal_in(home).write_bytes(whole[:cut])
        again = await session(resume=first.id)
        await again.say("go on")
        await again.call(api.STOP)
        assert "go on" in model.requests[-1].prompts[-1]


def test_a_second_process_is_turned_away(vibe, model):
    model.play(Answer("late", hold=(release := threading.Event())))
    process = vibe.start("-p", "go")
    wait_until(lambda: model.requests)
    assert "open elsewhere" in vibe("-c", "-p", "me too", status=1).stderr
    release.set()
    assert process.wait(20) == 0
    vibe("audit", "verify")


def test_a_damaged_line_does_not_cost_the_conversation(vibe, model, home):
    vibe("-p", "first")
    lines = journal_in(home).read_bytes().splitlines(keepends=True)
    journal_in(home).write_bytes(b"".join([*lines[:2], b"\0\0\0\n", *lines[2:]]))
    assert "damaged" in vibe("-c", "-p", "second").stderr
    assert model.requests[-1].prompts == ["first", "second"]


def test_a_journal_from_a_newer_release_is_left_alone(vibe, home):
    vibe("-p", "first")
    journal_in(home).write_bytes(newer := journal_in(home).read_bytes().replace(b'"format":1', b'"format":99'))
    assert "newer SafeVibe" in vibe("-c", "-p", "second", status=2).stderr
    assert journal_in(home).read_bytes() == newer


def test_nothing_is_kept_when_logging_is_off(vibe, configure, home):
    configure(tables="[session_logging]\nenabled = false")
    vibe("-p", "go")
    assert not list(home.rglob("journal.jsonl"))


@mistral
async def test_no_order_of_events_upsets_mistral(session, model, work):
    talk = await session(agent="ask")
    model.play(Answer("never", hold=threading.Event()))
    await talk.begin("one")
    await talk.until(lambda: model.requests)
    await talk.interrupt()

    model.play(bash("touch denied"))
    talk.will_answer("cancel_turn")
    await talk.say("two", status="interrupted")

    async def steer_then_approve(callback):
        await talk.call(STEER, talk.turn.id, [Text("steered")])
        return "approve"

    model.play([call("todo", action="read"), bash("touch approved")])
    talk.will_answer(steer_then_approve)
    await talk.say("three")
    await talk.call(api.SET_AGENT, "plan")
    await talk.say("four")
    assert all(word in model.requests[-1].text for word in ("one", "two", "three", "steered", "four", "Profile plan"))
    assert [path.name for path in work.iterdir()] == ["approved"]


@every_api
async def test_cut_off_arguments_write_nothing(session, model, work):
    model.play(Call("write_file", '{"path": "a.txt", "content": "half a str'))
    await (await session()).say()
    assert "smaller parts" in model.requests[1].results[0] and not list(work.iterdir())


@every_api
async def test_the_prefix_outlasts_a_changed_file_a_new_profile_and_a_resume(session, model, work):
    (work / "AGENTS.md").write_text("Use tabs.")
    model.play(call("read_file", path="AGENTS.md"))
    talk = await session(trust_workspace=True)
    await talk.say()
    (work / "AGENTS.md").write_text("Use spaces.")
    (work / "new.txt").touch()
    await talk.call(api.SET_AGENT, "plan")
    await talk.say()
    await talk.call(api.STOP)
    await (await session(resume=talk.id, trust_workspace=True)).say()

    def plain(request):
        return json.dumps(request.messages).replace(', "cache_control": {"type": "ephemeral"}', "")

    for before, after in zip(model.requests, model.requests[1:], strict=False):
        assert (after.system, after.tools) == (before.system, before.tools)
        assert plain(after).startswith(plain(before)[:-1])
    assert model.requests[-1].text.count("Use spaces.") == 1


async def test_queued_prompts_run_in_order_and_wait_after_an_interrupt(session, model):
    talk = await session()
    model.play(Answer("never", hold=threading.Event()))
    await talk.begin("first")
    for text in ("second", "third"):
        await talk.call(api.ENQUEUE, [api.QueuedMessage([Text(text)])])
    await talk.until(lambda: model.requests)
    await talk.interrupt()
    queue = (await talk.call(api.READ)).state.turn_queue
    assert queue.paused and len(queue.items) == 2
    await talk.call(api.STEER_QUEUE)
    await talk.until(lambda: len(model.requests) == 3)
    assert model.requests[2].prompts[-1] == "third" and "second" in model.requests[1].text


def test_turning_logging_off_deletes_nothing_that_was_saved(vibe, home, configure):
    vibe("-p", "go")
    saved = journal_in(home).read_bytes()
    configure(tables="[session_logging]\nenabled = false")
    assert "session_logging" in vibe("-c", "-p", "more", status=1).stderr
    assert journal_in(home).read_bytes() == saved


def test_a_resume_keeps_a_stricter_profile_until_another_is_chosen(vibe, model, work):
    write = call("write_file", path="a", content="")
    model.play("A plan.", write, "Refused.", write)
    vibe("-p", "go", "--agent", "plan")
    assert "profile plan" in vibe("-c", "-p", "more").stderr and not (work / "a").exists()
    vibe("-c", "-p", "do it", "--agent", "contained")
    assert (work / "a").exists()


async def test_a_secret_stays_out_of_titles_argument_names_and_the_summarys_request(session, model, home, environ):
    secret = environ["DEPLOY_TOKEN"] = "q8Zr41LmXw7Kp2Vd90Ty"
    talk = await session()
    titled = api.StartParams(title=f"About {secret}", agent_config=AgentConfig(cwd=talk.opened.state.session.cwd))
    talk.id = (await talk.client.call(api.START, titled)).state.session.id
    model.play(call("read_file", **{secret: 1}))
    await talk.say()
    await talk.call(api.COMPACT, f"mind {secret}")
    assert secret.encode() not in model.requests[-1].body
    assert not any(secret in path.read_text() for path in home.glob("logs/session/safevibe/*/*"))


async def test_deleting_takes_the_whole_id(session, home):
    talk = await session()
    await talk.say()
    await talk.call(api.STOP)
    with pytest.raises(VibeError, match="whole id"):
        await talk.client.call(api.DELETE, api.DELETE.params(talk.id[:1]))
    assert journal_in(home).exists()


async def test_a_failed_turn_can_be_retried(session, model):
    from tests.support.model import HttpError

    talk = await session()
    model.play(HttpError(400, "not today"), "Better.")
    assert "not today" in (await talk.say("go", status="failed")).error.message
    talk.turn = (await talk.call(RETRY)).turn
    assert (await talk.finish()).status == "completed" and model.requests[1].prompts == ["go"]


@pytest.mark.parametrize("inplace", [True, False])
async def test_a_rewind_takes_back_files_and_messages(session, model, work, inplace):
    talk = await session()
    model.play(call("write_file", path="a", content="1"), "ok", call("write_file", path="a", content="2"), "ok")
    await talk.say("first")
    second = await talk.say("second")
    rewound = await talk.call(api.REWIND, second.input_entry_id, restore_files=True, inplace=inplace)
    assert (rewound.message, (work / "a").read_text()) == ("second", "1")
    assert (rewound.state.session.id == talk.id) == inplace
    talk.id = rewound.state.session.id
    await talk.call(api.STOP)
    await (await session(resume=talk.id)).say("third")
    assert model.requests[-1].prompts == ["first", "third"]


async def test_a_fork_goes_its_own_way(session, model):
    talk = await session()
    first = await talk.say("first")
    await talk.say("second")
    fork = await talk.call(api.FORK, after_turn_id=first.id, attach=False)
    await (await session(resume=fork.state.session.id)).say("other")
    assert model.requests[-1].prompts == ["first", "other"] and fork.state.session.parent_session_id == talk.id


async def test_saved_conversations_are_listed_renamed_and_deleted(session, work):
    unused, talk = await session(), await session()
    await talk.say("the  first\nwords")
    await talk.call(api.RENAME, "A title")
    (listed,) = (await unused.client.call(api.LIST, api.ListParams(str(work)))).items
    assert (listed.id, listed.title, listed.preview) == (talk.id, "A title", "the first words")
    with pytest.raises(VibeError, match="open elsewhere"):
        await talk.call(api.DELETE)
    await talk.call(api.STOP)
    await talk.call(api.DELETE)
    assert (await unused.client.call(api.LIST, api.ListParams())).items == []


async def test_history_comes_in_pages(session):
    talk = await session()
    for number in range(3):
        await talk.say(f"prompt {number}")
    newest = await talk.call(api.HISTORY, page=api.Page(limit=4))
    oldest = await talk.call(api.HISTORY, page=api.Page(newest.next_cursor, limit=4))
    assert oldest.items + newest.items == talk.of(Message) and oldest.next_cursor is None


async def test_the_users_own_command_reaches_the_model_redacted(session, model, environ, user_home):
    environ["SERVICE_TOKEN"] = secret = "k3Jd92mfPq7zLx01vB"
    (user_home / "outside").write_text(f"reachable {secret}")
    talk = await session()
    ran = await talk.call(api.SHELL, f"cat {user_home}/outside")
    await talk.say()
    assert ran.entry.state.status == "completed" and len(model.requests) == 1
    assert "reachable" in model.requests[0].text and secret not in model.requests[0].text


@pytest.mark.parametrize(("back_to", "left"), [("steer", ["before"]), ("first", []), ("next", ["after", "before"])])
async def test_a_rewind_to_a_steering_message_keeps_what_its_turn_did_before_it(session, model, work, back_to, left):
    talk = await session(agent="ask")

    async def steer_then_approve(callback):
        await talk.call(STEER, talk.turn.id, [Text("steer")])
        return "approve"

    for name in ("before", "after", None, "later"):
        model.play(call("write_file", path=name, content="1") if name else "Done.")
    talk.will_answer(steer_then_approve, "approve", "approve")
    await talk.say("first")
    await talk.say("next")
    history = await talk.client.whole_history(talk.id)
    target = next(entry for entry in history if isinstance(entry, Message) and entry.content == [Text(back_to)])
    await talk.call(api.REWIND, target.id, restore_files=True, inplace=True)
    assert sorted(path.name for path in work.iterdir()) == left
