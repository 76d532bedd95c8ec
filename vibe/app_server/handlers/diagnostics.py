"""The diagnostic log."""

from vibe.app_server.handlers import handles
from vibe.app_server.server import Server
from vibe.core.log import choose_level, log_level, log_path, log_tail
from vibe.protocol.methods.diagnostics import READ_LOG, SET_LEVEL, LevelParams, Log, LogParams


@handles(READ_LOG)
async def read_log(server: Server, params: LogParams) -> Log:
    settings = server.session(params.session_id).settings
    return Log(str(log_path(settings)), log_level(settings), log_tail(settings, params.limit))


@handles(SET_LEVEL)
async def set_level(server: Server, params: LevelParams) -> Log:
    settings = server.session(params.session_id).settings
    choose_level(settings, params.level)
    return Log(str(log_path(settings)), log_level(settings))
