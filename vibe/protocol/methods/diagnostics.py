"""The diagnostic log."""

from typing import Annotated, Literal

from msgspec import Meta

from vibe.protocol.methods import Method, SessionParams
from vibe.protocol.wire import Wire

Level = Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"]


class LogParams(SessionParams):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class LevelParams(SessionParams):
    level: Level


class Log(Wire):
    """`lines` are the newest, oldest first."""

    path: str
    level: str
    lines: list[str] = []


READ_LOG = Method("diagnostics/logs/read", LogParams, Log, "Read the end of the log.")
SET_LEVEL = Method("diagnostics/level/set", LevelParams, Log, "Choose how much is logged until the server exits.")
