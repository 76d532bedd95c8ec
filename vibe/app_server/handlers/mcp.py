"""MCP servers: those of a session, or else of a folder, started for as long as the request lasts."""

import asyncio
import re
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from vibe.app_server.handlers import handles
from vibe.app_server.outside import server_configs, servers_of
from vibe.app_server.server import Server
from vibe.core.config.editing import save_setting
from vibe.core.config.settings import Settings
from vibe.core.host import Host
from vibe.core.mcp.listing import Listing, Pin, changes, digest
from vibe.core.mcp.server import McpServer
from vibe.core.mcp.surroundings import Surroundings
from vibe.core.needs import Connects
from vibe.core.plugins.discovery import load_plugins
from vibe.core.plugins.extensions import plugin_folders
from vibe.core.policy.policy import Policy
from vibe.core.redaction import Redactor
from vibe.core.sandbox.sandbox import Sandbox
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import mcp as methods
from vibe.protocol.methods.plugin import NameParams, Where
from vibe.protocol.objects import AgentConfig
from vibe.protocol.wire import Empty

_LOGINS: WeakKeyDictionary[Server, dict[str, asyncio.Future[None]]] = WeakKeyDictionary()


@handles(methods.LIST_MCP)
async def list_servers(server: Server, params: methods.ListParams) -> methods.McpServers:
    async with _servers(server, params) as servers:
        await asyncio.gather(*(one.settled(again=True) for one in servers if params.connect))
        return methods.McpServers(list(map(_info, servers)))


@handles(methods.ADD_MCP)
async def add(server: Server, params: methods.AddParams) -> methods.McpServerInfo:
    settings, table = _settings(server, params), dict(params.server)
    if url := str(table.get("url", "")):
        table = {"name": _name_for(url), "transport": "streamable-http"} | table
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name := str(table.get("name", ""))):
        raise VibeError("invalid_params", "A server's name is 1 to 64 letters, digits, `_` or `-`.")
    if name in settings.user_config.mcp_servers:
        raise VibeError("conflict", f"There already is an MCP server {name!r}. Remove it, or choose another name.")
    await _save(server, params, name, {"name": name, "transport": "stdio"} | table)
    async with _named(server, params, name) as added:
        await added.settled()
        return _info(added)


@handles(methods.REMOVE_MCP)
async def remove(server: Server, params: NameParams) -> Empty:
    settings = _settings(server, params)
    if not (config := settings.user_config.mcp_servers.get(params.name)):
        raise VibeError("not_found", f"{settings.config_file} has no MCP server {params.name!r}.")
    if config.url and settings.config.enable_mcp and (settings.home / "mcp" / "logins").exists():
        await logout(server, params)
    await _save(server, params, params.name, None)
    Pin(settings, config).path.unlink(missing_ok=True)
    return Empty()


@handles(methods.LOGIN_MCP)
async def login(server: Server, params: NameParams) -> methods.LoginLink:
    links: asyncio.Queue[str] = asyncio.Queue()

    async def log_in() -> None:
        try:
            async with _named(server, params, params.name, for_oauth=True) as named:
                from vibe.core.mcp import oauth

                await oauth.log_in(named, links.put)
        finally:
            links.put_nowait("")

    logins = _LOGINS.setdefault(server, {})
    if earlier := logins.get(params.name):
        earlier.cancel()
        await asyncio.wait([earlier])
    logins[params.name] = task = server.spawn(log_in())
    if not (link := await links.get()):
        await task
    return methods.LoginLink(link)


@handles(methods.AWAIT_MCP_LOGIN)
async def await_login(server: Server, params: NameParams) -> methods.McpServerInfo:
    if task := _LOGINS.get(server, {}).get(params.name):
        await asyncio.wait([task])
    if not task or task.cancelled():
        raise VibeError("not_found", f"No login to {params.name!r} is under way.")
    await task
    async with _named(server, params, params.name) as named:
        await named.settled()
        return _info(named)


@handles(methods.LOGOUT_MCP)
async def logout(server: Server, params: NameParams) -> Empty:
    async with _named(server, params, params.name, for_oauth=True) as named:
        from vibe.core.mcp import oauth

        await oauth.log_out(named)
    return Empty()


@handles(methods.REVIEW_MCP)
async def review(server: Server, params: methods.ReviewParams) -> methods.McpServerInfo:
    async with _named(server, params, params.name) as named:
        await named.settled(again=True)
        if not named.unreviewed or digest(named.unreviewed) != params.digest:
            raise VibeError("conflict", f"The tools of {params.name!r} are not those that were shown. Look again.")
        named.accept(named.unreviewed)
        return _info(named)


def _info(server: McpServer) -> methods.McpServerInfo:
    config, host, new = server.config, server.around.host, server.unreviewed
    command = config.command if isinstance(config.command, str) else shlex.join(config.command)
    target = re.sub(r"(?<=://)[^/]*@|\?.*", "", config.url) or f"{command} {shlex.join(config.args)}".strip()
    tools = [
        methods.McpToolInfo(tool.name, tool.description, tool in server.tools and host.settings.offers(tool.name))
        for tool in server.every_tool
    ]
    kind = "stdio" if config.transport == "stdio" else "http"
    info = methods.McpServerInfo(config.name, kind, host.redactor.text(target), server.status, tools, server.error)  # type: ignore[arg-type]
    if new:
        info.changes, info.digest = changes(server.listing or Listing(), new), digest(new)
    return info


def _name_for(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            labels = [label for label in parts.hostname.split(".") if label not in ("www", "mcp", "api")]
            return labels[0] if labels and labels[0][:1].isalpha() and ":" not in labels[0] else "server"
    except ValueError:
        pass
    raise VibeError("invalid_params", "A server's URL starts with https:// or http:// and names a host.")


def _settings(server: Server, where: Where) -> Settings:
    if where.session_id:
        return server.session(where.session_id).settings
    return server.settings_for(AgentConfig(cwd=where.cwd))


async def _save(server: Server, where: Where, name: str, table: dict[str, object] | None) -> None:
    await asyncio.to_thread(save_setting, _settings(server, where), ["mcp_servers", name], table)
    if where.session_id:
        await server.session(where.session_id).reconfigure()


@asynccontextmanager
async def _named(server: Server, where: Where, name: str, for_oauth: bool = False) -> AsyncIterator[McpServer]:
    async with _servers(server, where) as servers:
        named = next((one for one in servers if one.config.name == name), None)
        if named is None or (for_oauth and named.config.transport == "stdio"):
            raise VibeError("not_found", f"No {'HTTP' if for_oauth else 'MCP'} server {name!r} is in use.")
        if for_oauth:
            await asyncio.to_thread(import_module, "vibe.core.mcp.connection")
        yield named


@asynccontextmanager
async def _servers(server: Server, where: Where) -> AsyncIterator[list[McpServer]]:
    if where.session_id:
        yield [one for one in servers_of(server.session(where.session_id)) if one.is_foreign]
        return

    async def may_connect(need: Connects, holder: str = "") -> bool:
        return (await policy.rule(holder, [need], holder=holder)).verdict == "allow"

    def ignore(warning: str) -> None:
        """Each server's status says it."""

    settings = _settings(server, where)
    workspace = Workspace(settings)
    sandbox = Sandbox(settings, workspace, may_connect, ignore)
    policy = Policy(settings, workspace, sandbox)
    around = Surroundings(Host(settings, workspace, sandbox, Redactor(settings)), may_connect, ignore)
    plugins, _ = load_plugins(plugin_folders(settings), settings, ignore)
    tables = [table for plugin in plugins for table in plugin.mcp_servers()]
    servers = [McpServer(config, around).load() for config in server_configs(settings, tables)]
    try:
        yield servers
    finally:
        await asyncio.gather(*(one.close() for one in servers))
        await sandbox.close()
        await workspace.close()
