"""A conversation is a fold over its journal. Each change is redacted, then written, then applied, then told."""

import contextlib
from collections.abc import Callable, Container
from typing import Any, TypeVar

from msgspec.structs import replace

from vibe.core.journal import (
    Audit,
    Described,
    Journal,
    Prefix,
    Progressed,
    Record,
    Recorded,
    Rewind,
    Step,
    TurnChanged,
)
from vibe.core.messages import ToolSpec
from vibe.core.scrub import scrubbed
from vibe.protocol.callbacks import CallbackState
from vibe.protocol.content import Text, text_of
from vibe.protocol.effects import EffectState, SettledDisplay
from vibe.protocol.entries import Callback, Effect, Entry, Message, Notice, Outcome, Reasoning
from vibe.protocol.errors import VibeError
from vibe.protocol.events import EntryAdded, EntryUpdated, Event
from vibe.protocol.objects import SessionInfo, Status, Turn, Usage
from vibe.protocol.patch import Operation, changes
from vibe.protocol.wire import now_ms

E = TypeVar("E", bound=Entry)

INTERRUPTED = "Interrupted while running; its effects are unknown."
NOT_RUN = "Not run: the turn was interrupted first."


class Conversation:
    """`entries` is the current branch, less the `shed_count` oldest, which `history` brings back from the file."""

    def __init__(self, journal: Journal, info: SessionInfo) -> None:
        self.journal = journal
        self.info = info
        self.emit: Callable[[Event], None] = lambda event: None
        self.redact: Callable[[str], str] = str
        self.system: str | None = None
        self.tools: list[ToolSpec] = []
        self.entries: list[Entry] = []
        self.shed_count = 0
        self.turns: dict[str, Turn] = {}
        self.turn: Turn | None = None
        self.replays: dict[str | None, Any] = {}
        self.audited: set[str] = set()
        self._unfinished: dict[str, int] = {}
        self._tip: str | None = None

    @classmethod
    def read(cls, journal: Journal) -> "Conversation":
        conversation = cls(journal, SessionInfo(journal.folder.name, "", 0, 0))
        for record in journal.read():
            conversation._apply(record)
        return conversation

    def history(self) -> list[Entry]:
        if self.shed_count:
            whole = Conversation.read(Journal(self.journal.folder))
            held = {entry.id for entry in self.entries}
            self.entries[:0] = [entry for entry in whole.entries if entry.id not in held]
            self.replays, self.shed_count = whole.replays, 0
        return self.entries

    def shed(self, count: int) -> None:
        """Let go of the oldest entries, so that a long task's memory stays flat."""
        count = min([count, *(index - self.shed_count for index in self._unfinished.values())])
        for entry in self.entries[:count]:
            self.replays.pop(entry.reply_id, None)
        del self.entries[:count]
        self.shed_count += count

    def record(self, *records: Record) -> None:
        header = [] if self.journal.length else [Described(self.info)]
        self.journal.append(*header, *records)
        for record in records:
            self._apply(record)

    def audit(self, kind: str, **details: Any) -> None:
        self.record(Audit(kind, scrubbed(details, self.redact)))

    def add(self, entry: E) -> E:
        entry = scrubbed(self._stamped(entry), self.redact)
        self.record(Recorded(entry, self._tip))
        self.emit(EntryAdded(entry.turn_id, entry))
        return entry

    def notify(self, notice: Notice) -> None:
        """A notice is never worth failing for, so one that cannot be written is only shown."""
        try:
            self.add(notice)
        except VibeError:
            self.emit(EntryAdded(notice.turn_id, scrubbed(self._stamped(notice), self.redact)))

    def begin(self, entry: E) -> E:
        """Show text that is still arriving. It reaches the journal with `update`."""
        entry = replace(self._stamped(entry), generation_status="in_progress")
        self._place(entry)
        self.emit(EntryAdded(entry.turn_id, entry))
        return entry

    def stream(self, entry_id: str, delta: str, keep: int | None = None) -> None:
        """Extend an unfinished entry's text. With `keep`, text past twice that length is cut to its end."""
        holder: Text | Reasoning | EffectState
        match entry := self.current(entry_id):
            case Message(content=[Text() as holder]):
                name, path = "text", "/content/0/text"
            case Effect(state=holder):
                name, path = "output_text", "/state/outputText"
            case _:
                assert isinstance(entry, Reasoning)
                holder, name, path = entry, "text", "/text"
        text, operation = getattr(holder, name) + delta, Operation("append", path, delta)
        if keep and len(text) > 2 * keep:
            text = text[-keep:]
            operation = Operation("replace", path, text)
        setattr(holder, name, text)
        self.emit(EntryUpdated(entry.turn_id, entry_id, [operation]))

    def current(self, entry_id: str) -> Entry:
        if entry_id not in self._unfinished:
            raise VibeError("stale_turn", "The turn ended before this did")
        return self.entries[self._unfinished[entry_id] - self.shed_count]

    def unfinished(self) -> list[Entry]:
        return [self.current(entry_id) for entry_id in self._unfinished]

    def update(self, entry: E) -> E:
        entry = scrubbed(replace(entry, updated_at=now_ms()), self.redact)
        self._change(entry.id, Recorded(entry, self._tip))
        return entry

    def progress(self, entry_id: str, state: EffectState) -> Effect:
        if state.settled and isinstance(running := self.current(entry_id), Effect):
            line = running.detail.display
            shown = SettledDisplay(state.status == "completed", line.settled_verb, line.message[:200])
            state = replace(state, display=shown)
        effect = self._change(entry_id, Progressed(entry_id, scrubbed(state, self.redact), now_ms()))
        assert isinstance(effect, Effect)
        return effect

    def settle_unfinished(self, still_open: Container[str] = ()) -> None:
        """After an interrupt or a crash: every call gets its one result, and every abandoned question is closed."""
        for entry in self.unfinished():
            with contextlib.suppress(VibeError):  # The journal is full; the next resume settles these.
                if isinstance(entry, Effect):
                    reason = INTERRUPTED if entry.state.status == "running" else NOT_RUN
                    text = f"{entry.state.output_text}\n{reason}".strip()
                    self.progress(entry.id, replace(entry.state, status="cancelled", reason=reason, output_text=text))
                elif isinstance(entry, Message | Reasoning):
                    self.update(replace(entry, outcome=Outcome("discarded"), generation_status="completed"))
                elif isinstance(entry, Callback) and entry.id not in still_open:
                    self.update(replace(entry, state=CallbackState("cancelled"), generation_status="completed"))

    def _stamped(self, entry: E) -> E:
        entry.session_id = self.info.id
        if self.turn:
            entry.turn_id, entry.input_entry_id = self.turn.id, self.turn.input_entry_id
        return entry

    def _change(self, entry_id: str, record: Record) -> Entry:
        before, index = self.current(entry_id), self._unfinished[entry_id] - self.shed_count
        self.record(record)
        self.emit(EntryUpdated(before.turn_id, entry_id, changes(before, self.entries[index])))
        return self.entries[index]

    def _place(self, entry: Entry) -> None:
        index = self._unfinished.setdefault(entry.id, self.shed_count + len(self.entries)) - self.shed_count
        self.entries[index : index + 1] = [entry]
        if entry.generation_status == "completed":
            del self._unfinished[entry.id]

    def _apply(self, record: Record) -> None:
        match record:
            case Recorded(entry):
                self._place(entry)
                self._tip, self.info.updated_at = entry.id, entry.updated_at
                if not self.info.preview and isinstance(entry, Message) and entry.source != "harness":
                    typed = entry.user_display_content or text_of(entry.content) or "(an attachment)"
                    self.info.preview = " ".join(typed[:1000].split())[:200]
            case Progressed(entry_id, state, at) if entry_id in self._unfinished:
                status = "completed" if state.settled else "in_progress"
                self._place(replace(self.current(entry_id), state=state, updated_at=at, generation_status=status))
            case Step():
                self.info.steps += 1
                self.info.cost += record.cost
                self.info.token_usage += record.usage
                self.info.context_usage = (record.last_usage or record.usage) if record.reply_id else Usage()
                if record.replay is not None:
                    self.replays[record.reply_id] = record.replay
            case TurnChanged(turn):
                self.turns[turn.id] = turn
            case Rewind(entry_id):
                self._cut(entry_id)
            case Described(info):
                self.info = replace(info, status=Status("idle"))
            case Prefix(system, tools):
                self.system, self.tools = system, tools
            case Audit(kind):
                self.audited.add(kind)

    def _cut(self, entry_id: str) -> None:
        entries = self.history()
        del entries[next((index for index, entry in enumerate(entries) if entry.id == entry_id), len(entries)) :]
        remaining = {entry.turn_id for entry in entries}
        self.turns = {turn_id: turn for turn_id, turn in self.turns.items() if turn_id in remaining}
        self._unfinished = {known: index for known, index in self._unfinished.items() if index < len(entries)}
        self._tip = entries[-1].id if entries else None
        self.info.context_usage = Usage()
