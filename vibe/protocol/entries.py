"""History entries: the same objects in the engine, the journal, the wire and `--output json`."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import field

from vibe.protocol.callbacks import CallbackDetail, CallbackState
from vibe.protocol.content import Block, text_of
from vibe.protocol.effects import EffectDetail, EffectState, ToolCall
from vibe.protocol.wire import FrozenWire, Wire, new_id, now_ms


class BaseEntry(Wire, kw_only=True):
    """The reasoning, text and calls of one model reply share a `reply_id`."""

    id: str = field(default_factory=lambda: new_id("entry"))
    session_id: str = ""
    turn_id: str | None = None
    input_entry_id: str | None = None
    reply_id: str | None = None
    related_entry_id: str | None = None
    created_at: int = field(default_factory=now_ms)
    updated_at: int = field(default_factory=now_ms)
    generation_status: Literal["in_progress", "completed"] = "completed"


class Outcome(FrozenWire, frozen=True):
    """A discarded entry was cut short by a fault or an interrupt. The model never sees it again."""

    type: Literal["committed", "discarded"]


class Message(BaseEntry, tag="message"):
    """A user message whose source is `harness` is news for the model, which nobody typed.

    `user_display_content` is what was typed, when the model got something longer, such as a skill's text.
    """

    role: Literal["user", "assistant"]
    content: list[Block]
    source: Literal["turn_start", "turn_steer", "harness"] = "harness"
    user_display_content: str | None = None
    outcome: Outcome | None = None


class Reasoning(BaseEntry, tag="reasoning"):
    text: str
    summary: list[str] = []
    outcome: Outcome | None = None


class Effect(BaseEntry, tag="effect"):
    """A tool call. `call` is null for a command that the user ran with `!`."""

    title: str
    detail: EffectDetail
    state: EffectState
    call: ToolCall | None = None


class Callback(BaseEntry, tag="callback"):
    callback_id: str
    title: str
    detail: CallbackDetail
    state: CallbackState


class Checkpoint(BaseEntry, tag="checkpoint"):
    """A point from which the model sees less than the whole history."""

    kind: str
    message: str
    details: dict[str, Any] = {}


class Notice(BaseEntry, tag="notice"):
    """For the person, never the model. `detail.kind` says what it is about."""

    level: Literal["info", "warning", "error"]
    message: str
    detail: dict[str, Any] = {}


Entry = Message | Reasoning | Effect | Callback | Checkpoint | Notice


def final_answer(entries: Iterable[Entry]) -> str:
    """The model's last message, with the parts before it if the output limit cut it in pieces."""
    answer = ""
    for entry in entries:
        if isinstance(entry, Message) and entry.outcome and entry.outcome.type == "committed":
            answer = (answer if entry.related_entry_id else "") + text_of(entry.content)
    return answer
