"""The conversation as Claude Code's JSON Lines, which some hooks read. Each update appends only what is new."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from vibe.core.hooks.calls import claude_call
from vibe.protocol.content import text_of
from vibe.protocol.entries import Effect, Entry, Message


class Transcript:
    def __init__(self, path: Path) -> None:
        self.path = path
        # How many entries were seen and the last one's id; how many are wholly written, and the lines of the rest.
        self._seen = self._done = 0
        self._last_id = ""
        self._partly: set[str] = set()

    def update(self, history: list[Entry]) -> None:
        """A history that was rewound is written afresh."""
        continued = 0 < self._seen <= len(history) and history[self._seen - 1].id == self._last_id
        if not continued:
            self._done, self._partly = 0, set()
        with open(self.path, "ab" if continued else "wb") as file:
            for index, entry in enumerate(history[self._done :], self._done):
                lines = {f"{entry.id}-{number}": line for number, line in enumerate(_lines(entry))}
                for key, (role, content, injected) in lines.items():
                    if key not in self._partly:
                        line = {"type": role, "uuid": key, "message": {"role": role, "content": content}}
                        file.write(msgspec.json.encode(line | ({"isMeta": True} if injected else {})) + b"\n")
                self._partly.update(lines)
                if index == self._done and entry.generation_status == "completed":
                    self._done += 1
                    self._partly.difference_update(lines)
        self._seen, self._last_id = len(history), history[-1].id if history else ""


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
