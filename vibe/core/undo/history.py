"""Undo, redo and rewind. Each is one operation: take back what certain turns did. Redo takes back an undo."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from vibe.core.tools.diff import Splice, unified_diff
from vibe.core.undo import disk
from vibe.core.undo.calls import Call, RunningCall
from vibe.core.undo.ledger import Ledger
from vibe.core.undo.plan import Step, plan, text_of
from vibe.core.undo.store import Turn, Version
from vibe.core.workspace.names import is_secret_name
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.undo import Changes, Direction, FileChange, Reversal
from vibe.protocol.wire import new_id, now_ms

_MAX_DIFF_CHARACTERS = 2 << 20


class History:
    def __init__(self, ledger: Ledger, redact: Callable[[str], str] = str) -> None:
        self._ledger, self._store, self._workspace = ledger, ledger.store, ledger.workspace
        self._redact = redact

    def preview(self, direction: Direction, background: bool) -> Reversal:
        with self._store.transaction():
            turns = self._next(direction)
            return self._reversal(turns, plan(self._ledger, _ids(turns), background), background)

    def apply(self, direction: Direction, background: bool, previewed: str | None) -> Reversal:
        with self._store.transaction():
            turns = self._next(direction)
        if previewed not in (None, turns[0].id):
            raise VibeError("conflict", f"Another turn has changed files since the preview. Ask to {direction} again.")
        steps = self._take_back(turns, background)
        with self._store.transaction():
            return self._reversal(turns, steps, background)

    def rewind(self, turn_ids: Sequence[str]) -> tuple[list[str], list[str]]:
        with self._store.transaction():
            turns = self._in_force(turn_ids)
            notes = self._notes([*turn_ids, *_ids(turns)])
        steps = self._take_back(turns, background=False) if turns else []
        conflicts = [f"{self._name(step)} was left as it is: {step.conflict}." for step in steps if step.conflict]
        return [self._name(step) for step in steps if not step.conflict], [*conflicts, *notes]

    def changed_by(self, turn_ids: Sequence[str]) -> Changes:
        with self._store.transaction():
            ids = _ids(self._in_force(turn_ids))
            forwards = [Step(step.seen, step.new, step.old) for step in plan(self._ledger, ids, background=False)]
            return Changes(list(self._described(forwards)), self._notes([*turn_ids, *ids]))

    def _in_force(self, turn_ids: Sequence[str]) -> list[Turn]:
        wanted = set(turn_ids)
        return [turn for turn in self._store.turns() if turn.state == "done" and wanted & set(turn.id.split("/"))]

    def _next(self, direction: Direction) -> list[Turn]:
        """All the records of one turn, newest first."""
        for turn in self._store.turns():
            if direction == "redo" and turn.state == "undo":
                return [turn]
            if direction == "undo" and turn.state == "done" and self._store.has_record(turn.id):
                return self._in_force(turn.id.split("/")[:1])
        raise VibeError("not_found", f"There is nothing to {direction} in {self._workspace.cwd}.")

    def _take_back(self, turns: list[Turn], background: bool) -> list[Step]:
        """It is recorded like any edit, so one that is cut off half way can be redone."""
        store, ids, redoing = self._store, _ids(turns), turns[0].state == "undo"
        with store.transaction():
            steps = plan(self._ledger, ids, background)
        clean = [step for step in steps if not step.conflict]
        call = Call(turns[0].session, new_id("undo"), now_ms(), paths=[step.seen.path for step in clean])
        self._ledger.catch_up(call.paths)
        with store.transaction():
            store.open_turn(call.turn, call.session, call.began, undoes=" ".join(ids))
        running = RunningCall(store.folder, call)
        try:
            self._carry_out(clean, running.beat)
            self._ledger.absorb(disk.sight(call.paths), call)
        finally:
            running.end(recorded=True)
        with store.transaction():
            store.set_state(turns[0].undoes.split() if redoing else ids, "done" if redoing else "undone")
            if redoing:
                store.drop_turns([*ids, call.turn])
        return steps

    def _carry_out(self, steps: list[Step], beat: Callable[[], None]) -> None:
        @contextmanager
        def trying(step: Step) -> Iterator[None]:
            try:
                yield
            except OSError as error:
                step.conflict = (error.strerror or str(error)).lower()
            beat()

        # Folders stay open to their owner until all that they hold is in place.
        steps = [*_read_only_folders(steps), *steps]
        for step in steps:
            if step.old.is_folder:
                with trying(step):
                    disk.set_mode(step.seen.path, step.old.mode | stat.S_IRWXU)
        for step in reversed(steps):
            if step.old.mode and (not step.new.mode or step.old.is_folder != step.new.is_folder):
                with trying(step):
                    disk.remove(step.seen)
        for step in steps:
            if step.new.mode and not step.conflict and not _only_mode_differs(step):
                with trying(step):
                    disk.place(step.seen, step.new.mode, self._store.pieces(step.new.content or b""))
        for step in reversed(steps):
            if not step.conflict and (step.new.is_folder or _only_mode_differs(step)):
                with trying(step):
                    disk.set_mode(step.seen.path, step.new.mode)

    def _reversal(self, turns: list[Turn], steps: list[Step], background: bool) -> Reversal:
        turn, notes = turns[0], self._notes(_ids(turns), background)
        complete = not any(self._store.notes(_ids(turns)).values()) and not any(step.conflict for step in steps)
        logs = [folder / "logs/HEAD" for folder in self._workspace.git_dirs[:1]]
        if any(log.exists() and log.stat().st_mtime * 1000 > turns[-1].began for log in logs):
            notes.append("Git's HEAD has moved since the turn began. Commits, branches and the index stay as they are.")
        return Reversal(list(self._described(steps)), notes, turn.id, turn.session, turn.at, complete)

    def _notes(self, turn_ids: Sequence[str], background: bool = False) -> list[str]:
        notes = list(self._store.notes(turn_ids))
        if not background and (paths := self._store.background_paths(turn_ids)):
            notes.append(
                f"Changes made while a background job ran may be yours, so they stay: {self._workspace.listed(paths)}. "
                "Undo with --background takes them back with their turn."
            )
        return notes

    def _described(self, steps: list[Step]) -> Iterator[FileChange]:
        room = _MAX_DIFF_CHARACTERS
        for step in steps:
            diff = self._diff(step) if room > 0 else ""
            room -= len(diff)
            action = "create" if not step.old.mode else "modify" if step.new.mode else "delete"
            yield FileChange(self._name(step), action, diff, step.conflict)  # type: ignore[arg-type]

    def _name(self, step: Step) -> str:
        return self._workspace.shown(step.seen.path) + "/" * (step.new if step.new.mode else step.old).is_folder

    def _diff(self, step: Step) -> str:
        old, new, name = step.old, step.new, self._name(step).removeprefix("/")
        modes = f"old mode {old.mode:o}\nnew mode {new.mode:o}\n" if old.mode and new.mode not in (0, old.mode) else ""
        texts = [text for version in (old, new) if (text := text_of(self._store, version)) is not None]
        if len(texts) < 2 or any(b"\0" in text for text in texts) or is_secret_name(os.path.basename(name)):
            return modes
        before, after = (self._redact(text.decode(errors="backslashreplace")) for text in texts)
        if before == after:
            return modes
        diff = unified_diff(name, before, [Splice(0, len(before), after)], existed=bool(old.mode))
        return modes + (diff if new.mode else diff.replace(f"+++ b/{name}", f"+++ {os.devnull}", 1))


def _ids(turns: list[Turn]) -> list[str]:
    return [turn.id for turn in turns]


def _read_only_folders(steps: list[Step]) -> Iterator[Step]:
    """Those that hold a path of the steps and have no step themselves, each as a step that changes nothing."""
    paths = {step.seen.path for step in steps}
    for seen in disk.sight(set(map(os.path.dirname, paths)) - paths):
        if (folder := Version(seen.entry.mode)).is_folder and not folder.mode & stat.S_IWUSR:
            yield Step(seen, folder, folder)


def _only_mode_differs(step: Step) -> bool:
    return step.old.content == step.new.content and stat.S_IFMT(step.old.mode) == stat.S_IFMT(step.new.mode)
