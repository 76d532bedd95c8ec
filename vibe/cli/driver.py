"""Textual's terminal driver, taught to tell an unmarked paste from typing."""

import asyncio

from textual import events
from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message

# No hand types two keys this close together.
BURST_GAP = 0.008
QUIET = 0.025
# A long paste can arrive in several reads, more so over SSH.
PASTE_GAP = 0.25
CONTROLS = {"enter": "\r", "ctrl+j": "\n", "tab": "\t"}


def _text(message: Message) -> str:
    if not isinstance(message, events.Key):
        return ""
    return (message.character or "") if message.is_printable else CONTROLS.get(message.key, "")


class Driver(LinuxDriver):
    """Holds keys that come in a burst. With a line break inside it is a paste; otherwise they go on as keys."""

    _held: list[Message]
    _release: asyncio.TimerHandle | None = None
    _last_key = _last_paste = 0.0
    _active = _after_return = False

    def start_application_mode(self) -> None:
        self._held, self._active = [], True
        super().start_application_mode()  # type: ignore[no-untyped-call]

    def stop_application_mode(self) -> None:
        # After a resize, tmux would otherwise reflow what is left on this screen into its history.
        self.write("\x1b[2J")
        super().stop_application_mode()

    def close(self) -> None:
        self._active = False
        super().close()

    def write(self, data: str) -> None:
        # While another program has the terminal nothing drains the queue, and a full one would block.
        if self._active:
            super().write(data)

    def run_input_thread(self) -> None:
        try:
            super().run_input_thread()
        except UnicodeDecodeError:
            # Bytes in another encoding cost what was read with them, and not the whole draft.
            self.send_message(events.Callback(self._app.bell))
            self.run_input_thread()
        except OSError:
            self.send_message(events.Callback(self._app.exit))

    def send_message(self, message: Message) -> None:
        self._loop.call_soon_threadsafe(self._sort, message)

    def _sort(self, message: Message) -> None:
        text = _text(message)
        in_burst = self._held or message.time - self._last_key < BURST_GAP
        if text and (in_burst or text in CONTROLS.values()):
            self._held.append(message)
            if self._release:
                self._release.cancel()
            self._release = self._loop.call_later(QUIET, self._flush)
        else:
            self._flush()
            self._app.post_message(message)
        if text:
            self._last_key = message.time

    def _flush(self) -> None:
        held, self._held = self._held, []
        text = "".join(map(_text, held))
        if held and ("\r" in text[:-1] or "\n" in text[:-1] or held[0].time - self._last_paste < PASTE_GAP):
            # A CRLF may be split between two reads.
            whole = text.removeprefix("\n") if self._after_return else text
            self._last_paste, self._after_return = held[-1].time, text.endswith("\r")
            held = [events.Paste(whole)]
        for message in held:
            self._app.post_message(message)
