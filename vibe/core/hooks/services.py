"""What a session lends to its hooks and skills."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings
    from vibe.core.conversation import Conversation
    from vibe.core.hooks.hook import Hook, Origin
    from vibe.core.needs import Connects
    from vibe.core.redaction import Redactor
    from vibe.core.sandbox.sandbox import Sandbox
    from vibe.core.workspace.workspace import Workspace


class Services(Struct, kw_only=True):
    # Assigned again when the profile or the model changes.
    settings: Settings
    workspace: Workspace
    sandbox: Sandbox
    redactor: Redactor
    conversation: Conversation
    # Set in a subagent.
    parent: Services | None
    # Gives the model news, and starts a turn if none is running.
    wake: Callable[[str], None]
    # One reply without tools, and a subagent's final answer.
    ask_model: Callable[[str], Awaitable[str]]
    run_agent: Callable[[str], Awaitable[str]]
    # Puts a shell command through the gate and returns what the model would read. A refusal is a ToolError.
    run_command: Callable[[str], Awaitable[str]]
    # Also takes the name under which the answer is kept.
    may_connect: Callable[[Connects, str], Awaitable[bool]]
    # Takes the caller, a server, a tool and its arguments, and returns the result's text.
    call_mcp_tool: Callable[[Origin, str, str, dict[str, Any]], Awaitable[str]]
    # The hooks of each skill that was used.
    skill_hooks: dict[str, list[Hook]] = {}

    @property
    def session_id(self) -> str:
        return self.conversation.info.id

    @property
    def agent(self) -> str:
        """A subagent's profile. Empty in the main conversation."""
        return self.settings.profile.name if self.parent else ""
