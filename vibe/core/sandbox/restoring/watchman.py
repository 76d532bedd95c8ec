"""Guards what no mount can: protected names that do not exist yet, links, and git's control files.

A mount over an absent path would create it for the user to see. So these are compared while commands run and when
they end. Nothing is destroyed, since a change may have been the user's: it is moved to the project's state.
"""

import asyncio
import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from vibe.core.config.saving import make_private_dir
from vibe.core.needs import Access
from vibe.core.sandbox.restoring.file_copies import Seal
from vibe.core.sandbox.restoring.landlock_gaps import History, SecretNames
from vibe.core.sandbox.rules import repository
from vibe.core.sandbox.sandbox import Sandbox
from vibe.core.workspace.names import PROTECTED
from vibe.core.workspace.workspace import Guarded

_APPROVAL_LASTS_S = 10


class Watchman:
    """`protects_parts` is False under a back end that leaves every protected file to be compared."""

    def __init__(self, sandbox: Sandbox, protects_parts: bool, report: Callable[[str], None]) -> None:
        self._sandbox = sandbox
        self._workspace = sandbox.workspace
        self._vault = sandbox.settings.project_state / "set-aside"
        self._protects_parts = protects_parts
        self._report = report
        self._lock = asyncio.Lock()
        self._watched: dict[object, Access] = {}
        self._approved: dict[Path, float] = {}
        # Each protected path that may stay, with the inodes of its folder and of itself.
        self._known: dict[Path, tuple[int, int]] = {}
        self._root_names = [root / name for root in self._workspace.covered_roots for name in PROTECTED]
        # Each `.git` that appeared on this watch. A clone may still be filling it.
        self._young: set[Path] = set()
        self._seal = Seal()
        self._secrets = SecretNames(())
        self._histories: dict[Path, History] = {}

    @property
    def settled(self) -> list[Path]:
        """The protected paths that no running command may still be making."""
        return [path for path in self._known if not self._is_young(path) and path.resolve() == path]

    def accept(self, path: Path) -> None:
        if self._watched and self._workspace.is_protected(path):
            self._approved[path] = time.monotonic() + _APPROVAL_LASTS_S

    async def enter(self, process: object, access: Access) -> None:
        async with self._lock:
            up_to_date = not self._watched or await self._review(last=False)
            if not self._watched:
                self._known, self._seal = await self._present(), Seal()
            self._watched[process] = access
            if up_to_date:
                await self._update_copies()

    async def review(self, leaving: object = None) -> None:
        async with self._lock:
            if not self._watched:
                return
            up_to_date = await self._review(last=self._watched.keys() == {leaving})
            self._watched.pop(leaving, None)
            if not self._watched:
                self._young.clear()
                self._approved.clear()
            elif up_to_date:
                await self._update_copies()

    def last_will(self) -> list[list[str]]:
        """Commands that move away what is planted in a root, for when the agent is killed before it can look."""
        if not self._watched or self._git_is_writable:
            return []
        absent = (path for path in self._root_names if path not in self._known)
        vault = str(self._vault / f"killed-{os.getpid()}")
        names = [str(path) for path in absent if path.name != ".git" and not self._is_lifted(path)]
        return [["mkdir", "-p", vault], ["mv", "--", *names, vault], ["rmdir", vault]]

    def close(self) -> None:
        self._secrets.close()
        for history in self._histories.values():
            history.close()

    async def _present(self) -> dict[Path, tuple[int, int]]:
        guarded = await self._workspace.guarded()
        paths = {*guarded.protected, *guarded.links, *filter(os.path.lexists, self._root_names)}
        return {path: _identity(path) for path in paths}

    async def _update_copies(self) -> None:
        guarded = await self._workspace.guarded()
        if guarded.links or self._git_is_writable or self._seal.paths or not self._protects_parts:
            await asyncio.to_thread(self._make_copies, guarded)

    def _make_copies(self, guarded: Guarded) -> None:
        sealed, protected = self._known.keys() & guarded.links, self._known.keys() & guarded.protected
        repositories = {*self._workspace.git_dirs, *filter(repository.is_git_dir, protected)}
        if self._git_is_writable or not self._protects_parts:
            sealed.update(*map(repository.control_files, repositories))
        if not self._protects_parts:
            sealed |= protected - repositories - {self._sandbox.settings.home}
            self._secrets.close()
            self._secrets = SecretNames(guarded.masked)
            for folder in filter(self._workspace.contains, self._workspace.git_dirs):
                with suppress(OSError):
                    if folder not in self._histories:
                        mirror = self._sandbox.scratch / f"history-{len(self._histories)}"
                        self._histories[folder] = History(folder, mirror)
                    self._histories[folder].update()
        self._seal.cover({path for path in sealed if not self._is_young(path)})

    async def _review(self, last: bool) -> bool:
        """Returns False if it has to wait, as git is halfway through changing the work tree."""
        present = await self._present()
        new = [path for path in present if self._is_new(path, *present[path]) and not self._is_lifted(path)]
        if not (new or self._seal.paths or self._young or self._histories or self._secrets.pinned):
            self._known = present
            return True
        if not last and any((folder / "index.lock").exists() for folder in self._workspace.git_dirs):
            return False
        try:
            finding = await asyncio.to_thread(self._put_right, present, new)
        except OSError as error:
            finding = f"The sandbox could not put a protected file back: {error}."
        if finding:
            self._report(finding)
        return True

    def _put_right(self, present: dict[Path, tuple[int, int]], new: list[Path]) -> str | None:
        vault = self._vault / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        taken: list[Path] = []

        def set_aside(path: Path) -> None:
            make_private_dir((kept := vault / path.relative_to("/")).parent)
            shutil.move(path, kept)
            taken.append(path)

        restored = self._secrets.restore(set_aside)
        for folder, history in self._histories.items():
            restored += [] if self._is_lifted(folder) else history.restore(set_aside)
        restored += self._seal.restore(self._is_exempt, set_aside)
        self._young |= {path for path in new if path.name == ".git" and not path.is_symlink()}
        for entry in filter(os.path.lexists, self._young):
            repository.disarm(self._workspace, entry, set_aside)
        # A link makes its target protected too. It is the link that must go.
        targets = {path.resolve() for path in new if path.is_symlink()}
        refused = {path for path in new if not (path in restored or self._is_young(path) or self._came_from_git(path))}
        for path in filter(os.path.lexists, sorted(refused)):
            if path not in targets or path.name in PROTECTED:
                set_aside(path)
        # Only what was judged becomes known. A running command may have planted more since `present` was taken.
        gone = refused | (set(taken) - set(restored))
        put_back = {path: _identity(path) for path in restored if path in self._known}
        self._known = {path: identity for path, identity in present.items() if path not in gone} | put_back
        if not (changed := list(dict.fromkeys([*restored, *taken]))):
            return None
        listed = ", ".join(os.path.relpath(path, self._workspace.cwd) for path in changed[:10])
        kept = f" What was written, by the command or by you, is kept in {vault}." if taken else ""
        return f"Protected files changed while a command ran, and the sandbox took that back: {listed}.{kept}"

    def _is_young(self, path: Path) -> bool:
        """What a nested clone brings is part of it. A new repository in a root vouches for nothing."""
        roots = self._workspace.roots
        return any(path.is_relative_to(entry if entry.parent in roots else entry.parent) for entry in self._young)

    def _came_from_git(self, path: Path) -> bool:
        """By a switch or by the user's own pull, where commands could not have staged it themselves."""
        if any(path.is_relative_to(entry.parent) for entry in self._young):
            return False
        return (self._git_is_writable or self._protects_parts) and bool(repository.tracked(self._workspace.git, [path]))

    def _is_new(self, path: Path, parent: int, own: int) -> bool:
        if path in self._known:
            # In the same folder a mount or the seal guards it. But its folder may have been swapped for another.
            return parent != self._known[path][0] and own != self._known[path][1]
        was_moved = any(inode == own and old.name == path.name for old, (_, inode) in self._known.items())
        return not was_moved and not any(map(path.is_relative_to, self._known))

    def _is_exempt(self, path: Path) -> bool:
        if self._is_lifted(path):
            return True
        if not self._git_is_writable or any(map(path.is_relative_to, self._workspace.git_dirs)) or ".git" in path.parts:
            return False
        # A switch may also remove a tracked file, which git then no longer lists.
        return not os.path.lexists(path) or self._came_from_git(path)

    def _is_lifted(self, path: Path) -> bool:
        """A granted folder does not lift the protected names in it."""
        now = time.monotonic()
        granted = [path for access in self._watched.values() for path in access.write]
        approved = [file for file, until in self._approved.items() if until > now]
        return _is_related(path, [*approved, *filter(self._workspace.is_protected, granted)])

    @property
    def _git_is_writable(self) -> bool:
        return any(access.git_writable for access in self._watched.values())


def _is_related(path: Path, others: Iterable[Path]) -> bool:
    return any(path.is_relative_to(other) or other.is_relative_to(path) for other in others)


def _identity(path: Path) -> tuple[int, int]:
    with suppress(OSError):
        return os.lstat(os.path.dirname(path)).st_ino, os.lstat(path).st_ino
    return 0, 0
