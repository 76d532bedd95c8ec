"""Which secret files are hidden from the agent: those that git does not track."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from vibe.core.policy import credentials
from vibe.core.workspace import names
from vibe.core.workspace.git import Git, find_checkout, split
from vibe.protocol.errors import VibeError

_MAX_HELD = 64
# Git compares each name given with each file that it tracks, so past a few it is quicker to list them all.
_MAX_NAMED = 16
_SETTING = r"""\b(\w++)[ \t]*=[ \t]*["']?([^\s"']+)"""
_STAND_IN = r"(?i)your|change|replace|example|sample|dummy|placeholder|xxx|\.\.\.|^[<$/]|^\./"


class Masks:
    def __init__(self, git: Git, in_workspace: Callable[[Path], bool], state: Callable[[], Path]) -> None:
        self.secrets: set[str] = set()
        self._git, self._in_workspace, self._state = git, in_workspace, state
        # The first answer stands, so that `git add` cannot lift a mask.
        self._tracked: dict[str, bool] = {}
        # A descriptor follows a masked file wherever its folder is moved, even to where the index does not look.
        self._held: list[int] = []

    def survey(self, candidates: Iterable[str]) -> frozenset[Path]:
        remembered = self._remembered()
        real = {path: os.path.realpath(path) for path in {*candidates, *remembered} if names.holds_secret(path)}
        real = {path: target for path, target in real.items() if self._in_workspace(Path(target))}
        self.secrets = set(real.values())
        masked = self.untracked(target for path, target in real.items() if not _is_blank_template(path))
        masked |= {path for path in self.whereabouts() if os.path.isfile(path) and self._in_workspace(Path(path))}
        self.close()
        for path in sorted(masked)[:_MAX_HELD] if sys.platform == "linux" else ():
            with suppress(OSError):
                self._held.append(os.open(path, os.O_PATH))
        if masked - remembered:
            self._remember(masked | set(filter(os.path.isfile, remembered)))
        return frozenset(map(Path, masked))

    def untracked(self, paths: Iterable[str]) -> set[str]:
        wanted = {path for path in paths if not _is_blank_template(path)}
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

    def _remembered(self) -> set[str]:
        """What was masked before. A command may since have made its folder one that the index stays out of."""
        with suppress(OSError):
            return set(split((self._state() / "masked").read_bytes()))
        return set()

    def _remember(self, paths: set[str]) -> None:
        from vibe.core.config.saving import write_private

        with suppress(VibeError):
            write_private(self._state() / "masked", os.fsencode("\0".join([*paths, ""])), durable=False)


def _is_blank_template(path: str) -> bool:
    """Whether it is a file like `.env.example`, in which nobody has filled in a real secret."""
    if not names.is_template(path):
        return False
    try:
        with open(path, errors="replace", encoding="utf-8") as file:
            text = file.read(1 << 20)
    except OSError:
        return False
    return credentials.KEY_HEADER not in text and not any(map(_is_filled_in, re.finditer(_SETTING, text)))


def _is_filled_in(setting: re.Match[str]) -> bool:
    name, value = setting.groups()
    if login := re.search(r"://[^/:@]*:([^/]+)@", value):
        name, value = "PASSWORD", login[1]
    is_random = credentials.looks_random(value) and "://" not in value and not credentials.names_no_secret(name)
    is_secret = is_random or (credentials.names_secret(name) and credentials.is_distinctive(value))
    return is_secret and not re.search(_STAND_IN, value)
