"""What each key does while the composer is in use."""

import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from textual import events

from vibe.cli.commands.table import run_line
from vibe.protocol.content import text_of
from vibe.protocol.methods import session

if TYPE_CHECKING:
    from vibe.cli.app import VibeApp

TWICE = 1.5
Action = Callable[[], Awaitable[object] | None]


class Keys:
    def __init__(self, app: "VibeApp") -> None:
        self._app = app
        self._armed = ("", 0.0)
        transcript = app.transcript

        def command(line: str) -> Action:
            return lambda: run_line(app, line)

        # Keys, what /help says of them, and their action. One that returns an awaitable runs beside the screen.
        self.table: list[tuple[str, str, Action]] = [
            ("enter", "Send or queue. When empty, send the queue now", self._enter),
            ("ctrl+enter", "Send into the running turn", self._steer),
            ("ctrl+j shift+enter alt+enter", "New line, as is \\ then enter", lambda: app.composer.type("\n")),
            ("escape", "Stop the agent. Twice: clear the draft, or rewind", self._escape),
            ("ctrl+c", "Clear the draft, unqueue or stop. Twice: quit", self._cancel),
            ("ctrl+d", "Twice: quit", self._end_of_input),
            ("shift+tab", "Next profile, never one that approves everything", self._next_profile),
            ("ctrl+o", "Fold or unfold output and reasoning, as a click does", transcript.toggle_details),
            ("ctrl+t", "Show or hide the todo list", self._toggle_todos),
            ("ctrl+f", "Search the conversation", command("/search")),
            ("ctrl+s", "Print the conversation to the terminal's scrollback", command("/scrollback")),
            ("ctrl+g", "Edit the draft in $VISUAL or $EDITOR", command("/editor")),
            ("ctrl+v", "Attach the clipboard's image", command("/paste-image")),
            ("ctrl+y ctrl+shift+c", "Copy the selection, or else the last answer", self._copy),
            ("ctrl+r", "Dictate", command("/voice")),
            ("ctrl+backslash", "Show or hide the log", command("/debug")),
            ("ctrl+z", "Suspend", app.action_suspend_process),
            ("pageup", "Scroll a page up", lambda: transcript.turn_page(-1)),
            ("pagedown", "Scroll a page down", lambda: transcript.turn_page(1)),
            ("shift+up", "Scroll up", lambda: transcript.move(-3)),
            ("shift+down", "Scroll down", lambda: transcript.move(3)),
            ("ctrl+home", "Go to the start", transcript.jump_to_start),
            ("ctrl+end", "Go to the end", transcript.jump_to_end),
        ]
        self._actions = {key: action for keys, _, action in self.table for key in keys.split()}

    async def take(self, event: events.Key | events.Paste) -> None:
        app = self._app
        if app.question and app.question.claims(event, app.composer):
            return
        if isinstance(event, events.Paste):
            app.composer.paste(event.text)
        elif app.composer.complete(event.key):
            pass
        elif event.key not in self._actions:
            await app.composer.press(event)
        elif work := self._actions[event.key]():
            app.start(work)

    def _twice(self, key: str, then: str) -> bool:
        (last, pressed_at), self._armed = self._armed, (key, time.monotonic())
        if last == key and time.monotonic() - pressed_at < TWICE:
            self._armed = ("", 0.0)
            self._app.status.unflash()
            return True
        self._app.status.flash(f"Press {key} again to {then}", seconds=TWICE)
        return False

    def _enter(self) -> Awaitable[object] | None:
        app, composer = self._app, self._app.composer
        row, column = composer.cursor_location
        if composer.document.get_line(row)[:column].endswith("\\"):
            composer.replace("\n", (row, column - 1), (row, column), maintain_selection_offset=False)
            return None
        if not composer.text.strip():
            return self._send_queue() if app.chat.queue.items and not app.question else None
        typed = composer.whole_text
        composer.fill("")
        app.transcript.jump_to_end()
        return self._submit(typed)

    async def _submit(self, typed: str) -> None:
        composer = self._app.composer
        self._app.start(composer.prompts.add(typed.rstrip()))
        try:
            await run_line(self._app, typed)
        except Exception:
            if not composer.text and not typed.startswith("/"):
                composer.fill(typed)
            raise

    async def _steer(self) -> None:
        if self._app.composer.text.strip() and (sending := self._enter()):
            await sending
        if self._app.chat.queue.items:
            await self._send_queue()

    async def _send_queue(self) -> None:
        await self._app.chat.client.call(session.STEER_QUEUE, self._app.chat.params)

    def _escape(self) -> Awaitable[object] | None:
        app = self._app
        if app.chat.turn:
            return self._stop()
        if app.question:
            app.question.close(None)
        elif app.transcript.range or app.transcript.top:
            app.transcript.range = None
            app.transcript.jump_to_end()
        elif app.composer.text:
            return self._clear_draft() if self._twice("esc", "clear the draft") else None
        elif app.chat.history and self._twice("esc", "rewind"):
            return run_line(app, "/rewind")
        return None

    async def _stop(self) -> None:
        await self._app.chat.interrupt()
        if self._app.loops:
            await run_line(self._app, "/loop cancel all")

    def _clear_draft(self) -> Awaitable[object]:
        """The draft goes to the history, so Up brings it back."""
        typed = self._app.composer.whole_text
        self._app.composer.fill("")
        return self._app.composer.prompts.add(typed)

    def _cancel(self) -> Awaitable[object] | None:
        app = self._app
        if app.composer.text:
            return self._clear_draft()
        if app.chat.queue.items:
            return self._take_back()
        if app.chat.turn:
            return self._stop()
        if self._twice("ctrl+c", "quit"):
            app.exit()
        return None

    async def _take_back(self) -> None:
        chat = self._app.chat
        item = chat.queue.items[-1]
        await chat.client.call(session.DEQUEUE, session.QueueItemParams(chat.id, item.id))
        self._app.composer.fill(text_of(item.content))

    def _end_of_input(self) -> None:
        if self._app.composer.text:
            self._app.composer.action_delete_right()
        elif not self._app.chat.enabled("ask_confirmation_on_exit") or self._twice("ctrl+d", "quit"):
            self._app.exit()

    async def _next_profile(self) -> None:
        chat = self._app.chat
        names = [agent.name for agent in chat.runtime.agents if agent.mode != "auto-approve"]
        current = chat.runtime.active_agent.name
        await chat.use_profile(names[(names.index(current) + 1) % len(names) if current in names else 0])
        self._app.status.unflash()

    def _toggle_todos(self) -> None:
        self._app.activity.show_todos ^= True
        self._app.catch_up()

    def _copy(self) -> Awaitable[object]:
        from vibe.cli.desktop import copy

        text = self._app.composer.selected_text or self._app.transcript.selected_text
        return copy(self._app, text) if text else run_line(self._app, "/copy")
