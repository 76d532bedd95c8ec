"""A tool call under the names that each dialect's hooks expect."""

from typing import Any

import msgspec

from vibe.core.hooks.events import ToolEvent

# Our tools as Claude Code calls them, with the arguments that it spells differently.
CLAUDE_TOOLS: dict[str, tuple[str, dict[str, str]]] = {
    "bash": ("Bash", {"background": "run_in_background"}),
    "read_file": ("Read", {"path": "file_path"}),
    "write_file": ("Write", {"path": "file_path"}),
    "edit": ("Edit", {}),
    "grep": ("Grep", {"max_matches": "head_limit"}),
    "web_fetch": ("WebFetch", {}),
    "web_search": ("WebSearch", {}),
    "task": ("Agent", {"task": "prompt", "agent": "subagent_type"}),
    "skill": ("Skill", {"name": "skill"}),
    "todo": ("TodoWrite", {}),
    "ask_user_question": ("AskUserQuestion", {}),
    "exit_plan_mode": ("ExitPlanMode", {}),
}
OUR_TOOLS = {theirs: ours for ours, (theirs, _) in CLAUDE_TOOLS.items()} | {
    **dict.fromkeys(("Glob", "LS"), "grep"),
    **dict.fromkeys(("MultiEdit", "NotebookEdit"), "edit"),
    **dict.fromkeys(("BashOutput", "KillShell"), "job"),
    "Task": "task",
}


def understood(event: ToolEvent) -> tuple[dict[str, Any], str | None]:
    """The arguments as the tool reads them, so that no other spelling gets past a gate, and the resolved path."""
    try:
        parsed = event.tool.parse(event.arguments)
    except msgspec.ValidationError:  # A hook's rewrite, which the gate will refuse.
        return event.arguments, None
    if not isinstance(parsed, msgspec.Struct):
        return event.arguments, None
    fields = msgspec.structs.fields(parsed)
    unset = {
        field.encode_name
        for field in fields
        if field.encode_name not in event.arguments and getattr(parsed, field.name) == field.default
    } - {"replace_all"}
    arguments = {key: value for key, value in msgspec.to_builtins(parsed).items() if key not in unset}
    target = getattr(parsed, "target", None)
    return arguments, target and str(target)


def vibe_names(event: ToolEvent) -> list[str]:
    """The qualified name comes first; `match` is tried on all."""
    qualified = event.tool.qualified_name or event.tool.name
    names = [qualified, qualified.replace(".", "_"), qualified.rpartition(".")[2], event.tool.name]
    if event.tool.name == "job" and event.arguments.get("action") == "write":
        return ["process.write", "process_write", *names]
    if event.tool.name == "bash" and event.arguments.get("background"):
        return [*names, "process.start", "process_start"]
    return [*names, *{"read_file": ["read"], "task": ["agents.spawn", "agents_spawn"]}.get(event.tool.name, [])]


def vibe_input(event: ToolEvent) -> dict[str, Any]:
    arguments, target = understood(event)
    if target and (path := arguments.get("path") or arguments.get("file_path")):
        return arguments | {"path": path, "file_path": path}
    if event.tool.name == "bash" and "timeout_seconds" in arguments:
        arguments["timeout"] = arguments.pop("timeout_seconds")
    return arguments


def from_vibe_input(event: ToolEvent, rewritten: dict[str, Any]) -> dict[str, Any]:
    """A hook that was given both spellings of a path may have changed only one."""
    given = vibe_input(event)
    paths = [rewritten[key] for key in ("path", "file_path") if key in rewritten and key in given]
    changed = [path for path in paths if path != given.get("path")]
    return rewritten | {"path": changed[0], "file_path": changed[0]} if changed and len(paths) == 2 else rewritten


def claude_call(name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if name == "job" and arguments.get("action") == "write":
        return "Bash", {"command": arguments.get("text", ""), "description": "Input for a background job"}
    if name not in CLAUDE_TOOLS:
        return name, arguments
    theirs, spellings = CLAUDE_TOOLS[name]
    given = {spellings.get(key, key): value for key, value in arguments.items()}
    if name == "bash" and isinstance(given.get("timeout_seconds"), int | float):
        given["timeout"] = round(given.pop("timeout_seconds") * 1000)
    if name == "read_file" and isinstance(given.get("offset"), int):
        given["offset"] += 1
    return theirs, given


def claude_input(event: ToolEvent) -> tuple[str, dict[str, Any]]:
    arguments, target = understood(event)
    if target:
        arguments["file_path" if "file_path" in arguments else "path"] = target
    return claude_call(event.tool.claude_name or event.tool.name, arguments)


def from_claude_input(event: ToolEvent, rewritten: dict[str, Any]) -> dict[str, Any]:
    name = event.tool.name
    if name == "job" and "command" in rewritten:
        return event.arguments | {"text": rewritten["command"]}
    spellings = {theirs: ours for ours, theirs in CLAUDE_TOOLS.get(name, ("", {}))[1].items()}
    arguments = {spellings.get(key, key): value for key, value in rewritten.items()}
    if name == "bash" and isinstance(arguments.get("timeout"), int | float):
        arguments["timeout_seconds"] = arguments.pop("timeout") / 1000
    if name == "read_file" and isinstance(arguments.get("offset"), int):
        arguments["offset"] = max(arguments["offset"] - 1, 0)
    return arguments
