"""`vibe acp` is `vibe-acp`, for launchers that can run only a package's main command."""

from vibe.acp.main import run

__all__ = ["run"]
