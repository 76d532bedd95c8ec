"""What the built-in tools have in common: a host, their own config keys, and a path that is resolved only once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from vibe.core.config.schema import ToolConfig
from vibe.core.host import Host
from vibe.core.tools.base import A, Tool, ToolError
from vibe.protocol.errors import VibeError


class HostedTool(Tool[A]):
    def __init__(self, host: Host) -> None:
        self.host = host

    @property
    def config(self) -> ToolConfig:
        return self.host.settings.tool(self.name)


class PathArguments(msgspec.Struct, dict=True):
    """`target` is kept from parsing onwards, so the path that the policy ruled on is the one that is opened."""

    @property
    def target(self) -> Path:
        target: Path = self.__dict__["resolved"]
        return target


P = TypeVar("P", bound=PathArguments)


class PathTool(HostedTool[P]):
    path_key = "path"
    aliases: Mapping[str, str] = {"file_path": "path", "filePath": "path"}

    def parse(self, given: dict[str, Any]) -> P:
        arguments = super().parse(given)
        try:
            arguments.__dict__["resolved"] = self.host.resolve(getattr(arguments, self.path_key))
            str(arguments.target).encode()
        except UnicodeError:
            raise msgspec.ValidationError("The path leads to a name that is not UTF-8. Use bash.") from None
        except (ValueError, OSError) as error:
            raise msgspec.ValidationError(f"Not a usable path: {error}") from None
        return arguments

    def subject(self, arguments: P) -> str:
        return self.host.shown(arguments.target)

    @contextmanager
    def explained(self, arguments: P) -> Iterator[None]:
        """Turns a failure on the file into a message for the model."""
        name = self.host.shown(arguments.target)
        try:
            yield
        except OSError as error:
            raise ToolError(f"{name}: {error.strerror or error}.") from None
        except UnicodeError:
            raise ToolError(f"{name}: Is a binary file, not text.") from None
        except VibeError as error:
            raise ToolError(error.message) from None
