"""The index: every file of the workspace, found once and then kept fresh. Paths are absolute strings, for speed."""

import errno
import os
import stat
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress

from msgspec import Struct

from vibe.core.workspace import names
from vibe.core.workspace.watch import Watch

MAX_ENTRIES = 400_000
# More exceptions than this would slow each command, so their whole root is left out instead.
MAX_LEFT_OUT = 64
# A home folder is searched for secrets only this many folders deep.
SHALLOW_DEPTH = 2
UNSETTLED = 0


class Entry(Struct, frozen=True, gc=False):
    """Equal signatures mean equal content, unless UNSETTLED. Only a regular file has a size."""

    mode: int
    size: int
    signature: int


def entry_of(status: os.stat_result) -> Entry:
    mode, changed = status.st_mode, status.st_ctime_ns
    if stat.S_ISDIR(mode):
        return Entry(mode, 0, mode)
    # A second write within one tick of the file system's clock would leave the times as they are.
    tick = 20_000_000 if changed % 10_000_000 else 2_000_000_000
    settled = time.time_ns() - changed > tick
    signature = hash((mode, status.st_ino, status.st_size, status.st_mtime_ns, changed)) if settled else UNSETTLED
    return Entry(mode, status.st_size if stat.S_ISREG(mode) else 0, signature)


class Tree:
    def __init__(
        self,
        roots: Collection[str],
        shallow: Collection[str],
        private: str,
        max_file_bytes: int,
        check: Callable[[], None],
    ) -> None:
        self.roots = roots
        self.folders: dict[str, dict[str, Entry]] = {}
        self.count = self.bytes = 0
        # Paths with a protected or secret name, files that are too large, and folders with too many entries.
        self.notable: set[str] = set()
        self.oversized: set[str] = set()
        self.crowded: set[str] = set()
        self.notable_version = 0
        # Each receives every path that changes.
        self.subscribers: dict[int, set[str]] = {}
        self._shallow, self._max_file_bytes, self._check = shallow, max_file_bytes, check
        self._private = private
        self._barred: set[str] = set()
        self._watch: Watch | None = None
        self._walked = False
        with suppress(OSError):
            self._watch = Watch()

    @property
    def is_watched(self) -> bool:
        return self._watch is not None

    def is_fresh(self) -> bool:
        return self._walked and self._watch is not None and self._watch.is_quiet()

    def refresh(self) -> None:
        changed = self._watch.take() if self._watch and self._walked else None
        self._walked = False
        # A write through a hard link raises no event for the file's other names.
        if changed is None or any(map(_is_hard_linked, changed)):
            changed = set(self.roots)
        walked: set[str] = set()
        for path in sorted(changed):
            if not names.is_under(path, walked) and (self._update(path) or path in self.roots):
                self._walk(path)
                if os.access(path, os.R_OK | os.X_OK):
                    walked.add(path)
        self._walked = True

    def get(self, path: str) -> Entry | None:
        folder, name = os.path.split(path)
        return self.folders.get(folder, {}).get(name)

    def entries(self, roots: Collection[str]) -> Iterator[tuple[str, Entry]]:
        for folder, entries in self.folders.items():
            if names.is_under(folder, roots):
                yield from ((f"{folder}/{name}", entry) for name, entry in entries.items())

    def close(self) -> None:
        if self._watch:
            self._watch.close()
            self._watch = None

    def _update(self, path: str) -> bool:
        """Returns whether the path is a folder."""
        folder, name = os.path.split(path)
        if folder not in self.folders:
            return False
        try:
            entry = entry_of(os.lstat(path))
        except OSError:
            entry = None
        self._set(folder, name, entry)
        return entry is not None and stat.S_ISDIR(entry.mode)

    def _walk(self, top: str) -> None:
        pending = [top]
        while pending:
            self._check()
            folder = pending.pop()
            if not self._opens(folder) or (found := self._list(folder)) is None:
                continue
            known = self.folders.setdefault(folder, {})
            for name in known.keys() - found.keys():
                self._set(folder, name, None)
            for name, entry in found.items():
                if known.get(name) != entry or entry.signature == UNSETTLED:
                    self._set(folder, name, entry)
                if stat.S_ISDIR(entry.mode):
                    pending.append(os.path.join(folder, name))
            if self.count > MAX_ENTRIES:
                counts = [(folder, len(entries)) for folder, entries in self.folders.items()]
                for crowd in shed(counts, self.roots, MAX_ENTRIES, len(self.crowded)):
                    self._leave_out(crowd)

    def _opens(self, folder: str) -> bool:
        if folder in self.roots:
            return folder not in self._barred
        if os.path.dirname(folder) not in self.folders or folder in self._barred or folder == self._private:
            return False
        if folder not in self.folders and names.is_opaque(folder):
            return False
        root = next(above for above in names.lineage(folder) if above in self.roots) if self._shallow else ""
        return root not in self._shallow or folder.count("/") - root.rstrip("/").count("/") <= SHALLOW_DEPTH

    def _list(self, folder: str) -> dict[str, Entry] | None:
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                # Watch first: a file that appears after the listing must raise an event.
                self._start_watching(folder)
                return _entries_in(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise
            if folder in self.roots:
                self.close()  # No event would tell of its return.
            elif not isinstance(error, FileNotFoundError | NotADirectoryError):
                # If it were first opened later, all that it holds would look newly made.
                self._barred.update(() if folder in self.folders else [folder])
            return None

    def _start_watching(self, folder: str) -> None:
        try:
            if self._watch:
                self._watch.add(folder)
        except OSError:
            if os.path.isdir(folder):
                self.close()

    def _set(self, folder: str, name: str, entry: Entry | None) -> None:
        path, entries = f"{folder.rstrip('/')}/{name}", self.folders[folder]
        old = entries.pop(name, None)
        if entry:
            entries[name] = entry
        if old and stat.S_ISDIR(old.mode) and not (entry and stat.S_ISDIR(entry.mode)):
            self._forget(path)
        self.count += (entry is not None) - (old is not None)
        self.bytes += (entry.size if entry else 0) - (old.size if old else 0)
        if names.is_protected_name(folder, name) or names.is_secret_name(name) or name == ".claude":
            self._note(self.notable, path, entry is not None)
        if (entry is not None and entry.size > self._max_file_bytes) != (path in self.oversized):
            self._note(self.oversized, path, path not in self.oversized)
        for changed in self.subscribers.values():
            changed.add(path)

    def _note(self, paths: set[str], path: str, present: bool) -> None:
        (paths.add if present else paths.discard)(path)
        self.notable_version += 1

    def _forget(self, folder: str) -> None:
        for name in list(self.folders.get(folder, ())):
            self._set(folder, name, None)
        self.folders.pop(folder, None)
        self._barred.discard(folder)
        if folder in self.crowded:
            self._note(self.crowded, folder, False)
        if self._watch:
            self._watch.remove(folder)

    def _leave_out(self, crowd: str) -> None:
        notable, subscribers = set(self.notable), self.subscribers
        # Its files are still there: their guards stay, and nobody hears of a change.
        self.subscribers = {}
        self._forget(crowd)
        self.notable, self.subscribers = notable, subscribers
        self._barred.add(crowd)
        self._note(self.crowded, crowd, True)


def _is_hard_linked(path: str) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_nlink > 1


def _entries_in(descriptor: int) -> dict[str, Entry]:
    found = {}
    for name in os.listdir(descriptor)[: MAX_ENTRIES + 1]:
        try:  # noqa: SIM105 (suppress would slow the walk)
            found[name] = entry_of(os.lstat(name, dir_fd=descriptor))
        except FileNotFoundError:
            pass
    return found


def shed(weights: Iterable[tuple[str, int]], roots: Collection[str], limit: int, already: int) -> Iterator[str]:
    """Paths to give up until the rest fits: a root's heaviest part, narrowed while one part makes up nearly all."""
    totals: Counter[str] = Counter()
    for path, weight in weights:
        for above in names.lineage(path):
            totals[above] += weight
    parts = defaultdict(list)
    for path in totals.keys() - {"/"}:
        parts[os.path.dirname(path)].append(path)

    def rank(path: str) -> tuple[bool, int, str]:
        return os.path.basename(path) in names.BUILD_FOLDERS and totals[path] > limit // 8, totals[path], path

    while totals["/"] > limit:
        chosen, share = max(names.outermost(roots), key=totals.__getitem__), 1 / MAX_LEFT_OUT
        while already < MAX_LEFT_OUT and parts[chosen]:
            if totals[part := max(parts[chosen], key=rank)] < totals[chosen] * share:
                break
            chosen, share = part, 0.9
        totals.subtract(dict.fromkeys(names.lineage(chosen), totals[chosen]))
        already += 1
        yield chosen
