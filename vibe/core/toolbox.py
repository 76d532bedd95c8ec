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

    async def settled(self) -> None:
        """Waits until its tools are known, or it has failed."""

    async def close(self) -> None: ...


class Toolbox:
    def __init__(
        self, own: Callable[[], Iterable[Tool[Any]]], outside: list[ToolSource], is_enabled: Callable[[str], bool]
    ) -> None:
        self.outside = outside
        self._own = own
        self._is_enabled = is_enabled
        # The hidden tools that this conversation lists all the same, and the tools that reach the rest.
        self.offered: list[ToolSpec] = []
        self.finders: list[Tool[Any]] = []
        self._listed: tuple[list[Tool[Any]], list[ToolSpec]] = ([], [])
        self._specs: list[ToolSpec] = []
        self.tokens = 0

    def enabled(self) -> dict[str, Tool[Any]]:
        """The first tool of a name wins, so nothing can pose as a built-in one."""
        tools: dict[str, Tool[Any]] = {}
        for tool in self._every_tool():
            if self.allows(tool.name):
                tools.setdefault(tool.name, tool)
        return tools

    def specs(self) -> list[ToolSpec]:
        """The same list for as long as the tools are the same."""
        listed = [tool for tool in self.enabled().values() if not tool.hidden]
        names = {tool.name for tool in listed}
        offered = [spec for spec in self.offered if self.allows(spec.name) and spec.name not in names]
        if (listed, offered) != self._listed:
            self._listed, self._specs = (listed, offered), [tool.spec() for tool in listed] + offered
            self.tokens = text_tokens(msgspec.json.encode(self._specs).decode())
        return self._specs

    def find(self, name: str) -> Tool[Any]:
        for tool in self._every_tool():
            if tool.name == name and self.allows(name):
                return tool
        raise ToolError(f"There is no tool {name!r} here. The tools are: {', '.join(s.name for s in self.specs())}.")

    def allows(self, name: str) -> bool:
        return any(name == finder.name for finder in self.finders) or self._is_enabled(name)

    def _every_tool(self) -> list[Tool[Any]]:
        return [*self._own(), *self.finders, *(tool for source in self.outside for tool in source.tools)]
