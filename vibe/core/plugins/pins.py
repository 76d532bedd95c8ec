"""Pinning a plugin's files by hash. A file is hashed again only when its size, inode or change time has moved."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from vibe.core.config.saving import write_private
from vibe.protocol.errors import VibeError

MAX_FILES = 50_000
MAX_BYTES = 1_000_000_000
UNPINNED = (".git", "__pycache__", ".DS_Store")


class Source(Struct):
    """Where a plugin was installed from, and its name there if that is a marketplace."""

    place: str
    name: str | None = None


class Pin(Struct):
    """`files` gives each file's stamp and hash."""

    files: dict[str, tuple[str, str]] = {}
    source: Source | None = None

    @property
    def digest(self) -> str:
        from hashlib import sha256

        return sha256(msgspec.json.encode(sorted((name, mark) for name, (_, mark) in self.files.items()))).hexdigest()

    def changes(self, earlier: "Pin") -> list[str]:
        now, then = ({name: mark for name, (_, mark) in pin.files.items()} for pin in (self, earlier))
        return sorted({name for name, _ in now.items() ^ then.items()})


def read_pin(state: Path) -> Pin | None:
    try:
        return msgspec.json.decode((state / "pin.json").read_bytes(), type=Pin)
    except FileNotFoundError:
        return None
    except (OSError, ValueError):  # A pin that cannot be read vouches for nothing.
        return Pin()


def save_pin(state: Path, pin: Pin) -> None:
    write_private(state / "pin.json", msgspec.json.encode(pin))


def measure(root: Path, known: Pin | None = None) -> Pin:
    pin, size = Pin(source=known.source if known else None), 0
    for name, entry in walk(str(root)):
        status = entry.stat(follow_symlinks=False)
        size += status.st_size
        if len(pin.files) == MAX_FILES or size > MAX_BYTES:
            raise VibeError("config_error", f"{root} has more than {MAX_FILES:,} files or {MAX_BYTES:,} bytes.")
        stamp = f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
        before = known.files.get(name) if known else None
        pin.files[name] = before if before and before[0] == stamp else (stamp, _hash(entry))
    return pin


def changed_files(root: Path, state: Path) -> list[str]:
    """What differs from the pin. A plugin that has none is pinned as it is."""
    pinned = read_pin(state)
    current = measure(root, pinned)
    if current == pinned:
        return []
    if pinned and (changes := current.changes(pinned)):
        return changes
    save_pin(state, current)
    return []


def walk(folder: str, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    for entry in list(os.scandir(folder)):
        name = prefix + (entry.name if entry.name.isprintable() else ascii(entry.name))
        if entry.name in UNPINNED:
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from walk(entry.path, f"{name}/")
        else:
            yield name, entry


def _hash(entry: os.DirEntry[str]) -> str:
    import hashlib

    if not entry.is_file(follow_symlinks=False):
        return f"link to {os.readlink(entry)!a}" if entry.is_symlink() else "special"
    with open(entry, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
