"""Which folders' files may load. Trust is in content: a change to a file that runs code withdraws it.

Decisions are in trusted_folders.toml, in Mistral Vibe's form. What was trusted is kept apart, with the project's state.
"""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from vibe.core.config.checks import Checker
from vibe.core.config.files import read_toml
from vibe.core.config.places import Places, lineage
from vibe.protocol.errors import VibeError

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
PROSE = (*INSTRUCTION_FILES, ".vibe/prompts", ".vibe/skills", ".agents/skills")
SETTINGS = (
    ".vibe/config.toml",
    ".vibe/hooks.toml",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".mcp.json",
)
CODE = (".vibe/agents", ".vibe/plugins", ".vibe/tools")

Pins = dict[str, str]


class Trust:
    def __init__(self, places: Places) -> None:
        self.places = places
        self.file = places.home / "trusted_folders.toml"

    @cached_property
    def closest_decision(self) -> tuple[Path, bool] | None:
        table = read_toml(self.file)
        checker = Checker(str(self.file), [])
        listed = {
            os.path.normpath(path): key == "trusted"
            for key in ("untrusted", "trusted")
            for path in checker.checked(table.get(key, []), list[str], key)
        }
        return next(((folder, listed[str(name)]) for folder, name in self._names() if str(name) in listed), None)

    def _names(self) -> Iterator[tuple[Path, Path]]:
        """Each folder with a path that can decide for it. A managed worktree goes by its origin, not where it lies."""
        worktree = self.places.managed_worktree
        folders = lineage(self.places.cwd, worktree)
        yield from zip(folders, folders, strict=True)
        if worktree:
            from vibe.core.workspace.git import git_dirs

            for common in git_dirs(worktree)[1:]:
                yield from ((folder, common.parent / folder.relative_to(worktree)) for folder in folders)
                yield from ((worktree, above) for above in common.parent.parents)

    @cached_property
    def listed_folders(self) -> list[Path]:
        """From the working folder up to the one that is listed as trusted."""
        root, trusted = self.closest_decision or (None, False)
        return lineage(self.places.cwd, root) if trusted else []

    @cached_property
    def folders_for_this_run(self) -> tuple[Path, ...]:
        return self.places.roots if self.places.options.trust_workspace else self.places.roots[1:]

    @cached_property
    def folders(self) -> tuple[Path, ...]:
        """Where instructions may come from: the working folder and its ancestors, nearest first, then added roots."""
        first = [self.places.cwd] if self.places.options.trust_workspace else []
        return tuple(dict.fromkeys([*first, *self.listed_folders, *self.folders_for_this_run]))

    @cached_property
    def subject(self) -> Path:
        """The folder that a decision made here is about."""
        project = self.places.repository_of(self.places.cwd) or self.places.cwd
        folder, trusted = self.closest_decision or (project, False)
        return folder if trusted or folder.is_relative_to(project) else project

    def is_project(self, folder: Path) -> bool:
        """What lies in the user's home is the user's own configuration."""
        return folder != self.places.user_home and folder / ".vibe" != self.places.home

    def project_dirs(self, warnings: list[str]) -> tuple[Path, ...]:
        """The trusted folders whose files are as they were when trusted."""
        is_news = self.places.cwd not in self.folders and (self.places.options.headless or not self.closest_decision)
        if is_news and (skipped := [*self.present(PROSE + SETTINGS + CODE)]):
            names = ", ".join(os.path.relpath(path, self.places.cwd) for path in skipped)
            warnings.append(f"{self.subject} is not trusted, so these are skipped: {names}. --trust loads them.")
        return tuple(
            folder
            for folder in filter(self.is_project, self.folders)
            if folder in self.folders_for_this_run or self._is_unchanged(folder, warnings)
        )

    def in_question(self) -> list[Path]:
        return [folder for folder in lineage(self.places.cwd, self.subject) if self.is_project(folder)]

    def present(self, names: tuple[str, ...]) -> Iterator[Path]:
        return filter(os.path.exists, (folder / name for folder in self.in_question() for name in names))

    def current_pins(self, folder: Path) -> Pins:
        if not any(os.path.exists(f"{folder}/{name}") for name in SETTINGS + CODE):
            return {}
        from vibe.core.config.pins import pins_of

        return pins_of(folder)

    def trusted_pins(self, folder: Path) -> Pins | None:
        """None before a project's first use. A damaged record vouches for nothing, nor does one for a parent."""
        try:
            return msgspec.json.decode(self._pins_file(folder).read_bytes(), type=Pins)
        except FileNotFoundError:
            parents = lineage(folder, self.places.repository_of(folder) or folder)[1:]
            return {} if any(self._pins_file(parent).exists() for parent in parents) else None
        except (OSError, ValueError):
            return {}

    def pin(self, folder: Path, pins: Pins) -> None:
        from vibe.core.config.saving import write_private

        write_private(self._pins_file(folder), msgspec.json.encode(pins), durable=False)

    def _pins_file(self, folder: Path) -> Path:
        return self.places.state_of(folder) / "trusted.json"

    def _is_unchanged(self, folder: Path, warnings: list[str]) -> bool:
        try:
            now, before = self.current_pins(folder), self.trusted_pins(folder)
            if before is None:
                self.pin(folder, now)
                return True
        except VibeError as error:
            warnings.append(f"{error.message} The project's settings are skipped; --trust loads them.")
            return False
        if changed := changed_names(before, now):
            warnings.append(
                f"{folder}: {', '.join(changed[:5])}{' and more' * (len(changed) > 5)} changed since you trusted this "
                "folder, so its settings, hooks and plugins are skipped. Start `vibe` there to review the change."
            )
        return not changed


def changed_names(before: Pins, now: Pins) -> list[str]:
    return sorted(name for name in before.keys() | now.keys() if before.get(name) != now.get(name))
