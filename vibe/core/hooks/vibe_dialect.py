"""Hooks in Mistral Vibe's dialect: hooks.toml, its payloads and its answers."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from vibe.core.config.files import read_toml
from vibe.core.config.patterns import matches, suggestion
from vibe.core.config.schema import Grants
from vibe.core.hooks import events
from vibe.core.hooks.calls import from_vibe_input, vibe_input, vibe_names
from vibe.core.hooks.hook import Answer, Handler, Hook, HookError, Origin, Run, Seconds
from vibe.core.hooks.services import Services
from vibe.protocol.errors import VibeError

TYPES: dict[type, str] = {
    events.SessionStart: "session_start",
    events.SessionEnd: "session_end",
    events.Prompt: "user_prompt",
    events.BeforeTool: "pre_tool",
    events.PermissionRequest: "permission_request",
    events.AfterTool: "post_tool",
    events.TurnEnd: "post_agent",
    events.BeforeCompaction: "pre_compact",
    events.AfterCompaction: "post_compact",
    events.Notification: "notification",
}
SUBAGENT_TYPES: dict[type, str] = {events.SessionStart: "subagent_start", events.TurnEnd: "subagent_stop"}
OLD_TYPES = {"pre_tool": "before_tool", "post_tool": "after_tool", "post_agent": "post_agent_turn"}
MAX_REPEATS = 3

Filled = Annotated[str, Meta(pattern=r"\S")]
_FIELD_NAMES = {"text": "prompt", "answer": "last_assistant_message", "kind": "notification_type"}
_RESULT_NAMES = {"exitCode": "returncode", "timedOut": "timed_out", "truncated": "was_truncated"}


class Entry(Struct):
    name: Filled
    type: str
    command: Filled
    match: Filled = "*"
    timeout: Seconds = 60
    strict: bool = False
    description: str = ""
    sandbox: bool | Grants = True


class Specific(Struct):
    tool_input: dict[str, Any] | None = None
    additional_context: str | None = None


class Reply(Struct):
    decision: Literal["allow", "ask", "hold", "deny", "halt"] | None = None
    reason: str | None = None
    system_message: str | None = None
    hook_specific_output: Specific | None = None


def load(path: Path, origin: Origin, report: Callable[[str], None], cwd: Path | None = None) -> list[Hook]:
    """A bad entry loses only itself."""
    try:
        tables = msgspec.convert(read_toml(path).get("hooks", []), list[dict[str, Any]])
    except (VibeError, msgspec.ValidationError) as error:
        return unreadable(
            path, str(error) if isinstance(error, VibeError) else f"{path}: write [[hooks]].", origin, report
        )
    hooks = []
    known = [*TYPES.values(), *SUBAGENT_TYPES.values(), *OLD_TYPES.values()]
    for number, table in enumerate(tables, 1):
        where = f"{path}: hook {table.get('name', number)!r}"
        try:
            entry = msgspec.convert(table, Entry, strict=False)
            matches("", [entry.match])
            if entry.type not in known:
                raise ValueError(f"there is no type {entry.type!r}.{suggestion(entry.type, known)}")
        except (ValueError, VibeError) as error:
            report(f"{where} is skipped: {error}")
            continue
        for key in table.keys() - Entry.__struct_fields__:
            report(f"{where}: the key {key!r} is ignored.{suggestion(key, Entry.__struct_fields__)}")
        own = origin.from_user and not origin.plugin
        if entry.sandbox is not True and not own:
            report(f"{where}: `sandbox` is ignored, since only your own hooks.toml can widen the sandbox.")
        failure = "block" if entry.strict else ""
        handler = Handler(type="command", command=entry.command, timeout=entry.timeout, on_failure=failure)
        name = f"{origin.plugin}:{entry.name}" if origin.plugin else entry.name
        granted = replace(origin, sandbox=entry.sandbox) if own else origin
        hooks.append(Hook(name, "vibe", entry.type, entry.match, handler, granted, cwd))
    return hooks


def unreadable(path: Path, fault: str, origin: Origin, report: Callable[[str], None]) -> list[Hook]:
    """A file that may hold a gate leaves one that cannot start, so that a typo does not open what it guarded."""
    report(reason := f"No hook was loaded from {fault}")
    with suppress(OSError):
        if not re.search(rb"pre_tool|before_tool|PreToolUse", path.read_bytes().replace(b"\0", b"")):
            return []
    return [Hook(path.name, "vibe", "pre_tool", "*", Handler(type="command"), origin, unavailable=reason)]


def event_names(event: events.Event, in_subagent: bool) -> list[str]:
    name = TYPES.get(type(event), "")
    names = [name, OLD_TYPES.get(name, "")]
    if in_subagent and isinstance(event, events.SessionStart):
        names = []
    return [*names, SUBAGENT_TYPES.get(type(event), "")] if in_subagent else names


def applies(hook: Hook, event: events.Event, services: Services) -> bool:
    if isinstance(event, events.ToolEvent):
        return any(matches(name, [hook.matcher]) for name in vibe_names(event))
    return matches(events.subject_of(event, services.agent), [hook.matcher])


def payload(hook: Hook, event: events.Event, services: Services) -> dict[str, Any]:
    common = {
        "session_id": services.session_id,
        "transcript_path": str(services.conversation.journal.path),
        "cwd": str(services.settings.cwd),
        "parent_session_id": services.parent and services.parent.session_id,
        "hook_event_name": hook.event,
    }
    if not isinstance(event, events.ToolEvent):
        return common | {_FIELD_NAMES.get(key, key): value for key, value in asdict(event).items()}
    name = event.tool.name if hook.event in OLD_TYPES.values() else vibe_names(event)[0]
    call = common | {"tool_name": name, "tool_call_id": event.call_id, "tool_input": vibe_input(event)}
    if not isinstance(event, events.AfterTool):
        return call
    return call | {
        "tool_status": "failure" if event.failed else "success",
        "tool_output": None if event.failed else _result(event),
        "tool_output_text": event.text,
        "tool_error": event.text if event.failed else None,
        "duration_ms": round(event.duration_ms),
    }


def _result(event: events.AfterTool) -> Any:
    if not isinstance(event.output, dict):
        return event.output
    result = {
        _RESULT_NAMES.get(key) or "".join(f"_{one.lower()}" if one.isupper() else one for one in key): value
        for key, value in event.output.items()
    }
    return {key: value for key, value in vibe_input(event).items() if key in ("command", "path")} | result


def answer(event: events.Event, run: Run) -> Answer:
    if run.code:
        raise HookError(run.stderr.strip() or run.stdout.strip() or f"exit code {run.code}")
    try:
        reply = msgspec.json.decode(run.stdout.strip() or "{}", type=Reply)
    except ValueError as error:
        raise HookError(f"its output is not a valid answer: {error}") from None
    specific, reason = reply.hook_specific_output or Specific(), reply.reason or ""
    given = Answer(context=specific.additional_context or "", message=reply.system_message or "")
    if isinstance(event, events.AfterTool) and reply.decision == "deny":
        given.output = reason
    elif reply.decision and (reply.decision != "allow" or isinstance(event, events.PermissionRequest)):
        given.verdict, given.reason = reply.decision, reason
    if isinstance(event, events.BeforeTool) and specific.tool_input is not None:
        given.arguments = from_vibe_input(event, specific.tool_input)
    return given
