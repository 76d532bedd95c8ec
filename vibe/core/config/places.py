"""The folders of a session. Finding them reads no configuration, so it works when that is broken."""

import os
from collections.abc import Mapping
from pathlib import Path

from vibe.protocol.errors import VibeError
from vibe.protocol.objects import AgentConfig

NO_PROJECT = AgentConfig(cwd="/")


class Places:
    def __init__(self, options: AgentConfig, environ: Mapping[str, str]) -> None:
        self.options = options
        self.environ = environ
        self.user_home = Path(os.path.realpath(environ.get("HOME") or Path.home()))
        self.home = self.expand(environ.get("VIBE_HOME") or "~/.vibe", Path())
        self.config_file = self.home / "config.toml"
        self.cwd = self._folder(options.cwd or ".", Path())
        added = (self._folder(root, self.cwd) for root in options.workspace_roots)
        self.roots = tuple(dict.fromkeys([self.cwd, *added]))

    def expand(self, path: str, base: Path | None = None) -> Path:
        """A path from a file or a flag, resolved. `~` is this session's home, and the working folder the base."""
        if path == "~" or path.startswith("~/"):
            path = f"{self.user_home}{path[1:]}"
        try:
            return Path(os.path.realpath((base or self.cwd) / path))
        except (OSError, ValueError) as error:
            raise VibeError("config_error", f"The path {path!r} cannot be resolved: {error}.") from None

    @property
    def project_state(self) -> Path:
        """A private folder for this project's state. Whoever first writes there creates it."""
        return Path(self.options.state_dir) if self.options.state_dir else self.state_of(self.cwd)

    @property
    def worktrees(self) -> Path:
        return self.expand("worktrees", self.home)

    @property
    def managed_worktree(self) -> Path | None:
        """The one that the working folder is in. Each repository has a folder of them."""
        parts = self.worktrees.parts
        is_inside = self.cwd.parts[: len(parts)] == parts and len(self.cwd.parts) >= len(parts) + 2
        return Path(*self.cwd.parts[: len(parts) + 2]) if is_inside else None

    def state_of(self, folder: Path) -> Path:
        from hashlib import sha256

        return self.home / "projects" / f"{folder.name[:40]}-{sha256(bytes(folder)).hexdigest()[:20]}"

    def repository_of(self, folder: Path) -> Path | None:
        """The top of the git work tree around a folder. A home kept in git is not one project."""
        found = next((one for one in lineage(folder) if os.path.exists(f"{one}/.git")), None)
        return None if found is None or self.user_home.is_relative_to(found) else found

    def _folder(self, path: str, base: Path) -> Path:
        folder = self.expand(path, base)
        if not os.path.isdir(folder):
            raise VibeError("invalid_params", f"{path} is not a folder.")
        return folder


def lineage(folder: Path, top: Path | None = None) -> list[Path]:
    """A folder and its ancestors, nearest first, as far as `top`."""
    folders = [folder, *folder.parents]
    return folders[: folders.index(top) + 1] if top else folders
