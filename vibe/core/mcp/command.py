"""What a stdio server runs, and what it may reach without asking."""

import os
import re
import shlex
from pathlib import Path

from vibe.core.config.schema import McpServerConfig
from vibe.core.config.settings import Settings
from vibe.core.hooks.reach import Reach
from vibe.core.hooks.shell_text import named_scripts


class Command:
    """Raises ValueError."""

    def __init__(self, config: McpServerConfig, settings: Settings) -> None:
        self._config, self._settings = config, settings
        command = config.command
        if isinstance(command, str):
            command = [command] if os.path.isfile(command) else shlex.split(command)
        words = [*command, *config.args]
        self.argv = [f"{settings.user_home}{word[1:]}" if word.startswith("~/") else word for word in words]
        self.env = config.env
        self.cwd = settings.expand(config.cwd or ".")
        named = named_scripts(shlex.join(self.argv), {}, self.cwd)
        self.scripts = [path for path in named if not os.path.isdir(path) or not settings.cwd.is_relative_to(path)]
        if config.origin == "user" and not config.cwd and self.argv:
            self._ignore_the_projects_packages()

    def reach(self, holder: str) -> Reach:
        """Only a server of the user's own is shown the files that it names: a project or a plugin could name any."""
        reach = Reach(self._settings, self._config.sandbox, holder)
        if self._config.origin == "user" and "PLUGIN_ROOT" not in self.env:
            program = [Path(os.path.normpath(self.cwd / word)) for word in self.argv[:1] if "/" in word]
            folders = [Path(word) for word in self.argv[1:] if os.path.isabs(word) and os.path.isdir(word)]
            reach.add_users([*program, self.cwd, *self.scripts, *folders])
        return reach

    def _ignore_the_projects_packages(self) -> None:
        """These launchers look in the working folder first, so any project could run code with the server's keys."""
        program, *arguments = self.argv
        if re.search(r"\bpython[\d.]* (-\w+ )*-[mc] ", " ".join(self.argv)):
            self.env = {"PYTHONSAFEPATH": "1"} | self.env
        if os.path.basename(program) == "npx":
            self.argv = [program, "--prefix=/usr", *arguments]
