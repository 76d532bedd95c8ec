"""Mistral Vibe 2 keeps chat messages, one a line."""

from pathlib import Path

from vibe.app_server.moving_in.shared import imported_effect, json_lines
from vibe.protocol.content import Text
from vibe.protocol.effects import ToolCall
from vibe.protocol.entries import Entry, Message, Reasoning
from vibe.protocol.wire import new_id


def entries(folder: Path) -> list[Entry]:
    messages = json_lines(folder / "messages.jsonl")
    found: list[Entry] = []
    for index, message in enumerate(messages):
        content = [Text(str(message["content"]))] if message.get("content") else []
        if message["role"] == "user" and content:
            found.append(Message("user", [*content], "harness" if message.get("injected") else "turn_start"))
        elif message["role"] == "assistant":
            reply_id, calls = new_id("reply"), message.get("tool_calls") or []
            if reasoning := message.get("reasoning_content"):
                found.append(Reasoning(str(reasoning), reply_id=reply_id))
            if content:
                found.append(Message("assistant", [*content], reply_id=reply_id))
            # Some providers use an id again in each reply, so only the results that follow at once count.
            results = {
                one.get("tool_call_id"): one.get("content", "") for one in messages[index + 1 : index + 1 + len(calls)]
            }
            for made in calls:
                call = ToolCall(made["id"], made["function"]["name"], made["function"].get("arguments") or "{}")
                found.append(imported_effect(call, results.get(call.id), reply_id))
    return found
