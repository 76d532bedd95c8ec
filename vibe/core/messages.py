"""What a model is sent and what it answers, in no provider's dialect.

Messages are immutable and compare by identity. The same object stands in every request of a conversation, so an
adapter can encode it once.
"""

from typing import Any, Literal

from msgspec import Struct

from vibe.protocol.content import Image, Text
from vibe.protocol.effects import ToolCall
from vibe.protocol.objects import Usage


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class UserMessage(Struct, frozen=True, eq=False, weakref=True):
    content: tuple[Text | Image, ...]


class AssistantMessage(Struct, frozen=True, eq=False, weakref=True):
    """`replay` is JSON that only its adapter understands, such as signed thinking. It is journaled as it is."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    replay: Any = None


class ToolMessage(Struct, frozen=True, eq=False, weakref=True):
    """`lasting` is the part of `text` that instructs, and so outlasts masking."""

    call_id: str
    name: str
    text: str
    images: tuple[Image, ...] = ()
    failed: bool = False
    lasting: str = ""


ModelMessage = UserMessage | AssistantMessage | ToolMessage


class Request(Struct, frozen=True):
    """Any sequence of messages will do: each adapter rebuilds it into one that its provider accepts."""

    system: str
    messages: list[ModelMessage]
    tools: list[ToolSpec] = []
    max_output_tokens: int | None = None


class Reply(Struct, frozen=True):
    """A call's arguments are as the model sent them, so they may not parse."""

    message: AssistantMessage
    finish: Literal["stop", "length", "refusal"]
    usage: Usage
