"""Asks a server which models it has and how many tokens they really take."""

import asyncio
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import msgspec

from vibe.core.models.adapter import Json
from vibe.core.models.endpoint import NETWORK_ERRORS, Endpoint
from vibe.core.models.errors import ModelError
from vibe.core.models.http import base_url, is_local
from vibe.core.models.stream import read_body
from vibe.protocol.errors import VibeError

LIST_SECONDS = 15
PROBE_SECONDS = 2
MAX_PAGE_BYTES = 16 << 20
# As vLLM, Mistral, OpenRouter, Groq and Anthropic name it in their lists of models.
WINDOW_KEYS = ("max_model_len", "max_context_length", "context_length", "context_window", "max_input_tokens")


async def list_models(endpoint: Endpoint) -> list[str]:
    """A refused key raises a ModelError named `unauthorized`."""
    listing = await _get(endpoint, _models_url(endpoint), LIST_SECONDS)
    return [entry["id"] for entry in _entries(listing, "data", "id")]


async def default_model(endpoint: Endpoint) -> str:
    """The first that can chat. A server that keeps no list has one model, and takes any name for it."""
    try:
        names = [name for name in await list_models(endpoint) if "embed" not in name.lower()]
    except ModelError as error:
        if error.name == "unauthorized" or not endpoint.reached:
            raise
        return "default"
    if not names:
        raise ModelError(f"{endpoint.provider.name} lists no model. Load one there, or name one with --model.")
    return names[0]


async def real_window(endpoint: Endpoint, name: str) -> int | None:
    """What the server has set aside for the model, which may be far less than the model could take."""
    base = base_url(endpoint.provider)
    root = base.removesuffix("/v1")

    async def page(url: str) -> Json:
        try:
            return await _get(endpoint, url, PROBE_SECONDS)
        except VibeError:
            return {}

    pages = [page(_models_url(endpoint))]
    if is_local(base):
        props = f"props?model={quote(name, safe='')}&autoload=false"  # llama.cpp may serve several models
        pages += [page(f"{root}/{path}") for path in (props, "api/ps", "api/v0/models")]
    listing, *own = await asyncio.gather(*pages)
    windows: list[Any] = []
    if own:
        llama_cpp, ollama, lm_studio = own
        generation = llama_cpp.get("default_generation_settings")
        windows += [generation.get("n_ctx")] if isinstance(generation, dict) else []
        windows += [entry.get("context_length") for entry in _named(ollama, "models", "name", name)]
        windows += [entry.get("loaded_context_length") for entry in _named(lm_studio, "data", "id", name)]
    windows += [entry.get(key) for entry in _named(listing, "data", "id", name) for key in WINDOW_KEYS]
    return next((window for window in windows if isinstance(window, int) and window > 1), None)


def _models_url(endpoint: Endpoint) -> str:
    base = base_url(endpoint.provider)
    return f"{base.removesuffix('/v1')}/v1/models?limit=1000" if endpoint.style == "anthropic" else f"{base}/models"


async def _get(endpoint: Endpoint, url: str, seconds: float) -> Json:
    try:
        async with asyncio.timeout(seconds), await endpoint.send(url) as response:
            return msgspec.json.decode(await read_body(response, MAX_PAGE_BYTES), type=Json)
    except NETWORK_ERRORS as error:
        raise endpoint.network_failure(error) from None
    except (ValueError, RecursionError):
        raise ModelError(f"{endpoint.provider.name} does not answer like a model server. Check its api_base.") from None


def _entries(page: Json, list_key: str, name_key: str) -> list[Json]:
    entries = page[list_key] if isinstance(page.get(list_key), list) else []
    return [entry for entry in entries if isinstance(entry, dict) and isinstance(entry.get(name_key), str)]


def _named(page: Json, list_key: str, name_key: str, name: str) -> Iterator[Json]:
    return (entry for entry in _entries(page, list_key, name_key) if entry[name_key] in (name, f"{name}:latest"))
