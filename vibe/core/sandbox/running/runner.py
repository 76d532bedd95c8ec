"""Runs commands, and looks after them for as long as any part of them lives."""

import asyncio
import os
import resource
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from weakref import WeakSet

from msgspec.structs import replace

from vibe.core.needs import Access
from vibe.core.sandbox import environment, selftest
from vibe.core.sandbox.backends.cell import Cell
from vibe.core.sandbox.process import Process
from vibe.core.sandbox.restoring.watchman import Watchman
from vibe.core.sandbox.rules.denials import explain
from vibe.core.sandbox.running import hardlinks, shells
from vibe.core.sandbox.running.descendants import private_bytes
from vibe.core.sandbox.running.launcher import Launch, Launcher, Shape
from vibe.core.sandbox.sandbox import COMMANDS, Sandbox
from vibe.core.sandbox.tier import Tier

_PATROL_EVERY_S = 0.5
# Clearing up after a command waits until the next request to the model is on its way.
_TIDY_AFTER_S = 0.01
_HOOKS_AHEAD = 3


class Runner:
    def __init__(self, sandbox: Sandbox, tier: Tier) -> None:
        _make_room_for_descriptors()
        backend = selftest.cell_class(tier.name) if tier.confines else Cell
        self.launcher = Launcher(sandbox, backend)
        self.watchman = Watchman(sandbox, backend.protects_parts, self._report_files)
        self._sandbox = sandbox
        self._confines = tier.confines
        self._likely = Shape(Access(confined=tier.confines, workspace_writable=sandbox.settings.profile.mode != "plan"))
        self._hook_shapes: Counter[Shape] = Counter()
        self._live: list[Launch] = []
        self._finished: WeakSet[Process] = WeakSet()
        self._exited = asyncio.Event()
        self._patrolling = asyncio.Lock()
        self._patrol: asyncio.Task[None] | None = None

    async def prepare(self) -> None:
        await self._inspect()
        regulars = [shape for shape, uses in self._hook_shapes.most_common(_HOOKS_AHEAD) if uses > 1]
        await self.launcher.prepare([*regulars, self._likely])

    async def run(
        self, command: str, shape: Shape, cwd: Path, env: Mapping[str, str], stdin: bool, merge: bool, watched: bool
    ) -> Process:
        """`merge` sends errors to the output. New protected names are blamed only on a `watched` command."""
        sandbox, access = self._sandbox, shape.access
        confined = self._confines and access.confined
        for_model = confined and shape.cache == COMMANDS
        variables = {**self._variables(access, for_model), **env}
        order = shells.order(command, cwd, variables, stdin=stdin, merge_stderr=merge)
        if for_model and "PATH" not in env:
            order = shells.path_suffix(sandbox.appended_path) + order
        # Variables travel with the order, so they make no difference to the sandbox.
        shape = replace(shape, access=replace(access, env=frozenset())) if confined else Shape(Access(confined=False))
        if for_model and merge and not access.git_writable:
            self._likely = shape
        elif confined and watched and not for_model:
            self._hook_shapes[shape] += 1
        await self._inspect()
        launch = await self.launcher.take(shape)
        process = launch.process
        try:
            if network := launch.cell.network:
                await network.join(process)
                process.explain = partial(explain, launch.cell.plan, cwd, launch.cell.home, launch.cell.protects_parts)
            if confined and (access.workspace_writable or access.write):
                await asyncio.shield(self._copying_hard_links)
                if watched:
                    await self.watchman.enter(process, access)
            sandbox.require_open()
            self._live.append(launch)
            self._brief_janitor()
            await process.run(order, stdin, partial(self._afterwards, process))
        except BaseException:
            await self._retire(launch)
            raise
        self._patrol = self._patrol or asyncio.create_task(self._keep_patrolling())
        return process

    async def close(self) -> None:
        async with self._patrolling:
            if self._patrol:
                self._patrol.cancel()
            for launch in self._live:
                launch.process.kill()
            while self._live:
                await self._retire(self._live[-1])
        for process in self._finished:
            process.close_streams()
        self.watchman.close()
        await self.launcher.close()

    def _variables(self, access: Access, for_model: bool) -> dict[str, str]:
        settings = self._sandbox.settings
        names = (*access.env, *settings.config.sandbox.allow_env, *settings.options.allow_env)
        return (self._sandbox.exported if for_model else {}) | environment.granted(settings.variables, names)

    async def _afterwards(self, process: Process) -> None:
        await self.watchman.review(leaving=process if process.descendants.is_gone() else None)
        self._brief_janitor()
        self._exited.set()

    async def _keep_patrolling(self) -> None:
        try:
            while self._live:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PATROL_EVERY_S):
                        await self._exited.wait()
                    await asyncio.sleep(_TIDY_AFTER_S)
                self._exited.clear()
                await self._inspect(tidy=True)
        finally:
            self._patrol = None

    async def _inspect(self, tidy: bool = False) -> None:
        async with self._patrolling:
            living = {launch: members for launch in self._live if (members := launch.process.descendants.members())}
            if living:
                await self.watchman.review()
            for launch in list(self._live):
                if launch in living and launch.shape.access.confined:
                    if reason := self._exceeded_limit(living[launch]) or await self._lost_guard(launch):
                        launch.process.tell(f"The sandbox ended the command, as {reason}.")
                        launch.process.kill()
                elif tidy and launch not in living and launch.process.exited:
                    await self._retire(launch)
            self._brief_janitor()

    def _exceeded_limit(self, members: list[int]) -> str | None:
        config = self._sandbox.settings.config.sandbox
        if len(members) > config.max_processes:
            return f"it ran more than {config.max_processes} processes (sandbox.max_processes)"
        if sum(map(private_bytes, members)) > config.max_memory_mb << 20:
            return f"it used more than {config.max_memory_mb} MB of memory (sandbox.max_memory_mb)"
        return None

    async def _lost_guard(self, launch: Launch) -> str | None:
        access = launch.shape.access
        protected = () if access.git_writable or access.write else map(str, self.watchman.settled)
        if await launch.cell.mend(launch.process.keeper_pid, protected):
            return None
        return "a file that it must not touch was replaced and could not be guarded again"

    @cached_property
    def _copying_hard_links(self) -> asyncio.Task[None]:
        async def separate() -> None:
            roots, state = self._sandbox.workspace.covered_roots, self._sandbox.settings.project_state
            if count := await asyncio.to_thread(hardlinks.separate, roots, state):
                self._sandbox.warn(
                    f"{count} installed files were hard links into a package cache. "
                    "They are copies now, so that commands cannot change that cache."
                )

        return asyncio.create_task(separate())

    async def _retire(self, launch: Launch) -> None:
        await launch.end()
        await self.watchman.review(leaving=launch.process)
        if launch in self._live:
            self._live.remove(launch)
        if launch.cell.network:
            launch.cell.network.leave(launch.process)
        self._finished.add(launch.process)
        self._brief_janitor()

    def _brief_janitor(self) -> None:
        groups = [f"-{launch.process.keeper.pid}" for launch in self._live if sys.platform != "linux"]
        self._sandbox.janitor.on_death([*(["kill", "-9", group] for group in groups), *self.watchman.last_will()])

    def _report_files(self, text: str) -> None:
        self._sandbox.warn(text)
        for launch in self._live:
            launch.process.tell(f"{text} To change one, use the file tools, which ask the user.")


def _make_room_for_descriptors() -> None:
    """A sandbox holds some thirty. Commands inherit the limit, so it is raised only for many conversations."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        if 0 < soft < (wanted := 4 * len(os.listdir("/dev/fd"))):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard) if hard > 0 else wanted, hard))
