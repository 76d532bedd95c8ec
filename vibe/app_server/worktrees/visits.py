"""The worktrees that one connection works in, from its first conversation there until it closes."""

import asyncio
import os
import re
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from vibe.app_server.worktrees.repository import Repository, folder_name, hold, require_checked_out
from vibe.core.config.places import lineage
from vibe.core.config.saving import locked
from vibe.core.config.settings import Settings
from vibe.core.redaction import Redactor
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import AgentConfig

UNFILTERED = "Git's filters were not run in the new worktree. For Git LFS files, run `git lfs checkout` there."


class Visits:
    def __init__(self) -> None:
        self._held: dict[Path, int] = {}
        self._temporary: dict[Path, Repository] = {}

    async def enter(self, settings: Settings, load: Callable[[AgentConfig], Settings]) -> Settings:
        """The settings for a conversation in the worktree that the options name."""
        options, warnings = await asyncio.to_thread(self._enter, settings)
        moved = load(options)
        moved.warnings += warnings
        return moved

    async def close(self) -> None:
        await asyncio.to_thread(self._close)

    def _enter(self, settings: Settings) -> tuple[AgentConfig, list[str]]:
        options, around = settings.options, settings.managed_worktree
        if around:
            self._hold(around)
        if options.worktree is None or (around and around.name == folder_name(options.worktree)):
            return options, []
        repository, warnings = Repository(settings), []
        with locked(repository.home):
            name = options.worktree or repository.unused(slug_of(Redactor(settings).text(options.worktree_topic)))
            folder = repository.folder_of(name)
            if is_new := not repository.is_worktree(folder):
                repository.create(folder, options.worktree or f"vibe/{name}")
                warnings = [UNFILTERED] * repository.has_filtered_files(folder)
            require_checked_out(folder)
            self._hold(folder)
            if is_new:
                repository.prune(settings.config.worktree_limit)
                if not options.headless:
                    self._temporary[folder] = repository
        cwd, added = _move(settings, repository.checkout, folder), list(map(str, settings.roots[1:]))
        return replace(options, cwd=str(cwd), workspace_roots=added, worktree=name), warnings

    def _hold(self, folder: Path) -> None:
        if folder not in self._held:
            self._held[folder] = hold(folder)

    def _close(self) -> None:
        while self._held:
            folder, descriptor = self._held.popitem()
            os.close(descriptor)
            if repository := self._temporary.pop(folder, None):
                with locked(repository.home):
                    repository.remove(folder)


def working_folder(settings: Settings) -> Path:
    """Where the conversations of a named worktree run, whether or not it exists now."""
    if not settings.options.worktree:
        raise VibeError("invalid_params", "To continue in a worktree, give its name: --worktree NAME.")
    repository = Repository(settings)
    return repository.folder_of(settings.options.worktree) / settings.cwd.relative_to(repository.checkout)


def slug_of(prompt: str) -> str:
    words = re.findall(r"\w+", re.sub(r"\[redacted.*?\]", "", prompt).lower())
    return "-".join(words[:6])[:40].strip("-") or f"task-{os.urandom(3).hex()}"


def _move(settings: Settings, checkout: Path, worktree: Path) -> Path:
    """The working folder's copy. Of its settings and code, only what was trusted in the original is pinned."""
    trust, cwd = settings.trust, worktree / settings.cwd.relative_to(checkout)
    if cwd.resolve() != cwd:
        raise VibeError("conflict", f"{cwd} is a link in the worktree. Start from the top of the repository.")
    cwd.mkdir(parents=True, exist_ok=True)
    for copy, original in zip(lineage(cwd, worktree), lineage(settings.cwd, checkout), strict=True):
        pins, vouched = trust.current_pins(copy), trust.trusted_pins(original) or {}
        if pins.items() <= vouched.items():
            trust.pin(copy, pins)
        elif trust.trusted_pins(copy) is None:
            trust.pin(copy, vouched)
    return cwd
