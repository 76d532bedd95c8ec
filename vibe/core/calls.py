"""From a call as the model wrote it to a tool, its arguments, and the entry that shows it."""

from typing import Any

import msgspec

from vibe.core.toolbox import Toolbox
from vibe.core.tools.base import Tool, ToolError
from vibe.protocol.effects import Display, EffectDetail, EffectState, ToolCall
from vibe.protocol.entries import Effect


def given_arguments(call: ToolCall) -> dict[str, Any]:
    try:
        return msgspec.json.decode(call.arguments.strip() or "{}", type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise ToolError(
            f"The arguments are not a whole JSON object ({error}), so nothing was done. "
            "If your reply was cut off, do this in smaller parts."
        ) from None


def addressed(toolbox: Toolbox, call: ToolCall) -> tuple[Tool[Any], dict[str, Any]]:
    """The tool that a call is for, even when it names it through `call_tool`, and its arguments."""
    tool, given = toolbox.find(call.name), given_arguments(call)
    target = tool.forwards(given)
    return (toolbox.find(target[0]), target[1]) if target else (tool, given)


def is_addressed(toolbox: Toolbox, call: ToolCall) -> bool:
    try:
        return bool(addressed(toolbox, call))
    except ToolError:
        return False


def validated(tool: Tool[Any], given: dict[str, Any]) -> Any:
    try:
        return tool.parse(given)
    except ValueError as error:
        raise ToolError(f"Bad arguments for {tool.name}: {error}") from None


def detail_of(tool: Tool[Any], arguments: Any) -> EffectDetail:
    subject = tool.subject(arguments)
    summary = subject if subject == tool.name else f"{tool.name}: {subject}"
    display = Display(summary, *tool.verbs, subject)
    return EffectDetail(tool.qualified_name or tool.name, tool.kind, tool.shown_input(arguments), display)


def pending_effect(toolbox: Toolbox, call: ToolCall, reply_id: str | None) -> tuple[Effect, bool]:
    """The entry for a call, valid or not, and whether the call may run beside its neighbours."""
    try:
        tool, given = addressed(toolbox, call)
        detail, concurrent = detail_of(tool, validated(tool, given)), tool.concurrent
    except (ToolError, OSError):
        detail, concurrent = EffectDetail(call.name, "tool", {}, Display(call.name, *Tool.verbs, call.name)), False
    state = EffectState("pending")
    return Effect(detail.tool_name, detail, state, call, reply_id=reply_id, generation_status="in_progress"), concurrent
