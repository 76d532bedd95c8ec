"""Hooks in Claude Code's dialect, which Codex shares: hooks.json, its payloads and its answers."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import asdict

from vibe.core.config.patterns import suggestion
from vibe.core.hooks import events
from vibe.core.hooks.calls import claude_input, from_claude_input
from vibe.core.hooks.hook import Answer, Handler, Hook, HookError, Origin, Run
from vibe.core.hooks.services import Services

EVENTS: dict[type, str] = {
    events.SessionStart: "SessionStart",
    events.SessionEnd: "SessionEnd",
    events.Prompt: "UserPromptSubmit",
    events.Expansion: "UserPromptExpansion",
    events.BeforeTool: "PreToolUse",
    events.PermissionRequest: "PermissionRequest",
    events.AfterTool: "PostToolUse",
    events.TurnEnd: "Stop",
    events.BeforeCompaction: "PreCompact",
    events.AfterCompaction: "PostCompact",
    events.Notification: "Notification",
}
SUBAGENT_EVENTS: dict[type, str] = {events.SessionStart: "SubagentStart", events.TurnEnd: "SubagentStop"}
FIRED = (*EVENTS.values(), *SUBAGENT_EVENTS.values(), "PostToolUseFailure")
MAX_REPEATS = 8

_MODES = {"plan": "plan", "ask": "default", "accept-edits": "acceptEdits", "contained": "acceptEdits"}
_FIELD_NAMES = {
    "text": "prompt",
    "name": "command_name",
    "arguments": "command_args",
    "answer": "last_assistant_message",
    "instructions": "custom_instructions",
    "summary": "compact_summary",
    "kind": "notification_type",
}


class Group(Struct):
    hooks: list[dict[str, Any]]
    matcher: str | None = None


class PermissionAnswer(Struct, rename="camel"):
    behavior: Literal["allow", "deny"]
    message: str = ""
    interrupt: bool = False
    updated_input: dict[str, Any] | None = None


class Specific(Struct, rename="camel"):
    permission_decision: Literal["allow", "ask", "defer", "hold", "deny"] | None = None
    permission_decision_reason: str | None = None
    updated_input: dict[str, Any] | None = None
    additional_context: str | None = None
    updated_tool_output: Any = None
    decision: PermissionAnswer | None = None


class Reply(Struct, rename="camel"):
    goes_on: bool = field(default=True, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: Literal["approve", "allow", "hold", "block", "deny"] | None = None
    reason: str | None = None
    hook_specific_output: Specific | None = None


def load(table: Any, where: str, origin: Origin, report: Callable[[str], None]) -> list[Hook]:
    """`table` maps events to groups of handlers. A bad group or handler loses only itself."""
    if not isinstance(table, dict):
        report(f"No hook was loaded from {where}: `hooks` must map events to lists.")
        return []
    hooks = []
    for event, groups in table.items():
        if event not in FIRED:
            report(f"{where}: the event {event!r} never occurs here.{suggestion(str(event), FIRED)}")
            continue
        for given in groups if isinstance(groups, list) else [groups]:
            try:
                group = msgspec.convert(given, Group)
                _matches(group.matcher or "", "")
            except (ValueError, re.error) as error:
                report(f"{where}: a group of {event} hooks is skipped: {error}")
                continue
            for fields in group.hooks:
                try:
                    handler = msgspec.convert(fields, Handler, strict=False)
                    if not handler.target:
                        raise ValueError("it names nothing to run")
                    hooks.append(Hook(_name(handler, origin), "claude", event, group.matcher or "", handler, origin))
                except ValueError as error:
                    report(f"{where}: a {event} hook is skipped: {error}")
    return hooks


def _name(handler: Handler, origin: Origin) -> str:
    scripts = re.findall(r"/([\w.-]+)(?=[\"'\s]|$)", handler.target) if handler.type == "command" else []
    name = scripts[-1] if scripts else " ".join(handler.target.split())[:40]
    return f"{origin.plugin}:{name}" if origin.plugin else name


def event_names(event: events.Event, in_subagent: bool) -> list[str]:
    if isinstance(event, events.AfterTool) and _error(event) is not None:
        return ["PostToolUseFailure"]
    return [(in_subagent and SUBAGENT_EVENTS.get(type(event))) or EVENTS[type(event)]]


def _error(event: events.AfterTool) -> str | None:
    """A command that ran and did not succeed is a failure in this dialect."""
    output = event.output if event.tool.name == "bash" and isinstance(event.output, dict) else {}
    if output.get("exitCode"):
        return f"Exit code {output['exitCode']}\n{output.get('stdout', '')}"
    return event.text if event.failed or output.get("timedOut") else None


def applies(hook: Hook, event: events.Event, services: Services) -> bool:
    if not isinstance(event, events.ToolEvent):
        subject = events.subject_of(event, services.agent)
        return not hook.handler.condition and (not subject or _matches(hook.matcher, subject))
    name, given = claude_input(event)
    spellings = [name, "Task"] if name == "Agent" else [name]
    return any(_matches(hook.matcher, one) for one in spellings) and _holds(hook, name, given, services)


def _matches(matcher: str, subject: str) -> bool:
    if matcher.strip() in ("", "*"):
        return True
    if re.fullmatch(r"[\w ,|-]+", matcher):
        return subject in re.split(r"[ ,|]+", matcher)
    return re.search(re.sub(r"\(\?<(?=\w)", "(?P<", matcher), subject) is not None


def _holds(hook: Hook, name: str, given: dict[str, Any], services: Services) -> bool:
    """An `if` rule, such as `Bash(git *)`. Where it cannot be told, the hook runs."""
    tool, _, pattern = hook.handler.condition.strip().removesuffix(")").partition("(")
    if tool and not fnmatchcase(name, tool) and (tool, name) != ("Edit", "Write"):
        return False
    if pattern and name == "Bash":
        from vibe.core.policy.shell import parse

        script, pattern = parse(str(given.get("command"))), re.sub(r":\*$", " *", pattern)
        texts = [text for command in script.commands for text in (command.text, f"{command.text} ")]
        return not script.understood or any(fnmatchcase(text, pattern) for text in texts)
    if pattern and "file_path" in given:
        tail = re.sub(r"^(~|\.)?/+", "", pattern).replace("**/", "*")
        return fnmatchcase(str(given["file_path"]), f"*/{tail}")
    return True


def payload(hook: Hook, event: events.Event, services: Services) -> dict[str, Any]:
    settings = services.settings
    fields: dict[str, Any] = {
        "session_id": (services.parent or services).session_id,
        "cwd": str(settings.cwd),
        "hook_event_name": hook.event,
        "permission_mode": "bypassPermissions"
        if settings.auto_approve
        else _MODES.get(settings.profile.mode, "default"),
    }
    if turn := services.conversation.turn:
        fields["prompt_id"] = turn.id
    if services.agent:
        fields |= {"agent_id": services.session_id, "agent_type": services.agent}
    if isinstance(event, events.SessionStart):
        fields["model"] = settings.model.name
    if not isinstance(event, events.ToolEvent):
        return fields | {_FIELD_NAMES.get(key, key): value for key, value in asdict(event).items()}
    name, given = claude_input(event)
    fields |= {"tool_name": name, "tool_input": given, "tool_use_id": event.call_id}
    if isinstance(event, events.PermissionRequest):
        fields["permission_suggestions"] = []
    if isinstance(event, events.AfterTool):
        response = event.output if isinstance(event.output, dict) else {"content": event.text}
        if event.tool.name == "bash":
            response = response | {"exit_code": response.get("exitCode"), "interrupted": False}
        fields |= {"tool_response": response, "duration_ms": round(event.duration_ms)}
        if (error := _error(event)) is not None:
            fields |= {"error": error, "is_interrupt": False}
    return fields


def answer(event: events.Event, run: Run) -> Answer:
    text, reply = run.stdout.strip(), None
    if text.startswith("{"):
        try:
            reply = msgspec.json.decode(text, type=Reply)
        except ValueError as error:
            if run.code != 2:
                raise HookError(f"its output is not a valid answer: {error}") from None
    if reply is None and run.code not in (0, 2):
        raise HookError(run.stderr.strip() or f"exit code {run.code}")
    if reply is None and run.code == 0:
        return Answer(context=text if isinstance(event, events.SessionStart | events.Prompt | events.Expansion) else "")
    given = _structured(event, reply or Reply())
    if run.code == 2 and given.verdict != "halt" and not isinstance(event, events.PermissionRequest):
        given.verdict, given.reason = "deny", given.reason or run.stderr.strip()
    if isinstance(event, events.AfterTool) and given.verdict == "deny":
        given.verdict, given.reason, given.context = "proceed", "", f"{given.reason}\n\n{given.context}".strip()
    if isinstance(event, events.TurnEnd) and given.context and given.verdict != "halt":
        given.verdict, given.reason, given.context = "deny", f"{given.reason}\n\n{given.context}".strip(), ""
    return given


def _structured(event: events.Event, reply: Reply) -> Answer:
    specific = reply.hook_specific_output or Specific()
    given = Answer(
        reason=specific.permission_decision_reason or reply.reason or "",
        context=specific.additional_context or "",
        message=reply.system_message or "",
    )
    match specific.permission_decision or reply.decision:
        case "block" | "deny":
            given.verdict = "deny"
        case "ask" | "defer":
            given.verdict = "ask"
        case "hold":
            given.verdict = "hold"
        case "allow" | "approve":
            given.verdict = "allow"
    if decision := specific.decision:
        given.verdict, given.reason = "halt" if decision.interrupt else decision.behavior, decision.message
        rewrites = isinstance(event, events.ToolEvent) and decision.updated_input not in (None, claude_input(event)[1])
        if given.verdict == "allow" and rewrites:
            given.verdict = "proceed"  # It allows another call than the one that would run.
    if not reply.goes_on:
        given.verdict, given.reason = "halt", reply.stop_reason or ""
    if isinstance(event, events.BeforeTool) and specific.updated_input is not None:
        given.arguments = from_claude_input(event, specific.updated_input)
    if isinstance(event, events.AfterTool) and (output := specific.updated_tool_output) is not None:
        given.output = output if isinstance(output, str) else msgspec.json.encode(output).decode()
    return given
