"""Rebuilds any sequence of messages into rounds that every API accepts.

A round is an assistant message, one result for each of its calls, and what the user said next. It depends on earlier
rounds only through the call ids that they have taken, so a longer history never changes the form of a shorter one.
"""

import re
from binascii import crc32
from collections.abc import Container, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from vibe.core.messages import AssistantMessage, ModelMessage, ToolMessage, UserMessage
from vibe.protocol.content import Image, Text
from vibe.protocol.effects import ToolCall

CARRY_ON = "Continue."
NO_RESULT = "No result was recorded. The call may or may not have run."
NO_OUTPUT = "(no output)"
NO_IMAGE = "[An image is left out here: this model cannot see images.]"

_object_decoder = msgspec.json.Decoder(dict[str, msgspec.Raw])


class Rules(msgspec.Struct, frozen=True):
    """What one provider accepts. `origin` marks the `replay` data that it can be sent."""

    origin: str | None
    id_pattern: str
    sees_images: bool


class Round(msgspec.Struct):
    """Only the first round lacks `assistant`, and no round lacks both `results` and `user`."""

    assistant: AssistantMessage | None
    results: list[ToolMessage]
    user: list[Text | Image]


def starts_round(message: ModelMessage) -> bool:
    return isinstance(message, AssistantMessage) and bool(message.calls or message.text.strip())


def split_rounds(messages: Sequence[ModelMessage], *, opening: bool) -> Iterator[Sequence[ModelMessage]]:
    """The `opening` of a conversation has a first round, even if that is empty."""
    starts = [0] * opening + [index for index, message in enumerate(messages) if starts_round(message)]
    for start, end in zip(starts, [*starts[1:], len(messages)], strict=False):
        yield messages[start:end]


def repair(messages: Sequence[ModelMessage], rules: Rules, taken_ids: Container[str]) -> Round:
    assistant = messages[0] if messages and starts_round(messages[0]) else None
    calls = assistant.calls if isinstance(assistant, AssistantMessage) else ()
    found: dict[int, ToolMessage] = {}
    said: list[Text | Image] = []
    for message in messages:
        if isinstance(message, UserMessage):
            said += message.content
        elif isinstance(message, ToolMessage):
            slots = (index for index, call in enumerate(calls) if call.id == message.call_id and index not in found)
            if (slot := next(slots, None)) is not None:
                found[slot] = message
            else:
                said += [Text(f"[Output of an earlier {message.name} call, not from the user]\n{message.text}")]
                said += message.images

    valid_calls = _valid_calls(calls, rules, taken_ids)
    results = [_result(call, found.get(index), rules) for index, call in enumerate(valid_calls)]
    user = _merged(said, rules) or ([] if results else [Text(CARRY_ON)])
    if not isinstance(assistant, AssistantMessage):
        return Round(None, results, user)
    replay = assistant.replay
    ours = rules.origin is not None and isinstance(replay, dict) and replay.get("origin") == rules.origin
    text = assistant.text if assistant.text.strip() else ""
    return Round(replace(assistant, text=text, calls=valid_calls, replay=replay if ours else {}), results, user)


def is_object(text: str) -> bool:
    try:
        _object_decoder.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def _valid_calls(calls: Sequence[ToolCall], rules: Rules, taken_ids: Container[str]) -> tuple[ToolCall, ...]:
    valid: dict[str, ToolCall] = {}
    for call in calls:
        call_id, salt = call.id, len(valid)
        while call_id in taken_ids or call_id in valid or not re.fullmatch(rules.id_pattern, call_id):
            salt = crc32(f"{call.id}{salt}".encode(errors="replace"))
            call_id = f"c{salt:08x}"
        name = re.sub(r"[^a-zA-Z0-9_-]", "_", call.name[:64]) or "unnamed"
        valid[call_id] = ToolCall(call_id, name, call.arguments if is_object(call.arguments) else "{}")
    return tuple(valid.values())


def _result(call: ToolCall, result: ToolMessage | None, rules: Rules) -> ToolMessage:
    if result is None:
        return ToolMessage(call.id, call.name, NO_RESULT, failed=True)
    text, images = result.text if result.text.strip() else NO_OUTPUT, result.images
    if images and not rules.sees_images:
        text, images = f"{text}\n{NO_IMAGE}", ()
    return ToolMessage(call.id, call.name, text, images, result.failed)


def _merged(blocks: Sequence[Text | Image], rules: Rules) -> list[Text | Image]:
    """Without blank texts, and with neighbouring texts as one."""
    merged: list[Text | Image] = []
    for block in blocks:
        if isinstance(block, Image) and rules.sees_images:
            merged.append(block)
        elif (text := block.text if isinstance(block, Text) else NO_IMAGE).strip():
            if merged and isinstance(merged[-1], Text):
                merged[-1] = Text(f"{merged[-1].text}\n\n{text}")
            else:
                merged.append(Text(text))
    return merged
