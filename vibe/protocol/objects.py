"""Sessions, turns, and what a session runs with."""

from typing import Any, Literal

from msgspec import field

from vibe.protocol.content import Block
from vibe.protocol.effects import Failure
from vibe.protocol.entries import Callback, Entry
from vibe.protocol.wire import FrozenWire, Wire


class Usage(FrozenWire, frozen=True):
    """`input_tokens` includes those read from a cache and those written to one."""

    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


class Status(Wire, omit_defaults=True):
    type: Literal["idle", "running", "blocked", "failed"]
    active_turn_id: str | None = None
    callback_id: str | None = None
    reason: str | None = None
    message: str | None = None


class SessionInfo(Wire):
    """`spawn_entry_id` is set in a subagent: the call that started it. Totals leave subagents out.

    The fields from `bumped_at` on never change. They are there for clients that were written for Mistral Vibe.
    """

    id: str
    cwd: str
    created_at: int
    updated_at: int
    root_session_id: str | None = None
    parent_session_id: str | None = None
    title: str | None = None
    preview: str = ""
    status: Status = field(default_factory=lambda: Status("idle"))
    workspace_roots: list[str] = []
    model: str = ""
    reasoning_effort: str = "off"
    agent: str = ""
    token_usage: Usage = Usage()
    context_usage: Usage = Usage()
    steps: int = 0
    cost: float = 0.0
    spawn_entry_id: str | None = None
    worktree: str | None = None
    bumped_at: None = None
    pinned_at: None = None
    archived_at: None = None
    is_unseen: bool = False
    harness: None = None
    loops: tuple[()] = ()


Limit = Literal["turn_limit", "token_limit", "price_limit", "deadline", "repeat_limit"]


class Turn(Wire):
    """With the stop reason `limit`, `limit` says which one."""

    id: str
    session_id: str
    status: Literal["in_progress", "completed", "failed", "interrupted"]
    started_at: int
    input_entry_id: str | None = None
    completed_at: int | None = None
    error: Failure | None = None
    stop_reason: Literal["limit", "length", "refusal"] | None = None
    limit: Limit | None = None
    queue_item_id: str | None = None


class QueueItem(Wire):
    id: str
    content: list[Block]


class TurnQueue(Wire):
    """An interrupted or failed turn pauses the queue until the next turn starts."""

    items: list[QueueItem] = []
    paused: bool = False
    max_items: int = 100


class Retry(Wire):
    """The failed model call that the turn is waiting to try again."""

    turn_id: str
    category: str
    detail: str
    retry_at: int
    retry_attempt: int


class BackgroundProcess(Wire):
    """A job that still runs."""

    process_id: str
    command: str
    status: Literal["running"] = "running"


class State(Wire):
    """`history` holds the newest entries; `history_before_cursor` pages to the older ones."""

    event_id: int
    session: SessionInfo
    history: list[Entry]
    history_before_cursor: str | None
    turns: list[Turn]
    active_callbacks: list[Callback]
    child_sessions: list[SessionInfo]
    turn_queue: TurnQueue
    is_quiescent: bool
    retrying: Retry | None = None
    background_processes: list[BackgroundProcess] = []
    format: str = "vibe.public-session-state/v1"


class Stats(Wire):
    """Totals of a conversation, without its subagents."""

    steps: int = 0
    session_prompt_tokens: int = 0
    session_completion_tokens: int = 0
    session_cached_tokens: int = 0
    session_cost: float = 0.0
    context_tokens: int = 0


class Named(Wire):
    name: str
    description: str = ""
    display_name: str = ""


class ProfileInfo(Named):
    """`mode` is the built-in profile whose permissions this one has."""

    mode: str = ""


class ModelInfo(Wire):
    alias: str
    name: str
    provider: str
    thinking_levels: list[str]
    supports_images: bool


class Runtime(Wire):
    """`config` has every effective key, with secrets hidden. `skills` are the ones that run as `/name`.

    `mcp.sources` has each server's `name`, `transport` and `status`. There are never any `connectors`.
    """

    config: dict[str, Any]
    active_agent: ProfileInfo
    agents: list[ProfileInfo]
    active_model: str
    thinking: str
    models: list[ModelInfo]
    skills: list[Named]
    tools: list[Named]
    stats: Stats
    context_window: int
    sandbox: str
    issues: list[str]
    hooks_count: int
    bypass_tool_permissions: bool
    mcp: dict[str, list[dict[str, str]]] = {}
    connectors: dict[str, int] = field(default_factory=lambda: {"connected": 0, "total": 0})


class SessionLog(Wire):
    enabled: bool
    session_id: str
    path: str


class ClientToolSpec(Wire):
    """A tool of the client's own, run by `clientTool/call`."""

    name: str
    description: str
    input_schema: dict[str, Any]


class WorktreeChoice(Wire):
    """`existing` works in `cwd`, `create` on `branch`, and `auto` in a new worktree that is named after `prompt`."""

    kind: Literal["existing", "create", "auto"]
    cwd: str | None = None
    branch: str = ""
    prompt: str | None = None


class AgentConfig(Wire, forbid_unknown_fields=True):
    """How a session is set up: the command line's flags, as an object.

    `mcp_servers` holds tables in the form of config.toml's. `time_limit` is in seconds. `state_dir` marks the
    workspace as a throwaway copy: the journal and caches go in that folder, and nothing is recorded for undo.
    An empty worktree name asks for a new one, named after `worktree_topic`. A `WorktreeChoice` sets both.
    """

    cwd: str | None = None
    workspace_roots: list[str] = []
    agent: str | None = None
    model: str | None = None
    base_url: str | None = None
    auto_approve: bool = False
    no_sandbox: bool = False
    allow_hosts: list[str] = []
    allow_env: list[str] = []
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = []
    max_turns: int | None = None
    max_price: float | None = None
    max_session_tokens: int | None = None
    time_limit: float | None = None
    headless: bool = False
    trust_workspace: bool = False
    mcp_servers: list[dict[str, Any]] = []
    tools: list[ClientToolSpec] = []
    instructions: str | None = None
    worktree: str | None = field(default=None, name="worktreeName")
    worktree_topic: str = ""
    worktree_choice: WorktreeChoice | None = field(default=None, name="worktree")
    state_dir: str | None = None

    def __post_init__(self) -> None:
        choice, self.worktree_choice = self.worktree_choice, None
        if choice and choice.kind == "existing":
            self.cwd = choice.cwd or self.cwd
        elif choice:
            self.worktree, self.worktree_topic = choice.branch, choice.prompt or ""
