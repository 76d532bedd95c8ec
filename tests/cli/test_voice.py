"""Dictation, with a stand-in for the sound library and a transcription server on loopback."""

import io
import math
import sys
import threading
import wave
from array import array
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

VOWEL = array("h", (int(9000 * math.sin(n / 12) + 4000 * math.sin(n / 3)) for n in range(16_000))).tobytes()


class Transcriber(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        form = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body)
        parts = {part.get_param("name", header="Content-Disposition"): part for part in form.get_payload()}
        self.server.heard.append((self.path, self.headers, {k: v.get_payload(decode=True) for k, v in parts.items()}))
        self.send_response(self.server.status)
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(b'{"text": "run the tests"}')

    def log_message(self, *_):
        pass


@pytest.fixture
def transcriber(configure, environ):
    with HTTPServer(("127.0.0.1", 0), Transcriber) as server:
        server.heard, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        environ["EARS_KEY"] = "ears-0123456789"
        provider = f'name = "ears"\napi_base = "http://127.0.0.1:{server.server_port}/v1"\napi_key_env_var = "EARS_KEY"'
        configure(tables=f'[[providers]]\n{provider}\n[transcription]\nprovider = "ears"\nmodel = "whisper"')
        yield server
        server.shutdown()


@pytest.fixture
def microphone(monkeypatch):
    """Set `sound` to what it hears, or to None for a machine without one."""

    def open_stream(rate, callback, **_):
        if device.sound is None:
            raise LookupError("Error querying device -1")
        return SimpleNamespace(start=lambda: callback(device.sound), close=lambda: device.closed.set())

    device = SimpleNamespace(RawInputStream=open_stream, PortAudioError=LookupError, closed=threading.Event())
    device.sound = VOWEL
    monkeypatch.setitem(sys.modules, "sounddevice", device)
    return device


async def test_speech_is_transcribed_into_the_draft_and_not_sent(ui, model, transcriber, microphone):
    async with ui() as app:
        await app.type("please")
        await app.press("ctrl+r")
        await app.sees("Recording", "━━━━", "1s")
        await app.press("ctrl+r")
        await app.until(lambda: app.draft == "please run the tests")
    ((path, headers, form),) = transcriber.heard
    assert (path, headers["Authorization"]) == ("/v1/audio/transcriptions", "Bearer ears-0123456789")
    with wave.open(io.BytesIO(form["file"])) as recording:
        assert (recording.getframerate(), recording.readframes(99_999)) == (16_000, VOWEL)
    assert form["model"] == b"whisper" and microphone.closed.is_set() and not model.requests


async def test_escape_discards_and_each_failure_is_named(ui, transcriber, microphone):
    async with ui() as app:

        async def record(last_key):
            await app.send("/voice")
            await app.sees("Recording")
            await app.press(last_key)
            await app.loses("Recording")

        await record("escape")
        assert microphone.closed.is_set() and not transcriber.heard
        transcriber.status = 401
        await record("enter")
        await app.sees("could not transcribe: HTTP 401")
        microphone.sound = bytes(3200)
        await record("enter")
        await app.sees("only silence")
        microphone.sound = None
        await app.send("/voice")
        await app.sees("No microphone")
