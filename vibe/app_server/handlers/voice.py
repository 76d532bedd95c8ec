"""Speech to text, through the `/audio/transcriptions` endpoint that Mistral and OpenAI-compatible servers share."""

import asyncio

import msgspec
from pyqwest import Multipart, Part

from vibe.app_server.handlers import handles
from vibe.app_server.server import Server
from vibe.core.config.schema import ProviderConfig
from vibe.core.config.settings import Settings
from vibe.core.models.http import http_client
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import SessionParams
from vibe.protocol.methods.voice import CHECK_VOICE, TRANSCRIBE, Endpoint, TranscribeParams, Transcription

TIMEOUT = 120


async def _provider(settings: Settings) -> tuple[ProviderConfig, str | None]:
    name = settings.config.transcription.provider
    if name not in settings.config.providers:
        raise VibeError("config_error", f"transcription.provider is {name!r}, which is not in [[providers]].")
    provider = settings.config.providers[name]
    return provider, await asyncio.to_thread(settings.api_key, provider)


@handles(CHECK_VOICE)
async def check(server: Server, params: SessionParams) -> Endpoint:
    settings = server.session(params.session_id).settings
    provider, _ = await _provider(settings)
    return Endpoint(provider.name, settings.config.transcription.model)


@handles(TRANSCRIBE)
async def transcribe(server: Server, params: TranscribeParams) -> Transcription:
    session = server.session(params.session_id)
    wanted = session.settings.config.transcription
    provider, key = await _provider(session.settings)
    url = f"{provider.api_base.rstrip('/')}/audio/transcriptions"
    headers = provider.extra_headers | ({"Authorization": f"Bearer {key}"} if key else {})
    audio = Part(params.audio, filename="speech.wav", headers=[("Content-Type", "audio/wav")])
    fields: dict[str, Part | str] = {"model": wanted.model, "language": wanted.language, "file": audio}
    form = Multipart({name: value for name, value in fields.items() if value})
    client = http_client(session.settings, url)
    try:
        response = await asyncio.wait_for(client.post(url, headers, form), TIMEOUT)
        if response.status == 200:
            return msgspec.json.decode(response.content, type=Transcription)
        reason = f"HTTP {response.status}, {response.content.decode(errors='replace')}"
    except Exception as error:
        reason = str(error) or type(error).__name__
    raise VibeError("backend_error", f"{provider.name} could not transcribe: {session.redactor.text(reason)[:300]}")
