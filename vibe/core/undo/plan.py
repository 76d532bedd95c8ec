"""Works out, path by path, what taking some turns back would do to the disk as it is now."""

import fcntl
import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from vibe.core.undo.disk import CHUNK_BYTES, Sighting, sight
from vibe.core.undo.ledger import Ledger
from vibe.core.undo.merge import merged
from vibe.core.undo.store import ABSENT, Store, Version
from vibe.core.workspace.names import CACHE_FOLDERS

MAX_TEXT_CHUNKS = (2 << 20) // CHUNK_BYTES
_SQLITE_SUFFIX = r"-(wal|shm|journal)$"


class Step(Struct):
    """With a `conflict` nothing is done, and `old` and `new` are the change that could not be made."""

    seen: Sighting
    old: Version
    new: Version
    conflict: str | None = None


class _Conflict(Exception):
    pass


def plan(ledger: Ledger, turns: Sequence[str], background: bool) -> list[Step]:
    """A folder comes before what it holds."""
    changes = ledger.store.changes(turns, background)
    steps: dict[str, Step] = {}
    for seen in sight(changes):
        path, history = seen.path, changes[seen.path]
        now = target = ledger.version_of(seen)
        try:
            for old, new in reversed(history):
                target = _reverted(ledger.store, target, old, new)
            if target.mode and not now.mode and not _will_be_folder(os.path.dirname(path), steps):
                raise _Conflict("its folder is gone")
            if target != now:
                steps[path] = Step(seen, now, target)
        except _Conflict as conflict:
            steps[path] = Step(seen, history[-1][1], history[0][0], str(conflict))
    for database in {re.sub(_SQLITE_SUFFIX, "", path) for path in steps}:
        _keep_database_whole(database, steps)
    for path, step in sorted(steps.items(), reverse=True):
        if step.old.is_folder and not step.new.is_folder and not step.conflict and not _will_be_empty(path, steps):
            if step.new.mode:
                step.conflict = "it is now a folder that holds other files"
            else:
                del steps[path]
    return list(steps.values())


def text_of(store: Store, version: Version) -> bytes | None:
    """The content, if it is stored and small enough to compare by line."""
    with suppress(OSError):
        if version.content is not None and store.count(version.content) <= MAX_TEXT_CHUNKS:
            return b"".join(store.pieces(version.content))
    return None


def _reverted(store: Store, now: Version, old: Version, new: Version) -> Version:
    if old.content is None:
        raise _Conflict("what it held before was not stored")
    if now.content is None:
        raise _Conflict("it is too big or unreadable, so it could not be brought back. Move it away first")
    if now in (old, new) or (new.content is None and now == ABSENT):
        return old
    if new.content is None:
        raise _Conflict("what the call left there was not stored. Move it away first")
    if len({stat.S_IFMT(version.mode) for version in (now, old, new)}) > 1:
        if now.is_folder and new.is_folder and old == ABSENT:
            return now
        raise _Conflict("it has been changed since" if now.mode else "it has been deleted since")
    # Only the permissions that the call changed go back.
    flipped = old.mode ^ new.mode
    mode = now.mode & ~flipped | old.mode & flipped
    if old.content in (new.content, now.content):
        return Version(mode, now.content)
    if now.content == new.content:
        return Version(mode, old.content)
    base, ours, theirs = (text_of(store, version) for version in (new, now, old))
    if base is None or ours is None or theirs is None or not stat.S_ISREG(mode):
        raise _Conflict("it has been changed since")
    if (text := merged(base, ours, theirs)) is None:
        raise _Conflict("it has been changed since, in the same place")
    return Version(mode, store.keep_bytes(text))


def _keep_database_whole(database: str, steps: dict[str, Step]) -> None:
    """SQLite reads a file and its log as one, so taking back only one of them would corrupt it."""
    logs = [log for log in (f"{database}-wal", f"{database}-journal") if os.path.isfile(log)]
    if not logs:
        return
    parts = [steps[path] for path in (database, f"{database}-wal", f"{database}-journal") if path in steps]
    if _is_locked(database):
        conflict = "a program has this database open"
    elif any(step.conflict for step in parts) or any(os.path.getsize(log) for log in logs if log not in steps):
        conflict = "the database has been written to since"
    else:
        return
    for step in filter(None, [*parts, steps.get(f"{database}-shm")]):
        step.conflict = conflict


def _is_locked(path: str) -> bool:
    try:
        with open(os.open(path, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "wb") as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _will_be_folder(path: str, steps: dict[str, Step]) -> bool:
    step = steps.get(path)
    if step and not step.conflict and step.new.is_folder:
        return True
    return os.path.isdir(path) and os.path.realpath(path) == path


def _will_be_empty(folder: str, steps: dict[str, Step]) -> bool:
    try:
        inside = [steps.get(f"{folder}/{name}") for name in os.listdir(folder) if name not in CACHE_FOLDERS]
    except OSError:
        return False
    return all(step and not step.conflict and not step.new.mode for step in inside)
