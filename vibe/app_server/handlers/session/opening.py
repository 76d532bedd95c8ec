"""Opening and closing conversations."""

import asyncio
from typing import Literal, get_args

from msgspec.structs import asdict, replace

from vibe.app_server.handlers import handles
from vibe.app_server.handlers.turn import checked
from vibe.app_server.saved import saved_folder, saved_sessions
from vibe.app_server.server import Server
from vibe.app_server.session import Session
from vibe.app_server.store import Store, info_of, new_info
from vibe.app_server.views import opened, view_of
from vibe.core.config.profiles import Mode
from vibe.core.config.settings import Settings
from vibe.core.conversation import Conversation
from vibe.core.journal import Journal
from vibe.protocol.entries import Entry
from vibe.protocol.errors import VibeError
from vibe.protocol.events import ContextCleared
from vibe.protocol.methods import SessionParams
from vibe.protocol.methods import session as api
from vibe.protocol.objects import AgentConfig
from vibe.protocol.wire import Empty


@handles(api.START)
async def start(server: Server, params: api.StartParams) -> api.Opened:
    key = params.idempotency_key
    if known := key and next((one for one in server.sessions.values() if one.idempotency_key == key), None):
        return opened(known, params.history_limit)
    settings = await server.settings_to_run(
        replace(params.agent_config, model=params.model or params.agent_config.model)
    )
    session = attach(server, settings, Store.of(settings).create(new_info(settings.cwd)), "startup")
    session.conversation.info.title = session.title_of(params.title or "")
    session.idempotency_key = key
    try:
        if params.reasoning_effort:
            await session.reconfigure(params.reasoning_effort)
        if params.first_turn:
            session.turns.prompt(checked(session, params.first_turn.message))
    except VibeError:
        await session.close()
        raise
    return opened(session, params.history_limit)


@handles(api.RESUME)
async def resume(server: Server, params: api.ResumeParams) -> api.Opened:
    options = params.agent_config
    settings = server.settings_for(options)
    if not settings.config.session_logging.enabled:
        raise VibeError("config_error", "No conversation can be resumed while [session_logging] has enabled = false")
    store, folder = Store.of(settings), saved_folder(settings, params.session_id)
    if running := server.sessions.get(folder.name):
        if not running.closing:
            return opened(running, params.history_limit)
        await running.close()
    kept_profile = None
    if info := info_of(folder):
        options = replace(options, cwd=options.cwd or info.cwd)
        if options.worktree == "":
            options = replace(options, worktree=info.worktree or "")
        if not (options.agent or options.auto_approve) and _is_stricter(info.agent, server.settings_for(options)):
            options = replace(options, agent=(kept_profile := info.agent))
    settings = await server.settings_to_run(options)
    session = attach(server, settings, store.open(folder.name), "resume")
    if kept_profile:
        session.warn(f"This conversation goes on under its profile {kept_profile}. --agent chooses another.")
    if damaged := session.conversation.journal.unreadable:
        session.warn(f"{session.conversation.journal.path}: damaged lines were passed over: {damaged[:10]}")
    return opened(session, params.history_limit)


@handles(api.CONTINUE)
async def continue_latest(server: Server, params: api.OpenParams) -> api.Opened:
    settings = server.settings_for(params.agent_config)
    cwd = settings.cwd
    if params.agent_config.worktree is not None:
        from vibe.app_server.worktrees.visits import working_folder

        cwd = await asyncio.to_thread(working_folder, settings)
    saved = saved_sessions(settings, str(cwd))
    if not saved:
        raise VibeError("not_found", f"There is no conversation to continue in {cwd}")
    options = replace(params.agent_config, cwd=str(settings.cwd))
    return await resume(server, api.ResumeParams(saved[0].id, agent_config=options, history_limit=params.history_limit))


@handles(api.FORK)
async def fork(server: Server, params: api.ForkParams) -> api.Forked:
    source = find_conversation(server, params.source_session_id)
    entries = source.history()
    if params.entry_id or params.after_turn_id:
        wanted = [index for index, entry in enumerate(entries) if _is_wanted(entry, params)]
        if not wanted:
            raise VibeError("not_found", "That entry or turn is not in the history")
        entries = entries[: wanted[-1] + 1]
    running = server.sessions.get(source.info.id)
    settings = await server.settings_to_run(running.settings.options if running else AgentConfig(cwd=source.info.cwd))
    copy = Store.of(settings).copy(source, entries)
    if params.attach:
        return api.Forked(**asdict(opened(attach(server, settings, copy, "fork"))), source_session_id=source.info.id)
    copy.journal.close()
    return api.Forked(**asdict(view_of(copy, api.Page())), source_session_id=source.info.id)


@handles(api.CLEAR)
async def clear(server: Server, params: SessionParams) -> api.Opened:
    old = server.session(params.session_id)
    settings = await server.settings_to_run(old.settings.options)
    await old.close("clear")
    new = attach(server, settings, Store.of(settings).create(new_info(settings.cwd)), "clear")
    view = opened(new)
    old.feed.emit(ContextCleared(old.id, view.state, view.session_log))
    return view


@handles(api.STOP)
async def stop(server: Server, params: api.StopParams) -> api.Stopped:
    await server.session(params.session_id).close()
    return api.Stopped()


@handles(api.DELETE)
async def delete(server: Server, params: SessionParams) -> Empty:
    import shutil

    journal = Journal(Store.of(any_settings(server)).find(params.session_id))
    if journal.folder.name != params.session_id:
        raise VibeError("not_found", "Give the whole id of the conversation to delete")
    journal.lock()
    try:
        shutil.rmtree(journal.folder)
    finally:
        journal.close()
    return Empty()


def attach(
    server: Server,
    settings: Settings,
    conversation: Conversation,
    source: Literal["startup", "resume", "clear", "fork"],
) -> Session:
    try:
        session = Session(server, settings, conversation)
    except BaseException:
        conversation.journal.close()
        raise
    session.agent.source = source
    # Warnings follow the reply that names the session.
    asyncio.get_running_loop().call_soon(session.publish)
    return session


def any_settings(server: Server) -> Settings:
    """For finding saved conversations, which every folder keeps in the same place."""
    running = next(iter(server.sessions.values()), None)
    return running.settings if running else server.settings_for(AgentConfig())


def find_conversation(server: Server, session_id: str) -> Conversation:
    """An open conversation, or a saved one to look at."""
    if session_id in server.sessions:
        return server.sessions[session_id].conversation
    return Conversation.read(Journal(saved_folder(any_settings(server), session_id)))


def _is_stricter(name: str, settings: Settings) -> bool:
    """Than the profile that a new conversation would get."""
    stricter_modes = get_args(Mode)[: get_args(Mode).index(settings.profile.mode)]
    return any(profile.name == name and profile.mode in stricter_modes for profile in settings.profiles())


def _is_wanted(entry: Entry, params: api.ForkParams) -> bool:
    return entry.id == params.entry_id if params.entry_id else entry.turn_id == params.after_turn_id
