"""Opening, reading and changing conversations."""

from typing import Annotated, Literal

from msgspec import Meta, field

from vibe.protocol.content import Block
from vibe.protocol.entries import Effect, Entry
from vibe.protocol.methods import Method, Params, SessionParams
from vibe.protocol.objects import AgentConfig, Runtime, SessionInfo, SessionLog, State
from vibe.protocol.wire import Empty, Wire

Count = Annotated[int, Meta(ge=0)]
PageSize = Annotated[int, Meta(ge=1, le=500)]


class OpenParams(Params, kw_only=True):
    agent_config: AgentConfig = field(default_factory=AgentConfig)
    history_limit: Count = 200


class FirstTurn(Params):
    message: list[Block]


class StartParams(OpenParams):
    title: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    first_turn: FirstTurn | None = None
    idempotency_key: str | None = None


class ResumeParams(OpenParams):
    session_id: str


class ForkParams(Params):
    source_session_id: str
    entry_id: str | None = None
    after_turn_id: str | None = None
    attach: bool = True


class Opened(Wire):
    state: State
    last_event_id: int
    session_log: SessionLog


class Reading(Opened):
    """No lease is ever held: opening a conversation that is open elsewhere fails with `conflict`."""

    lease_holder: None = None


class Forked(Opened):
    source_session_id: str


START = Method("session/start", StartParams, Opened, "Start a conversation.")
RESUME = Method("session/resume", ResumeParams, Opened, "Open a saved conversation by its id or a prefix of it.")
CONTINUE = Method("session/continue", OpenParams, Opened, "Open the latest conversation of the working folder.")
FORK = Method("session/fork", ForkParams, Forked, "Copy a conversation, whole or up to an entry or a turn.")
CLEAR = Method("session/history/clear", SessionParams, Opened, "Close a conversation and start another in its place.")


class Page(Params):
    cursor: str | None = None
    limit: PageSize = 200
    direction: Literal["backward", "forward"] = "backward"


class ReadParams(SessionParams):
    history: Page | None = None
    turns: Page | None = None


class HistoryParams(SessionParams):
    turn_id: str | None = None
    page: Page = field(default_factory=Page)


class HistoryPage(Wire):
    """Oldest first. `next_cursor` goes on in the direction asked for, `previous_cursor` in the other."""

    items: list[Entry]
    next_cursor: str | None
    previous_cursor: str | None


class ListParams(Params):
    cwd: str | None = None
    cursor: str | None = None
    limit: PageSize = 50
    include_archived: bool = False


class SessionPage(Wire):
    items: list[SessionInfo]
    next_cursor: str | None
    previous_cursor: str | None
    continue_session_id: str | None


READ = Method("session/read", ReadParams, Reading, "Read a conversation's state, open or saved.")
HISTORY = Method("session/history/list", HistoryParams, HistoryPage, "Read a page of history.")
LIST = Method("session/list", ListParams, SessionPage, "List saved conversations, newest first.")


class CompactParams(SessionParams):
    extra_instructions: str | None = None


class CompactResult(Opened):
    summary: str


class RewindParams(SessionParams):
    """Goes back to just before a user message. Unless `inplace`, the conversation goes on in a fork."""

    entry_id: str
    restore_files: bool = False
    restore_conversation: bool = True
    inplace: bool = False


class Rewound(Opened):
    message: str
    restored_paths: list[str]
    restore_errors: list[str]


class RenameParams(SessionParams):
    title: str


class Renamed(Wire):
    title: str
    updated_at: int
    last_event_id: int


class AgentParams(SessionParams):
    agent_name: str


class SettingsParams(SessionParams):
    model: str | None = None
    thinking: str | None = None


class Reconfigured(Wire):
    runtime: Runtime
    status: Literal["applied"] = "applied"


class StopParams(SessionParams):
    reason: str | None = None


class Stopped(Wire):
    closed: bool = True


COMPACT = Method("session/compact", CompactParams, CompactResult, "Summarise the conversation so far.")
REWIND = Method("session/rewind", RewindParams, Rewound, "Take files, the conversation or both back to a message.")
RENAME = Method("session/rename", RenameParams, Renamed, "Set the title.")
SET_AGENT = Method("session/agent/update", AgentParams, Reconfigured, "Switch profile.")
SET_MODEL = Method("session/settings/update", SettingsParams, Reconfigured, "Switch model or thinking level.")
STOP = Method("session/stop", StopParams, Stopped, "End the turn and every process, and close the conversation.")
DELETE = Method("session/delete", SessionParams, Empty, "Delete a saved conversation, by its whole id.")


class QueuedMessage(Params):
    content: list[Block]
    role: Literal["user"] = "user"


class EnqueueParams(SessionParams):
    entries: list[QueuedMessage]


class Enqueued(Wire):
    queue_item_id: str


class QueueItemParams(SessionParams):
    queue_item_id: str


ENQUEUE = Method("session/turn/enqueue", EnqueueParams, Enqueued, "Start a turn now, or after the running one.")
DEQUEUE = Method("session/turn/queue/remove", QueueItemParams, Empty, "Drop a queued prompt.")
STEER_QUEUE = Method(
    "session/turn/queue/steer", SessionParams, Empty, "Put the queue into the running turn, or resume it when idle."
)


class ShellParams(SessionParams):
    command: str


class ShellResult(Wire):
    entry: Effect


class ContextPart(Wire):
    label: str
    tokens: int


class ContextReport(Wire):
    parts: list[ContextPart]
    context_window: int


SHELL = Method(
    "session/shellCommand",
    ShellParams,
    ShellResult,
    "Run the user's own command, unconfined, as a turn without the model, who reads its redacted output later.",
)
CONTEXT = Method("session/context/read", SessionParams, ContextReport, "Estimate the parts of the next request.")
