"""Records with a level meter, and puts the transcription in the composer."""

import asyncio

from textual import events

from vibe.cli.app import VibeApp
from vibe.cli.screens.dialog import Dialog
from vibe.cli.text.figures import duration
from vibe.cli.text.lines import Line, Span
from vibe.cli.voice.microphone import Microphone
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.voice import CHECK_VOICE, TRANSCRIBE, TranscribeParams

LONGEST_SECONDS = 300
METER_CELLS = 24


class Recording(Dialog[bool]):
    def __init__(self, microphone: Microphone, provider: str) -> None:
        super().__init__("Recording", hint=f"enter or ctrl+r to transcribe with {provider} · esc discard")
        self._microphone = microphone

    def on_mount(self) -> None:
        self._measure()
        self.set_interval(0.1, self._measure)

    def _measure(self) -> None:
        lit, seconds = round(METER_CELLS * self._microphone.level), self._microphone.seconds
        meter = Span("━" * lit, "good"), Span("─" * (METER_CELLS - lit), "rule")
        self.foot.show([Line(Span("● ", "bold bad"), *meter, Span(f"  {duration(seconds)}", "muted"))])
        if seconds >= LONGEST_SECONDS:
            self.close(True)

    async def press(self, key: events.Key) -> None:
        if key.key in ("enter", "ctrl+r"):
            self.close(True)


async def dictate(app: VibeApp, _: str) -> None:
    chat = app.chat
    endpoint = await chat.client.call(CHECK_VOICE, chat.params)
    microphone = await asyncio.to_thread(Microphone)
    try:
        wanted = await app.ask(Recording(microphone, endpoint.provider))
    finally:
        microphone.close()
    if not wanted:
        return
    if not microphone.heard:
        raise VibeError("not_found", "The microphone gave only silence. Is it muted, or closed to this terminal?")
    with chat.waiting_for("Transcribing"):
        transcription = await chat.client.call(TRANSCRIBE, TranscribeParams(chat.id, microphone.wav()))
    app.composer.paste(" " * bool(app.composer.text[-1:].strip()) + transcription.text.strip())
