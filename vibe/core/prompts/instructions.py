"""AGENTS.md files: the user's, those from the trust root down, and nested ones as they are reached."""

import os
from pathlib import Path

from vibe.core.config.places import lineage
from vibe.core.config.settings import Settings
from vibe.core.config.trust import INSTRUCTION_FILES
from vibe.core.workspace.names import is_secret_name

MAX_CHARACTERS = 100_000


class Instructions:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._visited = set(settings.trust.folders)

    def text(self) -> str:
        """The section for the system prompt, weakest first. Empty where there are no instructions."""
        settings = self._settings
        if not settings.config.include_project_context:
            return ""
        own = _prose(settings, settings.home / "AGENTS.md")
        ancestors = [folder for folder in settings.trust.folders if settings.cwd.is_relative_to(folder)]
        added = [folder for folder in settings.trust.folders if folder not in ancestors]
        parts = [f"# The user's own AGENTS.md\n{own}" if own else None, *map(self._of, [*added, *ancestors[::-1]])]
        return "\n\n".join(filter(None, parts))

    def nested_for(self, path: Path) -> str | None:
        """The instructions, not given before, of the folders between a workspace root and a resolved path."""
        settings = self._settings
        roots = (root for root in settings.roots if root in settings.trust.folders and path.is_relative_to(root))
        root = next(roots, None)
        if root is None or not settings.config.include_project_context:
            return None
        folders = [folder for folder in lineage(path, root)[::-1] if folder not in self._visited]
        self._visited.update(folders)
        return "\n\n".join(filter(None, map(self._of, folders))) or None

    def forget_nested(self) -> None:
        """For when the messages that carried them have left the context."""
        self._visited = set(self._settings.trust.folders)

    def _of(self, folder: Path) -> str | None:
        path = next(filter(os.path.lexists, (folder / name for name in INSTRUCTION_FILES)), None)
        if path and folder != self._settings.home and (text := project_text(self._settings, path)):
            return f"# {path}, for everything under its folder\n{text}"
        return None


def project_text(settings: Settings, path: Path) -> str | None:
    """A project's prose. A symlink is followed only within the project, and never to a secret file."""
    if not os.path.isfile(path):
        return None
    target = path.resolve()
    if target != path:
        roots = (root for root in settings.roots if path.is_relative_to(root))
        project = settings.repository_of(path.parent) or next(roots, path.parent)
        if not target.is_relative_to(project) or ".git" in target.parts or is_secret_name(target.name):
            settings.warn(f"{path} is skipped: it links to {target}, which is secret or outside the project.")
            return None
    return _prose(settings, target)


def _prose(settings: Settings, path: Path) -> str | None:
    if not os.path.isfile(path):
        return None
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        settings.warn(f"{path} is skipped: {error.strerror}.")
        return None
    if len(text) > MAX_CHARACTERS:
        settings.warn(f"{path}: only the first {MAX_CHARACTERS:,} characters are used.")
    return text[:MAX_CHARACTERS].removeprefix("\ufeff").strip()
