"""Plugins. The work is on files and with git, so it runs off the event loop."""

import asyncio

from vibe.app_server.handlers import handles
from vibe.app_server.server import Server
from vibe.core.config.settings import load_settings
from vibe.core.plugins.manager import Manager
from vibe.protocol.methods import SessionParams
from vibe.protocol.methods import plugin as methods
from vibe.protocol.objects import AgentConfig
from vibe.protocol.wire import Empty


def _manager(server: Server, where: methods.Where) -> Manager:
    if where.session_id:
        return Manager(server.session(where.session_id).settings)
    return Manager(load_settings(AgentConfig(cwd=where.cwd), server.environ))


@handles(methods.LIST_PLUGINS)
async def list_plugins(server: Server, params: methods.Where) -> methods.Plugins:
    return methods.Plugins(await asyncio.to_thread(_manager(server, params).listing))


@handles(methods.STAGE_PLUGIN)
async def stage(server: Server, params: methods.StageParams) -> methods.Staged:
    return await asyncio.to_thread(_manager(server, params).stage, params.source, params.name)


@handles(methods.SETTLE_PLUGIN)
async def settle(server: Server, params: methods.SettleParams) -> Empty:
    await asyncio.to_thread(_manager(server, params).settle, params.stage_id, params.install)
    return Empty()


@handles(methods.APPROVE_PLUGIN)
async def approve(server: Server, params: methods.ApproveParams) -> Empty:
    await asyncio.to_thread(_manager(server, params).approve, params.name, params.digest)
    return Empty()


@handles(methods.REMOVE_PLUGIN)
async def remove(server: Server, params: methods.NameParams) -> Empty:
    await asyncio.to_thread(_manager(server, params).remove, params.name)
    return Empty()


@handles(methods.RELOAD_PLUGINS)
async def reload(server: Server, params: SessionParams) -> methods.Plugins:
    await server.session(params.session_id).reconfigure()
    return await list_plugins(server, methods.Where(session_id=params.session_id))
