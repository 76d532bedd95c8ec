"""MCP servers: their state and tools, adding one, signing in, and reviewing changed tools."""

from vibe.cli.app import VibeApp
from vibe.cli.desktop import open_link
from vibe.cli.screens.dialog import Pager
from vibe.cli.screens.menu import Menu, confirm
from vibe.cli.text.code import diff_lines
from vibe.cli.text.figures import count
from vibe.cli.text.lines import Line, Span, facts, plain
from vibe.cli.text.options import Option
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import mcp
from vibe.protocol.methods.plugin import NameParams

USAGE = "Usage: /mcp [NAME], status, retry, add URL, login NAME, logout NAME or review NAME"


async def manage_mcp(app: VibeApp, how: str) -> None:
    chat = app.chat
    match how.split():
        case [] | ["status"]:
            await _browse(app)
        case ["retry"]:
            with chat.waiting_for("Connecting to the MCP servers"):
                await chat.client.call(mcp.LIST_MCP, mcp.ListParams(connect=True, session_id=chat.id))
            await _browse(app)
        case ["add", url]:
            with chat.waiting_for("Connecting to the MCP server"):
                server = await chat.client.call(mcp.ADD_MCP, mcp.AddParams({"url": url}, session_id=chat.id))
            app.say(f"Added {server.name}: {_state(server)}")
            if server.status == "needs_login":
                await _login(app, server.name)
        case ["login", name]:
            await _login(app, name)
        case ["logout", name]:
            await chat.client.call(mcp.LOGOUT_MCP, NameParams(name, session_id=chat.id))
            app.say(f"Signed out of {name}")
        case [name] | ["review", name]:
            if not (found := [server for server in await _servers(app) if server.name == name]):
                raise VibeError("not_found", f"There is no MCP server {name!r}. {USAGE}")
            await _inspect(app, found[0])
        case _:
            raise VibeError("invalid_params", USAGE)


async def _servers(app: VibeApp) -> list[mcp.McpServerInfo]:
    return (await app.chat.client.call(mcp.LIST_MCP, mcp.ListParams(session_id=app.chat.id))).servers


def _state(server: mcp.McpServerInfo) -> str:
    return f"{server.status.replace('_', ' ')} · {server.error or count(len(server.tools), 'tool')}"


async def _browse(app: VibeApp) -> None:
    while servers := await _servers(app):
        chosen = await app.ask(Menu("MCP servers", [Option(server.name, _state(server)) for server in servers]))
        if chosen is None:
            return
        await _inspect(app, servers[chosen])
    app.say("No MCP server is configured. Add one with /mcp add URL, or: vibe mcp add")


async def _inspect(app: VibeApp, server: mcp.McpServerInfo) -> None:
    if server.status != "changed":
        lines = facts([("Target", server.target), ("State", _state(server))])
        for tool in server.tools:
            lines += [Line(), Line(Span(tool.name, "code"), Span("" if tool.enabled else "  disabled", "warn"))]
            lines += plain(tool.description, "muted")
        await app.ask(Pager(server.name, lines))
    elif await confirm(app, f"The tools of {server.name} changed", "Accept them", diff_lines(server.changes)):
        params = mcp.ReviewParams(server.name, server.digest, session_id=app.chat.id)
        app.say(f"{server.name}: {_state(await app.chat.client.call(mcp.REVIEW_MCP, params))}")


async def _login(app: VibeApp, name: str) -> None:
    params = NameParams(name, session_id=app.chat.id)
    url = (await app.chat.client.call(mcp.LOGIN_MCP, params)).url
    app.say(f"Sign in to {name} at this address:\n{url}")
    app.start(open_link(url))
    app.say(f"{name}: {_state(await app.chat.client.call(mcp.AWAIT_MCP_LOGIN, params))}")
