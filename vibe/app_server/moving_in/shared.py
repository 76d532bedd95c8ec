"""What both of Mistral Vibe's formats have: lines of JSON, and tool calls."""

import contextlib
from pathlib import Path
from typing import Any

import msgspec

from vibe.core.config.old_names import TOOL_NAMES
from vibe.core.conversation import INTERRUPTED
from vibe.protocol.effects import Display, EffectDetail, EffectState, ToolCall
from vibe.protocol.entries import Effect


def json_lines(path: Path) -> list[dict[str, Any]]:
    """A line that a crash cut off is passed over."""
    found = []
    for line in path.read_bytes().splitlines():
        with contextlib.suppress(ValueError):
            found.append(msgspec.json.decode(line, type=dict[str, Any]))
    return found


def imported_effect(call: ToolCall, result: str | None, reply_id: str, failed: bool = False) -> Effect:
    name = call.name.rpartition(".")[2]
    name, given = TOOL_NAMES.get(name, name), {}
    with contextlib.suppress(ValueError):
        given = msgspec.json.decode(call.arguments, type=dict)
    subject = str(given.get("command") or given.get("path") or given.get("file_path") or "")
    display = Display(f"{name}: {subject}", "Calling", "Called", f"{name} {subject}".strip())
    state = EffectState("failed" if failed else "completed", output_text=result or "")
    if result is None:
        state = EffectState("cancelled", output_text=INTERRUPTED, reason=INTERRUPTED)
    detail = EffectDetail(call.name, "tool", given, display)
    return Effect(call.name, detail, state, ToolCall(call.id, name, call.arguments), reply_id=reply_id)
