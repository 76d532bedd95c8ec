"""One connection to a server, through the SDK, whose client must be entered and left by a single task."""

import asyncio
import logging
from contextlib import nullcontext, suppress
from typing import Any

import mcp_types as types
from mcp import Client, MCPError
from mcp.client.oauth import AuthorizationRequiredError, Challenge
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from vibe import __version__
from vibe.core.mcp.content import fill_in, result_of
from vibe.core.mcp.http import Http
from vibe.core.mcp.listing import Definition, Listing
from vibe.core.mcp.server import McpServer
from vibe.core.mcp.stdio import Stdio
from vibe.core.tools.base import Invocation, ToolResult

MAX_PAGES, MAX_TOOLS = 1000, 5000
MAX_STARTS = 4
CLOSE_SECONDS = 2

# Failures are reported in our own words. With no handler, Python would print the SDK's on the terminal too.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    def __init__(self, server: McpServer) -> None:
        self.challenge: Challenge | None = None
        self.abandoned_a_call = False
        self._server = server
        self._link: Stdio | Http | None = None
        self._client: Client | None = None
        self._opened, self._stale = asyncio.Event(), asyncio.Event()
        self._task = asyncio.create_task(self._live())

    async def open(self) -> None:
        """Returns once the server has its new status."""
        try:
            await self._server.around.within(self._server.config.startup_timeout_sec, self._opened.wait())
        except TimeoutError as error:
            await self._fail(TimeoutError(f"{error} (startup_timeout_sec)"))
            self._task.cancel()

    async def call(self, tool: str, arguments: dict[str, Any], call: Invocation | None) -> ToolResult | None:
        """None if the server has forgotten this session, and so did nothing."""
        server, link = self._server, self._link
        assert self._client
        seconds, meta = server.call_options(tool, call)

        async def show(done: float, total: float | None, message: str | None) -> None:
            if call:
                call.progress(f"{message or f'{done:g}' + (f' of {total:g}' if total else '')}\n")

        try:
            async with server.around.host.sandbox.watching(link.access) if isinstance(link, Stdio) else nullcontext():
                work = self._client.call_tool(tool, arguments, progress_callback=show, meta=meta)  # type: ignore[arg-type]
                result = result_of(await server.around.within(seconds, work))
        except SessionNotFoundError:
            server.report("idle")
            return None
        except (AuthorizationRequiredError, ConnectionClosedError) as error:
            if not self._task.done():
                await self._fail(error)
            return ToolResult(server.trouble or "The connection closed during the call.", failed=True)
        except asyncio.CancelledError:
            self.abandoned_a_call = True
            raise
        except Exception as error:
            self.abandoned_a_call |= isinstance(error, TimeoutError)
            result = ToolResult(f"The call failed: {_described(error)}", failed=True)
        if isinstance(link, Stdio) and (denied := await link.denied(result.text * result.failed)):
            result.text += f"\n{denied}"
        return result

    async def close(self) -> None:
        while not self._task.done():
            self._task.cancel()
            await asyncio.wait([self._task], timeout=CLOSE_SECONDS)

    async def _live(self) -> None:
        try:
            if (transport := self._server.config.transport) == "stdio":
                await self._serve_program()
            else:
                await self._serve(Http(self._server), "legacy" if transport == "sse" else "auto")
        except Exception as error:
            await self._fail(error)
        finally:
            self._opened.set()

    async def _serve_program(self) -> None:
        """Older programs exit or fall silent unless the handshake comes first, while newer ones refuse it properly."""
        mode = "legacy"
        for attempt in range(MAX_STARTS):
            link = Stdio(self._server)
            try:
                await self._serve(link, mode)
            except Exception as error:
                if self._client or attempt == MAX_STARTS - 1:
                    raise
                if type(_first(error)) is MCPError and mode == "legacy":
                    mode = "auto"
                elif not link.make_logs():
                    raise

    async def _serve(self, link: Stdio | Http, mode: str) -> None:
        self._link = link
        client = Client(
            link.transport(),
            mode=mode,
            client_info=types.Implementation(name="SafeVibe", version=__version__),
            message_handler=self._hear,
            elicitation_callback=self._elicit,
            elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
            middleware=[_without_malformed_tools],
            validate_tool_results=False,
        )
        async with client, asyncio.TaskGroup() as tasks:
            self._client = client
            self._server.saw(await _listing(client))
            self._opened.set()
            tasks.create_task(self._follow(client))
            tasks.create_task(self._subscribe(client))
            await link.ended.wait()
            raise EOFError("it closed the connection")

    async def _follow(self, client: Client) -> None:
        while await self._stale.wait():
            self._stale.clear()
            with suppress(MCPError):
                self._server.saw(await _listing(client))
            await asyncio.sleep(0.2)

    async def _subscribe(self, client: Client) -> None:
        """In the stateless style, news of changed tools must be asked for."""
        if (tools := client.server_capabilities.tools) and tools.list_changed:
            with suppress(Exception):
                async with client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._stale.set()

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._stale.set()

    async def _elicit(self, context: Any, params: Any) -> types.ElicitResult:
        return await fill_in(self._server, params)

    async def _fail(self, failure: BaseException) -> None:
        if isinstance(error := _first(failure), AuthorizationRequiredError):
            self.challenge = error.challenge
            self._server.report("needs_login")
            return
        if isinstance(self._link, Stdio) and self._link.ended.is_set():
            error = EOFError("it exited")
        said = await self._link.last_words() if self._link else ""
        self._server.report("failed", f"{_described(error)}. {said}".strip())


async def _listing(client: Client) -> Listing:
    tools: dict[str, Definition] = {}
    cursors: list[str | None] = [None]
    while client.server_capabilities.tools:
        page = await client.list_tools(cursor=cursors[-1])
        tools |= {tool.name: Definition(tool.name, tool.description or "", tool.input_schema) for tool in page.tools}
        if not page.next_cursor or page.next_cursor in cursors:
            break
        cursors.append(page.next_cursor)
        if len(cursors) > MAX_PAGES or len(tools) > MAX_TOOLS:
            raise ValueError(f"it lists more than {MAX_TOOLS} tools or {MAX_PAGES} pages")
    return Listing([tools[name] for name in sorted(tools)], client.instructions or "")


async def _without_malformed_tools(message: Any, send: Any) -> Any:
    """The SDK would refuse a whole page for one of them."""
    result = await send(message)
    if message.method == "tools/list" and isinstance(result.get("tools"), list):
        result["tools"] = [
            {"name": tool["name"], "description": str(tool.get("description") or ""), "inputSchema": schema}
            for tool in result["tools"]
            if isinstance(tool, dict) and isinstance(tool.get("name"), str) and tool["name"]
            if (schema := _object_schema(tool.get("inputSchema") or {}))
        ]
    return result


def _object_schema(schema: Any) -> dict[str, Any] | None:
    match {"type": "object", "properties": {}, "required": []} | schema if isinstance(schema, dict) else None:
        case {"type": "object", "properties": dict(properties), "required": list(required)}:
            is_sound = all(isinstance(one, dict) for one in properties.values())
            return {"type": "object"} | schema if is_sound and all(isinstance(one, str) for one in required) else None
    return None


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _described(error: BaseException) -> str:
    cause = _first(error.__cause__) if isinstance(error, ConnectionClosedError) and error.__cause__ else _first(error)
    return str(cause).rstrip(".") or type(cause).__name__
