"""A tool call: what was asked for, and what became of it."""

from typing import Any, Literal

from vibe.protocol.content import Image
from vibe.protocol.wire import Wire

EffectKind = Literal[
    "shell",
    "file_read",
    "file_write",
    "file_edit",
    "file_search",
    "todo",
    "user_question",
    "web_search",
    "web_fetch",
    "skill",
    "subagent",
    "process",
    "tool",
]
ApprovalSource = Literal["config", "user", "grant", "sandbox", "hook", "bypass", "never"]


class Failure(Wire):
    message: str
    code: str
    details: Any = None


class ToolCall(Wire):
    """A call as the model made it. `arguments` is JSON text."""

    id: str
    name: str
    arguments: str


class Display(Wire):
    """One line about a call: `verb` while it runs and `settled_verb` afterwards, followed by `message`."""

    summary: str
    verb: str
    settled_verb: str
    message: str
    status_text: str = ""
    settled_message: None = None
    content: None = None
    suffix: str = ""

    def __post_init__(self) -> None:
        self.status_text = self.status_text or self.verb


class SettledDisplay(Wire):
    """The same line once the call has its result, with the start of its message."""

    success: bool
    verb: str
    message: str
    warnings: tuple[()] = ()
    approval_note: None = None
    suffix: str = ""


class EffectDetail(Wire):
    tool_name: str
    kind: EffectKind
    input: Any
    display: Display


class EffectState(Wire, omit_defaults=True):
    """`output` is for display and its shape follows the kind.

    The model reads `output_text`, then `notes` from hooks, then the `instructions` of a folder that the call reached.
    `untrusted` names the outside source of the text, which the model is then told to take as data.
    """

    status: Literal["pending", "running", "blocked", "completed", "failed", "cancelled", "skipped"]
    output: Any = None
    output_text: str = ""
    images: list[Image] = []
    notes: list[str] = []
    instructions: str = ""
    untrusted: str | None = None
    error: Failure | None = None
    reason: str | None = None
    callback_id: str | None = None
    duration_ms: float | None = None
    decision: Literal["execute", "skip"] | None = None
    approval_type: Literal["always", "ask", "never"] | None = None
    approval_source: ApprovalSource | None = None
    display: SettledDisplay | None = None

    @property
    def settled(self) -> bool:
        return self.status not in ("pending", "running", "blocked")


class Todo(Wire):
    """An item of `output.todos`, in an effect of kind `todo`."""

    id: str
    content: str
    status: Literal["pending", "in_progress", "completed", "cancelled"] = "pending"
    priority: Literal["low", "medium", "high"] = "medium"
