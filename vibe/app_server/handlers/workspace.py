"""Trust in a project's files."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from vibe.app_server.handlers import handles
from vibe.core.config.places import Places
from vibe.core.config.trust import Trust
from vibe.protocol.methods.workspace import DECIDE_TRUST, READ_TRUST, DecideParams, TrustParams, TrustReport

if TYPE_CHECKING:
    from vibe.app_server.server import Server


@handles(READ_TRUST)
async def read(server: Server, params: TrustParams) -> TrustReport:
    from vibe.core.config.review import Review

    return Review(Trust(Places(params.agent_config, server.environ))).report()


@handles(DECIDE_TRUST)
async def decide(server: Server, params: DecideParams) -> TrustReport:
    from vibe.core.config.review import Review

    trust = Trust(Places(params.agent_config, server.environ))
    await asyncio.to_thread(lambda: Review(trust).decide(params.trusted, params.digest))
    return await read(server, params)
