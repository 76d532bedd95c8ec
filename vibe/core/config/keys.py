"""Where API keys and proxy variables live besides the environment: the home's .env file and the OS keyring."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from vibe.core.config.files import MAX_FILE_BYTES, read_text
from vibe.protocol.errors import VibeError

KEYRING_SERVICES = ("ai.mistral.vibe", "vibe")
_PIPE_WAIT_SECONDS = 60


def read_dotenv(path: Path, warn: Callable[[str], None] = lambda _: None) -> dict[str, str]:
    text = _read_pipe(path) if path.is_fifo() else read_text(path)
    if not text:
        return {}
    from io import StringIO

    from dotenv.main import resolve_variables
    from dotenv.parser import parse_stream

    lines = list(parse_stream(StringIO(text)))
    for faulty in (line for line in lines if line.error):
        warn(f"{path}: line {faulty.original.line} is skipped. Write it as NAME=value.")
    values = resolve_variables([(line.key, line.value) for line in lines if line.key], override=True)
    return {name: value for name, value in values.items() if value}


@cache
def _read_pipe(path: Path) -> str:
    """A password manager serves a pipe, and may ask its user each time, so it is read once."""
    import select

    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), encoding="utf-8-sig", errors="replace") as pipe:
        if not select.select([pipe], [], [], _PIPE_WAIT_SECONDS)[0]:
            raise VibeError("config_error", f"{path}: nothing wrote to this pipe in {_PIPE_WAIT_SECONDS} seconds.")
        os.set_blocking(pipe.fileno(), True)
        return pipe.read(MAX_FILE_BYTES)


def read_keyring(variable: str) -> str | None:
    import keyring

    try:
        return next(filter(None, (keyring.get_password(service, variable) for service in KEYRING_SERVICES)), None)
    except Exception:  # Each back end fails in its own way when it is absent or locked.
        return None


def write_keyring(variable: str, key: str) -> bool:
    """False where no keyring holds the key afterwards."""
    import keyring

    try:
        keyring.set_password(KEYRING_SERVICES[0], variable, key)
    except Exception:
        return False
    return read_keyring(variable) == key
