"""The tools that live outside this process: those of MCP servers, and custom ones.

With none configured, this costs a few looks at the disk and imports nothing.
"""

from __future__ import annotations

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from vibe.core.agent import Agent
from vibe.core.config.schema import McpServerConfig
from vibe.core.config.settings import Settings
from vibe.core.messages import ToolSpec
from vibe.core.toolbox import Toolbox, ToolSource
from vibe.core.tools.base import ToolError
from vibe.protocol.callbacks import Answers, InputRequest, Questions, UserInput

if TYPE_CHECKING:
    from vibe.app_server.session import Session
    from vibe.core.hooks.hook import Origin
    from vibe.core.mcp.server import McpServer


def outside_sources(session: Session) -> list[ToolSource]:
    """A server that the session already has is reused, if its configuration is the same."""
    settings = session.settings
    configs, paths = server_configs(settings, session.extensions.mcp_servers), _tool_paths(settings)
    if not configs and not paths:
        return []
    from vibe.core.mcp.server import McpServer
    from vibe.core.mcp.surroundings import Surroundings

    async def ask(questions: Questions) -> Answers:
        async with session.asking:
            output = await session.questions.ask(InputRequest(questions), None)
        return output.result if isinstance(output, UserInput) else Answers(cancelled=True)

    around = Surroundings(
        session.host, session.may_connect, session.warn, ask, session.asking, session.id, lambda: _tell_apart(session)
    )
    servers = [McpServer(config, around) for config in configs]
    if paths:
        from vibe.core.custom.tools import custom_tools

        servers[:0] = custom_tools(paths, around)
    running = servers_of(session)
    return [next((old for old in running if old.config == new.config), None) or new.begin() for new in servers]


async def reload_outside(session: Session) -> None:
    before, now = servers_of(session), outside_sources(session)
    session.outside[:] = [*(source for source in session.outside if source not in before), *now]
    await asyncio.gather(*(server.close() for server in before if server not in now))


def servers_of(session: Session) -> list[McpServer]:
    if not session.outside:
        return []
    from vibe.core.mcp.server import McpServer

    return [source for source in session.outside if isinstance(source, McpServer)]


def server_configs(settings: Settings, from_plugins: list[dict[str, Any]]) -> list[McpServerConfig]:
    configs = {table["name"]: msgspec.convert(table, McpServerConfig) for table in from_plugins}
    return list((configs | settings.config.mcp_servers).values()) if settings.config.enable_mcp else []


def offer_tools(agent: Agent) -> list[ToolSpec]:
    """The outside tools that the agent's requests list. They are chosen once, in its first turn."""
    toolbox, conversation = agent.toolbox, agent.conversation
    if toolbox.outside or conversation.tools:
        from vibe.core.mcp.on_demand import offer

        offer(toolbox, conversation.tools if conversation.system else None, agent.redactor)
    return toolbox.offered


def further_tools(toolbox: Toolbox) -> str:
    """For the system prompt."""
    sections = [source.prompt_section() for source in toolbox.outside]
    if toolbox.finders:
        from vibe.core.mcp.on_demand import prompt_section

        sections.append(prompt_section(toolbox))
    return "\n\n".join(filter(None, sections))


async def call_for_hook(session: Session, caller: Origin, name: str, tool: str, arguments: dict[str, Any]) -> str:
    """Nobody is asked about such a call, so a plugin or a project reaches only its own servers."""
    name = name.replace(":", "_")
    if caller.plugin and not name.startswith(prefix := f"plugin_{caller.plugin}_"):
        name = prefix + name
    server = next((one for one in servers_of(session) if one.is_foreign and one.config.name == name), None)
    if server is None or tool in server.config.disabled_tools:
        raise ToolError(f"there is no MCP server {name!r} with a tool {tool!r}")
    needs_leave = server.config.origin == "user" and not caller.from_user
    if needs_leave and session.settings.tool(f"{name}_{tool}").permission != "always":
        raise ToolError(f"a project's hook may not call your {server.title}, unless you always allow {name}_{tool}")
    result = await server.call(tool, arguments)
    if result.failed:
        raise ToolError(result.text)
    return result.text


def _tell_apart(session: Session) -> None:
    """The first tool of a name keeps it, built-in ones first. Any other gets a name of its own."""
    from vibe.core.mcp.listing import marked

    first = session.agent.toolbox.enabled()
    for tool in (tool for server in servers_of(session) for tool in server.every_tool if tool in server.tools):
        if first.get(tool.name, tool) is not tool or tool.name in ("find_tools", "call_tool"):
            taken, tool.name = tool.name, marked(tool.name, [tool.server.holder, tool.definition.name])
            session.warn(f"Another tool is called {taken}, so that of the {tool.server.title} is {tool.name}.")


def _tool_paths(settings: Settings) -> dict[Path, bool]:
    """Each with whether it is the user's own."""
    places = [
        *settings.search_paths(settings.config.tool_paths, settings.user_config.tool_paths),
        *((folder / ".vibe" / "tools", False) for folder in settings.project_dirs),
        (settings.home / "tools", True),
    ]
    return {path: from_user for path, from_user in places if os.path.exists(path)}
