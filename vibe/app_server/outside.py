"""The tools that live outside this process: those of MCP servers, and custom ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

from vibe.core.toolbox import ToolSource

if TYPE_CHECKING:
    from vibe.app_server.session import Session


def outside_sources(session: Session) -> list[ToolSource]:
    """The sources that the session lacks so far. Nothing is imported for a kind that is not configured."""
    return []
