"""The user's custom tools and a project's each run in a process of their own, which is spoken to as an MCP server."""

import asyncio
import os
import sys
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from vibe.core.config.schema import Grants, McpServerConfig
from vibe.core.mcp.listing import Listing
from vibe.core.mcp.server import McpServer
from vibe.core.mcp.surroundings import Surroundings
from vibe.core.tools.base import Invocation, ToolResult

WORKER = Path(__file__).with_name("worker.py")
DEFAULT_SECONDS = 600


class CustomTools(McpServer):
    is_foreign = False

    def __init__(self, whose: str, readable: list[Path], files: list[Path], around: Surroundings) -> None:
        content = sha256()
        for file in (WORKER, *files):
            content.update(sha256(file.read_bytes()).digest())
        modules = [file.resolve() for file in files if file.suffix == ".py" and not file.name.startswith("_")]
        config = McpServerConfig(
            f"{whose} tools",
            "stdio",
            command=[sys.executable, "-I", "-B", str(WORKER), *map(str, modules)],
            # Being part of the command, this tells the cached definitions of one content from another's.
            env={"VIBE_TOOLS_DIGEST": content.hexdigest()},
            sandbox=Grants(read=list(map(str, readable))),
            startup_timeout_sec=30,
        )
        super().__init__(config, around)
        self.title, self.holder = f"process for the {whose}'s custom tools", f"tools:{whose}"

    def prompt_section(self) -> str:
        return ""

    def call_options(self, tool: str, call: Invocation | None) -> tuple[float, dict[str, Any]]:
        host = self.around.host
        table = msgspec.to_builtins(host.settings.tool(tool))
        shared = {key: table[key] for key in ("permission", "allowlist", "denylist", "sensitive_patterns")}
        config = {key: value for key, value in shared.items() if value} | table["extra"]
        context = {"config": config, "call": call and call.id, "scratchpad": str(host.sandbox.tmp)}
        return table["default_timeout"] or DEFAULT_SECONDS, context | {"session": self.around.session_id}

    async def call(self, tool: str, arguments: dict[str, Any], call: Invocation | None = None) -> ToolResult:
        try:
            return await super().call(tool, arguments, call)
        finally:
            if self.connection and self.connection.abandoned_a_call:
                await self.close()

    def _adopt(self, listing: Listing) -> None:
        """In place of instructions, the worker names the files that did not load."""
        super()._adopt(listing)
        for problem in listing.instructions.splitlines():
            asyncio.get_running_loop().call_soon(self.around.warn, problem)


def custom_tools(paths: dict[Path, bool], around: Surroundings) -> list[McpServer]:
    around.host.workspace.protect(paths)
    servers: list[McpServer] = []
    for whose in ("project", "user"):
        own = [path for path, from_user in paths.items() if from_user == (whose == "user")]
        if whose == "project":
            # These paths become readable, so a link must not lead them out of the project.
            own = [path for path in own if any(map(path.resolve().is_relative_to, around.host.settings.project_dirs))]
        found = (file for path in own for kind in ("*.py", "prompts/*.md") for file in sorted(path.rglob(kind)))
        if files := [file for file in (*own, *found) if file.is_file() and os.access(file, os.R_OK)]:
            servers.append(CustomTools(whose, own + files * (whose == "user"), files, around))
    return servers
