"""The diagnostic log."""

import asyncio
from typing import cast, get_args

from vibe.cli.app import VibeApp
from vibe.cli.chat import Chat
from vibe.cli.commands.reports import show_section
from vibe.cli.commands.settings import pick, save
from vibe.cli.text.figures import short_path
from vibe.cli.text.lines import Line, Span, facts
from vibe.cli.text.options import Option
from vibe.cli.widgets import Panel
from vibe.protocol.methods.diagnostics import READ_LOG, SET_LEVEL, Level, LevelParams, LogParams

PANE_ROWS = 6


class LogPane(Panel):
    DEFAULT_CSS = "LogPane { margin: 0 1; border-top: solid $rule; }"

    def __init__(self, chat: Chat) -> None:
        super().__init__()
        self._chat = chat

    def on_mount(self) -> None:
        self.run_worker(self._follow(), exit_on_error=False)

    async def _follow(self) -> None:
        while True:
            log = await self._chat.client.call(READ_LOG, LogParams(self._chat.id, PANE_ROWS))
            title = Line(Span("Log", "bold"), Span(f"  {log.level} · {short_path(log.path)}", "muted"), clipped=True)
            self.show([title, *(Line(Span(text, "muted"), clipped=True) for text in log.lines or ["Nothing yet"])])
            await asyncio.sleep(1)


async def toggle_pane(app: VibeApp, _: str) -> None:
    if panes := app.query(LogPane):
        await panes.remove()
    else:
        await app.mount(LogPane(app.chat), after=app.transcript)


async def show_paths(app: VibeApp, _: str) -> None:
    chat = app.chat
    log = await chat.client.call(READ_LOG, LogParams(chat.id, 1))
    journal = chat.log.path if chat.log.enabled else "not kept: session_logging is off"
    show_section(app, "Logs", facts([("Conversation", journal), ("Diagnostics", log.path)]))


async def choose_level(app: VibeApp, typed: str) -> None:
    chat = app.chat
    current = (await chat.client.call(READ_LOG, LogParams(chat.id, 1))).level
    if level := await pick(app, "Log level", [*map(Option, get_args(Level))], current, typed.upper()):
        await chat.client.call(SET_LEVEL, LevelParams(chat.id, cast(Level, level)))
        kept = not typed and await pick(app, "Keep it", [Option("For this run"), Option("Always")], "") == "Always"
        if kept:
            await save(app, "log_level", level)
        app.say(f"Logging at {level}{'' if kept else ' for this run'}")
