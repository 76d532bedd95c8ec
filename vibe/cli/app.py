"""The screen: lays out the widgets, keeps them in step with the chat, and runs what keys and commands start."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Sequence
from typing import TYPE_CHECKING, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.worker import Worker

from vibe.cli.chat import Chat
from vibe.cli.commands.table import run_line
from vibe.cli.composer.composer import PLACEHOLDER, Composer
from vibe.cli.keys import Keys
from vibe.cli.status import SPIN_INTERVAL, Activity, StatusLine
from vibe.cli.surface import Surface
from vibe.cli.text.lines import Line
from vibe.cli.transcript.items import notice_lines
from vibe.cli.transcript.transcript import Transcript
from vibe.cli.transcript.viewer import Viewer
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import Turn

if TYPE_CHECKING:
    from vibe.cli.screens.dialog import Dialog
    from vibe.cli.screens.questions import Question

T = TypeVar("T")
FRAME = 1 / 40
LAYOUT = """
Transcript, Activity { margin: 0 1; }
Completer, StatusLine { margin: 0 2; }
Composer, Composer:focus { border: round $rule; padding: 0 1; max-height: 40%; }
Composer.shell, Composer.shell:focus { border: round $warning; }
.asking Composer, .asking Composer:focus { max-height: 3; }
.asking Composer.empty, .in-dialog Composer, .in-dialog Completer, .in-dialog Question { display: none; }
"""


class VibeApp(Surface, inherit_bindings=False):
    TITLE = "SafeVibe"
    AUTO_FOCUS = "Composer"
    CSS = Surface.CSS + LAYOUT

    def __init__(self, chat: Chat, prompt: str = "", *, pick: bool = False) -> None:
        self._configured_theme = chat.runtime.config["theme"]
        super().__init__(self._configured_theme)
        self.chat = chat
        self.transcript = Transcript(chat)
        self.activity = Activity(chat)
        self.composer = Composer(chat)
        self.status = StatusLine(chat)
        self.question: Question | None = None
        self._one_dialog = asyncio.Lock()
        self.loops: dict[int, tuple[str, Worker[None]]] = {}
        self.keys = Keys(self)
        self._opening = ["/resume"] * pick + [prompt] * bool(prompt.strip())

    def compose(self) -> ComposeResult:
        yield from (self.transcript, self.activity, self.composer.completer, self.composer, self.status)

    def on_mount(self) -> None:
        self.catch_up()
        self.run_worker(self._follow_chat())
        self.run_worker(self._answer_questions())
        self.start(self._open())

    async def _open(self) -> None:
        for line in self._opening:
            await run_line(self, line)

    async def _follow_chat(self) -> None:
        """Sleeps until something changes, or a clock on the screen must move."""
        while True:
            tick = 1 if self.question else SPIN_INTERVAL if self.chat.turn or self.chat.errand else None
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(tick):
                    await self.chat.changed.wait()
            started = time.thread_time()
            self.catch_up()
            # A block that has grown dear to lay out is drawn less often, which leaves time for keys.
            await asyncio.sleep(max(FRAME, 4 * (time.thread_time() - started)))

    def catch_up(self) -> None:
        chat = self.chat
        chat.changed.clear()
        replaced, entries = chat.take_changes()
        self.transcript.follow(replaced, entries)
        self.activity.note(replaced, entries)
        if ended := chat.ended:
            chat.ended = None
            self._report(ended)
        if (theme := chat.runtime.config["theme"]) != self._configured_theme:
            self._configured_theme = theme
            self.use_theme(theme)
        self.activity.follow(asking=self.question is not None, brief=self.dialog is not None)
        self.status.follow()
        self.composer.cursor_blink = chat.enabled("cursor_blink")
        self.composer.placeholder = "Type to queue a message" if chat.turn else PLACEHOLDER

    def _report(self, turn: Turn) -> None:
        if turn.error:
            self.transcript.add(notice_lines(f"{turn.error.message}\nType /retry to try again.", "error"))
        elif turn.status == "interrupted":
            self.transcript.add(notice_lines("Stopped"))
        elif turn.stop_reason:
            reason = (turn.limit or turn.stop_reason).replace("_", " ")
            self.transcript.add(notice_lines(f"Stopped early: {reason}. Type /retry to go on.", "warning"))
        if not self.app_focus and not self.chat.turn:
            self.call_attention("The agent has finished")

    def call_attention(self, message: str) -> None:
        if self._driver and self.chat.enabled("enable_notifications"):
            self._driver.write(f"\x1b]9;SafeVibe: {message}\x1b\\\a")

    async def _answer_questions(self) -> None:
        while True:
            callback, answered = await self.chat.questions.get()
            from vibe.cli.screens.questions import answer

            self.call_attention("The agent needs your answer")
            asking = asyncio.create_task(answer(self, callback))
            try:
                await asyncio.wait([asking, answered], return_when=asyncio.FIRST_COMPLETED)
                if not answered.done():
                    answered.set_result(asking.result())
            finally:
                asking.cancel()
                await asyncio.wait([asking])

    async def ask(self, dialog: "Dialog[T]") -> T | None:
        """Shows a dialog in the composer's place until it closes. None means that it was dismissed."""
        async with self._one_dialog:
            self.dialog = dialog
            try:
                return await self._hold(dialog, "in-dialog")
            finally:
                self.dialog = None

    async def put(self, question: "Question") -> list[int] | None:
        """Shows a question above the composer, which stays in use."""
        self.question = question
        try:
            return await self._hold(question, "asking")
        finally:
            self.question = None

    async def _hold(self, dialog: "Dialog[T]", layout: str) -> T | None:
        self.screen.add_class(layout)
        self.catch_up()
        try:
            await self.mount(dialog, before=self.composer)
            return await dialog.result
        finally:
            self.chat.changed.set()
            if self.is_running:
                self.screen.remove_class(layout)
                dialog.remove()
                self.composer.focus()

    async def take(self, event: events.Key | events.Paste) -> None:
        await self._reporting(self.keys.take(event))

    def on_viewer_selected(self, event: Viewer.Selected) -> None:
        if self.chat.enabled("autocopy_to_clipboard"):
            from vibe.cli.desktop import copy

            self.start(copy(self, event.text))

    def start(self, work: Awaitable[object]) -> Worker[None]:
        """Runs work beside the screen. A failure becomes a line of the transcript."""
        return self.run_worker(self._reporting(work))

    async def _reporting(self, work: Awaitable[object]) -> None:
        try:
            await work
        except Exception as error:
            self.say(VibeError.of(error).message, "error")

    def say(self, message: str, level: str = "info") -> None:
        self.show(notice_lines(message, level))

    def show(self, lines: Sequence[Line]) -> None:
        self.catch_up()
        self.transcript.add(lines)
        self.transcript.jump_to_end()
