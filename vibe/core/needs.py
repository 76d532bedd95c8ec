"""What a call would do. A tool declares these; the policy rules on them; the gate asks."""

from pathlib import Path

from msgspec import Struct


class Reads(Struct, frozen=True):
    """A file, or all beneath a folder. The path is absolute and resolved, as in `Writes`."""

    path: Path


class Writes(Struct, frozen=True):
    path: Path


class Runs(Struct, frozen=True):
    """A shell command. `outside_reason` is set when the model asks to leave the sandbox."""

    command: str
    outside_reason: str | None = None


class Connects(Struct, frozen=True):
    """`url` is set when the model composed one. `private` is set once the host resolved to a private address."""

    host: str
    port: int
    url: str | None = None
    private: bool = False


class Calls(Struct, frozen=True):
    """A tool whose effects are its own business: an MCP server's, a custom one or the client's."""

    tool: str


class Spawns(Struct, frozen=True):
    agent: str


Need = Reads | Writes | Runs | Connects | Calls | Spawns


class Access(Struct, frozen=True):
    """What a process may reach beyond the sandbox's defaults. Naming a protected or masked path lifts its guard."""

    confined: bool = True
    workspace_writable: bool = True
    git_writable: bool = False
    read: frozenset[Path] = frozenset()
    write: frozenset[Path] = frozenset()
    env: frozenset[str] = frozenset()
    hosts: frozenset[str] = frozenset()
    # A server, which has a network of its own and is asked about by this name.
    holder: str = ""
