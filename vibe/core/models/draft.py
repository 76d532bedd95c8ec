"""A reply while it streams in."""

import os
from collections.abc import Callable, Container
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from vibe.core.messages import AssistantMessage, Reply
from vibe.protocol.effects import ToolCall
from vibe.protocol.objects import Usage


class DraftCall(msgspec.Struct, eq=False):
    id: str = ""
    name: str = ""
    arguments: list[str] = []


class Draft:
    """Each API's subclass fills this in from its own events."""

    decoder: msgspec.json.Decoder[Any]

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.thoughts: list[str] = []
        self.calls: list[DraftCall] = []
        self.replay: dict[str, Any] = {}
        self.usage = Usage()
        self.finish: Literal["stop", "length", "refusal"] | None = None
        self.ended = False
        self.other_progress = 0
        self.works_in_silence = False  # on a part that the server may send only when it is whole

    def take(self, events: list[Any]) -> None:
        raise NotImplementedError

    @property
    def progress(self) -> int:
        """Grows with everything that the model produces, and not with pings."""
        return len(self.texts) + len(self.thoughts) + self.other_progress

    def count(self, read: int | None, written: int | None, details: dict[str, Any]) -> None:
        """`details` say, in OpenAI's words, how much of what was read came from a cache or went to one."""
        read, written = read or 0, written or 0
        cached, stored = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
        self.usage = Usage(read, written, read + written, cached, stored)

    def spent(self, estimate_input: Callable[[], int]) -> Usage:
        """The server's count, filled in where the stream ended without one. A token takes about four characters."""
        told = self.usage
        if (told.total_tokens and self.finish) or not (told.total_tokens or self.progress):
            return told
        pieces = [*self.texts, *self.thoughts, *(piece for call in self.calls for piece in call.arguments)]
        read, written = told.input_tokens or estimate_input(), max(told.output_tokens, sum(map(len, pieces)) // 4)
        return replace(told, input_tokens=read, output_tokens=written, total_tokens=read + written)

    def reply(self, origin: str, taken_ids: Container[str]) -> Reply:
        calls: dict[str, ToolCall] = {}
        for call in self.calls:
            unique = call.id and call.id not in calls and call.id not in taken_ids
            call_id = call.id if unique else f"c{os.urandom(4).hex()}"
            calls[call_id] = ToolCall(call_id, call.name, "".join(call.arguments).strip() or "{}")
        replay = {"origin": origin, **self.replay} if self.replay else None
        message = AssistantMessage("".join(self.texts), "".join(self.thoughts), tuple(calls.values()), replay)
        return Reply(message, self.finish or "stop", self.usage)
