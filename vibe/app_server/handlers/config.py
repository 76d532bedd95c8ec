"""Reading and changing the user's configuration."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from vibe.app_server.handlers import handles
from vibe.core.config.listing import listed_settings
from vibe.core.config.places import NO_PROJECT, Places
from vibe.core.config.settings import Settings, load_settings
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import SessionParams
from vibe.protocol.methods.config import (
    READ_CONFIG,
    READ_PROXY,
    RELOAD_CONFIG,
    WRITE_CONFIG,
    WRITE_PROXY,
    ConfigParams,
    ConfigResult,
    ProxyParams,
    ProxyResult,
    WriteParams,
)

if TYPE_CHECKING:
    from vibe.app_server.server import Server


@handles(READ_CONFIG)
async def read(server: Server, params: ConfigParams) -> ConfigResult:
    session_id = params.session_id
    return _result(server.session(session_id).settings if session_id else load_settings(NO_PROJECT, server.environ))


@handles(WRITE_CONFIG)
async def write(server: Server, params: WriteParams) -> ConfigResult:
    from vibe.core.config.editing import save_setting

    key = params.key.split(".") if isinstance(params.key, str) else params.key
    if not key or not all(key):
        raise VibeError("invalid_params", "The key is empty, or a part of it is.")
    await asyncio.to_thread(save_setting, _places(server, params), key, params.value)
    # A table may hold headers or variables, which the journal must not.
    is_plain = len(key) <= 2 and not isinstance(params.value, dict) and key[0] not in ("providers", "mcp_servers")
    await _apply(server, params, key=".".join(key), value=params.value if is_plain else "[not recorded]")
    return await read(server, params)


@handles(RELOAD_CONFIG)
async def reload(server: Server, params: SessionParams) -> ConfigResult:
    await _apply(server, ConfigParams(session_id=params.session_id), reloaded=True)
    return _result(server.session(params.session_id).settings)


@handles(READ_PROXY)
async def read_proxy(server: Server, params: ConfigParams) -> ProxyResult:
    from vibe.core.config import proxy

    return ProxyResult(await asyncio.to_thread(proxy.read_proxy, _places(server, params)))


@handles(WRITE_PROXY)
async def write_proxy(server: Server, params: ProxyParams) -> ProxyResult:
    from vibe.core.config import proxy

    await asyncio.to_thread(proxy.save_proxy, _places(server, params), params.values)
    await _apply(server, params, variables=sorted(params.values))
    return await read_proxy(server, params)


def _places(server: Server, params: ConfigParams) -> Places:
    return server.session(params.session_id).settings if params.session_id else Places(NO_PROJECT, server.environ)


async def _apply(server: Server, params: ConfigParams, **details: Any) -> None:
    if params.session_id:
        session = server.session(params.session_id)
        session.conversation.audit("config", **details)
        await session.reconfigure()


def _result(settings: Settings) -> ConfigResult:
    listed = listed_settings(settings)
    return ConfigResult(settings.public(), listed, settings.warnings, str(settings.home), str(settings.config_file))
