"""Chat completions: OpenAI's form, Mistral's, and the form with thinking blocks."""

from collections.abc import Container
from typing import Any

import msgspec

from vibe.core.messages import AssistantMessage, Reply, Request
from vibe.core.models.adapter import Adapter, Json, as_part, data_url, to_json
from vibe.core.models.draft import Draft, DraftCall
from vibe.core.models.errors import StreamedError
from vibe.core.models.history import Round, is_object
from vibe.core.models.think_tags import CLOSE, OPEN, ThinkTags
from vibe.protocol.content import Image, Text

# Mistral's models, whoever serves them, refuse a user message straight after a tool's.
BRIDGE = {"role": "assistant", "content": "I have the results."}


class ChatAdapter(Adapter):
    path = "/chat/completions"
    id_pattern = r"[a-zA-Z0-9_.:-]{1,40}"
    optional = ("temperature", "top_p", "stream_options", "reasoning_effort", "max_tokens", "max_completion_tokens")
    workarounds = {
        "short_ids": r"length of 9|\b(9|nine) (alphanumeric|letters|char)|length 9",
        "newer_limit": r"use\W+max_completion_tokens",
        "always_reasoning": r"(missing|requir).{0,60}reasoning_content|reasoning_content.{0,60}(missing|requir|must)",
        "reasoning_effort": "does not support thinking",
        "no_replay": r"reasoning(_content|_details)?\b|thinking|extra_content",
    }

    def head(self, request: Request) -> Json:
        specs = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in request.tools]
        return {"model": self.model.name, "tools": [{"type": "function", "function": spec} for spec in specs]}

    def options(self, max_tokens: int | None) -> Json:
        return {
            "temperature": self.model.temperature,
            "top_p": self.model.top_p,
            "reasoning_effort": None if self.model.thinking == "off" else self.model.thinking,
            "stream_options": {"include_usage": True},
            "max_completion_tokens" if "newer_limit" in self.quirks else "max_tokens": max_tokens,
        }

    def history(self, request: Request) -> list[bytes]:
        system = [as_part([{"role": "system", "content": request.system}])] if request.system else []
        return system + super().history(request)

    def encode(self, turn: Round) -> list[Json]:
        messages = [self._assistant(turn.assistant)] if turn.assistant else []
        shown: list[Text | Image] = []
        for result in turn.results:
            messages.append({"role": "tool", "tool_call_id": result.call_id, "content": result.text})
            if result.images:  # only a user message can hold them
                shown += [Text(f"[Image from the {result.name} call, not from the user]"), *result.images]
        if blocks := shown + turn.user:
            messages += [BRIDGE] if turn.results else []
            messages.append({"role": "user", "content": _user_content(blocks)})
        return messages

    def draft(self) -> Draft:
        return ChatDraft(self.provider.reasoning_field_name)

    def _assistant(self, message: AssistantMessage) -> Json:
        encoded: Json = {"role": "assistant", "content": message.text} | self._reasoning(message)
        if message.calls:
            extras = message.replay.get("extras", {})
            encoded["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                | ({"extra_content": extras[str(index)]} if str(index) in extras else {})
                for index, call in enumerate(message.calls)
            ]
        return encoded

    def _reasoning(self, message: AssistantMessage) -> Json:
        """Reasoning goes back to the model that wrote it, in the form in which it came."""
        if "always_reasoning" in self.quirks:
            return {"reasoning_content": message.reasoning or " "}
        if not (message.reasoning and (field := message.replay.get("field"))):
            return {}
        if field == OPEN:
            return {"content": f"{OPEN}{message.reasoning}{CLOSE}\n\n{message.text}"}
        if field != "content":
            return {field: message.reasoning}
        thinking: Json = {"type": "thinking", "thinking": [{"type": "text", "text": message.reasoning}]}
        thinking |= {"signature": message.replay["signature"]} if "signature" in message.replay else {}
        return {"content": [thinking, {"type": "text", "text": message.text}] if message.text else [thinking]}


class MistralAdapter(ChatAdapter):
    id_pattern = "[a-zA-Z0-9]{9}"

    def options(self, max_tokens: int | None) -> Json:
        effort = {"off": None, "minimal": "none", "low": "none"}.get(self.model.thinking, "high")
        return super().options(max_tokens) | {"reasoning_effort": effort, "stream_options": None}


def _user_content(blocks: list[Text | Image]) -> str | list[Json]:
    if len(blocks) == 1 and isinstance(blocks[0], Text):
        return blocks[0].text
    return [
        {"type": "text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "image_url", "image_url": {"url": data_url(block)}}
        for block in blocks
    ]


class _Delta(msgspec.Struct, gc=False):
    content: str | list[Json] | None = None
    reasoning_content: str | None = None
    reasoning: Any = None
    refusal: str | None = None
    tool_calls: list[Json] | None = None


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    message: _Delta | None = None  # from a server that does not stream
    finish_reason: str | None = None


class _Chunk(msgspec.Struct, gc=False):
    choices: tuple[_Choice, ...] | None = None
    usage: Json | None = None
    error: Any = None
    message: Any = None


class ChatDraft(Draft):
    decoder = msgspec.json.Decoder(_Chunk)

    def __init__(self, reasoning_field: str) -> None:
        super().__init__()
        self._field = reasoning_field
        self._by_index: dict[int | None, DraftCall] = {}
        self._tags = ThinkTags(lambda text: self._think(text, OPEN), self.texts.append)
        if reasoning_field not in _Delta.__struct_fields__:
            self.decoder = _decoder_reading(reasoning_field)

    def take(self, events: list[_Chunk]) -> None:
        add_text = self.texts.append if self._tags.is_over else self._tags.feed
        for event in events:
            if not event.choices and (event.error or event.message):
                raise StreamedError(event.error or event.message)
            for choice in event.choices or ():
                if delta := choice.delta or choice.message:
                    if delta.reasoning_content:
                        self._think(delta.reasoning_content, self._field)
                    elif delta.reasoning and isinstance(delta.reasoning, str):
                        self._think(delta.reasoning, "reasoning")
                    if content := delta.content or delta.refusal:
                        add_text(content) if isinstance(content, str) else self._take_parts(content)
                    if delta.tool_calls:
                        self._take_calls(delta.tool_calls)
                if choice.finish_reason:
                    self._finish(choice.finish_reason, event.error)
            if usage := event.usage:
                details = usage.get("prompt_tokens_details") or {"cached_tokens": usage.get("prompt_cache_hit_tokens")}
                self.count(usage.get("prompt_tokens"), usage.get("completion_tokens"), details)

    def reply(self, origin: str, taken_ids: Container[str]) -> Reply:
        self._tags.flush()
        return super().reply(origin, taken_ids)

    def _think(self, text: str, field: str) -> None:
        self.thoughts.append(text)
        self.replay["field"] = field

    def _take_parts(self, parts: list[Json]) -> None:
        for part in parts:
            if part.get("signature"):
                self.replay["signature"] = part["signature"]
            if thinking := part.get("thinking"):
                text = thinking if isinstance(thinking, str) else "".join(inner.get("text", "") for inner in thinking)
                self._think(text, "content")
            elif part.get("text"):
                self._tags.feed(part["text"])

    def _take_calls(self, deltas: list[Json]) -> None:
        for delta in deltas:
            function = delta.get("function") or {}
            name, arguments = function.get("name") or "", function.get("arguments") or ""
            arguments = arguments if isinstance(arguments, str) else to_json(arguments).decode()
            call_id = "" if delta.get("id") in (None, "null") else str(delta["id"])
            if name or arguments or call_id:
                call = self._add_piece(delta.get("index"), call_id, name, arguments)
                if extra := delta.get("extra_content"):  # Gemini's signature, which it wants back
                    self.replay.setdefault("extras", {})[str(self.calls.index(call))] = extra
                self.other_progress += 1

    def _add_piece(self, index: int | None, call_id: str, name: str, arguments: str) -> DraftCall:
        """Servers leave out or reuse both index and id, so neither alone decides where a piece belongs."""
        call = self._by_index.get(index) if name or call_id else self._by_index.get(index, self._by_index.get(None))
        if call and call.id and call_id not in ("", call.id):
            owner = next((known for known in self.calls if known.id == call_id), None)
            call = owner or (None if name or _is_whole(call) else call)
        if call and call.name and name not in ("", call.name):
            call = None
        if call and arguments.startswith("{") and _is_whole(call):
            if call_id and arguments == "".join(call.arguments):  # said again, not called again
                return call
            name, call = call.name, None
        if call is None:
            call = DraftCall()
            self.calls.append(call)
        call.id, call.name = call.id or call_id, call.name or name
        call.arguments += [arguments] if arguments else []
        self._by_index[index] = self._by_index[None] = call
        return call

    def _finish(self, reason: str, error: Any) -> None:
        if reason == "error":
            raise StreamedError(error or "The model stopped with an error.")
        self._tags.flush()
        self.finish = "length" if "length" in reason else "refusal" if reason == "content_filter" else "stop"


def _is_whole(call: DraftCall) -> bool:
    return bool(call.arguments) and call.arguments[-1].rstrip().endswith("}") and is_object("".join(call.arguments))


def _decoder_reading(field: str) -> msgspec.json.Decoder[Any]:
    """For a provider that has a name of its own for reasoning."""
    reasoning = ("reasoning_content", str | None, msgspec.field(default=None, name=field))
    delta = msgspec.defstruct("Delta", [reasoning], bases=(_Delta,))
    choice = msgspec.defstruct("Choice", [("delta", delta | None, None)], bases=(_Choice,))
    return msgspec.json.Decoder(msgspec.defstruct("Chunk", [("choices", list[choice] | None, None)], bases=(_Chunk,)))  # type: ignore[valid-type]
