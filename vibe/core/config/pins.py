"""The content of a project's files that run code or set endpoints, in a form that can be compared and shown."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from hashlib import file_digest
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from vibe.core.config.files import read_text, read_toml
from vibe.core.config.trust import CODE, SETTINGS, Pins
from vibe.core.hooks.shell_text import named_scripts
from vibe.protocol.errors import VibeError

MAX_FILES = 20_000
MAX_SHOWN_BYTES = 100_000


def pins_of(folder: Path) -> Pins:
    """By path within `folder`: the text of a small file, or the digest of any other."""
    settings = [folder / name for name in SETTINGS if os.path.isfile(folder / name)]
    documents = {path: document(path) for path in settings}
    trees = [folder / name for name in CODE] + _search_paths(documents.get(folder / SETTINGS[0], {}), folder)
    scripts = [path for one in documents.values() for line in commands(one) for path in _scripts(line, folder)]
    found = list(islice(_files(trees), MAX_FILES + 1))
    if len(found) > MAX_FILES:
        raise VibeError("config_error", f"{folder}: more than {MAX_FILES:,} files of tools and plugins to check.")
    return {
        os.fsencode(os.path.relpath(path, folder)).decode(errors="backslashreplace"): pin
        for path in (*settings, *scripts, *found)
        if (pin := _pin(path, folder, documents.get(path, {}))) is not None
    }


def document(path: Path) -> dict[str, Any]:
    """A TOML or JSON file's content. A faulty file is empty here; whoever loads it reports the fault."""
    with suppress(VibeError, ValueError, RecursionError):
        return read_toml(path) if path.suffix == ".toml" else msgspec.json.decode(read_text(path) or "", type=dict)
    return {}


def tables(value: Any) -> Iterator[dict[str, Any]]:
    """Every table within a document."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            value = list(value.values())
        if isinstance(value, list):
            pending += reversed(value)


def commands(content: dict[str, Any]) -> Iterator[str]:
    """Hooks and servers alike name what they run by `command`, with or without `args`."""
    for table in tables(content):
        if table.get("command"):
            parts = filter(None, (table["command"], table.get("args")))
            yield " ".join(shlex.join(map(str, part)) if isinstance(part, list) else str(part) for part in parts)


def _scripts(command: str, folder: Path) -> list[Path]:
    command = command.replace("$(git rev-parse --show-toplevel)", "$PWD")
    variables = dict.fromkeys(("PWD", "CLAUDE_PROJECT_DIR"), str(folder))
    return [path for path in named_scripts(command, variables, folder) if path.is_relative_to(folder)]


def _search_paths(config: dict[str, Any], folder: Path) -> list[Path]:
    lists = (config.get(key) for key in ("agent_paths", "tool_paths"))
    paths = (Path(os.path.normpath(folder / str(path))) for one in lists if isinstance(one, list) for path in one)
    return [path for path in paths if path.is_relative_to(folder)]


def _files(trees: list[Path]) -> Iterator[Path]:
    yield from filter(os.path.isfile, trees)
    visited: set[str] = set()
    for tree in filter(os.path.isdir, trees):
        for parent, folders, names in os.walk(tree, followlinks=True):
            real = os.path.realpath(parent)
            folders[:] = [] if real in visited else sorted(set(folders) - {".git"})
            visited.add(real)
            yield from (Path(parent, name) for name in names)


def _pin(path: Path, folder: Path, content: dict[str, Any]) -> str | None:
    if path.parent.name == ".claude" and content:
        # Claude Code rewrites `permissions` at every approval, and nothing here reads it.
        kept = {key: value for key, value in content.items() if key != "permissions"}
        return msgspec.json.format(msgspec.json.encode(kept)).decode() + "\n"
    if not os.path.isfile(path):
        return None
    try:
        with path.open("rb") as file:
            head = file.read(MAX_SHOWN_BYTES + 1)
            if path.parent.name == "__pycache__" and path.suffix == ".pyc" and head[4:8] == bytes(4):
                return None  # Python uses it only while its source keeps the time stamp that it had here.
            if len(head) <= MAX_SHOWN_BYTES and path.resolve().is_relative_to(folder):
                with suppress(UnicodeDecodeError):
                    return head.decode()
            file.seek(0)
            return f"(not shown; SHA-256 {file_digest(file, 'sha256').hexdigest()})\n"
    except OSError as error:
        return f"(not readable: {error.strerror})\n"
