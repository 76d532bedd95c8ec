"""One private SQLite file for each working folder, shared by its conversations. Content is kept once, in chunks."""

import hashlib
import os
import sqlite3
import stat
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from vibe.core.config.saving import locked, make_private_dir
from vibe.core.undo.disk import CHUNK_BYTES
from vibe.core.workspace.tree import Entry
from vibe.protocol.errors import VibeError
from vibe.protocol.wire import now_ms

_SCHEMA = """
PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS chunks (digest BLOB PRIMARY KEY, data BLOB);
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, signature INT, mode INT, content BLOB, loan) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS turns (id TEXT PRIMARY KEY, session TEXT, began INT, at INT, state TEXT, undoes TEXT);
CREATE TABLE IF NOT EXISTS changes (
    turn TEXT, path BLOB, old_mode INT, old BLOB, new_mode INT, new BLOB, background INT
);
CREATE TABLE IF NOT EXISTS notes (turn TEXT, text BLOB, loss INT, PRIMARY KEY (turn, text));
CREATE INDEX IF NOT EXISTS changes_by_turn ON changes (turn, path);
PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304;
"""
_DIGEST_BYTES = 20
_WAIT_S = 30
ABANDONED_DAYS = 30


class Version(Struct, frozen=True, gc=False):
    """What a path holds. `content` lists its chunks, and is None if it was not stored. Mode 0 is absence."""

    mode: int = 0
    content: bytes | None = b""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


ABSENT = Version()


class Known(Struct, gc=False):
    """A path as last seen. With a `loan`, its content is a blob that git holds for us."""

    signature: int = -1
    version: Version = ABSENT
    loan: bytes | None = None


class Turn(Struct):
    """Its state is `done` or `undone`. An undo is recorded as a turn too, with the state `undo`; redo takes it back.

    What a turn does after a message has steered it is a record of its own, with the id `turn/message`.
    """

    id: str
    session: str
    began: int
    at: int
    state: str
    undoes: str


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        make_private_dir(folder / "calls")
        with locked(file := folder / "store.db"), self._naming_errors():
            # SQLite would make it readable by all. Closing a descriptor on it drops this process's locks, though.
            if not file.exists():
                file.touch(0o600)
            self._db = sqlite3.connect(file, timeout=_WAIT_S, isolation_level=None)
            self._db.executescript(_SCHEMA)
            self._identity = str(file), file.stat().st_ino

    def is_deleted(self) -> bool:
        try:
            return os.stat(self._identity[0]).st_ino != self._identity[1]
        except OSError:
            return True

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._naming_errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def close(self) -> None:
        self._db.close()

    def keep(self, pieces: Iterable[bytes]) -> bytes:
        digests = []
        for piece in pieces:
            digests.append(digest := hashlib.sha256(piece).digest()[:_DIGEST_BYTES])
            if not self._db.execute("SELECT 1 FROM chunks WHERE digest = ?", [digest]).fetchone():
                # Compressing a photo or an archive again would take most of the time and save nothing.
                level = int(len(piece) < 16384 or len(zlib.compress(piece[-4096:], 1)) < 3800)
                self._db.execute("INSERT INTO chunks VALUES (?, ?)", [digest, zlib.compress(piece, level)])
        return b"".join(digests)

    def keep_bytes(self, data: bytes) -> bytes:
        return self.keep(data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))

    def count(self, content: bytes) -> int:
        return len(content) // _DIGEST_BYTES

    def pieces(self, content: bytes) -> Iterator[bytes]:
        for digest in _digests(content):
            row = self._db.execute("SELECT data FROM chunks WHERE digest = ?", [digest]).fetchone()
            try:
                yield zlib.decompress(row[0] if row else b"")
            except zlib.error:
                raise OSError("its stored copy is damaged") from None

    def known(self, path: str) -> Known:
        row = self._db.execute("SELECT * FROM files WHERE path = ?", [os.fsencode(path)]).fetchone()
        return Known(row[1], Version(row[2], row[3]), row[4]) if row else Known()

    def all_known(self) -> Iterator[tuple[str, int, bool | None]]:
        """Each path, its signature, and whether its content is copied: None if it is borrowed."""
        query = "SELECT path, signature, CASE WHEN loan IS NULL THEN content IS NOT NULL END FROM files"
        return ((os.fsdecode(path), signature, is_copied) for path, signature, is_copied in self._db.execute(query))

    def loans(self) -> Iterator[tuple[bytes, bytes]]:
        return self._db.execute("SELECT path, loan FROM files WHERE loan IS NOT NULL")

    def remember(self, path: str, signature: int, version: Version) -> None:
        if version.mode:
            row = [os.fsencode(path), signature, version.mode, version.content]
            self._db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, NULL)", row)
        else:
            self._db.execute("DELETE FROM files WHERE path = ?", [os.fsencode(path)])

    def borrow(self, loans: Iterable[tuple[str, Entry, bytes]]) -> None:
        rows = ((os.fsencode(path), entry.signature, entry.mode, loan) for path, entry, loan in loans)
        self._db.executemany("INSERT OR IGNORE INTO files VALUES (?, ?, ?, NULL, ?)", rows)

    def open_turn(self, turn: str, session: str, began: int, undoes: str = "") -> None:
        self._db.execute(
            "INSERT INTO turns VALUES (?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET at = excluded.at, state = replace(state, 'undone', 'done')",
            [turn, session, began, now_ms(), "undo" if undoes else "done", undoes],
        )

    def has_turn(self, turn: str) -> bool:
        return self._db.execute("SELECT 1 FROM turns WHERE id = ?", [turn]).fetchone() is not None

    def set_state(self, turns: Iterable[str], state: str) -> None:
        self._db.executemany("UPDATE turns SET state = ?, at = ? WHERE id = ?", [(state, now_ms(), t) for t in turns])

    def drop_turns(self, turns: Iterable[str]) -> None:
        for turn in turns:
            self._db.execute("DELETE FROM changes WHERE turn = ?", [turn])
            self._db.execute("DELETE FROM turns WHERE id = ?", [turn])

    def has_record(self, turn: str) -> bool:
        query = "SELECT 1 FROM changes WHERE turn = ?1 UNION ALL SELECT 1 FROM notes WHERE turn = ?1 AND loss"
        return self._db.execute(query, [turn]).fetchone() is not None

    def turns(self) -> list[Turn]:
        """Newest first."""
        return [Turn(*row) for row in self._db.execute("SELECT * FROM turns ORDER BY at DESC, rowid DESC")]

    def add_change(self, turn: str, path: str, old: Version, new: Version, background: bool = False) -> None:
        """A change that carries on from the turn's previous one replaces it."""
        key = [turn, os.fsencode(path)]
        last = self._db.execute(
            "SELECT rowid, * FROM changes WHERE turn = ? AND path = ? ORDER BY rowid DESC", key
        ).fetchone()
        if last and Version(*last[5:7]) == old and last[7] == background:
            self._db.execute("DELETE FROM changes WHERE rowid = ?", last[:1])
            old = Version(*last[3:5])
        if old != new or new.content is None:
            row = [*key, old.mode, old.content, new.mode, new.content, background]
            self._db.execute("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def changes(self, turns: Iterable[str], background: bool) -> dict[str, list[tuple[Version, Version]]]:
        """For each path, its old and new versions in the order of events."""
        found: dict[str, list[tuple[Version, Version]]] = {}
        query = "SELECT rowid, * FROM changes WHERE turn = ? AND background <= ?"
        for row in sorted(row for turn in turns for row in self._db.execute(query, [turn, background])):
            found.setdefault(os.fsdecode(row[2]), []).append((Version(*row[3:5]), Version(*row[5:7])))
        return found

    def background_paths(self, turns: Iterable[str]) -> set[str]:
        query = "SELECT path FROM changes WHERE turn = ? AND background"
        return {os.fsdecode(path) for turn in turns for (path,) in self._db.execute(query, [turn])}

    def add_note(self, turn: str, text: str, loss: bool) -> None:
        """A `loss` is a change to the project's own files that undo cannot take back."""
        self._db.execute("INSERT OR IGNORE INTO notes VALUES (?, ?, ?)", [turn, os.fsencode(text), loss])

    def notes(self, turns: Iterable[str]) -> dict[str, bool]:
        rows = (row for turn in turns for row in self._db.execute("SELECT * FROM notes WHERE turn = ?", [turn]))
        return {text.decode(errors="replace"): loss for _, text, loss in rows}

    def trim(self, history_bytes: int) -> None:
        """Forgets the oldest turns past the limit, never the newest. It waits until the file has grown by an eighth."""
        used = self._used_kb()
        if used - self._pragma("user_version") < history_bytes >> 13:
            return
        unused = dict(self._db.execute("SELECT digest, length(data) FROM chunks"))
        for (content,) in self._db.execute("SELECT content FROM files WHERE content IS NOT NULL"):
            for digest in _digests(content):
                unused.pop(digest, None)
        for age, turn in enumerate(self.turns()):
            rows = self._db.execute("SELECT path, old, new FROM changes WHERE turn = ?", [turn.id]).fetchall()
            needed = {digest for _, old, new in rows for digest in _digests(old) + _digests(new) if digest in unused}
            history_bytes -= sum(unused[digest] for digest in needed) + sum(2 * len(row[0]) + 128 for row in rows)
            if history_bytes >= 0 or age == 0:
                for digest in needed:
                    del unused[digest]
            elif rows:
                self._db.execute("DELETE FROM changes WHERE turn = ?", [turn.id])
                self.add_note(
                    turn.id, "A turn's changes were dropped to keep the store within max_store_mb.", loss=True
                )
        self._db.executemany("DELETE FROM chunks WHERE digest = ?", [(digest,) for digest in unused])
        self._db.execute(f"PRAGMA user_version = {self._used_kb()}")
        self._db.executescript("PRAGMA incremental_vacuum")

    def _used_kb(self) -> int:
        return (self._pragma("page_count") - self._pragma("freelist_count")) * self._pragma("page_size") >> 10

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            remedy = "" if isinstance(error, sqlite3.OperationalError) else "; delete that folder to start afresh"
            raise VibeError("storage_error", f"Undo's store in {self.folder} failed ({error}){remedy}") from None


def _digests(content: bytes | None) -> list[bytes]:
    content = content or b""
    return [content[start : start + _DIGEST_BYTES] for start in range(0, len(content), _DIGEST_BYTES)]


def remove_abandoned(own: Path) -> None:
    """Deletes the stores of other working folders in which nothing has been changed for a month."""
    for folder in (file.parent for file in own.parent.parent.glob(f"*/{own.name}/store.db")):
        with suppress(OSError):
            if folder != own and time.time() - (folder / "calls").stat().st_mtime > ABANDONED_DAYS * 86400:
                import shutil

                shutil.rmtree(folder)
