"""A conversation's side of undo: it brackets each call that may write."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from vibe.core.workspace.workspace import Workspace

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings


class Undo:
    def __init__(self, settings: "Settings", workspace: Workspace, session_id: str, warn: Callable[[str], None]) -> None:
        self._settings, self._workspace, self._session_id, self._warn = settings, workspace, session_id, warn

    def prepare(self) -> None:
        """Catches up with the disk in the background."""

    @asynccontextmanager
    async def recording(self, turn_id: str, call_id: str, paths: Sequence[Path] | None) -> AsyncIterator[None]:
        yield

    async def revert_turns(self, turn_ids: Sequence[str]) -> tuple[list[str], list[str]]:
        raise NotImplementedError

    async def close(self) -> None:
        """Waits only for what a finished call still has to store."""
