"""Finding Mistral Vibe's conversations, and importing one."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from vibe.app_server.moving_in import version2, version3
from vibe.app_server.store import Store, write_summary
from vibe.core.config.settings import Settings
from vibe.core.conversation import Conversation
from vibe.core.journal import Journal
from vibe.core.redaction import Redactor
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import SessionInfo

# What a folder in an unknown state makes its reader raise.
_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError)


class _Environment(msgspec.Struct):
    working_directory: str | None = None


class _Meta(msgspec.Struct):
    session_id: str
    start_time: datetime
    environment: _Environment
    end_time: datetime | None = None
    title: str | None = None


def conversations(settings: Settings, cwd: str | None = None) -> Iterator[tuple[Path, SessionInfo]]:
    for path in (*settings.sessions_dir.glob("*/meta.json"), *settings.sessions_dir.glob("unified/*/meta.json")):
        with contextlib.suppress(*_UNREADABLE):
            meta = msgspec.json.decode(path.read_bytes(), type=_Meta)
            began, ended = (
                int(time.timestamp() * 1000) for time in (meta.start_time, meta.end_time or meta.start_time)
            )
            info = SessionInfo(
                meta.session_id, meta.environment.working_directory or "", began, ended, title=meta.title
            )
            if cwd in (None, info.cwd) and info.id.replace("-", "").isalnum():
                info.preview = meta.title or (version3.preview(path.parent) if _is_version3(path.parent) else "")
                yield path.parent, info


def import_copy(settings: Settings, folder: Path, info: SessionInfo) -> None:
    """The copy keeps the id, and so takes the original's place in our lists. It appears whole or not at all."""
    root = Store.of(settings).root
    try:
        entries = (version3 if _is_version3(folder) else version2).entries(folder)
    except _UNREADABLE as error:
        raise VibeError("storage_error", f"Cannot read Mistral Vibe's conversation in {folder}: {error}") from None
    draft = root.with_name(f"safevibe-import-{os.urandom(4).hex()}")
    redact = Redactor(settings).text
    copy = Conversation(
        Journal(draft), msgspec.structs.replace(info, preview="", title=info.title and redact(info.title))
    )
    copy.redact = redact
    try:
        copy.audit("imported", folder=str(folder))
        for entry in entries:
            copy.add(entry)
        write_summary(copy)
        root.mkdir(mode=0o700, exist_ok=True)
        draft.rename(root / info.id)
    finally:
        copy.journal.close()
        shutil.rmtree(draft, ignore_errors=True)


def _is_version3(folder: Path) -> bool:
    return (folder / "CURRENT").exists()
