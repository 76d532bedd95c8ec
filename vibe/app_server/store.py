"""Saved conversations: a folder each, with the journal and a small summary that listing reads."""

import contextlib
import os
from pathlib import Path

import msgspec
from msgspec.structs import replace

from vibe.core.config.settings import Settings
from vibe.core.conversation import Conversation
from vibe.core.journal import FILE_NAME, Journal, Prefix, Record, Recorded, Step, TurnChanged
from vibe.protocol.entries import Entry
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import SessionInfo, Status, Usage
from vibe.protocol.wire import Wire, now_ms

SUMMARY = "summary.json"
SUBAGENTS = "subagents"
RECORDS_LOST = "records_lost"


class Summary(Wire):
    """`length` and `head` say how far the journal had come, which exposes records dropped from its end."""

    session: SessionInfo
    length: int
    head: str


def new_info(cwd: Path) -> SessionInfo:
    digits = os.urandom(16).hex()
    session_id = f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
    return SessionInfo(session_id, str(cwd), now_ms(), now_ms(), root_session_id=session_id)


def read_summary(folder: Path) -> Summary | None:
    try:
        return msgspec.json.decode((folder / SUMMARY).read_bytes(), type=Summary)
    except (OSError, ValueError):
        return None


def write_summary(conversation: Conversation) -> None:
    """The journal holds all of this too, so a summary that cannot be written loses nothing."""
    journal = conversation.journal
    info = conversation.info
    summary = Summary(
        info if info.spawn_entry_id else replace(info, status=Status("idle")), journal.length, journal.head
    )
    draft = journal.folder / f"{SUMMARY}.new"
    try:
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(msgspec.json.encode(summary))
        draft.replace(journal.folder / SUMMARY)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root

    @classmethod
    def of(cls, settings: Settings) -> "Store":
        return cls(settings.sessions_dir / "safevibe")

    def folders(self) -> list[Path]:
        return [self.root / name for name in os.listdir(self.root)] if self.root.is_dir() else []

    def sessions(self, cwd: str | None = None) -> list[SessionInfo]:
        """Newest first."""
        found = (info for folder in self.folders() if (info := info_of(folder)) and cwd in (None, info.cwd))
        return sorted(found, key=lambda info: info.updated_at, reverse=True)

    def find(self, prefix: str) -> Path:
        found = [
            folder for folder in self.folders() if folder.name.startswith(prefix) and (folder / FILE_NAME).exists()
        ]
        if not prefix or not found:
            raise VibeError("not_found", f"No saved conversation has an id that begins with {prefix!r}")
        if len(found) > 1:
            raise VibeError("conflict", f"{len(found)} conversations have an id that begins with {prefix!r}")
        return found[0]

    def create(self, info: SessionInfo) -> Conversation:
        return Conversation(Journal(self.root / info.id), info)

    def open(self, prefix: str) -> Conversation:
        """Take a conversation over, and mend what a crash left open in it."""
        journal = Journal(self.find(prefix))
        journal.lock()
        try:
            conversation = Conversation.read(journal)
            _mend(conversation)
        except BaseException:
            journal.close()
            raise
        return conversation

    def copy(self, source: Conversation, entries: list[Entry]) -> Conversation:
        info = replace(
            new_info(Path(source.info.cwd)),
            root_session_id=source.info.root_session_id,
            parent_session_id=source.info.id,
            title=source.info.title,
            preview=source.info.preview if entries else "",
        )
        entries = [replace(entry, session_id=info.id) for entry in entries]
        parents = [None, *(entry.id for entry in entries)]
        replies, turns = {entry.reply_id for entry in entries}, {entry.turn_id for entry in entries}
        records: list[Record] = [
            *([Prefix(source.system, source.tools)] if source.system else []),
            *map(Recorded, entries, parents),
            *(Step(reply, "", Usage(), 0, replay) for reply, replay in source.replays.items() if reply in replies),
            *(TurnChanged(replace(turn, session_id=info.id)) for turn in source.turns.values() if turn.id in turns),
        ]
        fork = self.create(info)
        fork.record(*records)
        for kind in source.audited - {RECORDS_LOST}:
            fork.audit(kind, inherited_from=source.info.id)
        _mend(fork)
        return fork


def info_of(folder: Path) -> SessionInfo | None:
    if summary := read_summary(folder):
        return summary.session if summary.session.preview else None
    with contextlib.suppress(OSError, VibeError):
        conversation = Conversation.read(Journal(folder))
        return conversation.info if conversation.info.preview else None
    return None


def _mend(conversation: Conversation) -> None:
    journal, summary = conversation.journal, read_summary(conversation.journal.folder)
    missing = max(summary.length - journal.length, 0) if summary else 0
    if torn := journal.drop_torn_line():
        conversation.audit("torn_record_dropped", bytes=torn)
    if missing:
        conversation.audit(RECORDS_LOST, count=missing)
    conversation.settle_unfinished()
    for turn in list(conversation.turns.values()):
        if turn.status == "in_progress":
            conversation.record(TurnChanged(replace(turn, status="interrupted", completed_at=now_ms())))
    write_summary(conversation)
