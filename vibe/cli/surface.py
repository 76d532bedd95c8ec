"""What the conversation and the trust prompt share: the look, one dialog at a time, and the route of a key."""

import asyncio
import signal
from typing import TYPE_CHECKING, TypeVar

from textual import events
from textual.app import App

from vibe.cli.driver import Driver
from vibe.cli.palette import THEMES, palette

if TYPE_CHECKING:
    from vibe.cli.screens.dialog import Dialog

T = TypeVar("T")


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
    Dialog Viewer { height: auto; }
    """

    def __init__(self, theme: str) -> None:
        super().__init__(driver_class=Driver)
        self.dialog: Dialog[object] | None = None
        self._one_dialog = asyncio.Lock()
        for known in THEMES.values():
            self.register_theme(known)
        self.use_theme(theme)

    def use_theme(self, name: str) -> None:
        self.theme = name if name in THEMES else "auto"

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

    async def ask(self, dialog: "Dialog[T]") -> T | None:
        """Shows a dialog in the composer's place until it closes. None means that it was dismissed."""
        async with self._one_dialog:
            self.dialog = dialog  # type: ignore[assignment]
            self.screen.add_class("in-dialog")
            try:
                await self.place(dialog)
                return await dialog.result
            finally:
                self.dialog = None
                if self.is_running:
                    self.screen.remove_class("in-dialog")
                    dialog.remove()
                    self.dialog_closed()

    async def place(self, dialog: "Dialog[T]") -> None:
        await self.mount(dialog)

    def dialog_closed(self) -> None:
        pass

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
