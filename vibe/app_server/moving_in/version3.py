"""Mistral Vibe 3 keeps a snapshot in chunks, and a journal of what came after it."""

from pathlib import Path
from typing import Any

import msgspec

from vibe.app_server.moving_in.shared import imported_effect, json_lines
from vibe.protocol.content import Block, Text
from vibe.protocol.effects import ToolCall
from vibe.protocol.entries import Checkpoint, Entry, Message, Reasoning
from vibe.protocol.wire import new_id

Json = dict[str, Any]
WHOLE = 1 << 30


def preview(folder: Path) -> str:
    return str(_load(_generation(folder) / "projection-state.json")["snapshot"]["session"]["preview"] or "")


def entries(folder: Path) -> list[Entry]:
    generation = _generation(folder)
    manifest = _load(generation / "manifest.json")
    snapshot = _load(generation / "projection-state.json")["snapshot"]
    shown = {one["id"]: one for one in _chunks(folder, manifest["projection_state"]) or snapshot["history"]["entries"]}
    if (newer := folder / manifest["recovery_journal_segment"]["path"]).exists():
        for record in json_lines(newer):
            for change in record["payload"]["delta"] if record["type"] == "projection_delta" else ():
                _apply(change, shown)
    context = _chunks(folder, manifest["checkpoint"]) or _load(generation / "checkpoint.json")["context"]["messages"]
    compactions = [one["id"] for one in shown.values() if one.get("kind") == "compaction"]
    found: list[Entry] = []
    for one in shown.values():
        if compactions[-1:] == [one["id"]] and (handover := _handover(context)):
            details = {"summary": handover, "handover": handover, "keptFrom": None, "clip": WHOLE}
            found.append(Checkpoint("compaction", "The conversation was summarised.", details))
        elif entry := _translated(one, found[-1] if found else None):
            entry.created_at, entry.updated_at = int(one["createdAt"]), int(one["updatedAt"])
            found.append(entry)
    return found


def _translated(one: Json, previous: Entry | None) -> Entry | None:
    # Replies are not marked, so a call is taken to end one.
    reply_id = (previous.reply_id if isinstance(previous, Message | Reasoning) else None) or new_id("reply")
    if (one.get("outcome") or {}).get("type") == "discarded":
        return None
    match one:
        case {"type": "message", "role": "user"}:
            return Message("user", _blocks(one), "harness" if one.get("source") == "harness" else "turn_start")
        case {"type": "message", "role": "assistant"}:
            return Message("assistant", _blocks(one), reply_id=reply_id)
        case {"type": "reasoning", "text": str(text)}:
            return Reasoning(text, reply_id=reply_id)
        case {"type": "effect", "detail": detail, "state": state}:
            call = ToolCall(one["id"], detail["toolName"], msgspec.json.encode(detail.get("input") or {}).decode())
            output = state.get("output") or {}
            result = (
                output.get("structured_content") or output.get("content") or state.get("error") or state.get("reason")
            )
            text = msgspec.json.encode(result).decode() if result else state.get("outputText", "")
            settled = one["generationStatus"] == "completed"
            return imported_effect(call, text if settled else None, reply_id, state["status"] != "completed")
    return None


def _blocks(message: Json) -> list[Block]:
    return [
        Text(block.get("text") or f"[An attached {block['type']} was not imported.]") for block in message["content"]
    ]


def _handover(context: list[Json]) -> str:
    """After a compaction the context opens with user messages, the last injected one being the summary."""
    texts, end = [], 0
    for item in context:
        if item["message"]["role"] != "user":
            break
        texts.append("\n".join(block.get("text", "") for block in item["message"]["content"]))
        end = len(texts) if item["source"] == "injection" else end
    return "\n\n".join(texts[:end])


def _apply(change: Json, shown: dict[str, Json]) -> None:
    match change["op"]:
        case "append_entry" | "replace_entry":
            shown[change.get("id") or change["entry"]["id"]] = change["entry"]
        case "remove_entry":
            shown.pop(change["id"], None)
        case "set_history_entries":
            shown.clear()
            shown.update({one["id"]: one for one in change["entries"]})


def _generation(folder: Path) -> Path:
    return folder / "generations" / str(_load(folder / "CURRENT")["generation"])


def _chunks(folder: Path, part: Json) -> list[Json]:
    return [item for name in part.get("chunks") or () for item in _load(folder / "chunks" / f"{name}.json")]


def _load(path: Path) -> Any:
    return msgspec.json.decode(path.read_bytes())
