"""One server's life in a session. With its tools cached, nothing here waits for it or loads the SDK until a call."""

from __future__ import annotations

import asyncio
import shlex
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from vibe.core.config.schema import McpServerConfig
from vibe.core.context import as_data
from vibe.core.mcp.listing import Listing, Pin, digest, tool_names
from vibe.core.mcp.surroundings import Surroundings
from vibe.core.mcp.tool import McpTool
from vibe.core.tools.base import Invocation, Tool, ToolError, ToolResult
from vibe.core.tools.output import Logs

if TYPE_CHECKING:
    from vibe.core.mcp.connection import Connection
    from vibe.protocol.methods.mcp import ServerStatus

# Long enough for the screen to be drawn, or for a run that needs no server to end.
START_AFTER_SECONDS = 0.3
MAX_INSTRUCTIONS = 2000


class McpServer:
    # A foreign server's tools bear its name, their results are untrusted, and a change to them is reviewed.
    is_foreign = True

    def __init__(self, config: McpServerConfig, around: Surroundings) -> None:
        self.config, self.around = config, around
        self.title = f"MCP server {config.name}"
        # A project's server never inherits what was given to the user's server of that name.
        self.holder = f"mcp:{config.name}" if config.origin == "user" else f"project-mcp:{config.name}"
        self.status: ServerStatus = "disabled" if config.disabled else "idle"
        self.error = ""
        self.listing: Listing | None = None
        self.unreviewed: Listing | None = None
        self.every_tool: list[McpTool] = []
        self.tools: list[Tool[Any]] = []
        self.logs = Logs(around.host)
        self.pin = Pin(around.host.settings, config)
        self.connection: Connection | None = None
        self._starting: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._first_sight = False

    def load(self) -> McpServer:
        """Takes the tools from the cache, and protects the server's scripts."""
        if self.config.transport == "stdio":
            from vibe.core.mcp.command import Command

            with suppress(ValueError):  # Starting the server reports it.
                self.around.host.workspace.protect(Command(self.config, self.around.host.settings).scripts)
        if not self.config.disabled and (pinned := self.pin.read()):
            self._adopt(pinned.listing)
        return self

    def begin(self) -> McpServer:
        """Without a cache, the server is soon started, so that its tools are known by the first message."""
        if self.load().listing is None:
            self._start_soon()
        return self

    @property
    def trouble(self) -> str:
        name = shlex.quote(self.config.name)
        return {
            "failed": f"The {self.title} failed: {self.error}",
            "needs_login": f"The {self.title} needs a login: use `/mcp login {name}` or `vibe mcp login {name}`.",
            "changed": f"The {self.title} is held, as its tools changed: use `/mcp review {name}` or "
            f"`vibe mcp review {name}`.",
        }.get(self.status, "")

    def prompt_section(self) -> str:
        if self.listing is None:
            return "" if self.config.disabled else f"The {self.title} has not started. find_tools says more."
        instructions = self.listing.instructions[:MAX_INSTRUCTIONS]
        return as_data(instructions, f"instructions of the {self.title}") if instructions else ""

    async def ready(self) -> None:
        if self.listing is None and (self.around.host.settings.options.headless or not self.is_foreign):
            await self.settled()
        else:
            self._start_soon()

    async def settled(self, again: bool = False) -> None:
        """Waits until the server has started or failed. One that has failed is tried `again` only if so told."""
        if self.status == "idle" or (again and self.status in ("failed", "needs_login")):
            self._start()
        if self._starting:
            await asyncio.wait([self._starting])

    async def call(self, tool: str, arguments: dict[str, Any], call: Invocation | None = None) -> ToolResult:
        for _ in range(2):
            await self.settled(again=True)
            if self.status != "ready" or not self.connection:
                failure = self.trouble or f"The {self.title} is {self.status}."
                return ToolResult(failure, failed=True)
            self._first_sight = False
            if result := await self.connection.call(tool, arguments, call):
                return result
        raise ToolError(f"The {self.title} keeps forgetting this session.")

    def call_options(self, tool: str, call: Invocation | None) -> tuple[float, dict[str, Any] | None]:
        """A call's time limit, and what it carries besides its arguments."""
        return self.config.tool_timeout_sec, None

    def saw(self, listing: Listing) -> None:
        """Takes in what the server offers now. A first sight lasts until the first call, as some add tools at once.

        Instructions stay as they were first seen or last reviewed.
        """
        pinned = self.pin.read()
        self._first_sight |= pinned is None
        if pinned is None or self._first_sight or not self.is_foreign:
            self.accept(listing)
        elif pinned.accepted.issuperset(map(digest, listing.tools)):
            self.accept(Listing(listing.tools, pinned.listing.instructions))
        else:
            self.unreviewed = listing
            self.report("changed")

    def accept(self, listing: Listing) -> None:
        self.pin.accept(listing)
        self._adopt(listing)
        self.unreviewed = None
        self.report("ready")

    def report(self, status: ServerStatus, error: str = "") -> None:
        self.status, self.error = status, self.around.host.redactor.text(error)[:2000]
        if self.trouble:
            self.around.warn(self.trouble)

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._starting:
            self._starting.cancel()
            await asyncio.wait([self._starting])
        if self.connection:
            await self.connection.close()
        self.status = "disabled" if self.config.disabled else "idle"

    def _adopt(self, listing: Listing) -> None:
        names = tool_names(f"{self.config.name}_" * self.is_foreign, [tool.name for tool in listing.tools])
        self.listing = listing
        self.every_tool = [McpTool(self, name, tool) for name, tool in zip(names, listing.tools, strict=True)]
        self.tools = [tool for tool in self.every_tool if tool.definition.name not in self.config.disabled_tools]
        asyncio.get_running_loop().call_soon(self.around.tools_changed)

    def _start_soon(self) -> None:
        if self._timer is None and self.status == "idle":
            self._timer = asyncio.get_running_loop().call_later(START_AFTER_SECONDS, self._start)

    def _start(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.status, self._first_sight = "starting", False
        self._starting = asyncio.create_task(self._connect())

    async def _connect(self) -> None:
        try:
            await asyncio.to_thread(import_module, "vibe.core.mcp.connection")
        except Exception as error:
            return self.report("failed", f"the MCP library did not load: {error!r}")
        from vibe.core.mcp.connection import Connection

        if self.connection:
            await self.connection.close()
        self.connection = Connection(self)
        return await self.connection.open()
