"""The file that a conversation is: append-only JSON Lines, each line chained to the one before by its hash."""

import fcntl
import os
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from vibe.core.messages import ToolSpec
from vibe.protocol.effects import EffectState
from vibe.protocol.entries import Entry
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import SessionInfo, Turn, Usage
from vibe.protocol.wire import Wire, now_ms

FORMAT = 1
FILE_NAME = "journal.jsonl"


class Described(Wire, tag="session"):
    """The first record, and another whenever the title, profile or model changes."""

    session: SessionInfo
    format: int = FORMAT


class Prefix(Wire, tag="prefix"):
    """The system prompt and the outside tools, kept so that a resumed conversation still hits the provider's cache."""

    system: str
    tools: list[ToolSpec] = []


class Recorded(Wire, tag="entry"):
    """A new entry that follows `parent`, or a new version of a known one."""

    entry: Entry
    parent: str | None = None


class Progressed(Wire, tag="effect"):
    entry_id: str
    state: EffectState
    at: int


class Step(Wire, tag="step"):
    """One model call. `reply_id` is null when its reply is no part of the history, as with a summary.

    If it took several requests, `usage` is their sum and `last_usage` the last one's.
    """

    reply_id: str | None
    model: str
    usage: Usage
    cost: float
    replay: Any = None
    last_usage: Usage | None = None


class TurnChanged(Wire, tag="turn"):
    turn: Turn


class Rewind(Wire, tag="rewind"):
    """The branch now ends just before this entry. What followed stays in the file."""

    entry_id: str


class Audit(Wire, tag="audit"):
    kind: str
    details: dict[str, Any]
    at: int = msgspec.field(default_factory=now_ms)


Record = Described | Prefix | Recorded | Progressed | Step | TurnChanged | Rewind | Audit


class Line(Wire):
    """`hash` is the SHA-256 of the previous line's hash followed by this record's bytes."""

    hash: str
    record: msgspec.Raw


def chained(previous_hash: str, record: bytes) -> str:
    return sha256(previous_hash.encode() + record).hexdigest()


def line_of(line_hash: str, record: bytes) -> bytes:
    return b'{"hash":"%s","record":%s}\n' % (line_hash.encode(), record)


class Journal:
    """Nothing is created until the first append. One process at a time holds a journal open."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / FILE_NAME
        self.head = ""
        self.length = 0
        self.unreadable: list[int] = []
        self._whole_bytes = 0
        self._descriptor: int | None = None
        self._closed = False

    def read(self) -> Iterator[Record]:
        """Every whole record. A damaged line is passed over, so that it cannot cost the conversation."""
        lines, records = msgspec.json.Decoder(Line), msgspec.json.Decoder(Record)
        self.length, self._whole_bytes, self.unreadable = 0, 0, []
        with self.path.open("rb") as file:
            for text in file:
                if not text.endswith(b"\n"):
                    return
                self.length += 1
                self._whole_bytes += len(text)
                try:
                    line = lines.decode(text)
                    self.head = line.hash
                    record = records.decode(line.record)
                except ValueError:
                    self.unreadable.append(self.length)
                    continue
                if isinstance(record, Described) and record.format > FORMAT:
                    raise VibeError("storage_error", f"{self.path} was written by a newer SafeVibe; please upgrade")
                yield record

    def lock(self) -> int:
        if self._closed:
            raise VibeError("storage_error", f"Conversation {self.folder.name[:8]} is closed")
        if self._descriptor is None:
            for folder in (*reversed(self.folder.parents), self.folder):
                if not folder.is_dir():
                    folder.mkdir(mode=0o700, exist_ok=True)
            descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(descriptor)
                raise VibeError("conflict", f"Conversation {self.folder.name[:8]} is open elsewhere") from None
            self._descriptor = descriptor
        return self._descriptor

    def drop_torn_line(self) -> int:
        """Cut off what a crash or a full disk left of a record, and say how many bytes that was."""
        torn = os.fstat(self.lock()).st_size - self._whole_bytes
        if torn:
            os.ftruncate(self.lock(), self._whole_bytes)
        return torn

    def append(self, *records: Record) -> None:
        head, data = self.head, bytearray()
        for record in records:
            encoded = msgspec.json.encode(record)
            head = chained(head, encoded)
            data += line_of(head, encoded)
        try:
            self.drop_torn_line()
            unwritten = memoryview(data)
            while unwritten:
                unwritten = unwritten[os.write(self.lock(), unwritten) :]
        except OSError as error:
            raise VibeError("storage_error", f"Cannot write the journal {self.path}: {error.strerror}") from None
        self.head = head
        self.length += len(records)
        self._whole_bytes += len(data)

    def close(self) -> None:
        """For good: a late record would take the lock again, and cut off what another process has added."""
        self._closed = True
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
