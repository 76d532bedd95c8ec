"""What hooks are told and what they answer, in no dialect."""

from typing import Any, Literal

from msgspec import Struct

from vibe.core.tools.base import Tool


class SessionStart(Struct):
    """Before the first request of a run, and after a compaction. In a subagent it is the subagent's start."""

    source: Literal["startup", "resume", "clear", "compact", "fork"]


class SessionEnd(Struct):
    reason: Literal["clear", "resume", "prompt_input_exit", "other"] = "other"


class Prompt(Struct):
    """What a person typed, before it is recorded. A deny or a halt drops it."""

    text: str


class Expansion(Struct):
    """A typed `/name` is about to become a skill's text."""

    name: str
    arguments: str
    text: str


class ToolEvent(Struct):
    """`call_id` is never used twice. `arguments` is the object that the model sent, or a hook's rewrite of it."""

    call_id: str
    tool: Tool[Any]
    arguments: dict[str, Any]


class BeforeTool(ToolEvent):
    """After validation and before the policy."""


class PermissionRequest(ToolEvent):
    """The policy is about to ask a person. A deny spares the question."""


class AfterTool(ToolEvent):
    """Only for a call that ran. If it `failed`, `text` is the error."""

    text: str
    output: Any = None
    failed: bool = False
    duration_ms: float = 0


class TurnEnd(Struct):
    """The model answered without a call. On a deny the turn goes on, and the model reads the reason."""

    answer: str


class BeforeCompaction(Struct):
    """A deny skips the compaction."""

    trigger: Literal["manual", "auto"]
    instructions: str = ""


class AfterCompaction(Struct):
    trigger: Literal["manual", "auto"]
    summary: str


class Notification(Struct):
    kind: Literal["permission_prompt", "elicitation_dialog"]
    message: str


Event = (
    SessionStart
    | SessionEnd
    | Prompt
    | Expansion
    | BeforeTool
    | PermissionRequest
    | AfterTool
    | TurnEnd
    | BeforeCompaction
    | AfterCompaction
    | Notification
)


def subject_of(event: Event, agent: str) -> str:
    """What a hook's matcher is tried on, for an event that is not about a tool. `agent` is set in a subagent."""
    if agent and isinstance(event, SessionStart | TurnEnd):
        return agent
    return "".join(getattr(event, field, "") for field in ("source", "reason", "name", "trigger", "kind"))


Verdict = Literal["proceed", "allow", "ask", "deny", "halt"]


class Outcome(Struct, frozen=True):
    """What all hooks of one event came to.

    `allow` spares a question about confined work, and never widens the sandbox. `ask` must reach a person in every
    mode. `halt` refuses as `deny` does and ends the turn. `arguments` replaces the call's, and must be validated
    again. `output` replaces the result's text. `context` is for the model, whatever the verdict.
    """

    verdict: Verdict = "proceed"
    reason: str = ""
    arguments: dict[str, Any] | None = None
    context: tuple[str, ...] = ()
    output: str | None = None


PROCEED = Outcome()
