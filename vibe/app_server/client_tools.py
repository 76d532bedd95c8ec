"""Asking the client to do something, and the tools that it brings itself."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec.structs import replace

from vibe.core.messages import ToolSpec
from vibe.core.needs import Calls, Need
from vibe.core.tools.base import Invocation, Tool, ToolError, ToolResult
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import Method, R
from vibe.protocol.methods.client_tool import CALL_TOOL, ClientToolParams, ToolParams
from vibe.protocol.objects import ClientToolSpec
from vibe.protocol.wire import new_id

if TYPE_CHECKING:
    from vibe.app_server.session import Session

P = TypeVar("P", bound=ClientToolParams)

ANSWER_SECONDS = 60.0
TOOL_SECONDS = 600.0


async def ask_client(session: Session, method: Method[P, R], params: P, seconds: float | None = ANSWER_SECONDS) -> R:
    """The result, from the response or from a later `callback/respond`. Any failure is a ToolError."""
    params = replace(params, callback_id=new_id("callback"))
    try:
        async with asyncio.timeout(seconds):
            with session.questions.expecting(params.callback_id) as later:
                response = msgspec.json.decode(await session.server.request(method.name, params)) or {}
                accepted = response.get("accepted") if isinstance(response, dict) else None
                if accepted is False:
                    raise VibeError("forbidden", "it declined")
                if accepted is None:
                    with contextlib.suppress(msgspec.ValidationError):
                        return msgspec.convert(response, method.result)
                result = await later
        if result.error:
            raise VibeError("internal_error", result.error.message)
        return msgspec.convert(result.output or {}, method.result)
    except (VibeError, TimeoutError, msgspec.ValidationError) as error:
        raise ToolError(f"The client failed at {method.name}: {str(error) or 'it gave no answer in time'}") from None


class ClientTool(Tool[dict[str, Any]]):
    """The client chose to offer it, so it is ruled on only under the profiles that ask before any change."""

    def __init__(self, session: Session, declared: ClientToolSpec) -> None:
        if not (
            declared.name.isascii() and declared.name.replace("-", "_").isidentifier() and len(declared.name) <= 64
        ):
            raise VibeError("invalid_params", f"{declared.name!r} is no tool name: use up to 64 of a-z, 0-9, _ and -")
        self._session, self._declared = session, declared
        self.name, self.description = declared.name, declared.description

    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self._declared.input_schema)

    def parse(self, given: dict[str, Any]) -> dict[str, Any]:
        return given

    def needs(self, arguments: dict[str, Any]) -> Sequence[Need]:
        return [Calls(self.name)] if self._session.settings.profile.mode in ("plan", "ask") else []

    async def run(self, arguments: dict[str, Any], call: Invocation) -> ToolResult:
        params = ToolParams(self._session.id, self.name, arguments)
        output = await ask_client(self._session, CALL_TOOL, params, TOOL_SECONDS)
        if output.failed:
            raise ToolError(output.text)
        return ToolResult(output.text, output.text)
