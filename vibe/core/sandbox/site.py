"""The folders and programs that a back end works with."""

import os
from pathlib import Path

from msgspec import Struct

from vibe.core.config.settings import Settings


class Site(Struct, frozen=True):
    """`search_path` is PATH without the folders that commands can write to.

    `mount_points` collects the names in the private /tmp that only stand for something of the host's.
    """

    settings: Settings
    tmp: Path
    search_path: str
    mount_points: set[str] = set()

    @property
    def home(self) -> Path:
        return self.settings.user_home

    def program(self, name: str) -> str:
        for folder in self.search_path.split(os.pathsep):
            if os.access(program := os.path.join(folder, name), os.X_OK):
                return program
        raise OSError(f"{name} is not installed")
