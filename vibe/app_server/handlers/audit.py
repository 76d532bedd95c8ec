"""Checking a folder's journals, and reading who allowed what."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from vibe.app_server.handlers import handles
from vibe.app_server.server import Server
from vibe.app_server.store import RECORDS_LOST, SUBAGENTS, Store, read_summary
from vibe.core.journal import FILE_NAME, Audit, Described, Journal, Line, Progressed, Recorded, chained, line_of
from vibe.protocol.callbacks import Approval, ApprovalRequest, CallbackState
from vibe.protocol.effects import EffectState
from vibe.protocol.entries import Callback, Effect
from vibe.protocol.methods.audit import TRAIL, VERIFY, AuditLine, AuditParams, AuditTrail, Verification
from vibe.protocol.objects import AgentConfig


@handles(VERIFY)
async def verify(server: Server, params: AuditParams) -> Verification:
    found = Verification(0, 0, [])
    for folder in _folders(server, params.cwd):
        records, fault = _verify(folder)
        found.journals += 1
        found.records += records
        found.faults += [f"{folder / FILE_NAME}: {fault}"] if fault else []
    return found


@handles(TRAIL)
async def trail(server: Server, params: AuditParams) -> AuditTrail:
    journals = (Journal(folder) for folder in _folders(server, params.cwd))
    lines = [line for journal in journals if journal.path.exists() for line in _decisions(journal)]
    return AuditTrail(sorted(lines, key=lambda line: line.at))


def _folders(server: Server, cwd: str) -> Iterator[Path]:
    settings = server.settings_for(AgentConfig(cwd=cwd))
    for folder in Store.of(settings).folders():
        # One that names no folder any more might have been this one's.
        if not (named := _working_folders(folder)) or str(settings.cwd) in named:
            yield from (folder, *Store(folder / SUBAGENTS).folders())


def _working_folders(folder: Path) -> set[str]:
    """Where it began and where it last ran, so that changing one of the two cannot hide a journal."""
    summary = read_summary(folder)
    named = {summary.session.cwd} if summary else set()
    with contextlib.suppress(OSError):
        if isinstance(first := next(Journal(folder).read(), None), Described):
            named.add(first.session.cwd)
    return named


def _verify(folder: Path) -> tuple[int, str | None]:
    summary, head, count = read_summary(folder), "", 0
    if not (folder / FILE_NAME).exists():
        return 0, "the journal is missing" if summary else None
    with (folder / FILE_NAME).open("rb") as file:
        for count, text in enumerate(file, 1):
            if not text.endswith(b"\n"):
                return count, f"record {count} is cut off"
            try:
                line = msgspec.json.decode(text, type=Line)
            except ValueError:
                return count, f"record {count} is damaged"
            head = chained(head, bytes(line.record))
            if text != line_of(head, bytes(line.record)) or (
                summary and count == summary.length and head != summary.head
            ):
                return count, f"record {count} was changed, or one before it was dropped"
            if bytes(line.record).startswith(b'{"type":"audit","kind":"%s"' % RECORDS_LOST.encode()):
                return count, f"records before {count} were found missing when it was resumed"
    if summary and count < summary.length:
        return count, f"it ends at record {count} of {summary.length}"
    return count, None


def _decisions(journal: Journal) -> Iterator[AuditLine]:
    session_id, undecided, settings = journal.folder.name, {}, ""
    for record in journal.read():
        match record:
            case Recorded(Effect(state=EffectState(decision=None)) as effect):
                undecided[effect.id] = effect.detail.display.summary
            case Recorded(Effect() as effect):
                yield AuditLine(effect.created_at, session_id, "ran", "user", effect.detail.display.summary)
            case Progressed(entry_id, EffectState(decision=str()) as state, at) if entry_id in undecided:
                verdict = "allowed" if state.decision == "execute" else "denied"
                yield AuditLine(at, session_id, verdict, state.approval_source or "", undecided.pop(entry_id))
            case Recorded(Callback(detail=ApprovalRequest() as asked, state=CallbackState(output=Approval() as given))):
                subject = ", ".join(permission.label for permission in asked.required_permissions) or asked.reason
                yield AuditLine(record.entry.updated_at, session_id, given.decision.type, "user", subject)
            case Described(info) if settings != (now := f"profile {info.agent}, model {info.model}"):
                settings = now
                yield AuditLine(info.updated_at, session_id, "settings", "user", now)
            case Audit(kind, details, at):
                subject = " ".join(f"{key}={value}" for key, value in details.items() if key != "source")
                yield AuditLine(at, session_id, kind, str(details.get("source", "")), subject)
