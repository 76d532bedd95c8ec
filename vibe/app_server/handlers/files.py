"""Finding the workspace's files by name."""

from __future__ import annotations

from typing import TYPE_CHECKING

from vibe.app_server.handlers import handles
from vibe.protocol.methods.files import SEARCH, Found, SearchParams

if TYPE_CHECKING:
    from vibe.app_server.server import Server


@handles(SEARCH)
async def search(server: Server, params: SearchParams) -> Found:
    return Found(await server.session(params.session_id).workspace.finder.search(params.query, params.limit))
