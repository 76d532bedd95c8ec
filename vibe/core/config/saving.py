"""Writing files safely: whole or not at all, owner-only, one writer at a time, comments kept."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from vibe.core.config.files import read_text
from vibe.protocol.errors import VibeError


def make_private_dir(folder: Path) -> None:
    """Creates a folder and any missing parents, each for its owner alone."""
    if not folder.is_dir():
        make_private_dir(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def write_private(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replaces a file atomically with an owner-only one. A symlink stays one, as dotfile managers need."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}")
    with _storing(path):
        make_private_dir(target.parent)
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(data)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Excludes other writers of `path`, in any process, between a read and its write. It blocks, so hold it briefly."""
    with _storing(path):
        make_private_dir(path.parent)
        lock = os.open(path.with_name(f".{path.name.lstrip('.')}.lock"), os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


@contextmanager
def editing_toml(path: Path) -> Iterator[dict[str, Any]]:
    """Yields the file's document to change in place, and saves it unless the block raises."""
    import tomlkit

    with locked(path):
        before = read_text(path) or ""
        try:
            document = tomlkit.parse(before)
        except tomlkit.exceptions.TOMLKitError as error:
            raise VibeError("config_error", f"{path}: not valid TOML: {error}.") from None
        yield document
        _rewrite(path, before, tomlkit.dumps(document))


def save_variables(path: Path, values: dict[str, str]) -> None:
    """Sets variables in a .env file and keeps its other lines. An empty value removes the variable."""
    from io import StringIO

    from dotenv.parser import parse_stream

    if path.is_fifo():
        raise VibeError("storage_error", f"{path} is a pipe. Set {', '.join(values)} in the program that serves it.")
    with locked(path):
        before = read_text(path) or ""
        lines = [line.original.string for line in parse_stream(StringIO(before)) if line.key not in values]
        if lines and not lines[-1].endswith("\n"):
            lines.append("\n")
        lines += [f"{name}={_quoted(value)}\n" for name, value in values.items() if value]
        _rewrite(path, before, "".join(lines))


def _quoted(value: str) -> str:
    # Even within single quotes, dotenv expands ${NAME}. An empty name with a default yields the plain sign.
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'").replace("${", "${:-$}{") + "'"


def _rewrite(path: Path, before: str, after: str) -> None:
    if after != before:
        uses_crlf = bool(before) and b"\r\n" in path.read_bytes()
        write_private(path, (after.replace("\n", "\r\n") if uses_crlf else after).encode())


@contextmanager
def _storing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise VibeError("storage_error", f"Cannot write {path}: {error.strerror}.") from None
