"""Changing an open conversation."""

from msgspec.structs import asdict, replace

from vibe.app_server.assembly import recall
from vibe.app_server.handlers import handles
from vibe.app_server.handlers.session.opening import attach
from vibe.app_server.handlers.turn import checked, steer_with
from vibe.app_server.server import Server
from vibe.app_server.session import Session
from vibe.app_server.store import Store, write_summary
from vibe.app_server.turns import Work
from vibe.app_server.views import opened, runtime_of
from vibe.app_server.work import begin
from vibe.core.journal import Described, Rewind
from vibe.protocol.content import text_of
from vibe.protocol.entries import Effect, Entry, Message
from vibe.protocol.errors import VibeError
from vibe.protocol.events import Compacted, Snapshot
from vibe.protocol.methods import SessionParams
from vibe.protocol.methods import session as api
from vibe.protocol.objects import Turn
from vibe.protocol.wire import Empty, now_ms


@handles(api.RENAME)
async def rename(server: Server, params: api.RenameParams) -> api.Renamed:
    session = server.session(params.session_id)
    if not (title := session.title_of(params.title)):
        raise VibeError("invalid_params", "The title is empty")
    session.conversation.record(Described(replace(session.conversation.info, title=title, updated_at=now_ms())))
    write_summary(session.conversation)
    session.publish()
    return api.Renamed(title, session.conversation.info.updated_at, session.feed.last_id)


@handles(api.SET_AGENT)
async def set_agent(server: Server, params: api.AgentParams) -> api.Reconfigured:
    session = server.session(params.session_id)
    # Choosing a profile ends --auto-approve, or `plan` would be a name and no more.
    await session.reconfigure(agent=params.agent_name, auto_approve=False)
    return api.Reconfigured(await runtime_of(session))


@handles(api.SET_MODEL)
async def set_model(server: Server, params: api.SettingsParams) -> api.Reconfigured:
    session = server.session(params.session_id)
    options: dict[str, object] = {}
    if params.model and params.model != session.settings.model.alias:
        configured = params.model in session.settings.config.models
        options = {"model": params.model, "base_url": None if configured else session.settings.options.base_url}
    await session.reconfigure(params.thinking, **options)
    return api.Reconfigured(await runtime_of(session))


@handles(api.ENQUEUE)
async def enqueue(server: Server, params: api.EnqueueParams) -> api.Enqueued:
    session = server.session(params.session_id)
    content = checked(session, [block for entry in params.entries for block in entry.content])
    return api.Enqueued(session.turns.enqueue(content).id)


@handles(api.DEQUEUE)
async def dequeue(server: Server, params: api.QueueItemParams) -> Empty:
    server.session(params.session_id).turns.dequeue(params.queue_item_id)
    return Empty()


@handles(api.STEER_QUEUE)
async def steer_queue(server: Server, params: SessionParams) -> Empty:
    session = server.session(params.session_id)
    if not session.turns.active:
        session.turns.start_next()
        return Empty()
    await steer_with(session, *[session.turns.dequeue(item.id).content for item in session.turns.queue.items])
    return Empty()


@handles(api.COMPACT)
async def compact(server: Server, params: api.CompactParams) -> api.CompactResult:
    from vibe.core.compaction import compact

    session, summary = server.session(params.session_id), ""

    async def work() -> None:
        nonlocal summary
        await begin(session.agent)
        session.agent.request()
        summary = await compact(session.agent, "manual", params.extra_instructions or "")

    if not session.conversation.info.preview:
        raise VibeError("compaction_failed", "There is nothing to summarise yet")
    if (await _as_turn(session, work)).status == "interrupted":
        raise VibeError("compaction_failed", "The compaction was interrupted")
    view = opened(session)
    session.feed.emit(Compacted(session.id, view.state, view.session_log))
    return api.CompactResult(**asdict(view), summary=summary)


@handles(api.SHELL)
async def shell(server: Server, params: api.ShellParams) -> api.ShellResult:
    from vibe.core.gate import run_users_command

    session = server.session(params.session_id)
    turn = await _as_turn(session, lambda: run_users_command(session.agent, params.command))
    for entry in reversed(session.conversation.entries):
        if isinstance(entry, Effect) and entry.turn_id == turn.id:
            return api.ShellResult(entry)
    raise VibeError("conflict", "The command was interrupted before it began")


def _work_from(target: Message, later: list[Entry]) -> list[str]:
    """Undo's names for what was done from `target` on. A steering message stands for its part of a turn."""
    kept = target.turn_id if target.source == "turn_steer" else None
    parts = [entry.id for entry in later if isinstance(entry, Message) and entry.source == "turn_steer"]
    return [*parts, *dict.fromkeys(entry.turn_id for entry in later if entry.turn_id and entry.turn_id != kept)]


@handles(api.REWIND)
async def rewind(server: Server, params: api.RewindParams) -> api.Rewound:
    session = server.session(params.session_id)
    session.turns.require_idle()
    conversation, entries = session.conversation, session.conversation.history()
    index = next((index for index, entry in enumerate(entries) if entry.id == params.entry_id), None)
    if index is None or not isinstance(target := entries[index], Message) or target.role != "user":
        raise VibeError("not_found", "That is no user message of this conversation")
    restored: list[str] = []
    errors: list[str] = []
    if params.restore_files:
        restored, errors = await session.undo.revert_turns(_work_from(target, entries[index:]))
        conversation.audit("files_rewound", entry_id=target.id, restored=restored, errors=errors)
        session.turns.require_idle()
    if not params.restore_conversation:
        session.agent.tell(*[f"The user put these files back as they were earlier: {restored}"] * bool(restored))
    elif params.inplace:
        conversation.record(Rewind(target.id))
        session.agent.inbox.clear()
        recall(session.agent)
        write_summary(conversation)
        session.feed.emit(Snapshot(opened(session).state))
    else:
        settings = await server.settings_to_run(session.settings.options)
        session.turns.require_idle()
        copy = Store.of(settings).copy(conversation, entries[:index])
        await session.close()
        session = attach(server, settings, copy, "fork")
    typed = target.user_display_content or text_of(target.content)
    return api.Rewound(**asdict(opened(session)), message=typed, restored_paths=restored, restore_errors=errors)


async def _as_turn(session: Session, work: Work) -> Turn:
    """Work that is no prompt still takes the session's one turn, so that Esc stops it and prompts queue behind it."""
    turn_id = session.turns.start(work).id
    await session.turns.finished()
    turn = session.conversation.turns[turn_id]
    if turn.error:
        raise VibeError.named(turn.error.code, turn.error.message)
    return turn
