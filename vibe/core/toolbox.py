"""The tools that a conversation may call, and those that its requests list."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import msgspec

from vibe.core.context import text_tokens
from vibe.core.messages import ToolSpec
from vibe.core.tools.base import Tool, ToolError


class ToolSource(Protocol):
    """Tools that live outside this process, which a session shares with its subagents."""

    @property
    def tools(self) -> list[Tool[Any]]: ...

    def prompt_section(self) -> str: ...

    async def ready(self) -> None:
        """Awaited before a run's first request."""

    async def close(self) -> None: ...


class Toolbox:
    def __init__(
        self, own: Callable[[], Iterable[Tool[Any]]], outside: list[ToolSource], is_enabled: Callable[[str], bool]
    ) -> None:
        self.outside = outside
        self._own = own
        self._is_enabled = is_enabled
        self._listed: list[Tool[Any]] = []
        self._specs: list[ToolSpec] = []
        self.tokens = 0

    def enabled(self) -> dict[str, Tool[Any]]:
        """The first tool of a name wins, so nothing can pose as a built-in one."""
        tools: dict[str, Tool[Any]] = {}
        for tool in self._every_tool():
            if self._is_enabled(tool.name):
                tools.setdefault(tool.name, tool)
        return tools

    def specs(self) -> list[ToolSpec]:
        """The same list for as long as the tools are the same."""
        listed = [tool for tool in self.enabled().values() if not tool.hidden]
        if listed != self._listed:
            self._listed, self._specs = listed, [tool.spec() for tool in listed]
            self.tokens = text_tokens(msgspec.json.encode(self._specs).decode())
        return self._specs

    def find(self, name: str) -> Tool[Any]:
        for tool in self._every_tool():
            if tool.name == name and self._is_enabled(name):
                return tool
        raise ToolError(f"There is no tool {name!r} here. The tools are: {', '.join(s.name for s in self.specs())}.")

    def _every_tool(self) -> list[Tool[Any]]:
        return [*self._own(), *(tool for source in self.outside for tool in source.tools)]
