"""Content, from the editor's form to ours and back."""

import re
from typing import Any

from acp import schema

from vibe.protocol.content import Attachment, Block, Image, ImageSource, Resource, ResourceBody, Text
from vibe.protocol.errors import VibeError
from vibe.protocol.terminal import visible


def blocks_of(prompt: list[Any]) -> list[Block]:
    return [_block(given.resource if isinstance(given, schema.EmbeddedResource) else given) for given in prompt]


def _block(given: Any) -> Block:
    match given:
        case schema.TextContent():
            return Text(given.text)
        case schema.ImageContent(data=data, mime_type=kind):
            return Image(Attachment(ImageSource("inline", data=data), kind))
        case schema.BlobResourceContents(blob=data, mime_type=str(kind)) if kind.startswith("image/"):
            return Image(Attachment(ImageSource("inline", data=data), kind, given.uri))
        case schema.TextResourceContents():
            return Resource(ResourceBody(given.uri, given.text, given.mime_type))
        case schema.ResourceLink() | schema.BlobResourceContents():
            return Resource(ResourceBody(given.uri, None, given.mime_type))
    raise VibeError("invalid_params", f"A prompt cannot hold {given.type}")


def shown_block(block: Block) -> Any:
    match block:
        case Text():
            return text_block(block.text)
        case Image(attachment):
            return schema.ImageContentBlock(data=attachment.source.data, mime_type=attachment.mime_type)
        case Resource(resource):
            return schema.ResourceContentBlock(uri=resource.uri, name=resource.uri.rpartition("/")[2] or resource.uri)


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


def listed_command(name: str, description: str, hint: str) -> schema.AvailableCommand:
    given = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=hint)) if hint else None
    return schema.AvailableCommand(name=name, description=description, input=given)


def fenced(text: str, language: str = "") -> str:
    """Editors read text as Markdown, where a file's or a command's could hide things or load a picture."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{visible(text).rstrip()}\n{fence}"


def literal(text: str) -> str:
    return fenced(text) if re.search(r"[<\[*`\\&~\n]|\b_", text) else visible(text)


def mcp_table(server: Any) -> dict[str, Any]:
    """One of the editor's MCP servers, as a table of config.toml."""
    match server:
        case schema.McpServerStdio(name=name, command=command, args=args):
            variables = {variable.name: variable.value for variable in server.env}
            return {"name": name, "transport": "stdio", "command": [command], "args": args, "env": variables}
        case schema.McpServerHttp(name=name, url=url) | schema.McpServerSse(name=name, url=url):
            auth = {"headers": {header.name: header.value for header in server.headers}}
            transport = "sse" if isinstance(server, schema.McpServerSse) else "streamable-http"
            return {"name": name, "transport": transport, "url": url, "auth": auth}
    raise VibeError("invalid_params", f"The MCP server {server.name!r} must use stdio, Streamable HTTP or SSE")
