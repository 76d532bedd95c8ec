"""Keeps the store level with the disk. Whoever sees a change first books it to the call that made it, if any did."""

import os
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from pathlib import Path
from typing import TYPE_CHECKING

from vibe.core.undo.calls import Call, Suspects, dismiss, open_calls
from vibe.core.undo.disk import Sighting, sight
from vibe.core.undo.store import Known, Store, Version, remove_abandoned
from vibe.core.workspace import names
from vibe.core.workspace.coverage import lapsed, lendable, read_loans
from vibe.core.workspace.tree import UNSETTLED, Entry
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.errors import VibeError

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings

# Copying less than this is quicker than asking git what it holds.
_BORROW_FROM_FILES, _BORROW_FROM_BYTES = 1000, 16 << 20
_BATCH_BYTES, _LEAST_FILE_BYTES = 32 << 20, 4 << 10
_PLAIN_FILE = stat.S_IFREG | 0o644
_RIVAL = "Another conversation's command ran at the same time, and may have made some of these changes."


class Ledger:
    def __init__(self, settings: "Settings", workspace: Workspace, folder: Path) -> None:
        self.store = Store(folder)
        remove_abandoned(folder)
        self.workspace = workspace
        self._limits = settings.config.undo

    def stale(self, unseen: dict[str, Entry]) -> list[str]:
        """Given the whole index, which it uses up, the paths to look at. Git lends what it can of the others."""
        roots, git = set(map(str, self.workspace.covered_roots)), self.workspace.git
        with self.store.transaction():
            stale = [
                path
                for path, signature, is_copied in self.store.all_known()
                if self._is_stale(path, signature, is_copied, unseen.pop(path, None), roots)
            ]
            if gone := lapsed(git, (loan for _, loan in self.store.loans())):
                stale += [os.fsdecode(path) for path, loan in self.store.loans() if loan in gone]
            # Under a running command, a new path may be that command's doing.
            is_busy = any(call.roots for call in open_calls(self.store.folder))
            is_much = len(unseen) > _BORROW_FROM_FILES or sum(e.size for e in unseen.values()) > _BORROW_FROM_BYTES
            if is_much and not is_busy:
                self.store.borrow((path, unseen.pop(path), loan) for path, loan in lendable(git, unseen, roots))
        return [*stale, *unseen]

    def catch_up(self, paths: Collection[str]) -> None:
        self.absorb(sight(paths))

    def start_edit(self, call: Call, unsaved: Mapping[Path, bytes]) -> None:
        self.catch_up(call.paths)
        for path, data in unsaved.items():
            # Booked as a change from the buffer to the disk, which the edit then carries on from.
            with self.store.transaction():
                saved = self.store.known(str(path)).version
                self._book(call, str(path), Version(saved.mode or _PLAIN_FILE, self.store.keep_bytes(data)), saved)

    def absorb(self, sightings: Sequence[Sighting], own: Call | None = None) -> None:
        for batch in _batches(sightings):
            with self.store.transaction():
                suspects = Suspects([*filter(None, [own]), *open_calls(self.store.folder)])
                news = [(seen, known) for seen in batch if _is_news(seen, known := self.store.known(seen.path))]
                blamed = {seen.path: call for seen, known in news if (call := _blame(suspects, seen, known))}
                self._redeem([known for seen, known in news if seen.path in blamed])
                for seen, known in news:
                    self.store.remember(seen.path, seen.entry.signature, version := self.version_of(seen))
                    if call := blamed.get(seen.path):
                        self._book(call, seen.path, known.version, version)
                        if version != known.version and suspects.has_rival(call, seen.path):
                            self._note(call, _RIVAL)

    def record(self, sightings: Sequence[Sighting], call: Call) -> None:
        if not os.path.exists(call.file):
            raise VibeError("storage_error", f"Undo's store in {self.store.folder} was deleted")
        self.absorb(sightings, call)
        self.trim()

    def trim(self) -> None:
        with self.store.transaction():
            self.store.trim(self._limits.max_store_mb << 20)

    def settle(self, calls: Sequence[Call]) -> None:
        """Closes calls that were cut off, once all that they may have changed is absorbed."""
        for call in calls:
            self.catch_up(call.paths)
            if not call.background:
                with self.store.transaction():
                    self._note(call, "A call was cut off, so the last of its changes may be missing.")
            dismiss(call)
        self.trim()

    def version_of(self, seen: Sighting) -> Version:
        mode = seen.entry.mode
        if not mode or stat.S_ISDIR(mode):
            opaque = mode and (names.is_opaque(seen.path) or self._is_too_big(seen.path, seen.entry))
            return Version(mode, None if opaque else b"")
        try:
            return Version(mode, None if self._is_too_big(seen.path, seen.entry) else self.store.keep(seen.pieces()))
        except OSError:
            return Version(mode, None)

    def _is_stale(self, path: str, signature: int, is_copied: bool | None, now: Entry | None, roots: set[str]) -> bool:
        if now is None:
            return names.is_under(path, roots)
        if signature != now.signature or signature == UNSETTLED:
            return True
        # What is too big depends on the limits and on the other files, so it can change while the file does not.
        return is_copied is not None and stat.S_ISREG(now.mode) and is_copied == self._is_too_big(path, now)

    def _is_too_big(self, path: str, entry: Entry) -> bool:
        return entry.size > self._limits.max_file_mb << 20 or names.is_under(path, self.workspace.too_big)

    def _redeem(self, changed: list[Known]) -> None:
        """History holds its own copies: git keeps a blob only for as long as something of git's needs it."""
        blobs = read_loans(self.workspace.git, {known.loan for known in changed if known.loan})
        for known in changed:
            if known.loan in blobs:
                known.version = Version(known.version.mode, self.store.keep_bytes(blobs[known.loan]))

    def _book(self, call: Call, path: str, old: Version, new: Version) -> None:
        shown, stored = self.workspace.shown, [v for v in (old, new) if v.mode and v.content is not None]
        large = next((above for above in names.lineage(path) if above in self.workspace.too_big), None)
        if call.background:
            # It may be the user's change, so it must not make the turn the latest again.
            if stored and old != new:
                if not self.store.has_turn(call.turn):
                    self.store.open_turn(call.turn, call.session, call.began)
                self.store.add_change(call.turn, path, old, new, background=True)
        elif not stored and large:
            loss = not self.workspace.is_built(Path(large))
            self._note(call, f"{shown(large)} is too big for undo, and stays as it is.", loss)
        elif not stored and (old.is_folder or new.is_folder):
            if os.path.basename(path) not in names.CACHE_FOLDERS and not (old.mode and new.mode):
                self._note(call, f"{shown(path)}/ is not covered, and stays as it is.")
        elif old != new or new.content is None:
            self.store.open_turn(call.turn, call.session, call.began)
            self.store.add_change(call.turn, path, old, new)

    def _note(self, call: Call, text: str, loss: bool = False) -> None:
        if loss:
            self.store.open_turn(call.turn, call.session, call.began)
        self.store.add_note(call.turn, text, loss)


def _batches(sightings: Sequence[Sighting]) -> Iterator[list[Sighting]]:
    """Small enough that another conversation never waits long for the store."""
    totals = accumulate(max(seen.entry.size, _LEAST_FILE_BYTES) for seen in sightings)
    for _, batch in groupby(zip(totals, sightings, strict=True), lambda pair: pair[0] // _BATCH_BYTES):
        yield [seen for _, seen in batch]


def _is_news(seen: Sighting, known: Known) -> bool:
    return _has_changed(seen, known) or (known.version.content is None and stat.S_ISREG(seen.entry.mode))


def _has_changed(seen: Sighting, known: Known) -> bool:
    return seen.entry.signature != known.signature or known.signature == UNSETTLED


def _blame(suspects: Suspects, seen: Sighting, known: Known) -> Call | None:
    # A folder's time moves with what it holds, so it says nothing of when the folder came.
    changed_ns = 0 if stat.S_ISDIR(seen.entry.mode) else seen.changed_ns
    return suspects.of(seen.path, changed_ns) if _has_changed(seen, known) else None
