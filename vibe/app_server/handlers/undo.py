"""Undo and redo by folder, and a conversation's diff."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from vibe.app_server.handlers import handles
from vibe.core.redaction import Redactor
from vibe.core.undo.calls import open_calls
from vibe.core.undo.history import History
from vibe.core.undo.recorder import Undo, store_folder
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import SessionParams
from vibe.protocol.methods.undo import APPLY, DIFF, PREVIEW, ApplyParams, Changes, PreviewParams, Reversal

if TYPE_CHECKING:
    from vibe.app_server.server import Server


@handles(PREVIEW)
async def preview(server: Server, params: PreviewParams) -> Reversal:
    return await _in_folder(server, params, lambda history: history.preview(params.direction, params.background))


@handles(APPLY)
async def apply(server: Server, params: ApplyParams) -> Reversal:
    return await _in_folder(
        server, params, lambda history: history.apply(params.direction, params.background, params.id)
    )


@handles(DIFF)
async def diff(server: Server, params: SessionParams) -> Changes:
    session = server.session(params.session_id)
    turns = list(session.conversation.turns)
    return await session.undo.with_history(lambda history: history.changed_by(turns), session.redactor.text)


async def _in_folder(server: Server, params: PreviewParams, act: Callable[[History], Reversal]) -> Reversal:
    settings = server.settings_for(params.agent_config)
    if not (folder := store_folder(settings)).exists():
        raise VibeError("not_found", f"There is nothing to {params.direction} in {settings.cwd}.")
    # A call that was cut off may have had more roots than this request names.
    workspace = Workspace(settings, [Path(root) for call in open_calls(folder) for root in call.roots])
    undo = Undo(settings, workspace, session_id="", warn=lambda _: None)
    try:
        return await undo.with_history(act, Redactor(settings).text)
    finally:
        await undo.close()
        await workspace.close()
