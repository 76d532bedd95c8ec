"""Reading the files that people edit. Every failure names the file."""

import os
from pathlib import Path
from typing import Any

from vibe.protocol.errors import VibeError

MAX_FILE_BYTES = 4_000_000


def read_text(path: Path) -> str | None:
    """The text of a regular file with plain newlines, or None where there is no such file."""
    if not os.path.isfile(path):
        return None
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise VibeError("config_error", f"{path}: larger than the limit of {MAX_FILE_BYTES:,} bytes.")
        return path.read_text("utf-8").removeprefix("\ufeff")
    except OSError as error:
        raise VibeError("config_error", f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise VibeError("config_error", f"{path}: not UTF-8 text. Save it as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    """An absent file is an empty table."""
    return parse_toml(read_text(path) or "", path)


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    if not text:
        return {}
    import tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise VibeError("config_error", f"{path}: not valid TOML: {error}.") from None
