"""What a session runs with."""

from vibe.app_server.handlers import handles
from vibe.app_server.server import Server
from vibe.app_server.views import log_of, runtime_of
from vibe.protocol.methods import SessionParams
from vibe.protocol.methods.runtime import READ_RUNTIME, RuntimeResult


@handles(READ_RUNTIME)
async def read_runtime(server: Server, params: SessionParams) -> RuntimeResult:
    session = server.session(params.session_id)
    return RuntimeResult(await runtime_of(session), log_of(session.conversation, session))
