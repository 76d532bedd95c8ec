"""The conversation as Claude Code's JSON Lines, which some hooks read. Each update appends only what is new."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from vibe.core.hooks.calls import claude_call
from vibe.protocol.content import text_of
from vibe.protocol.entries import Effect, Entry, Message


class Transcript:
    def __init__(self, path: Path) -> None:
        self.path = path
        # The ids of the entries from the first unfinished one on, or of the last alone, and their lines so far.
        self._open: list[str] = []
        self._written: set[str] = set()

    def update(self, recent: list[Entry], everything: Callable[[], list[Entry]]) -> None:
        """If `recent` does not go on from the last update, as after a rewind, `everything` is written afresh."""
        ids = [entry.id for entry in recent]
        continued = bool(self._open) and self._open[0] in ids and self._open[-1] in ids
        entries = recent[ids.index(self._open[0]) :] if continued else everything()
        written = self._written if continued else set()
        self._open, self._written = [], set()
        with open(self.path, "ab" if continued else "wb") as file:
            for entry in entries:
                lines = {f"{entry.id}-{number}": line for number, line in enumerate(_lines(entry))}
                for key, (role, content, injected) in lines.items():
                    if key not in written:
                        line = {"type": role, "uuid": key, "message": {"role": role, "content": content}}
                        file.write(msgspec.json.encode(line | ({"isMeta": True} if injected else {})) + b"\n")
                if self._open or entry.generation_status != "completed" or entry is entries[-1]:
                    self._open.append(entry.id)
                    self._written.update(lines)


def _lines(entry: Entry) -> Iterator[tuple[str, Any, bool]]:
    """Each has a role, content, and whether the host wrote it."""
    if isinstance(entry, Effect) and entry.call:
        try:
            arguments = msgspec.json.decode(entry.call.arguments, type=dict[str, Any])
        except ValueError:
            arguments = {}
        name, given = claude_call(entry.call.name, arguments)
        yield "assistant", [{"type": "tool_use", "id": entry.id, "name": name, "input": given}], False
        if (state := entry.state).settled:
            text = state.output_text or (state.error.message if state.error else state.reason or "")
            result = {"tool_use_id": entry.id, "content": text, "is_error": state.status != "completed"}
            yield "user", [{"type": "tool_result", **result}], False
    if not isinstance(entry, Message) or entry.generation_status != "completed":
        return
    text = text_of(entry.content)
    if entry.role == "assistant":
        if text and not (entry.outcome and entry.outcome.type == "discarded"):
            yield "assistant", [{"type": "text", "text": text}], False
    elif entry.user_display_content and (skill := re.match(r'<skill name="([^"]+)"', text)):
        typed = "".join(entry.user_display_content.split(maxsplit=1)[1:])
        yield "user", f"<command-name>/{skill[1]}</command-name>\n<command-args>{typed}</command-args>", False
        yield "user", text, True
    else:
        yield "user", text, entry.source == "harness"
