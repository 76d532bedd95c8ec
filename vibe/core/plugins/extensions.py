"""All that a session takes from hooks, skills and plugins."""

from typing import Any

from vibe.core.hooks.events import PROCEED, Event, Outcome
from vibe.core.hooks.services import Services
from vibe.core.tools.base import Tool
from vibe.protocol.objects import Named


class Hooks:
    count = 0

    async def fire(self, event: Event) -> Outcome:
        """Raises nothing but cancellation: a hook's failure is a notice, and part of the outcome."""
        return PROCEED


class Extensions:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.hooks = Hooks()
        self.tools: list[Tool[Any]] = []
        # Subagent profiles by name, and MCP servers, as tables in the form of their TOML files.
        self.profiles: dict[str, dict[str, Any]] = {}
        self.mcp_servers: list[dict[str, Any]] = []
        self.issues: list[str] = []

    def prompt_section(self) -> str:
        """For the system prompt. Empty without skills."""
        return ""

    def commands(self) -> list[Named]:
        """The skills that run as `/name`. This reads every skill's file."""
        return []

    async def expand(self, typed: str) -> str | None:
        """What the model gets for a `/skill` line, or None for any other text. Raises VibeError."""
        return None

    def reload(self) -> None:
        """Looks for hooks, skills and plugins again."""

    async def close(self) -> None:
        """Ends the hooks that still run."""
