"""The `session` area."""

from vibe.app_server.handlers.session import changing, opening, reading

__all__ = ["changing", "opening", "reading"]
