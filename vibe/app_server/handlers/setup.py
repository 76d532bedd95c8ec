"""First run: providers and their keys."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from vibe.app_server.handlers import handles
from vibe.core.config.places import NO_PROJECT
from vibe.core.config.settings import load_settings
from vibe.protocol.methods.setup import (
    CHECK_KEY,
    KEY_STATUS,
    SAVE_PROVIDER,
    Checked,
    CheckParams,
    KeyStatus,
    Saved,
    SaveParams,
    StatusParams,
)

if TYPE_CHECKING:
    from vibe.app_server.server import Server


@handles(KEY_STATUS)
async def status(server: Server, params: StatusParams) -> KeyStatus:
    settings = load_settings(params.agent_config, server.environ)
    provider = settings.provider
    variable = provider.api_key_env_var
    source = await asyncio.to_thread(settings.source_of_secret, variable) if variable else None
    return KeyStatus(
        provider.name, provider.api_base, variable, source, bool(source or not variable), str(settings.home)
    )


@handles(CHECK_KEY)
async def check(server: Server, params: CheckParams) -> Checked:
    from vibe.core.config.onboarding import chosen_provider
    from vibe.core.models.discovery import list_models
    from vibe.core.models.endpoint import Endpoint

    settings = load_settings(NO_PROJECT, server.environ)
    return Checked(await list_models(Endpoint(settings, chosen_provider(settings, params), params.key.strip() or None)))


@handles(SAVE_PROVIDER)
async def save(server: Server, params: SaveParams) -> Saved:
    from vibe.core.config.onboarding import save_provider

    return await asyncio.to_thread(save_provider, load_settings(NO_PROJECT, server.environ), params)
