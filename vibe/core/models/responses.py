"""OpenAI's Responses API, used without state: the server stores nothing, and reasoning travels encrypted."""

from typing import Any

import msgspec

from vibe.core.messages import AssistantMessage, Request
from vibe.core.models.adapter import Adapter, Json, data_url, in_order
from vibe.core.models.draft import Draft, DraftCall
from vibe.core.models.errors import StreamedError
from vibe.core.models.history import Round
from vibe.protocol.content import Image, Text

WAITING = ("response.created", "response.queued", "response.in_progress")


class ResponsesAdapter(Adapter):
    path = "/responses"
    history_key = "input"
    id_pattern = r"[a-zA-Z0-9_-]{1,64}"
    optional = ("temperature", "top_p", "include", "prompt_cache_key", "max_output_tokens", "reasoning")
    stale_replay = r"encrypted.content\b[^\"]*(verif|valid|decrypt)|\bitem\b"
    workarounds = {"no_summary": "summar", "include": "encrypted.content"}

    def head(self, request: Request) -> Json:
        tools = [
            {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters}
            | {"strict": False}
            for t in request.tools
        ]
        return {"model": self.model.name, "tools": tools, "instructions": request.system}

    def options(self, max_tokens: int | None) -> Json:
        options = {"store": False, "include": ["reasoning.encrypted_content"], "max_output_tokens": max_tokens}
        options["prompt_cache_key"] = self.session_id[:64]
        if self.model.thinking == "off":
            return options | {"temperature": self.model.temperature, "top_p": self.model.top_p}
        summary = {} if "no_summary" in self.quirks else {"summary": "auto"}
        return options | {"reasoning": {"effort": self.model.thinking} | summary}

    def encode(self, turn: Round) -> list[Json]:
        items = _assistant(turn.assistant) if turn.assistant else []
        for result in turn.results:
            output = [_part(Text(result.text)), *map(_part, result.images)] if result.images else result.text
            items.append({"type": "function_call_output", "call_id": result.call_id, "output": output})
        if turn.user:
            items.append({"role": "user", "content": [_part(block) for block in turn.user]})
        return items

    def draft(self) -> Draft:
        return ResponsesDraft()


def _assistant(message: AssistantMessage) -> list[Json]:
    items: list[Json] = [{"type": "message", "role": "assistant", "content": message.text}] if message.text else []
    for call in message.calls:
        items.append({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments})
    ordered = in_order(message.replay.get("layout", []), items, ("reasoning",))
    # Under its own id, a message must have the form in which the server gave it.
    as_given = {"status": "completed", "content": [{"type": "output_text", "text": message.text, "annotations": []}]}
    return [item | as_given if item["type"] == "message" and "id" in item else item for item in ordered]


def _part(block: Text | Image) -> Json:
    if isinstance(block, Text):
        return {"type": "input_text", "text": block.text}
    return {"type": "input_image", "image_url": data_url(block), "detail": "auto"}


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    delta: Any = None
    item: Json | None = None
    response: Json | None = None
    error: Any = None
    code: Any = None
    message: Any = None


class ResponsesDraft(Draft):
    """Calls are taken from finished items, which repeat all that their deltas said."""

    decoder = msgspec.json.Decoder(_Event)

    def __init__(self) -> None:
        super().__init__()
        self._layout: list[Json] = []
        self._texts_before = 0
        self._refused = False

    def take(self, events: list[_Event]) -> None:
        for event in events:
            if event.type == "response.output_text.delta":
                self.texts.append(event.delta)
            elif event.type == "error" or event.error:
                raise StreamedError(event.error or {"code": event.code, "message": event.message})
            elif event.type.startswith("response.") and event.type not in WAITING:
                self.other_progress += 1
                self._take_other(event)

    def _take_other(self, event: _Event) -> None:
        match event.type.removeprefix("response."):
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self.thoughts.append(event.delta)
            case "reasoning_summary_part.added" if self.thoughts:
                self.thoughts.append("\n\n")
            case "refusal.delta":
                self.texts.append(event.delta)
                self._refused = True
            case "output_item.added" if event.item:
                self.works_in_silence = event.item["type"] == "reasoning"
                if self.texts and event.item["type"] == "message":
                    self.texts.append("\n\n")
                    self._texts_before = len(self.texts)
            case "output_item.done" if event.item:
                self._take_item(event.item)
            case "failed":
                raise StreamedError((event.response or {}).get("error") or "The response failed.")
            case "completed" | "incomplete":
                self._end(event.response or {})

    def _take_item(self, item: Json) -> None:
        kept: tuple[str, ...] = ("type", "id", "phase")
        if item["type"] == "function_call":
            self.calls.append(DraftCall(item.get("call_id") or "", item["name"], [item.get("arguments") or ""]))
        elif item["type"] == "message":
            if len(self.texts) == self._texts_before:
                self.texts += [part["text"] for part in item.get("content") or () if part.get("text")]
            self._texts_before = len(self.texts)
        elif item["type"] == "reasoning" and (item.get("encrypted_content") or item.get("content")):
            kept = ("type", "id", "content", "encrypted_content")
        else:
            return
        summary = {"summary": item.get("summary") or []} if item["type"] == "reasoning" else {}
        self._layout.append({key: item[key] for key in kept if item.get(key)} | summary)

    def _end(self, response: Json) -> None:
        if not self._layout:
            for item in response.get("output") or ():
                self._take_item(item)
        if not any(entry["type"] == "reasoning" for entry in self._layout):  # ids serve only to tie reasoning to items
            self._layout = [{"type": "message", "phase": entry["phase"]} for entry in self._layout if "phase" in entry]
        self.replay = {"layout": self._layout} if self._layout else {}
        usage = response.get("usage") or {}
        self.count(usage.get("input_tokens"), usage.get("output_tokens"), usage.get("input_tokens_details") or {})
        reason = (response.get("incomplete_details") or {}).get("reason")
        self.finish = "refusal" if self._refused or reason == "content_filter" else "length" if reason else "stop"
        self.ended = True
