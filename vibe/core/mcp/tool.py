"""A server's tool, as the gate and the model see it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import msgspec

from vibe.core.mcp.listing import Definition
from vibe.core.messages import ToolSpec
from vibe.core.needs import Calls, Need
from vibe.core.tools.base import Invocation, Tool, ToolResult
from vibe.core.tools.output import Capture

if TYPE_CHECKING:
    from vibe.core.mcp.server import McpServer

MAX_DESCRIPTION = 4000
MAX_OUTPUT_BYTES = 50_000


class McpTool(Tool[dict[str, Any]]):
    # Each conversation chooses once which of these its requests list.
    hidden = True

    def __init__(self, server: McpServer, name: str, definition: Definition) -> None:
        self.server, self.name, self.definition = server, name, definition
        config = server.config
        self.description = "\n\n".join(filter(None, (definition.description[:MAX_DESCRIPTION], config.prompt)))
        if server.is_foreign:
            self.qualified_name = f"mcp_{config.name}.{definition.name}".replace("-", "_")
            self.claude_name = f"mcp__{config.name}__{definition.name}"

    def spec(self) -> ToolSpec:
        schema = {key: value for key, value in self.definition.schema.items() if key != "$schema"}
        return ToolSpec(self.name, self.description, {"type": "object", "properties": {}} | schema)

    def parse(self, given: dict[str, Any]) -> dict[str, Any]:
        """The server checks them: its schema may be slow to apply, or point to anywhere."""
        return given

    def subject(self, arguments: dict[str, Any]) -> str:
        return f"{self.name} {msgspec.json.encode(arguments).decode()}" if arguments else self.name

    def needs(self, arguments: dict[str, Any]) -> list[Need]:
        return [Calls(self.name)]

    async def run(self, arguments: dict[str, Any], call: Invocation) -> ToolResult:
        server, settings = self.server, self.server.around.host.settings
        result = await server.call(self.definition.name, arguments, call)
        capture = Capture()
        capture.add(result.text.encode(errors="replace"))
        limit = settings.tool(self.name).max_output_bytes or MAX_OUTPUT_BYTES
        result.text, was_cut = await server.logs.excerpt(capture, limit)
        if was_cut:
            result.output = None
        if result.images and not settings.model.supports_images:
            result.images, result.text = [], f"{result.text}\n[This model cannot see images.]"
        result.untrusted = server.title if server.is_foreign else None
        return result
