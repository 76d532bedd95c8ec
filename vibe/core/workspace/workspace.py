"""What the policy, the sandbox and undo ask about the working folders. Paths given are absolute and resolved."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct

from vibe.core.workspace import names
from vibe.core.workspace.git import Git, find_checkout, git_dirs, hook_paths
from vibe.core.workspace.masks import Masks
from vibe.core.workspace.worker import Worker

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings
    from vibe.core.workspace.finder import Finder
    from vibe.core.workspace.tree import Tree

T = TypeVar("T")


class Guarded(Struct, frozen=True):
    """Existing paths. `protected` and `uncovered` are read-only, `masked` unreadable; none is a symbolic link.

    `links` are the symbolic links that bear a protected name, or `.claude`, wherever they lead.
    """

    protected: frozenset[Path] = frozenset()
    masked: frozenset[Path] = frozenset()
    uncovered: frozenset[Path] = frozenset()
    links: frozenset[Path] = frozenset()


class Workspace:
    def __init__(self, settings: "Settings", more_roots: Iterable[Path] = ()) -> None:
        self.cwd = settings.cwd
        self.roots = tuple(dict.fromkeys([*settings.roots, *more_roots]))
        # The home folder and those above it are too much to index, let alone undo.
        self.broad_roots = tuple(root for root in self.roots if settings.user_home.is_relative_to(root))
        self.covered_roots = tuple(root for root in self.roots if root not in self.broad_roots)
        self.too_broad = self.cwd in self.broad_roots
        self.git = Git(settings.environ, self.covered_roots)
        # Folders outside the roots that the model may read: those of skills and plugins.
        self.shared: frozenset[Path] = frozenset()
        # All that undo leaves out for its size, build folders included.
        self.too_big: set[str] = set()
        self._settings = settings
        self._worker = Worker()
        self._tree: Tree | None = None
        # This process imports on first use, so a command that changed its code would run unconfined at once.
        own_code = (Path(sys.prefix).resolve(), Path(__file__).resolve().parents[2])
        self._named = {str(folder) for folder in own_code if self.contains(folder.parent)}
        self._targets: set[str] = set()
        self._hooks: dict[Path, tuple[list[int], set[str]]] = {}
        self._masks = Masks(self.git, self.contains, lambda: settings.project_state)
        self._guarded = Guarded()
        self._surveyed: object = None
        self._weighed: object = None

    @cached_property
    def finder(self) -> "Finder":
        from vibe.core.workspace.finder import Finder

        return Finder(self, self._settings.user_home)

    @property
    def git_dirs(self) -> tuple[Path, ...]:
        """Those of the roots' repositories. A linked worktree has two, which may lie outside the workspace."""
        return tuple(dict.fromkeys(folder for checkout in self._checkouts() for folder in git_dirs(checkout)))

    def contains(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.roots))

    def shown(self, path: str) -> str:
        return os.fsencode(path.removeprefix(f"{self.cwd}/")).decode(errors="backslashreplace")

    def listed(self, paths: Iterable[str]) -> str:
        shown = sorted(map(self.shown, paths))
        return ", ".join(shown[:5]) + (f" and {len(shown) - 5} more" if shown[5:] else "")

    def is_built(self, path: Path) -> bool:
        return any(os.path.basename(above) in names.BUILD_FOLDERS for above in self._below_root(path))

    def share(self, paths: Iterable[Path]) -> None:
        self.shared = self.shared.union(paths)

    def protect(self, paths: Iterable[Path]) -> None:
        self._named = self._named | {os.path.realpath(path) for path in paths}

    def is_protected(self, path: Path) -> bool:
        if any(names.is_protected_name(*os.path.split(above)) for above in self._below_root(path)):
            return True
        # The index may not be built yet, so the links that could lead here from above are looked at now.
        beside = [os.path.join(above, name) for above in self._below_root(path, root=True) for name in names.PROTECTED]
        targets = {os.path.realpath(link) for link in beside if os.path.islink(link)}
        return names.is_under(str(path), self._protected_by_role(self._checkouts(path)) | self._targets | targets)

    async def is_masked(self, path: Path) -> bool:
        if self._surveyed is None:
            await self.guarded()  # Only the index knows which files a link named like a secret leads to.
        if path in self._guarded.masked:
            return True
        if not names.is_secret_name(path.name) or self._in_dependency(path):
            return False
        return await self._worker.run(
            lambda: names.holds_secret(str(path)) and bool(self._masks.untracked([str(path)]))
        )

    async def is_uncovered(self, path: Path) -> bool:
        if self._in_dependency(path):
            return False
        if not any(map(path.is_relative_to, self.covered_roots)):
            return self.contains(path)
        return any(map(path.is_relative_to, (await self.guarded()).uncovered))

    async def guarded(self) -> Guarded:
        """As of now. The same object is returned for as long as nothing in it changes."""
        if not (self._tree and self.is_quiet() and self._surveyed == self._state(self._tree)):
            await self.inspect(lambda _: None)
        return self._guarded

    async def secret_files(self) -> list[Path]:
        """Masked files and tracked ones alike: their values are to be redacted."""
        if self.is_watched or self._surveyed is None:  # Otherwise the walk for the latest command will do.
            await self.guarded()
        return sorted(map(Path, self._masks.secrets))

    async def inspect(self, look: "Callable[[Tree], T]") -> T:
        """Runs `look` on the fresh index, in the one thread that may touch it."""
        return await self._worker.run(lambda: look(self._refresh()))

    @property
    def is_watched(self) -> bool:
        """If not, each look at the index walks the whole tree."""
        return self._tree is not None and self._tree.is_watched

    def is_quiet(self) -> bool:
        """Whether the index is known to be fresh, at the cost of one system call."""
        return self._tree is not None and self._worker.idle and self._tree.is_fresh()

    async def close(self) -> None:
        # A process that exits with watches in place is held back by the kernel for about 10 ms.
        if self._worker.idle:
            self._release()
        self._worker.close(self._release)

    def _release(self) -> None:
        self._masks.close()
        if self._tree:
            self._tree.close()

    def _refresh(self) -> "Tree":
        from vibe.core.workspace.coverage import too_big
        from vibe.core.workspace.tree import Tree

        limits = self._settings.config.undo
        if self._tree is None:
            roots, broad = set(map(str, self.roots)), set(map(str, self.broad_roots))
            self._tree = Tree(roots, broad, str(self._settings.home), limits.max_file_mb << 20, self._worker.check)
        tree = self._tree
        tree.refresh()
        if self._surveyed != (state := self._state(tree)):
            if self._weighed != (weight := (self._weight(tree), tree.oversized | tree.crowded)):
                covered = set(map(str, self.covered_roots))
                self.too_big, self._weighed = too_big(tree, self.git, covered, limits.max_snapshot_mb << 20), weight
            named = {path for path in tree.notable if names.is_protected_name(*os.path.split(path))}
            claudes = {path for path in tree.notable if path.endswith("/.claude")}
            links = frozenset(map(Path, filter(os.path.islink, named | claudes)))
            named |= {f"{path}/{name}" for path in claudes for name in ("settings.json", "settings.local.json")}
            guarded = Guarded(
                self._find_protected(named), self._masks.survey(tree.notable), self._find_uncovered(), links
            )
            self._guarded, self._surveyed = self._guarded if guarded == self._guarded else guarded, state
        return tree

    def _state(self, tree: "Tree") -> object:
        """All that the guarded paths depend on."""
        roles = self._named.union(*(paths for _, paths in list(self._hooks.values())))
        outside_index = _stamps(self._own_git_dirs), set(filter(os.path.exists, roles)), self._masks.whereabouts()
        return tree.notable_version, self._weight(tree), outside_index

    def _weight(self, tree: "Tree") -> int:
        """In sixteenths of the limit: what is too big is worked out again only when this moves."""
        return tree.bytes // (self._settings.config.undo.max_snapshot_mb << 16)

    @cached_property
    def _own_git_dirs(self) -> set[Path]:
        return {*self.git_dirs, self.cwd / ".git"}

    def _find_protected(self, named: set[str]) -> frozenset[Path]:
        nested = {Path(path).parent for path in named if path.endswith("/.git")}
        self._targets = set(map(os.path.realpath, named))
        found = self._targets | self._protected_by_role(nested | set(self._checkouts()))
        inside = (path for path in found if self.contains(Path(path)) and os.path.exists(path))
        return frozenset(map(Path, names.outermost(inside)))

    def _find_uncovered(self) -> frozenset[Path]:
        paths = (Path(path) for path in self.too_big if os.path.exists(path))
        return frozenset(path for path in paths if not self.is_built(path))

    def _protected_by_role(self, checkouts: Iterable[Path]) -> set[str]:
        home = self._settings.home
        found = self._named | ({str(home)} if self.contains(home) else set())
        for checkout in checkouts:
            folders = git_dirs(checkout)
            stamps = _stamps(folders)
            if checkout not in self._hooks or self._hooks[checkout][0] != stamps:
                self._hooks[checkout] = stamps, hook_paths(self.git, checkout)
            found |= {*map(str, folders), *self._hooks[checkout][1]}
        return found

    def _checkouts(self, *more: Path) -> list[Path]:
        return [checkout for folder in (*self.roots, *more) if (checkout := find_checkout(folder))]

    def _below_root(self, path: Path, root: bool = False) -> list[str]:
        """The path and the folders above it, up to its root: what lies above a root says nothing about its files."""
        found: list[str] = []
        for above in names.lineage(str(path)):
            if Path(above) in self.roots:
                return [*found, above] if root else found
            found.append(above)
        return found

    def _in_dependency(self, path: Path) -> bool:
        """A folder that was indexed stays a plain one, so that planting a `pyvenv.cfg` lifts no guard."""
        indexed = self._tree.folders if self._tree else {}
        folders = (above for above in self._below_root(path) if above not in indexed)
        return self.contains(path) and any(map(names.is_dependency_folder, folders))


def _stamps(git_folders: Iterable[Path]) -> list[int]:
    """They move when a repository's settings or hooks do."""
    stamps = []
    for path in (f"{folder}/{name}" for folder in git_folders for name in ("config", "hooks")):
        with suppress(OSError):
            stamps.append(os.stat(path).st_ctime_ns)
    return stamps
