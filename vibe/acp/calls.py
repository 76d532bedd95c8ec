"""Tool calls as an editor shows them: a title, a kind, places and diffs."""

import os
import re
from typing import Any

from acp import schema

from vibe.acp.content import fenced, shown_block, text_block
from vibe.protocol.effects import EffectDetail
from vibe.protocol.entries import Effect
from vibe.protocol.terminal import inert, visible

KINDS: dict[str, schema.ToolKind] = {
    "shell": "execute",
    "process": "execute",
    "file_read": "read",
    "skill": "read",
    "file_write": "edit",
    "file_edit": "edit",
    "file_search": "search",
    "web_search": "fetch",
    "web_fetch": "fetch",
    "todo": "think",
    "subagent": "think",
    "exit_plan_mode": "switch_mode",
}
STATUSES = {"pending": "pending", "blocked": "pending", "running": "in_progress", "completed": "completed"}
MAX_TITLE_LENGTH = 200


def described(detail: EffectDetail, cwd: str) -> dict[str, Any]:
    title = detail.display.message if detail.kind == "shell" else detail.display.summary
    title = visible(title).replace("\n", " ↵ ")
    path = _path(detail, cwd)
    return {
        "title": title if len(title) <= MAX_TITLE_LENGTH else f"{title[:MAX_TITLE_LENGTH]} …",
        "name": detail.tool_name,
        "kind": KINDS.get(detail.kind) or KINDS.get(detail.tool_name, "other"),
        "locations": [schema.ToolCallLocation(path=path, line=detail.input.get("offset"))] if path else [],
        "raw_input": detail.input,
    }


def fields_of(effect: Effect, cwd: str) -> dict[str, Any]:
    state, fields = effect.state, described(effect.detail, cwd)
    fields |= {"tool_call_id": effect.id, "status": STATUSES.get(state.status, "failed")}
    if fields["kind"] == "edit" and state.status == "completed" and (diff := state.output["diff"]):
        path = state.output["filePath"]
        lines = re.findall(r"(?m)^@@ -\S+ \+(\d+)", diff)
        fields["locations"] = [schema.ToolCallLocation(path=path, line=int(line)) for line in lines]
        fields["content"] = diffs(path, diff)
    elif text := state.output_text or state.reason:
        images = [schema.ContentToolCallContent(content=shown_block(image)) for image in state.images]
        fields["content"] = [paragraph(fenced(inert(text))), *images]
    return fields


def proposed(detail: EffectDetail, diff: str | None, cwd: str) -> list[Any]:
    """All that a person must see to approve the call, of which a title may show only the start."""
    if diff and (path := _path(detail, cwd)):
        return diffs(path, diff)
    given = detail.input if isinstance(detail.input, dict) else {"input": detail.input}
    if detail.kind == "shell":
        return [paragraph(fenced(given["command"], "sh"))]
    return [paragraph(fenced("\n".join(f"{key}: {value}" for key, value in given.items())))] if given else []


def diffs(path: str, unified: str) -> list[Any]:
    """One for each hunk. ACP wants the text before and after, and works out the difference itself."""
    head, *hunks = re.split(r"(?m)^@@ .*\n", unified)
    return [
        schema.FileEditToolCallContent(
            path=path, old_text=None if "--- /dev/null" in head else _side(hunk, "-"), new_text=_side(hunk, "+")
        )
        for hunk in hunks
    ]


def paragraph(markdown: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=text_block(markdown))


def _side(hunk: str, sign: str) -> str:
    lines = re.findall(rf"(?m)^[ {sign}](.*?)\r?$(\n\\)?", hunk)
    return visible("".join(line if unended else f"{line}\n" for line, unended in lines))


def _path(detail: EffectDetail, cwd: str) -> str | None:
    name = detail.input.get("filePath") if detail.kind in ("file_read", "file_write", "file_edit") else None
    return os.path.normpath(os.path.join(cwd, os.path.expanduser(name))) if name else None
