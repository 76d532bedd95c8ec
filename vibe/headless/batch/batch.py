"""Deals tasks out, so many at a time, until none is left or the money is."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from vibe.headless.batch import repository
from vibe.headless.batch.attempt import Job, Progress
from vibe.headless.batch.repository import Source
from vibe.headless.batch.results import Results, Row
from vibe.headless.batch.tasks import Task
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import AgentConfig
from vibe.protocol.wire import new_id


class Place(Protocol):
    """This process, or a cluster."""

    async def probe(self, options: AgentConfig) -> None: ...
    async def run(self, job: Job, snapshot: Path, folder: Path) -> None: ...
    def stop(self, at_once: bool) -> None: ...


class Batch:
    def __init__(
        self, flags: AgentConfig, results: Results, scratch: Path, ceiling: float | None, say: Callable[[str], None]
    ) -> None:
        self.results, self.ceiling = results, ceiling
        self.rows: dict[str, Row] = {}
        # The tasks under way, each with the time at which it began.
        self.live: dict[str, float] = {}
        self.stopped = ""
        self.on_result: Callable[[Row], None] = lambda row: None
        self._flags, self._scratch, self._say = flags, scratch, say
        self._place: Place | None = None
        self._pending: list[tuple[Task, Source]] = []
        self._users: Counter[Source] = Counter()
        self._snapshots: dict[Source, tuple[Path, asyncio.Task[None]]] = {}
        self._notes: set[str] = set()
        self._paused_until = 0.0

    async def plan(self, tasks: dict[int, Task], place: Place) -> dict[int, str]:
        """Finds what is left to do, and the lines that could not run."""
        self._place, faults = place, {}
        sources: dict[tuple[str, str], Source] = {}
        probed: set[object] = set()
        for number, task in tasks.items():
            try:
                if (export := self.results.read(task.id)) and export.settles(task):
                    self.rows[task.id] = export.row()
                    continue
                if (task.repo, task.ref) not in sources:
                    sources[task.repo, task.ref] = await repository.locate(task.repo, task.ref)
                source = sources[task.repo, task.ref]
                # A trusted checkout may bring its own profiles and providers.
                own_settings = self._flags.trust_workspace and (
                    not source.is_local or Path(task.repo, ".vibe").exists()
                )
                if not own_settings and (choice := (task.agent, task.model)) not in probed:
                    await place.probe(replace(task.options(self._flags), cwd="/"))
                    probed.add(choice)
                self.rows[task.id] = Row(task.id)
                self._pending.append((task, source))
            except VibeError as error:
                if error.name in ("unauthorized", "disconnected"):
                    raise
                faults[number] = error.message
        self._users.update(source for _, source in self._pending)
        return faults

    async def run(self, jobs: int) -> None:
        pending = iter(self._pending)
        self._mind_the_ceiling()
        await asyncio.gather(*(self._serve(pending) for _ in range(min(jobs, len(self._pending)))))

    def stop(self, reason: str, at_once: bool) -> None:
        self.stopped = reason
        for _, fetching in self._snapshots.values():
            fetching.cancel()
        if self._place:
            self._place.stop(at_once)

    def report(self, progress: Progress) -> None:
        self.results.spend(progress.cost)
        if progress.id in self.live:
            row = self.rows[progress.id]
            row.detail = progress.doing or row.detail
            row.steps, row.cost_usd = row.steps + progress.steps, row.cost_usd + progress.cost
        self._paused_until = max(self._paused_until, time.monotonic() + progress.pause)
        self._note(progress.note, f"{progress.id}: ")
        if progress.steps and not progress.cost and self.ceiling is not None:
            self._note("Warning: a model has no prices in config.toml, so its calls do not count towards the ceiling.")
        self._mind_the_ceiling()

    async def _serve(self, pending: Iterator[tuple[Task, Source]]) -> None:
        for task, source in pending:
            # The running tasks of a process wait a rate limit out together. No new one joins them, on any worker.
            while not self.stopped and (pause := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(min(pause, 0.2))
            if self.stopped:
                return
            self.live[task.id], row = time.monotonic(), self.rows[task.id]
            try:
                row = await self._attempt(task, source)
            except Exception as error:  # One task's trouble is not the others'.
                cause = VibeError.of(error)
                row.status, row.detail = ("unfinished", "interrupted") if self.stopped else ("error", cause.message)
                if cause.name == "disconnected" and not self.stopped:
                    self.stop(cause.message, at_once=True)
            self.rows[task.id] = row
            del self.live[task.id]
            self.on_result(row)
            self._users[source] -= 1
            if not self._users[source]:
                await asyncio.to_thread(repository.remove, self._snapshots.pop(source)[0])

    async def _attempt(self, task: Task, source: Source) -> Row:
        assert self._place
        self.rows[task.id].detail = "Checking out"
        if source not in self._snapshots:
            snapshot = self._scratch / new_id("snapshot")
            self._snapshots[source] = snapshot, asyncio.create_task(repository.fetch(source, snapshot))
        snapshot, fetching = self._snapshots[source]
        await asyncio.wait([fetching])
        if self.stopped:
            raise VibeError("conflict", self.stopped)
        fetching.result()
        folder = self.results.incoming(task.id)
        await self._place.run(Job(task.public(), task.options(self._flags), source.prefix), snapshot, folder)
        return self.results.record(folder)

    def _mind_the_ceiling(self) -> None:
        if self.ceiling is not None and self.results.spent >= self.ceiling and self.results.spent and not self.stopped:
            self.stop(f"The cost ceiling of ${self.ceiling:g} is reached.", at_once=False)

    def _note(self, note: str, first_in: str = "") -> None:
        """A thousand tasks meet the same thing. It is said once."""
        if note and note not in self._notes:
            self._notes.add(note)
            self._say(first_in + note)
