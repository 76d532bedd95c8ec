"""A few outside tools are listed in requests. The rest are found and called through two tools that stand in."""

import asyncio
import re
from typing import Any

import msgspec

from vibe.core.mcp.server import McpServer
from vibe.core.mcp.tool import McpTool
from vibe.core.messages import ToolSpec
from vibe.core.redaction import Redactor
from vibe.core.skills.search import search
from vibe.core.toolbox import Toolbox
from vibe.core.tools.base import Invocation, Tool, ToolError, ToolResult

MAX_LISTED_TOOLS, MAX_LISTED_BYTES = 20, 20_000
MAX_NAMED_IN_PROMPT = 200
MAX_FOUND, MAX_FOUND_CHARACTERS = 5, 40_000
_TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"]
_COMBINERS = ("anyOf", "oneOf", "allOf")


class FindArguments(msgspec.Struct):
    query: str


class CallArguments(msgspec.Struct):
    name: str
    arguments: dict[str, Any] = {}


class FindTools(Tool[FindArguments]):
    name = "find_tools"
    description = "Look up further tools by name or keywords, and get their arguments. Run one with call_tool."
    arguments = FindArguments
    verbs = ("Finding tools", "Found tools")
    hidden = concurrent = True

    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox

    def subject(self, arguments: FindArguments) -> str:
        return arguments.query

    async def run(self, arguments: FindArguments, call: Invocation) -> ToolResult:
        servers = _servers(self._toolbox)
        await asyncio.gather(*(server.settled() for server in servers if server.listing is None))
        found = search(arguments.query, tools := _tools(self._toolbox))
        lines = [msgspec.json.encode(tool.spec()).decode()[:MAX_FOUND_CHARACTERS] for tool in found[:MAX_FOUND]]
        if not found:
            lines.append(f"Nothing matches. There are: {_names(tools) or 'none'}")
        elif found[MAX_FOUND:]:
            lines.append(f"Also matching: {_names(found[MAX_FOUND:50])}")
        lines += filter(None, (server.trouble for server in servers))
        return ToolResult("\n".join(lines), untrusted="tool definitions")


class CallTool(Tool[CallArguments]):
    name = "call_tool"
    description = "Run a tool that find_tools has described."
    arguments = CallArguments
    hidden = True

    def spec(self) -> ToolSpec:
        spec = super().spec()
        # Some servers turn a schema into a grammar, in which an object takes only the keys that are named.
        spec.parameters["properties"]["arguments"]["additionalProperties"] = True
        return spec

    def forwards(self, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        inner = given.get("arguments") or {}
        try:
            call = self.parse(given | {"arguments": msgspec.json.decode(inner) if isinstance(inner, str) else inner})
        except (ValueError, RecursionError) as error:
            raise ToolError(f"Bad arguments for {self.name}: {error}") from None
        if call.name == self.name or given.keys() - {"name", "arguments"}:
            raise ToolError("Give another tool's `name`, and put all of its own arguments inside `arguments`.")
        return call.name, call.arguments


def offer(toolbox: Toolbox, earlier: list[ToolSpec] | None, redactor: Redactor) -> None:
    """What was offered `earlier` stays. The stand-ins join it only in a conversation that began with no server."""
    tools, specs = _tools(toolbox), earlier
    if specs is None:
        specs = [ToolSpec(s.name, redactor.text(s.description), redactor.value(s.parameters)) for s in _few(tools)]
    listed = {spec.name for spec in specs}
    more_may_come = any(server.is_foreign and not server.config.disabled for server in _servers(toolbox))
    are_needed = FindTools.name in listed or any(tool.name not in listed for tool in tools)
    if are_needed or (more_may_come and toolbox.allows(FindTools.name)):
        toolbox.finders = [FindTools(toolbox), CallTool()]
    toolbox.offered = specs + [finder.spec() for finder in toolbox.finders if finder.name not in listed]


def prompt_section(toolbox: Toolbox) -> str:
    listed = {spec.name for spec in toolbox.offered}
    rest = [tool for tool in _tools(toolbox) if tool.name not in listed]
    return f"Use find_tools, then call_tool, for these tools: {_names(rest)}" if rest else ""


def is_portable(schema: Any) -> bool:
    """Whether providers take this schema. One that they refuse would fail every request that listed it."""
    if not isinstance(schema, dict):
        return isinstance(schema, bool)
    kind, properties, definitions = schema.get("type", []), schema.get("properties", {}), schema.get("$defs", {})
    kinds = kind if isinstance(kind, list) else [kind]
    lists = [schema.get(key, []) for key in (*_COMBINERS, "required", "enum")]
    if not isinstance(properties, dict) or not isinstance(definitions, dict):
        return False
    if not all(isinstance(one, list) for one in lists) or any(one not in _TYPES for one in kinds):
        return False
    inner = [schema.get("items", None if "array" in kinds else True), schema.get("additionalProperties", True)]
    inner += [*properties.values(), *definitions.values(), *(one for key in _COMBINERS for one in schema.get(key, []))]
    return (
        str(schema.get("$ref", "#/$defs/")).startswith("#/$defs/")
        and all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name) for name in properties)
        and all(map(is_portable, inner))
    )


def _few(tools: list[McpTool]) -> list[ToolSpec]:
    """The tools of each server in turn, if they all still fit."""
    chosen: list[ToolSpec] = []
    for server in dict.fromkeys(tool.server for tool in tools):
        specs = [tool.spec() for tool in tools if tool.server is server]
        if len(both := chosen + specs) <= MAX_LISTED_TOOLS and len(msgspec.json.encode(both)) <= MAX_LISTED_BYTES:
            plain = (spec for spec in specs if spec.parameters.keys().isdisjoint([*_COMBINERS, "enum", "not"]))
            chosen += [spec for spec in plain if is_portable(spec.parameters)]
    return chosen


def _names(tools: list[McpTool]) -> str:
    more = len(tools) - MAX_NAMED_IN_PROMPT
    return ", ".join(tool.name for tool in tools[:MAX_NAMED_IN_PROMPT]) + (f" and {more} more" if more > 0 else "")


def _tools(toolbox: Toolbox) -> list[McpTool]:
    return [tool for tool in toolbox.enabled().values() if isinstance(tool, McpTool)]


def _servers(toolbox: Toolbox) -> list[McpServer]:
    return [source for source in toolbox.outside if isinstance(source, McpServer)]
