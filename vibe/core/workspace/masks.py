"""Which secret files are hidden from the agent: those that git does not track."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from vibe.core.workspace import names
from vibe.core.workspace.git import Git, find_checkout, split

_MAX_HELD = 64
# Git compares each name given with each file that it tracks, so past a few it is quicker to list them all.
_MAX_NAMED = 16


class Masks:
    def __init__(self, git: Git, in_workspace: Callable[[Path], bool]) -> None:
        self.secrets: set[str] = set()
        self._git, self._in_workspace = git, in_workspace
        # The first answer stands, so that `git add` cannot lift a mask.
        self._tracked: dict[str, bool] = {}
        # A descriptor follows a masked file wherever its folder is moved, even to where the index does not look.
        self._held: list[int] = []

    def survey(self, candidates: Iterable[str]) -> frozenset[Path]:
        real = {path: os.path.realpath(path) for path in candidates if names.holds_secret(path)}
        real = {path: target for path, target in real.items() if self._in_workspace(Path(target))}
        self.secrets = set(real.values())
        masked = self.untracked(target for path, target in real.items() if not names.is_template(path))
        masked |= {path for path in self.whereabouts() if os.path.isfile(path) and self._in_workspace(Path(path))}
        self.close()
        for path in sorted(masked)[:_MAX_HELD] if sys.platform == "linux" else ():
            with suppress(OSError):
                self._held.append(os.open(path, os.O_PATH))
        return frozenset(map(Path, masked))

    def untracked(self, paths: Iterable[str]) -> set[str]:
        wanted = {path for path in paths if not names.is_template(path)}
        unknown = defaultdict(list)
        for path in wanted - self._tracked.keys():
            unknown[find_checkout(Path(path).parent)].append(path)
        for checkout, asked in unknown.items():
            named = [f":(literal){path}" for path in asked] if len(asked) <= _MAX_NAMED else []
            output = self._git.run(checkout, "ls-files", "-z", "--", *named) if checkout else None
            listed = {f"{checkout}/{name}" for name in split(output)}
            self._tracked |= {path: path in listed for path in asked}
        return {path for path in wanted if not self._tracked[path]}

    def whereabouts(self) -> list[str]:
        with suppress(OSError):
            return [os.readlink(f"/proc/self/fd/{descriptor}") for descriptor in self._held]
        return []

    def close(self) -> None:
        while self._held:
            os.close(self._held.pop())
