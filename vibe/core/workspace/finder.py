"""Loose path search, for completion. Ripgrep lists the files, so it ignores just what the model's search ignores."""

import asyncio
import re
import stat
import time
from array import array
from bisect import bisect
from itertools import accumulate
from pathlib import Path

from vibe.core.tools.base import ToolError
from vibe.core.tools.ripgrep import FIXED, ripgrep_program
from vibe.core.workspace.git import split
from vibe.core.workspace.names import DEPENDENCY_FOLDERS
from vibe.core.workspace.tree import Tree
from vibe.core.workspace.workspace import Workspace

_MAX_LISTING_BYTES = 32 << 20
# A longer listing is renewed in the background, and only this often, while the old one answers.
_SMALL, _RENEW_S = 5000, 5


class Listing:
    """All paths as the lines of one string, shortest first, so that a regular expression does the work of ranking."""

    def __init__(self, files: list[str]) -> None:
        paths = set(files)
        for folder in {path.rpartition("/")[0] for path in files}:
            while folder and f"{folder}/" not in paths:
                paths.add(f"{folder}/")
                folder = folder.rpartition("/")[0]
        self.paths = sorted(sorted(paths), key=len)
        lines = [f"\n/{path.lower()}" for path in self.paths]
        self._starts = array("L", accumulate(map(len, lines)))
        self._text = "".join(lines) + "\n"

    def best(self, query: str, limit: int) -> list[str]:
        found: dict[int, None] = {}
        query = query.lower().removeprefix("./")
        for pattern in _patterns(query) if set(query) <= set(filter(self._text.__contains__, query)) - {"\n"} else ():
            for match in re.finditer(pattern, self._text):
                found[bisect(self._starts, match.start())] = None
                if len(found) == limit:
                    return [self.paths[index] for index in found]
        return [self.paths[index] for index in found]


def _patterns(query: str) -> list[str]:
    """From the closest kind of match to the loosest."""
    whole, rest_of_name = re.escape(query), r"[^/\n]*+/?(?=\n)"
    if not query or query.endswith("/"):
        return [rf"\n/{whole}(?!\n){rest_of_name}", rf"{whole}(?!\n){rest_of_name}" if query else r"\n/"]
    letters = [re.escape(letter) for letter in query if letter != " "]
    return [
        rf"/{whole}(?:\.[^/\n]*+)?/?(?=\n)",
        rf"/{whole}{rest_of_name}",
        rf"{whole}{rest_of_name}",
        whole,
        "/" + "".join(rf"[^{letter}/\n]*+{letter}" for letter in letters) + rest_of_name,
        r"\n(?=/)" + "".join(rf"[^{letter}\n]*+{letter}" for letter in letters),
    ]


class Finder:
    def __init__(self, workspace: Workspace, home: Path) -> None:
        self._workspace, self._home = workspace, home
        self._listing: Listing | None = None
        self._renewal: asyncio.Task[Listing] | None = None
        self._listed_at = 0.0

    async def search(self, query: str, limit: int) -> list[str]:
        listing = self._listing if self._listing and len(self._listing.paths) > _SMALL else None
        if self._renewal is None or (
            self._renewal.done() and (not listing or time.time() > self._listed_at + _RENEW_S)
        ):
            self._renewal = asyncio.create_task(self._renew())
        listing = listing or await asyncio.shield(self._renewal)
        workspace = self._workspace
        return [path for path in listing.best(query, limit) if not await workspace.is_masked(workspace.cwd / path)]

    async def _renew(self) -> Listing:
        try:
            paths = await asyncio.to_thread(self._ripgrep)
        except ToolError:  # The only ripgrep is one that commands can replace. The index knows no ignore files.
            paths = await self._workspace.inspect(self._indexed)
        self._listing = await asyncio.to_thread(Listing, list(filter(str.isprintable, paths)))
        self._listed_at = time.time()
        return self._listing

    def _indexed(self, tree: Tree) -> list[str]:
        return [self._workspace.shown(path) for path, entry in tree.entries(tree.roots) if not stat.S_ISDIR(entry.mode)]

    def _ripgrep(self) -> list[str]:
        import subprocess

        workspace = self._workspace
        argv = [str(ripgrep_program(workspace)), *FIXED, "--files", "--ignore-file=.vibeignore"]
        # In a repository this would also apply the ignore files above its root.
        argv += [] if workspace.git_dirs else ["--no-require-git"]
        argv += [f"--glob=!{name}/" for name in DEPENDENCY_FOLDERS] + ["--max-depth=4"] * bool(workspace.broad_roots)
        with subprocess.Popen(
            [*argv, "--", ".", *workspace.roots[1:]],
            cwd=workspace.cwd,
            env={"HOME": str(self._home)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:
            assert process.stdout
            output = process.stdout.read(_MAX_LISTING_BYTES)
            process.kill()
        return [name.removeprefix("./") for name in split(output)]
