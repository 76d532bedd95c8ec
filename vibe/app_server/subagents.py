"""Subagents: a conversation of their own, under the parent's limits, gate and hooks."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from vibe.app_server.assembly import assemble, dismantle
from vibe.app_server.session import Session
from vibe.app_server.store import SUBAGENTS, Store, new_info, write_summary
from vibe.app_server.work import answer
from vibe.core.config.settings import Settings
from vibe.core.execution import UNTRUSTED, note_untrusted
from vibe.core.limits import DESCRIPTIONS, LimitReached
from vibe.core.tools.base import ToolError, ToolResult
from vibe.protocol.content import Text
from vibe.protocol.entries import Effect, Message, final_answer
from vibe.protocol.events import ChildUpdated, EntryAdded, Event, Retrying, StatsUpdated
from vibe.protocol.objects import Status


async def delegate(
    session: Session,
    name: str,
    task: str,
    entry_id: str,
    progress: Callable[[str], None] = lambda line: None,
    hooks: bool = True,
) -> ToolResult:
    settings = _settings_of(session, name)
    config = session.settings.config
    # A hook's agent takes no place, as the subagents that hold them all may be waiting for that hook.
    while hooks and _running(session) >= max(min(config.max_concurrent_subagents, config.max_subagents), 1):
        await asyncio.sleep(0.05)
    info = replace(
        new_info(settings.cwd),
        root_session_id=session.conversation.info.root_session_id,
        parent_session_id=session.id,
        spawn_entry_id=entry_id,
        model=settings.model.alias,
        agent=name,
    )
    conversation = Store(session.conversation.journal.folder / SUBAGENTS).create(info)

    def report(status: Status) -> None:
        session.children[info.id] = replace(conversation.info, status=status)
        session.feed.emit(ChildUpdated(session.children[info.id]))

    def relay(event: Event) -> None:
        match event:
            case EntryAdded(entry=Effect(detail=detail)):
                progress(f"{detail.display.verb} {detail.display.message[:200]}\n")
            case StatsUpdated():
                report(Status("running"))
            case Retrying():
                progress(f"Retrying: {event.detail}\n")

    conversation.emit = relay
    agent = assemble(session, settings, conversation, session.host_for(settings), session.policy.narrowed(settings), [])
    if session.tracing:
        session.tracing.watch(agent)
    if not hooks:
        agent.extensions.hooks.bind([])
    ending, stopped = Status("failed"), ""
    try:
        session.conversation.audit("subagent", entry_id=entry_id, session_id=info.id, agent=name)
        report(Status("running"))
        await answer(agent, Message("user", [Text(task)], "turn_start"))
        ending = Status("idle")
    except LimitReached as reached:
        if reached.limit != "repeat_limit":
            raise
        stopped = f"The subagent was stopped. {DESCRIPTIONS[reached.limit]}"
    finally:
        conversation.settle_unfinished()
        conversation.info.status = ending
        write_summary(conversation)
        report(ending)
        await dismantle(agent)
    if UNTRUSTED in conversation.audited:
        note_untrusted(session.agent, f"subagent {name}")
    response = stopped or final_answer(conversation.entries)
    output = {
        "response": response,
        "turnsUsed": conversation.info.steps,
        "completed": not stopped,
        "sessionId": info.id,
    }
    return ToolResult(response, output, untrusted=f"subagent {name}")


def _running(session: Session) -> int:
    return sum(child.status.type == "running" for child in session.children.values())


def _settings_of(session: Session, name: str) -> Settings:
    parent = session.settings
    profiles = {profile.name: profile for profile in parent.profiles() if profile.agent_type == "subagent"}
    if name not in profiles:
        raise ToolError(f"There is no subagent {name!r}. The subagents are: {', '.join(profiles)}.")
    model = None if "active_model" in profiles[name].overrides else parent.options.model or parent.model.alias
    return session.server.settings_for(replace(parent.options, agent=name, model=model))
