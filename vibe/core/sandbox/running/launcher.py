"""Builds sandboxes, and keeps those that the next call is likely to need built ahead."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from subprocess import TimeoutExpired
from typing import TYPE_CHECKING

from msgspec import Struct

from vibe.core.needs import Access
from vibe.core.sandbox import environment, selftest
from vibe.core.sandbox.backends.cell import Cell
from vibe.core.sandbox.process import Process
from vibe.core.sandbox.rules.plan import Plan
from vibe.core.sandbox.sandbox import COMMANDS, Sandbox
from vibe.protocol.errors import VibeError

if TYPE_CHECKING:
    from vibe.core.sandbox.network import Network
    from vibe.core.workspace.workspace import Guarded

_ATTEMPTS = 3
_START_TIMEOUT_S = 30


class Shape(Struct, frozen=True):
    """All that a sandbox is built from, besides the state of the workspace."""

    access: Access
    cache: str = COMMANDS


class Launch(Struct, eq=False):
    """A process in its cell. `basis` is the state of the workspace and the settings that it was planned for."""

    shape: Shape
    basis: object
    cell: Cell
    process: Process

    async def end(self) -> None:
        await self.process.end()
        self.cell.close()


class Launcher:
    def __init__(self, sandbox: Sandbox, backend: type[Cell]) -> None:
        self._backend = backend
        self._sandbox = sandbox
        self._networks: dict[tuple[frozenset[str], str], asyncio.Task[Network]] = {}
        self._planning = asyncio.Lock()
        self._ahead: dict[Shape, asyncio.Task[Launch]] = {}
        self._last_plan: tuple[object, Plan] | None = None

    async def prepare(self, shapes: Sequence[Shape]) -> None:
        for shape, building in list(self._ahead.items()):
            await asyncio.wait([building])
            built = not building.cancelled() and not building.exception()
            serves = built and shape in shapes and await self._is_current(building.result())
            if not serves and self._ahead.get(shape) is building:
                await _discard(self._ahead.pop(shape))
        for shape in shapes:
            if shape not in self._ahead:
                self._ahead[shape] = asyncio.create_task(self._build(shape))

    async def take(self, shape: Shape) -> Launch:
        """A process that waits for its command, behind a boundary that was confirmed just now."""
        for _ in range(_ATTEMPTS):
            building = self._ahead.pop(shape, None) or asyncio.create_task(self._build(shape))
            try:
                if await self._is_current(launch := await building):
                    return launch
            except BaseException:
                await _discard(building)
                raise
            self._last_plan = None
            await launch.end()
        raise VibeError("conflict", "The sandbox could not be set up, as the files that it guards keep changing")

    async def network(self, access: Access) -> Network:
        """A server, or a process that was given hosts, has a network of its own, so that no other can borrow them."""
        key = access.hosts, access.holder
        if key not in self._networks or (self._networks[key].done() and self._networks[key].exception()):
            self._networks[key] = asyncio.create_task(self._new_network(access))
        return await asyncio.shield(self._networks[key])

    async def _new_network(self, access: Access) -> Network:
        sandbox, config = self._sandbox, self._sandbox.settings.config.sandbox
        network = self._backend.network_class(sandbox, access)
        await network.start()
        for port in () if access.hosts or access.holder else config.open_ports:
            try:
                await network.open_port(port)
            except VibeError as error:
                sandbox.warn(f"{error.message}.")
        return network

    async def _basis(self) -> tuple[Guarded, object, object]:
        workspace = self._sandbox.workspace
        return await workspace.guarded(), workspace.shared, self._sandbox.settings.config.sandbox

    async def _plan(self, shape: Shape) -> tuple[object, Plan]:
        async with self._planning:
            guarded, *_ = basis = await self._basis()
            # With nothing granted, a plan depends on nothing else.
            if not (self._last_plan and self._last_plan[0] == (shape, basis) and shape.access == Access()):
                plan = await asyncio.to_thread(self._sandbox.boundary.plan, shape.access, shape.cache, guarded)
                self._last_plan = (shape, basis), plan
            return basis, self._last_plan[1]

    async def close(self) -> None:
        while self._ahead:
            await _discard(self._ahead.popitem()[1])
        while self._networks:
            with suppress(OSError, TimeoutExpired):
                await (await self._networks.popitem()[1]).close()

    async def _is_current(self, launch: Launch) -> bool:
        if launch.process.keeper.poll() is not None:
            return False
        if not launch.shape.access.confined:
            return True
        return launch.basis == await self._basis() and launch.cell.holds(launch.process.keeper_pid)

    async def _build(self, shape: Shape) -> Launch:
        try:
            return await self._start(shape)
        except (OSError, TimeoutExpired) as error:
            selftest.forget(self._sandbox.settings)
            reason = str(error) or "the sandbox did not answer"
            raise VibeError(
                "internal_error", f"The command could not be started: {reason}. Run `vibe doctor`"
            ) from None

    async def _start(self, shape: Shape) -> Launch:
        sandbox, settings, basis = self._sandbox, self._sandbox.settings, None
        if shape.access.confined:
            network = await self.network(shape.access)
            basis, plan = await self._plan(shape)
            cell = self._backend(sandbox, plan, network)
            variables = sandbox.boundary.variables(shape.cache) | environment.proxy_variables(network.proxy_port)
        else:
            cell = Cell(sandbox, Plan({}), None)
            variables = environment.inherited(settings.environ, sandbox.workspace.covered_roots, confined=False)
        launch = Launch(shape, basis, cell, Process(cell.start, sandbox.janitor.new_mark()))
        try:
            async with asyncio.timeout(_START_TIMEOUT_S):
                await launch.process.greet(variables | cell.variables, shape.access.confined)
                await cell.finish(launch.process.keeper_pid)
        except BaseException:
            await launch.end()
            raise
        return launch


async def _discard(building: asyncio.Task[Launch]) -> None:
    building.cancel()
    await asyncio.wait([building])
    if not building.cancelled() and not building.exception():
        await building.result().end()
