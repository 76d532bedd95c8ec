"""A conversation's side of undo: it brackets each call that may write. The store is imported on first use."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from vibe.core.workspace import names
from vibe.core.workspace.worker import Worker
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.errors import VibeError
from vibe.protocol.wire import now_ms

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings
    from vibe.core.undo.calls import RunningCall
    from vibe.core.undo.disk import Sighting
    from vibe.core.undo.history import History
    from vibe.core.undo.ledger import Ledger
    from vibe.core.workspace.tree import Entry, Tree

T = TypeVar("T")
# The request has gone out by then, and a run that is answered at once has ended.
_START_DELAY_S = 0.02
# So much is read the moment a call ends. The rest is read later, and counts only if it has not changed by then.
_READ_AT_ONCE_BYTES = 4 << 20
_BATCH = 5000


class Jobs(Protocol):
    @property
    def busy(self) -> bool: ...


class Undo:
    def __init__(
        self, settings: "Settings", workspace: Workspace, session_id: str, warn: Callable[[str], None]
    ) -> None:
        self._settings, self._workspace, self._session_id, self._warn = settings, workspace, session_id, warn
        self._worker = Worker()
        self._opened: Ledger | None = None
        # Filled by the index, and touched only in its thread.
        self._changed: set[str] = set()
        self._level = False
        self._catching_up = asyncio.Lock()
        self._preparing: asyncio.Task[None] | None = None
        self._booking: set[asyncio.Task[None]] = set()
        self._jobs: set[Jobs] = set()
        self._background: RunningCall | None = None
        self._warned: set[str] = set()
        self._part = ""

    @cached_property
    def folder(self) -> Path:
        return store_folder(self._settings)

    def prepare(self) -> None:
        """Catches up with the disk while the model thinks."""
        if self._preparing is None or self._preparing.done():
            self._preparing = asyncio.create_task(self._prepare())

    @asynccontextmanager
    async def recording(
        self, turn_id: str, paths: Sequence[Path] | None, unsaved: Mapping[Path, bytes] = {}
    ) -> AsyncIterator[None]:
        """Books to the turn what changes at `paths` meanwhile; for a command, None, what changes in the workspace.

        `unsaved` holds an editor's buffers. Undo brings those back, in place of what was on disk.
        Raises VibeError, before the call runs, if the state to go back to cannot be stored.
        """
        try:
            running = await self._begin(turn_id + self._part, paths, unsaved)
        except (OSError, VibeError) as error:
            cause = self._report(error)
            raise VibeError("storage_error", f"This did not run, as it could not have been undone: {cause}") from None
        try:
            yield
        finally:
            await self._end(running)

    def divide(self, message_id: str) -> None:
        """Call it when a message steers a turn. `revert_turns` then takes its id for what is done until the next."""
        self._part = f"/{message_id}"

    def follow(self, turn_id: str, jobs: Jobs) -> None:
        """Call it while recording. While jobs run, what changes between calls is kept, and undone on request."""
        from vibe.core.undo.calls import Call, RunningCall

        if not jobs.busy:
            return
        self._jobs.add(jobs)
        turn_id += self._part
        if not self._background or self._background.call.turn != turn_id:
            call = Call(self._session_id, turn_id, now_ms(), self._roots, background=True)
            try:
                self._set_background(RunningCall(self.folder, call))
            except OSError as error:
                self._report(error)

    async def revert_turns(self, turn_ids: Sequence[str]) -> tuple[list[str], list[str]]:
        """The paths that were restored, and a line for each thing that was not."""
        return await self.with_history(lambda history: history.rewind(turn_ids))

    async def with_history(self, act: "Callable[[History], T]", redact: Callable[[str], str] = str) -> T:
        from vibe.core.undo.calls import open_calls
        from vibe.core.undo.history import History

        await self._booked()
        if await self._run(lambda _: open_calls(self.folder)):
            await self._catch_up()
        return await self._run(lambda ledger: act(History(ledger, redact)))

    async def close(self) -> None:
        """Waits only for what a finished call still has to store."""
        if self._preparing:
            self._preparing.cancel()
        if self._background:
            background, self._background = self._background, None
            await self._end(background)
        await self._booked()
        self._worker.close(self._close_store)

    async def _prepare(self) -> None:
        await asyncio.sleep(_START_DELAY_S)
        # A failure is met again, and reported, by the first call that it matters to.
        with suppress(OSError, VibeError):
            self._jobs = {jobs for jobs in self._jobs if jobs.busy}
            have_ended = self._background and not self._jobs
            if have_ended or not self._level or (self._workspace.is_watched and not self._is_level()):
                await self._catch_up()
            if have_ended and not self._jobs:
                self._set_background(None)

    def _set_background(self, running: "RunningCall | None") -> None:
        if self._background:
            self._background.end(recorded=True)
        self._background = running

    async def _begin(self, turn_id: str, paths: Sequence[Path] | None, unsaved: Mapping[Path, bytes]) -> "RunningCall":
        from vibe.core.undo.calls import Call, RunningCall

        if self._opened and self._opened.store.is_deleted():
            self._level = False
            await self._worker.run(self._close_store)
        call = Call(self._session_id, turn_id, now_ms())
        if paths is None:
            call.roots = self._roots
            if not self._is_level():
                await self._catch_up()
        else:
            call.paths = [above for path in paths for above in _with_missing_folders(path)]
            await self._booked()
            await self._run(lambda ledger: ledger.start_edit(call, unsaved))
        running = RunningCall(self.folder, call)
        running.keep_beating()
        return running

    async def _end(self, running: "RunningCall") -> None:
        """Returns once the changes have been seen. Storing them goes on while the model thinks."""
        from vibe.core.undo.disk import sight

        call = running.call
        running.stop_beating()
        if not call.paths and self._is_level():
            running.end(recorded=True)
            return
        if call.paths:
            looking = self._worker.run(partial(sight, call.paths, _READ_AT_ONCE_BYTES))
        else:
            looking = self._workspace.inspect(lambda _: sight(self._take_changed(), _READ_AT_ONCE_BYTES))
        sighting = asyncio.create_task(looking)
        self._booking.add(booking := asyncio.create_task(self._book(running, sighting)))
        booking.add_done_callback(self._booking.discard)
        await asyncio.wait([sighting])

    async def _book(self, running: "RunningCall", sighting: "asyncio.Task[list[Sighting]]") -> None:
        recorded = False
        try:
            seen = await sighting
            await self._run(lambda ledger: ledger.record(seen, running.call))
            recorded = True
            self._tell_what_is_uncovered()
        except (OSError, VibeError) as error:
            self._level = False
            self._report(error)
        finally:
            running.end(recorded)

    def _is_level(self) -> bool:
        busy = self._catching_up.locked() or self._booking
        return self._level and not busy and self._workspace.is_quiet() and not self._changed

    async def _catch_up(self) -> None:
        from vibe.core.undo.calls import open_calls

        async with self._catching_up:
            await self._booked()
            # If this is cut short, the next attempt compares everything.
            was_level, self._level = self._level, False
            cut_off = [call for call in await self._run(lambda _: open_calls(self.folder)) if call.cut_off_ns]
            if not was_level:
                entries = await self._workspace.inspect(self._subscribe)
                stale = await self._run(lambda ledger: ledger.stale(entries))
                # In several jobs, so that an edit or the end of the conversation need not wait for all.
                for start in range(0, len(stale), _BATCH):
                    await self._absorb(stale[start : start + _BATCH])
            await self._absorb(await self._workspace.inspect(lambda _: self._take_changed()))
            await self._run(lambda ledger: ledger.settle(cut_off))
            self._level = True
        self._tell_what_is_uncovered()

    async def _absorb(self, paths: list[str]) -> None:
        await self._run(lambda ledger: ledger.catch_up(paths))

    async def _booked(self) -> None:
        if self._booking:
            await asyncio.wait(self._booking)

    async def _run(self, job: "Callable[[Ledger], T]") -> T:
        def run() -> T:
            from vibe.core.undo.ledger import Ledger

            self._opened = self._opened or Ledger(self._settings, self._workspace, self.folder)
            return job(self._opened)

        return await self._worker.run(run)

    def _close_store(self) -> None:
        if self._opened:
            self._opened.store.close()
            self._opened = None

    @cached_property
    def _roots(self) -> list[str]:
        return [str(root) for root in self._workspace.covered_roots]

    def _subscribe(self, tree: "Tree") -> "dict[str, Entry]":
        self._changed.clear()
        tree.subscribers[id(self)] = self._changed
        return dict(tree.entries(self._roots))

    def _take_changed(self) -> list[str]:
        taken = [path for path in self._changed if names.is_under(path, self._roots)]
        self._changed.clear()
        return taken

    def _tell_what_is_uncovered(self) -> None:
        workspace = self._workspace
        large = {path for path in workspace.too_big if not workspace.is_built(Path(path))}
        if news := (large | set(map(str, workspace.broad_roots))) - self._warned:
            self._warned.update(news)
            self._warn(f"Too big for undo, so changes there need your approval: {workspace.listed(news)}.")

    def _report(self, error: Exception) -> str:
        message = VibeError.of(error).message
        if message not in self._warned:
            self._warned.add(message)
            self._warn(f"Undo cannot record what is changed now: {message}")
        return message


def store_folder(settings: "Settings") -> Path:
    return settings.project_state / "undo"


def _with_missing_folders(given: Path) -> list[str]:
    from vibe.core.undo.disk import Spelling

    path = Spelling().of(str(given))
    return [above for above in names.lineage(path) if above == path or not os.path.lexists(above)]
