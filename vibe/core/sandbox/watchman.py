"""Guards what no mount can: protected names that do not exist yet, links, and git's control files.

A mount over an absent path would create it for the user to see. So these are compared while commands run and when
they end. Nothing is destroyed, since a change may have been the user's: it is moved to a folder of the project's state.
"""

import asyncio
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from vibe.core.config.saving import make_private_dir
from vibe.core.needs import Access
from vibe.core.sandbox import repository
from vibe.core.sandbox.seal import Seal
from vibe.core.workspace.git import find_checkout, git_dirs
from vibe.core.workspace.names import PROTECTED
from vibe.core.workspace.workspace import Guarded, Workspace

_APPROVAL_LASTS_S = 10


class Watchman:
    """`protects_parts` is False under a back end that leaves every protected file to be compared."""

    def __init__(self, workspace: Workspace, vault: Path, protects_parts: bool, report: Callable[[str], None]) -> None:
        self._workspace = workspace
        self._vault = vault
        self._protects_parts = protects_parts
        self._report = report
        # The access of each process that has run since the last review.
        self._watched: dict[object, Access] = {}
        self._approved: dict[Path, float] = {}
        self._lock = asyncio.Lock()
        self._guarded = Guarded()
        self._known: dict[Path, tuple[int, int]] = {}
        self._absent: list[Path] = []
        self._seal: Seal | None = None

    def accept(self, path: Path) -> None:
        if self._watched:
            self._approved[path] = time.monotonic() + _APPROVAL_LASTS_S

    async def enter(self, process: object, access: Access) -> None:
        async with self._lock:
            if self._watched:
                await self._review()
            self._watched[process] = access
            self._take_stock(await self._workspace.guarded())

    async def review(self, leaving: object = None) -> None:
        async with self._lock:
            if self._watched:
                await self._review()
                self._watched.pop(leaving, None)
            if self._watched:
                self._take_stock(await self._workspace.guarded())

    def last_will(self) -> list[list[str]]:
        """Commands that move away what is planted in a root, for when the agent is killed before it can look."""
        if not self._watched:
            return []
        vault = str(self._vault / f"killed-{os.getpid()}")
        names = [str(path) for path in self._absent if path.name != ".git" and not self._is_lifted(path)]
        return [["mkdir", "-pm", "700", vault], ["mv", "-f", *names, vault], ["rmdir", vault]]

    def _take_stock(self, guarded: Guarded) -> None:
        self._guarded = guarded
        self._known = {path: _identity(path) for path in guarded.protected | guarded.links}
        names = (root / name for root in self._workspace.covered_roots for name in PROTECTED)
        self._absent = [path for path in names if not os.path.lexists(path)]
        sealed = list(guarded.links)
        if self._git_is_writable or not self._protects_parts:
            repositories = {*self._workspace.git_dirs, *filter(_is_git_dir, guarded.protected)}
            sealed += [file for folder in repositories for file in repository.control_files(folder)]
            if not self._protects_parts:
                home = self._vault.parents[2]
                sealed += [path for path in guarded.protected - repositories if path != home]
        self._seal = Seal(sealed) if sealed else None

    async def _review(self) -> None:
        guarded = await self._workspace.guarded()
        present = guarded.protected | guarded.links | set(filter(os.path.lexists, self._absent))
        new = [path for path in present if self._is_new(path) and not self._is_lifted(path)]
        if new or self._seal:
            try:
                findings = await asyncio.to_thread(self._put_right, new)
            except OSError as error:
                findings = [f"The sandbox could not put a protected file back: {error}."]
            for finding in findings:
                self._report(finding)

    def _put_right(self, new: list[Path]) -> list[str]:
        vault = self._vault / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        taken: list[Path] = []

        def set_aside(path: Path) -> None:
            import shutil

            make_private_dir((kept := vault / path.relative_to("/")).parent)
            shutil.move(path, kept)
            taken.append(path)

        restored = self._seal.restore(self._is_exempt, set_aside) if self._seal else []
        # A link makes its target protected too. It is the link that must go.
        targets = {path.resolve() for path in new if path.is_symlink()}
        for path in new:
            if not os.path.lexists(path) or path in restored or (path in targets and path.name not in PROTECTED):
                continue
            if path.name == ".git" and not path.is_symlink():
                self._disarm(path, set_aside)
            elif not self._came_from_git(path):
                set_aside(path)
        if not (changed := list(dict.fromkeys([*restored, *taken]))):
            return []
        listed = ", ".join(os.path.relpath(path, self._workspace.cwd) for path in changed[:10])
        kept = f" The new content is kept in {vault}." if taken else ""
        return [f"Protected files were changed while a command ran, and the sandbox put them back: {listed}.{kept}"]

    def _disarm(self, entry: Path, set_aside: Callable[[Path], None]) -> None:
        """A new repository may stay, without what would make the user's own git run something."""
        if not entry.is_dir():
            known = self._workspace.git_dirs
            folders = git_dirs(entry.parent)
            if not (folders and all(any(map(folder.is_relative_to, known)) for folder in folders)):
                set_aside(entry)
            return
        for file in filter(os.path.lexists, repository.control_files(entry)):
            if file.name == "hooks" and file.is_dir() and not file.is_symlink():
                for hook in [hook for hook in file.iterdir() if hook.suffix != ".sample"]:
                    set_aside(hook)
            elif file.name != "config" or file.is_symlink():
                set_aside(file)
            elif risky := repository.risky_settings(self._workspace.git, file):
                content = file.read_bytes()
                set_aside(file)
                file.write_bytes(content)
                for key in risky:
                    self._workspace.git.run("/", "config", "--file", str(file), "--unset-all", key)

    def _came_from_git(self, path: Path) -> bool:
        """By a switch, the user's own pull or a clone, as far as commands could not have staged it themselves."""
        checkout = find_checkout(path.parent)
        if checkout is None:
            return False
        if checkout / ".git" in self._known or not self._workspace.contains(checkout):
            trusted = self._git_is_writable or self._protects_parts
        else:
            trusted = checkout not in self._workspace.roots
        return trusted and bool(repository.tracked(self._workspace.git, [path]))

    def _is_new(self, path: Path) -> bool:
        parent, own = _identity(path)
        if path in self._known:
            # In the same folder a mount or the seal guards it. But its folder may have been swapped for another.
            return parent != self._known[path][0] and own != self._known[path][1]
        moved = (old for old, (_, inode) in self._known.items() if inode == own and old.name == path.name)
        return not any(moved) and not self._was_there(path)

    def _was_there(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._known))

    def _is_exempt(self, path: Path) -> bool:
        if self._is_lifted(path):
            return True
        if not self._git_is_writable or ".git" in path.parts:
            return False
        # A switch may also remove a tracked file, which git then no longer lists.
        return not os.path.lexists(path) or bool(repository.tracked(self._workspace.git, [path]))

    def _is_lifted(self, path: Path) -> bool:
        now = time.monotonic()
        approved = [file for file, until in self._approved.items() if until > now]
        if any(file.is_relative_to(path) for file in approved):
            return True
        accesses = self._watched.values()
        named = [granted for access in accesses for granted in access.write if self._is_guard(granted)]
        return not all(access.confined for access in accesses) or _related(path, named)

    def _is_guard(self, granted: Path) -> bool:
        """Granting a folder does not grant the protected names in it."""
        return granted not in self._workspace.roots and self._workspace.is_protected(granted)

    @property
    def _git_is_writable(self) -> bool:
        return any(access.git_writable for access in self._watched.values())


def _related(path: Path, others: Iterable[Path]) -> bool:
    return any(path.is_relative_to(other) or other.is_relative_to(path) for other in others)


def _is_git_dir(path: Path) -> bool:
    return path.name == ".git" and path.is_dir()


def _identity(path: Path) -> tuple[int, int]:
    with suppress(OSError):
        return os.lstat(path.parent).st_ino, os.lstat(path).st_ino
    return 0, 0
