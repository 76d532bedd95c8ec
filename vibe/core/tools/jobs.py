"""Commands that run on between calls, and the `job` tool that reads, feeds and stops them."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated, Literal

from msgspec import Meta, Struct

from vibe.core.host import Host
from vibe.core.needs import Access, Need, Runs
from vibe.core.tools.base import Invocation, Tool, ToolError, ToolResult
from vibe.core.tools.command import Command, with_notes
from vibe.core.tools.output import Logs

MAX_JOBS = 16
REPORT_BYTES = 8000
START_SECONDS = 0.5
READ_SECONDS = 3.0
POLL_SECONDS = 0.05


class Job(Struct):
    """`watched` is true while a call waits on the job, and will tell the model itself if it ends."""

    id: int
    command: Command
    runs: Runs
    access: Access
    ending: str | None = None
    watched: bool = False

    @property
    def state(self) -> str:
        left = self.command.process.lingering() if self.command.exited else []
        if left:
            return f"{self.ending}, but these still run: {', '.join(left[:5])}"
        return self.ending or "is running"


class Jobs:
    def __init__(self, host: Host, logs: Logs, wake: Callable[[str], None]) -> None:
        self._host, self._logs, self._wake = host, logs, wake
        self._waiters: set[asyncio.Task[None]] = set()
        self.all: dict[int, Job] = {}

    @property
    def busy(self) -> bool:
        return bool(self._waiters)

    def require_room(self) -> None:
        if len(self._waiters) >= MAX_JOBS:
            raise ToolError(f"{MAX_JOBS} jobs are running already. Stop one first.")

    def adopt(self, command: Command, runs: Runs, access: Access, ending: str | None = "has ended") -> Job:
        """Keeps hold of what an ended command left running, so that it can be read and stopped. It wakes no one."""
        job = Job(len(self.all) + 1, command, runs, access, ending)
        self.all[job.id] = job
        return job

    async def start(self, command: Command, runs: Runs, access: Access) -> str:
        job = self.adopt(command, runs, access, ending=None)
        waiter = asyncio.create_task(self._await_end(job))
        self._waiters.add(waiter)
        waiter.add_done_callback(self._waiters.discard)
        return await self.read(job, START_SECONDS)

    async def read(self, job: Job, patience: float) -> str:
        """Waits until the job has said something and paused, or has ended, or patience runs out."""
        job.watched, heard = True, 0
        try:
            for _ in range(round(patience / POLL_SECONDS)):
                if job.ending or 0 < heard == job.command.capture.total:
                    break
                heard = job.command.capture.total
                await asyncio.sleep(POLL_SECONDS)
        finally:
            job.watched = False
        return await self._report(job)

    async def stop(self, job: Job) -> str:
        job.ending = job.ending or "was stopped"
        await job.command.stop()
        return await self._report(job)

    def stop_all(self) -> None:
        for job in self.all.values():
            job.ending = job.ending or "was stopped"
            job.command.abandon()
        for waiter in self._waiters:
            waiter.cancel()
        self._waiters.clear()

    async def _await_end(self, job: Job) -> None:
        code = await job.command.wait()
        notes = await job.command.process.notes(job.command.capture.last(4000).decode(errors="replace"))
        if job.ending is None:
            job.ending = ". ".join([f"ended with exit code {code}", *notes])
            if not job.watched:
                report = f"Output of the background job `{job.runs.command}`:\n{await self._report(job)}"
                self._waiters.discard(asyncio.current_task())
                self._wake(self._host.redactor.text(report))

    async def _report(self, job: Job) -> str:
        state = job.state + ("" if job.ending else ". You will be told when it ends, so do not poll")
        text, _ = await self._logs.excerpt(job.command.take(whole_words=not job.command.reader.done()), REPORT_BYTES)
        return with_notes(text, [f"Job {job.id} {state}"])


class JobArguments(Struct):
    action: Literal["list", "read", "write", "stop"]
    id: int = 0
    text: Annotated[str, Meta(description="To write to stdin. Empty closes it")] = ""


class JobTool(Tool[JobArguments]):
    name = "job"
    description = "Manage background jobs started by bash. read gives the new output."
    arguments = JobArguments
    kind = "process"
    verbs = ("Managing", "Managed")

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def subject(self, arguments: JobArguments) -> str:
        return "jobs" if arguments.action == "list" else f"job {arguments.id}: {arguments.action} {arguments.text}"

    def needs(self, arguments: JobArguments) -> Sequence[Need]:
        """Input is ruled on as the pipeline that it amounts to, since it can be a program in its own right."""
        import shlex

        job = self._jobs.all.get(arguments.id)
        if arguments.action != "write" or not job or not arguments.text:
            return ()
        return [Runs(f"printf %s {shlex.quote(arguments.text)} | {{ {job.runs.command}\n}}", job.runs.outside_reason)]

    async def run(self, arguments: JobArguments, call: Invocation) -> ToolResult:
        job = self._jobs.all.get(arguments.id)
        if arguments.action == "list":
            text = self._listing()
        elif not job:
            raise ToolError(f"There is no job {arguments.id}.\n{self._listing()}")
        elif arguments.action == "stop":
            text = await self._jobs.stop(job)
        else:
            if arguments.action == "write":
                await _write(job, arguments.text, call.access)
            text = await self._jobs.read(job, READ_SECONDS)
        return ToolResult(text, {"output": text})

    def _listing(self) -> str:
        jobs = self._jobs.all.values()
        return "\n".join(f"Job {job.id} {job.state}: {job.runs.command}" for job in jobs) or "No jobs."


async def _write(job: Job, text: str, allowed: Access) -> None:
    stdin = job.command.process.stdin
    if job.ending or stdin is None or stdin.is_closing():
        raise ToolError(f"Job {job.id} takes no input. Only a running job started with stdin=true does.")
    if not text:
        stdin.close()
        return
    if not _covers(allowed, job.access):
        raise ToolError(f"Job {job.id} has more access than this input is allowed now. Stop it and start it again.")
    if stdin.transport.get_write_buffer_size():
        raise ToolError(f"Job {job.id} has not read its earlier input yet.")
    stdin.write(text.encode())
    with suppress(TimeoutError, ConnectionError):
        await asyncio.wait_for(stdin.drain(), READ_SECONDS)


def _covers(allowed: Access, held: Access) -> bool:
    """Every field but `confined` grants more as it grows."""
    grants = (name for name in Access.__struct_fields__ if name != "confined")
    return not allowed.confined or (held.confined and all(getattr(held, it) <= getattr(allowed, it) for it in grants))
