"""What one process may do with each path, whichever back end enforces it."""

import os
from collections.abc import Iterable, Mapping
from typing import Literal

from vibe.core.workspace.names import lineage

# `protected` and `uncovered` are read-only parts of a writable folder; undo could not restore the latter.
Mode = Literal["read", "write", "protected", "uncovered", "hidden"]
Wish = Literal["read", "write", "protected", "uncovered", "hidden", "granted read", "granted write"]

# For each wish, the mode that it gives and the modes that it replaces. At one path, later wishes win.
_EFFECTS: dict[Wish, tuple[Mode, set[Mode | None]]] = {
    "read": ("read", {None}),
    "write": ("write", {None, "read", "hidden"}),
    "uncovered": ("uncovered", {"write"}),
    "protected": ("protected", {"write"}),
    "hidden": ("hidden", {"read", "write", "protected", "uncovered"}),
    "granted read": ("read", {None, "hidden"}),
    "granted write": ("write", {None, "read", "protected", "uncovered", "hidden"}),
}


class Plan:
    """The nearest rule at or above a path decides. Where there is none, the path is out of sight.

    Wishes for absent paths are dropped, and so are those that a link, planted since they were made, would redirect.
    """

    def __init__(self, wishes: Mapping[Wish, Iterable[os.PathLike[str] | str]], links: Mapping[str, str] = {}) -> None:
        # Outer paths come first.
        self.rules: dict[str, Mode] = {}
        asked = [(os.fspath(path), effect) for wish, effect in _EFFECTS.items() for path in wishes.get(wish, ())]
        for path, (mode, replaced) in sorted(asked, key=lambda item: len(item[0])):
            if self.mode(path) in replaced and os.path.exists(path) and os.path.realpath(path) == path:
                self.rules.pop(path, None)
                # A lifted guard leaves no rule, since a mount there would stop the file from being replaced.
                if self.mode(path) != mode:
                    self.rules[path] = mode
        # The symbolic links by which programs know some of those paths.
        self.links = {link: target for link, target in links.items() if self.mode(link) is None}

    def rule_for(self, path: str) -> str | None:
        return next((above for above in lineage(path) if above in self.rules), None)

    def mode(self, path: str) -> Mode | None:
        return self.rules.get(self.rule_for(path) or "")

    def having(self, *modes: Mode) -> list[str]:
        return [path for path, mode in self.rules.items() if mode in modes]
