"""A conversation's events, as `session/update` notifications in their order."""

import asyncio
import contextlib
from collections import deque
from typing import Any

from acp import schema

from vibe.acp import calls, selectors
from vibe.acp.content import listed_command, literal, shown_block, text_block
from vibe.acp.editor import Editor
from vibe.protocol import events
from vibe.protocol.content import Text, text_of
from vibe.protocol.entries import Checkpoint, Effect, Entry, Message, Notice, Reasoning
from vibe.protocol.objects import Runtime, SessionInfo, Stats
from vibe.protocol.wire import new_id


class Updates:
    runtime: Runtime

    def __init__(self, editor: Editor, session_id: str) -> None:
        self.editor, self.session_id, self.cwd = editor, session_id, ""
        self.turn_ended = asyncio.Event()
        self.prompts: set[asyncio.Task[schema.StopReason]] = set()
        # What the editor has been shown of the entries that are still in progress.
        self.unfinished: dict[str, Entry] = {}
        self._commands: list[schema.AvailableCommand] = []
        self._waiting: deque[Any] = deque()
        self._released = self._titled = False
        self._sending: asyncio.Task[None] | None = None

    def begin(self, info: SessionInfo, runtime: Runtime, commands: list[schema.AvailableCommand]) -> None:
        self.cwd, self._titled, self.runtime, self._commands = info.cwd, bool(info.title), runtime, commands
        self._list_commands()
        if runtime.stats.steps:
            self._count(runtime.stats, runtime.context_window)

    def release(self) -> None:
        self._released = True
        self.send()

    def send(self, *updates: Any) -> None:
        self._waiting += updates
        if self._released and not self._sending:
            self._sending = asyncio.create_task(self._send_waiting())

    async def flush(self) -> None:
        if self._sending:
            await asyncio.shield(self._sending)

    def say(self, markdown: str) -> None:
        """Words of our own, in the place of the model's."""
        self._stream(schema.AgentMessageChunk, new_id("note"), f"\n\n{markdown}\n\n")

    def notify(self, level: str, text: str) -> None:
        if self.editor.shows_notices:
            self.send(schema.SessionUpdateNotice(severity=level, title=text))
        else:
            self.say(literal(text if level == "info" else f"{level.capitalize()}: {text}"))

    def replay(self, history: list[Entry]) -> None:
        self.unfinished.clear()
        for entry in history:
            match entry:
                case Message(role="user") if entry.source != "harness":
                    typed = Text(entry.user_display_content or text_of(entry.content))
                    for block in [typed, *(block for block in entry.content if not isinstance(block, Text))]:
                        self.send(schema.UserMessageChunk(content=shown_block(block), message_id=entry.id))
                case Message(outcome=outcome) | Reasoning(outcome=outcome) if outcome and outcome.type == "discarded":
                    pass
                case Message() | Reasoning() | Effect() | Checkpoint():
                    self.on_entry(entry)

    def on_entry(self, entry: Entry) -> None:
        before = self.unfinished.pop(entry.id, None)
        if entry.generation_status == "in_progress":
            self.unfinished[entry.id] = entry
        match entry:
            case Message(role="assistant") | Reasoning():
                shown, whole = _text(before), _text(entry)
                if len(whole) > len(shown) and whole.startswith(shown):
                    kind = schema.AgentMessageChunk if isinstance(entry, Message) else schema.AgentThoughtChunk
                    self._stream(kind, entry.id, whole[len(shown) :])
            case Effect():
                self._show_call(entry, is_new=before is None)
            case Notice():
                self.notify(entry.level, entry.message)
            case Checkpoint():
                self.notify("info", entry.message)

    def on_event(self, event: events.Event) -> None:
        match event:
            case events.TurnCompleted():
                self.turn_ended.set()
                self.turn_ended = asyncio.Event()
                if event.turn.error and not self.prompts:  # No answer to a prompt will carry it.
                    self.notify("error", event.turn.error.message)
            case events.StatsUpdated():
                self._count(event.stats, event.context_window)
            case events.SessionUpdated():
                changed = {operation.path: operation.value for operation in event.patch}
                if title := changed.get("/title") or (not self._titled and changed.get("/preview")):
                    self._titled = True
                    self.send(schema.SessionInfoUpdate(title=title))
            case events.RuntimeUpdated():
                self.runtime, now = event.runtime, selectors.of(event.runtime)
                self.send(schema.CurrentModeUpdate(current_mode_id=now["modes"].current_mode_id))
                self.send(schema.ConfigOptionUpdate(config_options=now["config_options"]))
                self._list_commands()
            case events.Retrying():
                self.notify("warning", f"Trying again: {event.detail}")
            case events.Warned():
                self.notify("warning", event.warning)

    def _stream(self, kind: type[schema.ContentChunk], message_id: str, text: str) -> None:
        last = self._waiting[-1] if self._waiting else None
        if isinstance(last, kind) and last.message_id == message_id and isinstance(last.content, schema.TextContent):
            last.content.text += text
        else:
            self.send(kind(content=text_block(text), message_id=message_id))

    def _show_call(self, effect: Effect, is_new: bool) -> None:
        last = self._waiting[-1] if self._waiting else None
        if isinstance(last, schema.ToolCallProgress) and last.tool_call_id == effect.id:
            self._waiting.pop()
        self.send((schema.ToolCallStart if is_new else schema.ToolCallProgress)(**calls.fields_of(effect, self.cwd)))
        if effect.detail.kind == "todo" and effect.state.status == "completed":
            todos = [todo for todo in effect.state.output["todos"] if todo["status"] != "cancelled"]
            self.send(schema.AgentPlanUpdate(entries=todos))

    def _count(self, stats: Stats, window: int) -> None:
        cost = schema.Cost(amount=stats.session_cost, currency="USD") if stats.session_cost else None
        self.send(schema.UsageUpdate(used=stats.context_tokens, size=window, cost=cost))

    def _list_commands(self) -> None:
        skills = [
            listed_command(skill.name, skill.description, "anything to add")
            for skill in self.runtime.skills
            if all(skill.name != command.name for command in self._commands)
        ]
        self.send(schema.AvailableCommandsUpdate(available_commands=[*self._commands, *skills]))

    async def _send_waiting(self) -> None:
        """While the editor is slow, text and a call's output pile up into fewer, larger updates."""
        try:
            while self._waiting:
                with contextlib.suppress(ConnectionError):
                    await self.editor.rpc.session_update(self.session_id, self._waiting.popleft())
        finally:
            self._sending = None


def _text(entry: Entry | None) -> str:
    return text_of(entry.content) if isinstance(entry, Message) else entry.text if isinstance(entry, Reasoning) else ""
