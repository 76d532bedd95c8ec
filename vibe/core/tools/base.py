"""What a tool is. It declares its arguments and needs, and never asks for itself."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from vibe.core.messages import ToolSpec
from vibe.core.needs import Access, Need
from vibe.core.tools.schema import schema_of
from vibe.protocol.content import Image
from vibe.protocol.effects import EffectKind

A = TypeVar("A")


class ToolError(Exception):
    """A call that could not be done. The model reads the message, so it should say what to do next."""


class ToolResult(msgspec.Struct):
    """The model reads `text`; clients show `output`. `untrusted` names an outside source, such as a web page."""

    text: str
    output: Any = None
    images: list[Image] = []
    untrusted: str | None = None
    failed: bool = False


class Invocation(msgspec.Struct):
    """One approved call. `require` puts a need found on the way, such as a redirect, to the gate; no is a ToolError."""

    id: str
    access: Access
    progress: Callable[[str], None]
    require: Callable[[Need], Awaitable[None]]


class Tool(Generic[A]):
    name: str
    description: str
    arguments: type[A]
    # Mistral Vibe's dotted name, which hooks and scripts match on.
    qualified_name: str | None = None
    # Claude Code's name for an MCP server's tool.
    claude_name: str | None = None
    kind: EffectKind = "tool"
    verbs: tuple[str, str] = ("Calling", "Called")
    # Neighbouring calls of concurrent tools run at the same time.
    concurrent: bool = False
    # A hidden tool can be called, but is not listed in requests.
    hidden: bool = False
    # Other spellings of arguments, each with the name that it stands for.
    aliases: Mapping[str, str] = {}

    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, schema_of(self.arguments))

    def parse(self, given: dict[str, Any]) -> A:
        """Raises msgspec.ValidationError."""
        present = {key: value for key, value in given.items() if value is not None}
        spelled = {name: present[alias] for alias, name in self.aliases.items() if alias in present}
        return msgspec.convert(spelled | present, self.arguments, strict=False)

    def forwards(self, given: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
        """The name and arguments of another tool, if that is what the call is for."""
        return None

    def subject(self, arguments: A) -> str:
        """What follows the verb on the call's line."""
        return self.name

    def shown_input(self, arguments: A) -> Any:
        """The effect's `input`, in the shape of its kind."""
        return msgspec.to_builtins(arguments)

    def needs(self, arguments: A) -> Sequence[Need]:
        return ()

    async def preview(self, arguments: A) -> str | None:
        """The whole diff, for a question. It is asked for only when there is one."""
        return None

    async def run(self, arguments: A, call: Invocation) -> ToolResult:
        raise NotImplementedError
