"""What a client is shown of a session."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from vibe.app_server.outside import servers_of
from vibe.app_server.store import SUBAGENTS, Store
from vibe.core.config.profiles import Profile
from vibe.core.conversation import Conversation
from vibe.protocol.entries import Entry
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.session import Opened, Page
from vibe.protocol.objects import (
    BackgroundProcess,
    ModelInfo,
    Named,
    ProfileInfo,
    Retry,
    Runtime,
    SessionLog,
    State,
    Turn,
    TurnQueue,
)

if TYPE_CHECKING:
    from vibe.app_server.session import Session

T = TypeVar("T", bound=Entry | Turn)

LISTED_TURNS = 200


def page_of(entries: list[T], page: Page) -> tuple[list[T], str | None, str | None]:
    """The items, and the next and the previous cursor. A cursor is the id of the item beside the page."""
    backward = page.direction == "backward"
    edge = len(entries) if backward else -1
    if page.cursor is not None:
        edge = next((index for index, entry in enumerate(entries) if entry.id == page.cursor), -2)
        if edge == -2:
            raise VibeError("stale_cursor", "That entry is not in the history")
    start, end = (max(edge - page.limit, 0), edge) if backward else (edge + 1, edge + 1 + page.limit)
    items = entries[start:end]
    older = items[0].id if items and start else None
    newer = items[-1].id if items and end < len(entries) else None
    return (items, older, newer) if backward else (items, newer, older)


def view_of(conversation: Conversation, page: Page, session: Session | None = None) -> Opened:
    is_in_memory = page.direction == "backward" and page.cursor is None and page.limit < len(conversation.entries)
    history, onward, back = page_of(conversation.entries if is_in_memory else conversation.history(), page)
    saved = Store(conversation.journal.folder / SUBAGENTS).sessions()
    children = {child.id: child for child in reversed(saved)} | (session.children if session else {})
    state = State(
        event_id=session.feed.last_id if session else 0,
        session=conversation.info,
        history=history,
        history_before_cursor=onward if page.direction == "backward" else back,
        turns=list(conversation.turns.values())[-LISTED_TURNS:],
        active_callbacks=list(session.questions.open.values()) if session else [],
        child_sessions=list(children.values()),
        turn_queue=session.turns.queue if session else TurnQueue(),
        is_quiescent=not (session and (session.turns.active or session.agent.builtins.busy)),
    )
    if session:
        state.background_processes = [
            BackgroundProcess(str(job.id), session.redactor.text(job.runs.command))
            for job in session.agent.builtins.jobs.all.values()
            if job.ending is None
        ]
    if session and (turn := session.turns.active) and (wait := session.feed.retrying):
        state.retrying = Retry(turn.id, wait.category, wait.detail, wait.retry_at, wait.attempt)
    return Opened(state, state.event_id, log_of(conversation, session))


def log_of(conversation: Conversation, session: Session | None) -> SessionLog:
    return SessionLog(session is None or session.is_kept, conversation.info.id, str(conversation.journal.folder))


def opened(session: Session, history_limit: int = 200) -> Opened:
    return view_of(session.conversation, Page(limit=history_limit), session)


async def runtime_of(session: Session) -> Runtime:
    settings, agent = session.settings, session.agent
    sources = [
        {"name": server.config.name, "transport": server.config.transport, "status": server.status}
        for server in servers_of(session)
    ]
    return Runtime(
        config=session.redactor.value(settings.public()),
        active_agent=_profile_info(settings.profile),
        agents=[_profile_info(profile) for profile in settings.profiles() if profile.agent_type == "agent"],
        active_model=settings.model.alias,
        thinking=settings.model.thinking,
        models=[
            ModelInfo(alias, model.name, model.provider, list(model.thinking_levels), model.supports_images)
            for alias, model in settings.config.models.items()
        ],
        skills=session.extensions.commands(),
        tools=[Named(name, tool.description) for name, tool in agent.toolbox.enabled().items()],
        sandbox=(await session.sandbox.tier()).name,
        stats=agent.stats(),
        context_window=agent.window,
        issues=[*settings.warnings, *session.extensions.issues],
        hooks_count=session.extensions.hooks.count,
        bypass_tool_permissions=settings.auto_approve,
        mcp={"sources": sources},
    )


def _profile_info(profile: Profile) -> ProfileInfo:
    return ProfileInfo(profile.name, profile.description, profile.display_name, profile.mode)
