"""One conversation's sandbox. Every process that runs for the model, a hook or a server starts here.

This module is on the start-up path, so all the machinery is imported on first use.
"""

from __future__ import annotations

import asyncio
import os
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from vibe.core.needs import Access, Connects
from vibe.core.sandbox.tier import Tier
from vibe.protocol.errors import VibeError

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings
    from vibe.core.sandbox.process import Process
    from vibe.core.sandbox.rules.boundary import Boundary
    from vibe.core.sandbox.rules.plan import Plan
    from vibe.core.sandbox.running.janitor import Janitor
    from vibe.core.sandbox.running.runner import Runner
    from vibe.core.workspace.workspace import Workspace

# Before the first command, a reply that needs none is given time to end the run. Later, only the request is.
_FIRST_PREPARATION_AFTER_S, _PREPARATION_AFTER_S = 0.3, 0.003
# The package cache of the model's own commands.
COMMANDS = "commands"
_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/stdin", "/dev/stdout", "/dev/stderr")


class Sandbox:
    """`settings` may be replaced at any time, and holds from the next command on. Only the back end stays."""

    def __init__(
        self,
        settings: Settings,
        workspace: Workspace,
        may_connect: Callable[[Connects, str], Awaitable[bool]],
        warn: Callable[[str], None],
    ) -> None:
        self.settings = settings
        self.workspace = workspace
        self.may_connect = may_connect
        self.warn = warn
        self.exported: dict[str, str] = {}
        self.appended_path: list[Path] = []
        # The names in the private /tmp that only stand for something of the host's.
        self.mount_points: set[str] = set()
        self._outside_plan: tuple[object, Plan] | None = None
        self._scratch = Path(os.path.realpath("/tmp"), f"vibe-{os.urandom(6).hex()}")
        self._tier = Tier("off") if settings.options.no_sandbox else None
        self._runner: Runner | None = None
        self._preparing: asyncio.Task[None] | None = None
        self._starting: set[asyncio.Event] = set()
        self._closed = False

    async def tier(self) -> Tier:
        return self._chosen_tier()

    @cached_property
    def janitor(self) -> Janitor:
        from vibe.core.sandbox.running.janitor import Janitor

        self.require_open()
        return Janitor(self._scratch)

    @property
    def tmp(self) -> Path:
        """The conversation's private /tmp, made on first use. Processes can reach it by this path too."""
        return self.janitor.tmp

    @property
    def scratch(self) -> Path:
        """The agent's own folder around `tmp`, which is removed with it."""
        return self.tmp.parent

    @cached_property
    def boundary(self) -> Boundary:
        from vibe.core.sandbox.rules.boundary import Boundary

        return Boundary(self)

    def program(self, name: str) -> str:
        """Finds a helper on PATH, but never where commands can write."""
        from vibe.core.workspace.git import safe_path

        for folder in safe_path(self.settings.environ, self.workspace.covered_roots).split(os.pathsep):
            if os.access(program := os.path.join(folder, name), os.X_OK):
                return program
        raise OSError(f"{name} is not installed")

    def host_path(self, path: Path) -> Path:
        """Where the file is that a confined command knows as `path`. Call it before resolving links.

        What only the host's /tmp holds keeps its path: it is outside the workspace, and can be granted.
        """
        path = Path(os.path.normpath(path)) if path.parts[:2] == ("/", "tmp") else path
        if path.parts[:2] != ("/", "tmp") or self.workspace.contains(path) or path.is_relative_to(self._scratch):
            return path
        if self._chosen_tier().name != "bubblewrap":
            return path
        top = "".join(path.parts[2:3])
        is_own = os.path.lexists(self.tmp / top) and top not in self.mount_points
        return self.tmp.joinpath(*path.parts[2:]) if is_own or not os.path.lexists(f"/tmp/{top}") else path

    def readable(self, path: Path) -> bool:
        """Whether commands can read this resolved path outside the workspace without a grant."""
        return self.writable(path) or self._outside.mode(str(path)) == "read"

    def writable(self, path: Path) -> bool:
        """Whether commands can write this resolved path outside the workspace without a grant."""
        own = str(path) in _DEVICES or path.is_relative_to(self._scratch / "tmp")
        return own or self._outside.mode(str(path)) == "write"

    def export(self, variables: Mapping[str, str], path: Sequence[Path] = ()) -> None:
        """Sets variables for the model's later confined commands, and appends folders to their PATH."""
        self.exported |= {name: value for name, value in variables.items() if name.isascii() and name.isidentifier()}
        self.appended_path += [folder for folder in path if folder not in self.appended_path]

    def accept(self, path: Path) -> None:
        """Announces the agent's own write, so that a protected file is not taken for a background job's doing."""
        if self._runner:
            self._runner.watchman.accept(path)

    def prepare(self) -> None:
        """Sets up the next command's sandbox in the background."""

        async def later() -> None:
            await asyncio.sleep(_PREPARATION_AFTER_S if self._runner else _FIRST_PREPARATION_AFTER_S)
            # A failure is left for the command that meets it.
            with suppress(VibeError, OSError):
                await self._running().prepare()

        if not self._closed and (self._preparing is None or self._preparing.done() or not self._runner):
            self._stop_waiting()
            self._preparing = asyncio.create_task(later())

    async def spawn(
        self,
        argv: Sequence[str],
        *,
        access: Access,
        cwd: Path | None = None,
        env: Mapping[str, str] = {},
        stdin: bool = False,
        merge_stderr: bool = False,
        cache: str = COMMANDS,
        server: bool = False,
    ) -> Process:
        """`cache` names one of the project's package caches. A process that holds secrets should have its own.

        A `server` runs while the user works, so protected names that appear are blamed on it only within `watching`.
        """
        command = f"exec {shlex.join(argv)}"
        return await self.shell(
            command, access=access, cwd=cwd, env=env, stdin=stdin, merge_stderr=merge_stderr, cache=cache, server=server
        )

    async def shell(
        self,
        command: str,
        *,
        access: Access,
        cwd: Path | None = None,
        env: Mapping[str, str] = {},
        stdin: bool = False,
        merge_stderr: bool = False,
        cache: str = COMMANDS,
        server: bool = False,
    ) -> Process:
        from vibe.core.sandbox.running.launcher import Shape

        self._stop_waiting()
        shape = Shape(access, "".join(letter if letter.isalnum() else "-" for letter in cache))
        runner = self._running()
        self._starting.add(started := asyncio.Event())
        try:
            return await runner.run(command, shape, cwd or self.settings.cwd, env, stdin, merge_stderr, not server)
        finally:
            self._starting.remove(started)
            started.set()

    @asynccontextmanager
    async def watching(self, access: Access) -> AsyncIterator[None]:
        """Goes around a call to a server."""
        watchman, call = self._running().watchman, object()
        if self._chosen_tier().confines:
            await watchman.enter(call, access)
        try:
            yield
        finally:
            await watchman.review(leaving=call)

    async def open_port(self, port: int) -> None:
        """Lets the user reach a server inside the sandbox, at the same port of their own loopback."""
        if self._chosen_tier().confines:
            await (await self._running().launcher.network(Access())).open_port(port)

    async def close(self) -> None:
        was_closed, self._closed = self._closed, True
        if self._preparing and self._preparing.cancel() and self._runner:
            await asyncio.wait([self._preparing])
        # A process that is halfway started would lose its descriptors, whose numbers others may have by then.
        while self._starting:
            await next(iter(self._starting)).wait()
        if self._runner and not was_closed:
            await self._runner.close()
        if "janitor" in vars(self):
            await self.janitor.finish()

    def _stop_waiting(self) -> None:
        if self._preparing and not self._runner:
            self._preparing.cancel()
            self._preparing = None

    def _running(self) -> Runner:
        from vibe.core.sandbox.running.runner import Runner

        self.require_open()
        self._runner = self._runner or Runner(self, self._chosen_tier())
        return self._runner

    def require_open(self) -> None:
        if self._closed:
            raise VibeError("conflict", "The conversation has ended, so nothing can run in it")

    def _chosen_tier(self) -> Tier:
        """Blocks for some 50 ms once after a restart of the machine, and is a look-up from then on."""
        if self._tier is None:
            from vibe.core.sandbox.selftest import choose

            self._tier = tier = choose(self)
            if tier.failures or not tier.confines:
                unasked = self.settings.auto_approve and not tier.confines
                effect = ", so with --auto-approve commands run unasked, with all your rights" if unasked else ""
                self.warn(f"{tier.summary}{effect}. `vibe doctor` says what that means and how to get a stronger one.")
        return self._tier

    @property
    def _outside(self) -> Plan:
        config = self.settings.config.sandbox
        if self._outside_plan is None or self._outside_plan[0] != config:
            self._outside_plan = config, self.boundary.outside()
        return self._outside_plan[1]
