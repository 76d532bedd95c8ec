"""The diagnostic log: redacted, owner-only and bounded. Nothing is set up until a line is worth writing."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from vibe.protocol.errors import VibeError

if TYPE_CHECKING:
    import logging
    from io import TextIOWrapper

    from vibe.core.config.settings import Settings

LEVELS = {"DEBUG": 10, "INFO": 20, "WARNING": 30, "ERROR": 40, "CRITICAL": 50}
FILE_BYTES = 2_000_000
LONGEST_RECORD = 20_000
TAIL_BYTES = 256_000

# By log file, as sessions with different homes may share this process.
_chosen_levels: dict[Path, str] = {}


def log_path(settings: "Settings") -> Path:
    return settings.home / "logs" / "vibe.log"


def log_level(settings: "Settings") -> str:
    level = _chosen_levels.get(log_path(settings)) or settings.environ.get("LOG_LEVEL", "").upper()
    return level if level in LEVELS else settings.config.log_level


def choose_level(settings: "Settings", level: str) -> None:
    """For the life of this process."""
    _chosen_levels[log_path(settings)] = level


def log(settings: "Settings", level: Literal["debug", "info", "warning", "error"], text: str) -> None:
    number = LEVELS[level.upper()]
    if number < LEVELS[log_level(settings)]:
        return
    from vibe.core.redaction import Redactor
    from vibe.protocol.terminal import inert

    record = Redactor(settings).text(inert(text))[:LONGEST_RECORD].replace("\n", "\n    ")
    # A log that cannot be written must not stop the work that it is about.
    with suppress(OSError, VibeError):
        _logger(log_path(settings)).log(number, "%s", record)


def log_tail(settings: "Settings", count: int) -> list[str]:
    with suppress(FileNotFoundError), open(log_path(settings), "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
        return file.read().decode(errors="replace").splitlines()[-count:]
    return []


@cache
def _logger(path: Path) -> "logging.Logger":
    import logging.handlers

    from vibe.core.config.saving import make_private_dir

    class PrivateFile(logging.handlers.RotatingFileHandler):
        def _open(self) -> "TextIOWrapper":
            path.touch(0o600)
            return super()._open()

        def handleError(self, record: logging.LogRecord) -> None:
            """The default prints a traceback over the screen."""

    make_private_dir(path.parent)
    handler = PrivateFile(path, maxBytes=FILE_BYTES, backupCount=1, encoding="utf-8", errors="replace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
    logger = logging.Logger("vibe")
    logger.addHandler(handler)
    return logger
