"""MCP servers: their state, adding and removing them, signing in, and reviewing changed tools."""

from typing import Any, Literal

from vibe.protocol.methods import Method
from vibe.protocol.methods.plugin import NameParams, Where
from vibe.protocol.wire import Empty, Wire

ServerStatus = Literal["idle", "starting", "ready", "needs_login", "changed", "failed", "disabled"]


class McpToolInfo(Wire):
    """`name` is the one that the model and the tool lists use."""

    name: str
    description: str
    enabled: bool


class McpServerInfo(Wire):
    """`target` is a command line or a URL. An `idle` server has not been started yet.

    A server whose tools have `changed` is held. `changes` is then a diff, and `digest` stands for what it shows.
    """

    name: str
    transport: Literal["stdio", "http"]
    target: str
    status: ServerStatus
    tools: list[McpToolInfo] = []
    error: str = ""
    changes: str = ""
    digest: str = ""


class ListParams(Where):
    """With `connect`, every server is started or tried again, and the answer waits for them all."""

    connect: bool = False


class McpServers(Wire):
    servers: list[McpServerInfo]


class AddParams(Where):
    """`server` is a table of `[[mcp_servers]]` in config.toml. One with a `url` is named after its host by default."""

    server: dict[str, Any]


class LoginLink(Wire):
    url: str


class ReviewParams(NameParams):
    digest: str


LIST_MCP = Method("mcp/list", ListParams, McpServers, "List MCP servers with their state and tools.")
ADD_MCP = Method("mcp/add", AddParams, McpServerInfo, "Save a server in the user's config.toml.")
REMOVE_MCP = Method("mcp/remove", NameParams, Empty, "Delete a server from the user's config.toml, and its login.")
LOGIN_MCP = Method("mcp/login", NameParams, LoginLink, "Begin an OAuth login. The client opens or shows the link.")
AWAIT_MCP_LOGIN = Method("mcp/awaitLogin", NameParams, McpServerInfo, "Wait until the person has followed the link.")
LOGOUT_MCP = Method("mcp/logout", NameParams, Empty, "Forget a server's OAuth login.")
REVIEW_MCP = Method("mcp/review", ReviewParams, McpServerInfo, "Accept a server's changed tools, as they were shown.")
