"""What a session lends to its hooks and skills."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings
    from vibe.core.needs import Connects
    from vibe.core.sandbox.sandbox import Sandbox
    from vibe.core.workspace.workspace import Workspace
    from vibe.protocol.entries import Entry, Notice


class Services(Struct, kw_only=True):
    # Assigned again when the profile or the model changes.
    settings: Settings
    workspace: Workspace
    sandbox: Sandbox
    session_id: str
    # Set in a subagent.
    parent_session_id: str | None = None
    journal_path: str
    history: Callable[[], list[Entry]]
    notify: Callable[[Notice], None]
    # Gives the model news, and starts a turn if none is running.
    wake: Callable[[str], None]
    # One reply without tools, and a subagent's final answer.
    ask_model: Callable[[str], Awaitable[str]]
    run_agent: Callable[[str], Awaitable[str]]
    # Puts a shell command through the gate and returns what the model would read. A refusal is a ToolError.
    run_command: Callable[[str], Awaitable[str]]
    may_connect: Callable[[Connects], Awaitable[bool]]
    # Takes a server, a tool and its arguments, and returns the result's text.
    call_mcp_tool: Callable[[str, str, dict[str, Any]], Awaitable[str]] | None = None

    @property
    def agent(self) -> str:
        """A subagent's profile. Empty in the main conversation."""
        return self.settings.profile.name if self.parent_session_id else ""
