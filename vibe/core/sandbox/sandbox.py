"""One conversation's sandbox. Every process that runs for the model, a hook or a server starts here."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from vibe.core.needs import Access, Connects
from vibe.core.sandbox.tier import Tier

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings
    from vibe.core.sandbox.janitor import Janitor
    from vibe.core.sandbox.process import Process
    from vibe.core.workspace.workspace import Workspace


class Sandbox:
    def __init__(
        self,
        settings: Settings,
        workspace: Workspace,
        may_connect: Callable[[Connects], Awaitable[bool]],
        warn: Callable[[str], None],
    ) -> None:
        self.settings = settings
        self.workspace = workspace
        self._exported: dict[str, str] = {}
        self._processes: list[Process] = []
        self._janitor: Janitor | None = None

    async def tier(self) -> Tier:
        return Tier("off" if self.settings.options.no_sandbox else "none")

    @cached_property
    def tmp(self) -> Path:
        """The conversation's private /tmp, made on first use. Processes can reach it by this path too."""
        from vibe.core.sandbox.janitor import Janitor

        folder = Path(f"/tmp/vibe-{os.urandom(6).hex()}").resolve()
        folder.mkdir(0o700)
        self._janitor = Janitor(folder)
        return folder

    def host_path(self, path: Path) -> Path:
        """Where the file is that a confined command knows as `path`. Call it before resolving links."""
        return path

    def readable(self, path: Path) -> bool:
        """Whether commands can read this resolved path outside the workspace without a grant."""
        return path.is_relative_to("/usr") or self.writable(path)

    def writable(self, path: Path) -> bool:
        """Whether commands can write this resolved path outside the workspace without a grant."""
        return path == Path(os.devnull) or (self._janitor is not None and path.is_relative_to(self.tmp))

    def export(self, variables: Mapping[str, str], path: Sequence[Path] = ()) -> None:
        """Sets variables for later confined processes, and appends folders to their PATH."""
        self._exported |= variables

    def accept(self, path: Path) -> None:
        """Says that the user approved a write to this protected file, so it is not taken for a background job's."""

    def prepare(self) -> None:
        """Sets up the next command's sandbox in the background."""

    async def spawn(
        self,
        argv: Sequence[str],
        *,
        access: Access,
        cwd: Path | None = None,
        env: Mapping[str, str] = {},
        stdin: bool = False,
        merge_stderr: bool = False,
        cache: str = "commands",
    ) -> Process:
        """`cache` names a package cache of the project's. A process that holds secrets should have its own."""
        import shlex

        command = "exec " + shlex.join(argv)
        return await self.shell(command, access=access, cwd=cwd, env=env, stdin=stdin, merge_stderr=merge_stderr)

    async def shell(
        self,
        command: str,
        *,
        access: Access,
        cwd: Path | None = None,
        env: Mapping[str, str] = {},
        stdin: bool = False,
        merge_stderr: bool = False,
        cache: str = "commands",
    ) -> Process:
        from vibe.core.sandbox import environment, scripts
        from vibe.core.sandbox.process import Process, start_unconfined

        async def nothing() -> None:
            pass

        settings = self.settings
        variables = {**self._exported, **environment.granted(settings.variables, access.env), **env}
        order = scripts.order(command, cwd or settings.cwd, variables, stdin=stdin, merge_stderr=merge_stderr)
        assert self.tmp and self._janitor
        self._processes.append(process := Process(start_unconfined, self._janitor.new_mark()))
        await process.greet(environment.inherited(settings.environ, settings.roots, confined=False))
        await process.run(order, stdin, nothing)
        return process

    async def close(self) -> None:
        while self._processes:
            await (process := self._processes.pop()).end()
            process.close_streams()
        if janitor := self._janitor:
            self._janitor = None
            await janitor.finish()
