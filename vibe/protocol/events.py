"""Notifications from the server."""

from typing import ClassVar

from msgspec import field

from vibe.protocol.effects import Failure
from vibe.protocol.entries import Entry
from vibe.protocol.objects import Runtime, SessionInfo, SessionLog, State, Stats, Turn, TurnQueue
from vibe.protocol.patch import Operation
from vibe.protocol.wire import Wire


class Event(Wire, kw_only=True):
    method: ClassVar[str]
    session_id: str = ""


class NumberedEvent(Event, kw_only=True):
    """`event_id` counts from 1 in each session, so a client can see a gap and fill it with `events/read`."""

    event_id: int = 0
    emitted_at: int = 0


class TurnStarted(NumberedEvent):
    """A turn began."""

    method = "turn/started"
    turn: Turn


class TurnCompleted(NumberedEvent):
    """A turn finished, failed or was interrupted."""

    method = "turn/completed"
    turn: Turn


class EntryAdded(NumberedEvent):
    """The history has a new entry."""

    method = "history/entryAdded"
    turn_id: str | None
    entry: Entry


class EntryUpdated(NumberedEvent):
    """An entry in progress changed."""

    method = "history/entryUpdated"
    turn_id: str | None
    entry_id: str
    patch: list[Operation]


class SessionUpdated(NumberedEvent):
    """The session object changed."""

    method = "session/updated"
    patch: list[Operation]


class StatsUpdated(NumberedEvent):
    """A model call was counted."""

    method = "session/statsUpdated"
    stats: Stats
    context_window: int


class Snapshot(NumberedEvent):
    """The history was rewound. Replace what you hold with `state`."""

    method = "session/snapshot"
    state: State


class Compacted(NumberedEvent):
    """`session/compact` summarised the conversation. The session keeps its id."""

    method = "session/compacted"
    old_session_id: str
    state: State
    session_log: SessionLog


class ContextCleared(NumberedEvent):
    """A new session took this one's place."""

    method = "session/contextCleared"
    old_session_id: str
    state: State
    session_log: SessionLog


class QueueUpdated(NumberedEvent):
    """The prompts that wait for a turn changed."""

    method = "turn/queueUpdated"
    queue: TurnQueue


class ChildUpdated(NumberedEvent):
    """A subagent started, took a step or ended."""

    method = "session/childSessionUpdated"
    child_session: SessionInfo


class RuntimeUpdated(Event):
    """The profile, model, tools or configuration changed."""

    method = "runtime/updated"
    runtime: Runtime


class Retrying(Event):
    """A model call failed and is tried again at `retry_at`. `detail` holds the server's own words."""

    method = "turn/retrying"
    category: str
    detail: str
    attempt: int
    retry_at: int


class Waiting(Event):
    """What the session now waits for, other than a running call: "the model", "a hook", "compaction"."""

    method = "turn/waiting"
    subject: str


class Warned(Event):
    """Something the person should know that is no part of the history."""

    method = "warning"
    told: Failure = field(name="warning")

    @property
    def warning(self) -> str:
        return self.told.message


EVENTS: dict[str, type[Event]] = {
    event.method: event
    for event in (*NumberedEvent.__subclasses__(), *Event.__subclasses__())
    if event is not NumberedEvent
}
