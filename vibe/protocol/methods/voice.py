"""Speech to text."""

from typing import Annotated

from msgspec import Meta

from vibe.protocol.methods import Method, SessionParams
from vibe.protocol.wire import Wire


class Endpoint(Wire):
    provider: str
    model: str


class TranscribeParams(SessionParams):
    """`audio` is a WAV file, as base64."""

    audio: Annotated[bytes, Meta(max_length=25_000_000)]


class Transcription(Wire):
    text: str


CHECK_VOICE = Method("voice/check", SessionParams, Endpoint, "Name where speech goes; fails if it has no key.")
TRANSCRIBE = Method("voice/transcribe", TranscribeParams, Transcription, "Turn a recording into text.")
