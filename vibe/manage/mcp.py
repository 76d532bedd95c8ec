"""`vibe mcp`: add, list and remove MCP servers, log in to them, and review their changes."""

import argparse
import re
import threading
from typing import Any

from vibe.app_server.client import Client, connect
from vibe.manage.plugin import agreed
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import mcp as methods
from vibe.protocol.methods.plugin import NameParams
from vibe.protocol.terminal import visible

_ADVICE = {"needs_login": "Run `vibe mcp login {}`.", "changed": "Its tools changed. Run `vibe mcp review {}`."}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vibe mcp", description="Manage MCP servers.")
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("add", help="save a server in your config.toml, and try it")
    add.add_argument("target", metavar="NAME|URL")
    add.add_argument("--name")
    add.add_argument("--transport", choices=("streamable-http", "http", "sse", "stdio"))
    add.add_argument("--url")
    add.add_argument("--allow-insecure-http", action="store_true", help="take an http:// URL on another machine")
    add.add_argument("--scope", action="append", dest="scopes", metavar="SCOPE", help="an OAuth scope; repeatable")
    add.add_argument("--no-login", action="store_true", help="leave the OAuth login for later")
    add.add_argument("--header", action="append", type=_pair, default=[], metavar="K=V", help="repeatable")
    add.add_argument("--api-key-env", "--bearer-token-env-var", metavar="VARIABLE")
    add.add_argument("--api-key-header", metavar="HEADER", help="default: Authorization")
    add.add_argument("--api-key-format", metavar="FORMAT", help="default: Bearer {token}")
    add.add_argument("--command", dest="program", metavar="COMMAND", help="the program of a stdio server")
    add.add_argument("--arg", action="append", dest="args", metavar="ARG", help="repeatable; write --arg=-x for a flag")
    add.add_argument("--env", action="append", type=_pair, default=[], metavar="K=V", help="repeatable")
    add.add_argument("--startup-timeout-sec", type=float, metavar="SECONDS")
    add.add_argument("--tool-timeout-sec", type=float, metavar="SECONDS")
    commands.add_parser("list", help="start each server and show its state").add_argument(
        "name", nargs="?", help="show this server's tools"
    )
    commands.add_parser("remove", help="delete a server and its login").add_argument("name")
    commands.add_parser("login", help="log in to a server in your browser").add_argument("name")
    commands.add_parser("logout", help="forget a server's login").add_argument("name")
    review = commands.add_parser("review", help="show how a server's tools changed, and accept that")
    review.add_argument("name")
    review.add_argument("-y", "--yes", action="store_true", help="do not ask")
    return parser


async def run(argv: list[str]) -> int:
    arguments = _parser().parse_args(argv)
    name = arguments.name
    async with connect("vibe-mcp") as client:
        match arguments.command:
            case "add":
                added = await client.call(methods.ADD_MCP, methods.AddParams(_table(arguments)))
                print(f"Added {added.name}.")
                wants_login = added.status == "needs_login" and not arguments.no_login
                print(_summary(await _log_in(client, added.name) if wants_login else added))
                if added.status == "failed" and added.transport == "stdio":
                    print("If it needs the network, a conversation will ask you once for each host.")
            case "remove":
                await client.call(methods.REMOVE_MCP, NameParams(name))
                print(f"Removed {visible(name)}.")
            case "login":
                print(_summary(await _log_in(client, name)))
            case "logout":
                await client.call(methods.LOGOUT_MCP, NameParams(name))
                print(f"Logged out of {visible(name)}.")
            case _:
                servers = (await client.call(methods.LIST_MCP, methods.ListParams(connect=True))).servers
                if not (servers := [server for server in servers if name in (None, server.name)]) and name:
                    raise VibeError("not_found", f"There is no MCP server {name!r}. See `vibe mcp list`.")
                if arguments.command == "review" and servers[0].changes:
                    print(visible(servers[0].changes))
                    if not agreed(f"Use {visible(name)} with these changes?", arguments.yes):
                        return 1
                    servers = [await client.call(methods.REVIEW_MCP, methods.ReviewParams(name, servers[0].digest))]
                print("\n".join(map(_summary, servers)) or "No MCP servers. Add one with `vibe mcp add`.")
                for tool in servers[0].tools if name and arguments.command == "list" else ():
                    about = " ".join(tool.description.split())[:100]
                    print(visible(f"  {tool.name}{'' if tool.enabled else ' (disabled)'}: {about}"))
    return 0


def _pair(text: str) -> tuple[str, str]:
    key, sign, value = text.partition("=")
    if not key.strip() or not sign:
        raise argparse.ArgumentTypeError("write it as KEY=VALUE")
    return key.strip(), value


def _table(given: argparse.Namespace) -> dict[str, Any]:
    def present(*keys: str, **more: Any) -> dict[str, Any]:
        return {key: value for key, value in ({key: getattr(given, key) for key in keys} | more).items() if value}

    name, url = (given.name, given.target) if "://" in given.target else (given.name or given.target, given.url)
    static = present("api_key_env", "api_key_header", "api_key_format", headers=dict(given.header))
    local = present("args", command=given.program, env=dict(given.env))
    table = present("transport", "startup_timeout_sec", "tool_timeout_sec", name=name)
    if given.program and not (url or static or given.scopes) and given.transport in (None, "stdio"):
        return table | local
    if not url or local or given.transport == "stdio":
        raise VibeError("invalid_params", "Give either a URL, or --command with its --arg and --env.")
    is_loopback = re.match(r"(?i)http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?(/|$)", url)
    if url.lower().startswith("http://") and not is_loopback and not given.allow_insecure_http:
        raise VibeError("invalid_params", "That URL is not encrypted. Use https://, or pass --allow-insecure-http.")
    if static and given.scopes:
        raise VibeError("invalid_params", "--scope is for OAuth, so it cannot go with a header or a key.")
    auth = {"type": "static"} | static if static else {"type": "oauth", "scopes": given.scopes or []}
    return table | {"url": url, "auth": auth}


async def _log_in(client: Client, name: str) -> methods.McpServerInfo:
    import webbrowser

    link = (await client.call(methods.LOGIN_MCP, NameParams(name))).url
    print(f"Log in with your browser: {link}", flush=True)
    # Some browsers do not return until they are closed.
    threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
    return await client.call(methods.AWAIT_MCP_LOGIN, NameParams(name))


def _summary(server: methods.McpServerInfo) -> str:
    line = f"{server.name} ({server.status.replace('_', ' ')}, tools: {len(server.tools)}) {server.target}"
    lines = filter(None, (line, server.error or _ADVICE.get(server.status, "").format(server.name)))
    return "\n  ".join(visible(" ".join(line.split())) for line in lines)
