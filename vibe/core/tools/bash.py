"""`bash`: one command, to its end or its time limit, or started as a job."""

import asyncio
import re
from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from vibe.core.host import Host
from vibe.core.needs import Access, Need, Runs
from vibe.core.tools.base import Invocation, ToolError, ToolResult
from vibe.core.tools.command import Command, with_notes
from vibe.core.tools.hosted import HostedTool
from vibe.core.tools.jobs import Jobs
from vibe.core.tools.output import Logs, Progress

DEFAULT_SECONDS = 120
MAX_SECONDS = 600
# Linux takes no longer single argument.
MAX_COMMAND_BYTES = 128_000


class BashArguments(Struct):
    command: str
    timeout_seconds: Annotated[float, Meta(ge=0, description=f"At most {MAX_SECONDS}")] = 0
    background: Annotated[bool, Meta(description="Start a job, for a server or long work")] = False
    stdin: Annotated[bool, Meta(description="Keep a job's stdin open for writing")] = False
    outside_sandbox_reason: Annotated[
        str, Meta(description="Only after the sandbox blocked the command: asks the user to run it outside")
    ] = ""


class Bash(HostedTool[BashArguments]):
    name = "bash"
    qualified_name = "file_system.bash"
    description = "Run a command in a new shell, in the working folder. There is no terminal and stdin is empty."
    arguments = BashArguments
    kind = "shell"
    verbs = ("Running", "Ran")
    aliases = {"timeout": "timeout_seconds"}

    def __init__(self, host: Host, logs: Logs, jobs: Jobs) -> None:
        super().__init__(host)
        self._logs = logs
        self._jobs = jobs

    def subject(self, arguments: BashArguments) -> str:
        return arguments.command

    def shown_input(self, arguments: BashArguments) -> Any:
        return {"command": arguments.command} | ({"background": True} if arguments.background else {})

    def needs(self, arguments: BashArguments) -> Sequence[Need]:
        return [_runs(arguments)]

    async def run(self, arguments: BashArguments, call: Invocation) -> ToolResult:
        if arguments.background:
            if not self.host.settings.config.enable_background_processes:
                raise ToolError("Background jobs are switched off. Run it in the foreground.")
            self._jobs.require_room()
            command = await self._start(arguments, call)
            return _result(await self._jobs.start(command, _runs(arguments), call.access), None)
        default = self.config.default_timeout or DEFAULT_SECONDS
        seconds = min(arguments.timeout_seconds or default, max(MAX_SECONDS, default))
        command = await self._start(arguments, call)
        code = await self._finish(command, seconds, call)
        text, cut = await self._logs.excerpt(command.take(), self.config.max_output_bytes or 16_000)
        notes = await command.process.notes(text[-4000:])
        if code:
            notes += self._missing_variables(text[-4000:], call.access)
        if self._jobs.all and re.search(r"\b(p?kill|killall|pgrep|ps)\b", arguments.command) and call.access.confined:
            notes.append("The sandbox can hide what earlier commands started. Use the job tool to list or stop it.")
        if code is None:
            notes.append(f"Did not finish: stopped after {seconds:g} seconds. Raise timeout_seconds or set background.")
        elif left := command.process.lingering():
            job = self._jobs.adopt(command, _runs(arguments), call.access)
            notes.append(f"Still running, as job {job.id}: {', '.join(left[:5])}")
        result = _result(text, code, [*notes, f"Exit code {code}"] if code else notes)
        result.output |= {"truncated": cut, "timedOut": code is None}
        return result

    def _missing_variables(self, complaint: str, access: Access) -> list[str]:
        from vibe.core.policy.variables import withheld

        named = set(re.findall(r"\b[A-Z][A-Z0-9]*_\w+", complaint)) - access.env
        return [
            f"{name} is set for the user, but commands do not inherit it. "
            f'Put {name}="${name}" before the command, and the user is asked for it.'
            for name in withheld(self.host.settings, named, access.confined)[:3]
        ]

    async def _start(self, arguments: BashArguments, call: Invocation) -> Command:
        if "\0" in arguments.command or len(arguments.command.encode()) > MAX_COMMAND_BYTES:
            raise ToolError(f"A command cannot hold a NUL or exceed {MAX_COMMAND_BYTES:,} bytes. Use write_file.")
        stdin = arguments.background and arguments.stdin
        return Command(await self.host.shell(arguments.command, access=call.access, stdin=stdin))

    async def _finish(self, command: Command, seconds: float, call: Invocation) -> int | None:
        """The exit code, or None at the time limit."""
        progress = Progress(self.host, command.capture, call.progress)
        try:
            async with asyncio.timeout(seconds):
                return await command.wait()
        except TimeoutError:
            await command.stop()
            return None
        except asyncio.CancelledError:
            command.abandon()
            raise
        finally:
            progress.stop()


def _runs(arguments: BashArguments) -> Runs:
    return Runs(arguments.command, arguments.outside_sandbox_reason.strip() or None)


def _result(text: str, code: int | None, notes: Sequence[str] = ()) -> ToolResult:
    output = {"stdout": text, "stderr": "", "output": text, "truncated": False, "exitCode": code, "timedOut": False}
    return ToolResult(with_notes(text, list(notes)), output)
