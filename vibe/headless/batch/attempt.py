"""One task from checkout to export, in whichever process runs it."""

import asyncio
import resource
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from vibe.app_server.client import Client, connect
from vibe.headless.batch import repository
from vibe.headless.batch.results import EXPORT, HISTORY, PATCH, UNFINISHED
from vibe.headless.batch.tasks import Task
from vibe.headless.export import write_export
from vibe.headless.run import Run
from vibe.protocol.entries import Effect, Entry
from vibe.protocol.errors import VibeError
from vibe.protocol.events import ChildUpdated, Event, Retrying, StatsUpdated
from vibe.protocol.methods.sandbox import ReadParams
from vibe.protocol.methods.session import STOP, StopParams
from vibe.protocol.methods.task import CHECK, PROBE, Checked, CheckParams
from vibe.protocol.objects import AgentConfig
from vibe.protocol.wire import now_ms

MAX_OPEN_FILES = 1 << 16


class Job(Struct):
    task: Task
    options: AgentConfig
    prefix: str


class Progress(Struct):
    """`steps` and `cost` are what came on top since the last report. `pause` is a rate limit's, in seconds."""

    id: str
    doing: str = ""
    steps: int = 0
    cost: float = 0.0
    pause: float = 0.0
    note: str = ""


Report = Callable[[Progress], None]


class Attempt:
    def __init__(self, job: Job, report: Report) -> None:
        self._job, self._task, self._report = job, job.task, report
        self._run = Run(job.options, self._say)
        self._costs: dict[str, float] = {}
        self._checkout = Path()
        self._winding_down = False
        self._checking: asyncio.Task[Checked] | None = None

    def stop(self, at_once: bool) -> None:
        """Otherwise a reply that is already paid for may still finish the task."""
        self._winding_down = True
        if at_once:
            self._run.terminate()
            self._run.outcome = "terminated"
            if self._checking:
                self._checking.cancel()

    async def run(self, snapshot: Path, folder: Path, scratch_in: Path | str) -> None:
        """Fills `folder`. What happens to the task is recorded there; only a failure to record raises."""
        scratch = Path(tempfile.mkdtemp(dir=scratch_in)).resolve()
        self._checkout = scratch / "checkout"
        cwd = self._checkout / self._job.prefix
        self._run.config = replace(self._job.options, cwd=str(cwd), state_dir=str(scratch / "state"))
        try:
            commit = await repository.check_out(snapshot, self._checkout)
            async with connect("vibe batch", on_event=self._on_event, on_entry=self._on_entry) as client:
                await self._work(client, commit, folder)
        finally:
            await asyncio.to_thread(repository.remove, scratch)

    async def _work(self, client: Client, commit: str, folder: Path) -> None:
        run, checked = self._run, None
        self._report(Progress(self._task.id, "Thinking"))
        await run.prompt(client, self._task.prompt)
        export = await write_export(client, run, folder)
        if run.session_id:
            (folder / HISTORY).write_bytes(msgspec.json.encode(await client.whole_history(run.session_id)))
            # This ends every process, so that none can change the files under the patch or the check.
            await client.call(STOP, StopParams(run.session_id))
        try:
            await repository.write_patch(self._checkout, commit, folder / PATCH)
            checked = await self._check(client)
        except (VibeError, OSError) as error:
            run.outcome = "finished"
            run.fail(VibeError.of(error))
        export |= {"outcome": run.outcome, "exit_code": run.exit_code}
        export |= {"error": run.error and {"message": run.error.message, "code": run.error.code}}
        export |= {"task": self._task, "commit": commit, "check": checked}
        export |= {"seconds": (now_ms() - run.started_at) / 1000}
        (folder / EXPORT).write_bytes(msgspec.json.format(msgspec.json.encode(export)) + b"\n")

    async def _check(self, client: Client) -> Checked | None:
        if not self._task.check or self._run.outcome in UNFINISHED:
            return None
        self._report(Progress(self._task.id, "Checking"))
        params = CheckParams(self._run.config, self._task.check, self._task.check_timeout)
        self._checking = asyncio.create_task(client.call(CHECK, params))
        await asyncio.wait([self._checking])
        return None if self._checking.cancelled() else self._checking.result()

    def _on_event(self, event: Event) -> None:
        self._run.on_event(event)
        match event:
            case StatsUpdated(stats):
                self._count(event.session_id, stats.session_cost, steps=1)
            case ChildUpdated(child):
                self._count(child.id, child.cost, steps=0)
            case Retrying(category):
                pause = (event.retry_at - now_ms()) / 1000 if category == "rate_limit" else 0
                self._report(Progress(self._task.id, f"Trying again: {event.detail}", pause=pause))

    def _on_entry(self, entry: Entry) -> None:
        self._run.on_entry(entry)
        if isinstance(entry, Effect):
            display = entry.detail.display
            doing = "Thinking" if entry.state.settled else f"{display.verb} {display.message[:200]}"
            self._report(Progress(self._task.id, doing))
            if self._winding_down:
                self._run.terminate()

    def _count(self, session_id: str, cost: float, steps: int) -> None:
        before, self._costs[session_id] = self._costs.get(session_id, 0), cost
        self._report(Progress(self._task.id, steps=steps, cost=cost - before))

    def _say(self, line: str) -> None:
        if not line.startswith("Trying again"):
            self._report(Progress(self._task.id, note=line.replace(str(self._checkout), "the checkout")))


class Here:
    """Runs tasks in this process."""

    def __init__(self, report: Report, scratch: Path) -> None:
        self._report, self._scratch = report, scratch
        self._attempts: set[Attempt] = set()

    async def probe(self, options: AgentConfig) -> None:
        await probe(options)

    async def run(self, job: Job, snapshot: Path, folder: Path) -> None:
        self._attempts.add(attempt := Attempt(job, self._report))
        try:
            await attempt.run(snapshot, folder, self._scratch)
        finally:
            self._attempts.remove(attempt)

    def stop(self, at_once: bool) -> None:
        for attempt in self._attempts:
            attempt.stop(at_once)


async def probe(options: AgentConfig) -> None:
    async with connect("vibe batch") as client:
        await client.call(PROBE, ReadParams(options))


def allow_many_open_files() -> int:
    """The usual soft limit, 1,024 or 256, lasts for only a few dozen sandboxes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES))
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted
