"""Anthropic's Messages API."""

import re
from typing import Any

import msgspec

from vibe.core.config.schema import plain_address
from vibe.core.messages import AssistantMessage, Request, ToolMessage
from vibe.core.models.adapter import Adapter, Json, as_part, in_order, to_json
from vibe.core.models.draft import Draft, DraftCall
from vibe.core.models.errors import StreamedError
from vibe.core.models.history import Round
from vibe.protocol.content import Image, Text

CACHED = {"cache_control": {"type": "ephemeral"}}
SIGNED = ("thinking", "redacted_thinking")
THINKING_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192}
MAX_TOKENS = 32_000


class AnthropicAdapter(Adapter):
    id_pattern = r"[a-zA-Z0-9_-]{1,64}"
    optional = ("output_config", "thinking")
    stale_replay = r"signature|thinking.{0,40}cannot be modified"
    workarounds = {
        "mark_last_block": "cache_control",
        "thinking_budget": "adaptive",
        "output_config": r"\beffort\b",
    }
    _output_limit = 10**9

    def url(self) -> str:
        return plain_address(self.provider.api_base) + "/v1/messages"

    def head(self, request: Request) -> Json:
        """One cache breakpoint ends the tools and system prompt; the other, at the top, follows the last message."""
        tools = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools]
        system = [{"type": "text", "text": request.system} | CACHED] if request.system.strip() else []
        return {"model": self.model.name, "tools": tools, "system": system} | ({} if self._marks_last else CACHED)

    def options(self, max_tokens: int | None) -> Json:
        """Current models take neither temperature nor top_p."""
        limit = min(max_tokens or MAX_TOKENS, self._output_limit)
        options: Json = {"max_tokens": limit}
        if (level := self.model.thinking) == "off":
            return options
        if "thinking_budget" not in self.quirks:
            effort = {"effort": "low" if level == "minimal" else level}
            return options | {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": effort}
        budget = min(THINKING_BUDGETS.get(level, limit), limit * 3 // 4)
        return options | {"thinking": {"type": "enabled", "budget_tokens": budget} if budget >= 1024 else None}

    def adapt(self, request: Request, refusal: str) -> bool:
        if (named := re.search(r"max_tokens: \d+ > (\d+)", refusal)) and 0 < int(named[1]) < self._output_limit:
            self._output_limit = int(named[1])
            return True
        return super().adapt(request, refusal)

    def history(self, request: Request) -> list[bytes]:
        parts = super().history(request)
        if not self._marks_last:
            return parts
        messages = self.encode(self.last_round)
        messages[-1]["content"][-1] |= CACHED
        return [*parts[:-1], as_part(messages)]

    def encode(self, turn: Round) -> list[Json]:
        user = {"role": "user", "content": [*map(_result, turn.results), *map(_block, turn.user)]}
        return [_assistant(turn.assistant), user] if turn.assistant else [user]

    def draft(self) -> Draft:
        return AnthropicDraft()

    @property
    def _marks_last(self) -> bool:
        return "mark_last_block" in self.quirks


def _assistant(message: AssistantMessage) -> Json:
    blocks: list[Json] = [{"type": "text", "text": message.text}] if message.text else []
    for call in message.calls:
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": msgspec.Raw(call.arguments)})
    return {"role": "assistant", "content": in_order(message.replay.get("layout", []), blocks, SIGNED)}


def _result(result: ToolMessage) -> Json:
    content = [_block(Text(result.text)), *map(_block, result.images)]
    failed = {"is_error": True} if result.failed else {}
    return {"type": "tool_result", "tool_use_id": result.call_id, "content": content} | failed


def _block(block: Text | Image) -> Json:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    source = {"type": "base64", "media_type": block.attachment.mime_type, "data": block.attachment.source.data}
    return {"type": "image", "source": source}


class _Delta(msgspec.Struct, gc=False):
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: _Delta | None = None
    content_block: Json | None = None
    message: Json | None = None
    usage: Json | None = None
    error: Any = None


class AnthropicDraft(Draft):
    decoder = msgspec.json.Decoder(_Event)

    def __init__(self) -> None:
        super().__init__()
        self._layout: dict[int, Json] = {}
        self._calls: dict[int, DraftCall] = {}
        self._counts: Json = {}
        self._thoughts_before = 0

    def take(self, events: list[_Event]) -> None:
        for event in events:
            if (delta := event.delta) and delta.text:
                self.texts.append(delta.text)
            elif event.error:
                raise StreamedError(event.error)
            elif event.type != "ping":
                self.other_progress += event.type != "message_start"
                self._take_other(event)

    def _take_other(self, event: _Event) -> None:
        if block := event.content_block:
            self._open(event.index, block)
        elif delta := event.delta:
            if delta.thinking:
                self.thoughts.append(delta.thinking)
            elif delta.signature:
                self._layout[event.index]["signature"] += delta.signature
            elif delta.partial_json:
                self._calls[event.index].arguments.append(delta.partial_json)
            elif reason := delta.stop_reason:
                cut_off = reason in ("max_tokens", "model_context_window_exceeded")
                self.finish = "length" if cut_off else "refusal" if reason == "refusal" else "stop"
        elif event.type == "content_block_stop" and self._layout.get(event.index, {}).get("type") == "thinking":
            self._layout[event.index]["thinking"] = "".join(self.thoughts[self._thoughts_before :])
        elif event.type == "message_stop":
            self.ended = True
        if usage := event.usage or (event.message or {}).get("usage"):
            self._count(usage)
        if self.finish or self.ended:
            layout = [entry for entry in self._layout.values() if entry.get("signature") != ""]
            self.replay = {"layout": layout} if any(entry["type"] in SIGNED for entry in layout) else {}

    def _open(self, index: int, block: Json) -> None:
        kind = block["type"]
        self.works_in_silence = kind != "text"
        self._layout[index] = block if kind in SIGNED else {"type": kind}
        if kind == "tool_use":
            given = [to_json(block["input"]).decode()] if block.get("input") else []
            self._calls[index] = DraftCall(block.get("id") or "", block["name"], given)
            self.calls.append(self._calls[index])
        elif kind == "thinking":
            block.setdefault("signature", "")
            self._thoughts_before = len(self.thoughts)
            self.thoughts += [block["thinking"]] if block.get("thinking") else []
        elif block.get("text"):
            self.texts.append(block["text"])

    def _count(self, usage: Json) -> None:
        counts = self._counts = self._counts | {name: value for name, value in usage.items() if value}
        cached, stored = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
        read = counts.get("input_tokens", 0) + cached + stored
        self.count(read, counts.get("output_tokens"), {"cached_tokens": cached, "cache_write_tokens": stored})
