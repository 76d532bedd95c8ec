"""The handshake."""

import os

from vibe import __version__
from vibe.app_server.handlers import handles
from vibe.app_server.server import Server
from vibe.protocol.methods.initialize import INITIALIZE, InitializeParams, InitializeResult, ProgramInfo


@handles(INITIALIZE)
async def initialize(server: Server, params: InitializeParams) -> InitializeResult:
    server.capabilities = params.capabilities
    return InitializeResult(ProgramInfo("vibe-app-server", __version__), os.getpid())
