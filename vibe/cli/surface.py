"""What the conversation and the trust prompt share: the look, the signals, and the route of a key."""

import asyncio
import os
import signal
from typing import TYPE_CHECKING, Any, cast

from textual import events, screen
from textual.app import App

from vibe.cli.driver import Driver
from vibe.cli.palette import THEMES, palette

if TYPE_CHECKING:
    from vibe.cli.screens.dialog import Dialog

# Textual holds a paint back until this long after the last, which a key would wait for. Streams are paced by the app.
screen.UPDATE_PERIOD = 0.002  # type: ignore[misc]


class Surface(App[None], inherit_bindings=False):
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    Screen { background: $background; overflow: hidden; }
    Panel { height: auto; }
    Viewer { height: 1fr; }
    Field, Field:focus { height: auto; max-height: 8; border: none; padding: 0; background: $background; }
    Field { scrollbar-size: 0 0; }
    Field:ansi .text-area--cursor { color: ansi_default; background: ansi_default; text-style: reverse; }
    Field .text-area--placeholder { color: $hint; }
    Field:ansi .text-area--placeholder { color: ansi_default; text-style: dim; }
    Dialog { height: auto; border: round $rule; padding: 0 1; }
    Dialog { border-title-color: $foreground; border-title-style: bold; border-subtitle-color: $hint; }
    Dialog { border-subtitle-align: left; }
    Dialog.urgent { border: round $warning; }
    Dialog:ansi { border-subtitle-style: dim; }
    Dialog Viewer { height: auto; }
    Form HorizontalGroup Panel { width: 16; }
    """

    def __init__(self, theme: str) -> None:
        # Unless it knows from the start that colours are the terminal's, Textual meets NO_COLOR with black on black.
        super().__init__(driver_class=Driver, ansi_color="NO_COLOR" in os.environ or None)
        self.dialog: Dialog[Any] | None = None
        for known in THEMES.values():
            self.register_theme(known)
        self.use_theme(theme)

    def use_theme(self, name: str) -> None:
        self.theme = name if name in THEMES and not self.no_color else "auto"

    def get_css_variables(self) -> dict[str, str]:
        return super().get_css_variables() | palette(self.theme).variables

    async def serve(self, *, mouse: bool = True) -> int:
        """Runs until the user leaves or the terminal does."""
        loop = asyncio.get_running_loop()
        # Ctrl+C is a signal only while an editor has the terminal, and is then meant for the editor.
        loop.add_signal_handler(signal.SIGINT, lambda: None)
        loop.add_signal_handler(signal.SIGTERM, self.exit)
        loop.add_signal_handler(signal.SIGHUP, self.exit)
        try:
            await self.run_async(mouse=mouse)
        finally:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                loop.remove_signal_handler(number)
        return self.return_code or 0

    def on_load(self) -> None:
        # From Python 3.12 Textual makes every task eager, and the app server shares this loop.
        asyncio.get_running_loop().set_task_factory(None)
        # After Ctrl+Z and `fg` the screen is blank, and Textual would draw only what changes.
        self.app_resume_signal.subscribe(self, lambda _: self.refresh(layout=True))

    def _fatal_error(self) -> None:
        # Textual's own report prints local variables, which can hold keys.
        import traceback

        from rich.text import Text

        self.panic(Text("".join(traceback.format_exception(self._exception))))

    def on_resize(self) -> None:
        for dialog in self.query("Dialog"):
            dialog.call_after_refresh(cast("Dialog[Any]", dialog).refit)

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key | events.Paste):
            await super().on_event(event)
            return
        self.app_focus = True
        if self.dialog and not self.dialog.result.done():
            await self.dialog.take(event)
        else:
            await self.take(event)

    async def take(self, event: events.Key | events.Paste) -> None:
        """A key or a paste while no dialog is open."""
