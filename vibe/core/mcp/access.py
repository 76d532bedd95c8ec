"""What a stdio server runs, and what it may reach without asking."""

import os
import shlex
from pathlib import Path

from vibe.core.config.schema import Grants, McpServerConfig
from vibe.core.config.settings import Settings
from vibe.core.hooks.shell_text import named_scripts
from vibe.core.needs import Access


def command_of(config: McpServerConfig, settings: Settings) -> list[str]:
    """Raises ValueError."""
    command = config.command
    if isinstance(command, str):
        command = [command] if os.path.isfile(command) else shlex.split(command)
    words = [*command, *config.args]
    return [f"{settings.user_home}{word[1:]}" if word.startswith("~/") else word for word in words]


def folder_of(config: McpServerConfig, settings: Settings) -> Path:
    return settings.expand(config.cwd or ".")


def scripts_of(config: McpServerConfig, settings: Settings) -> list[Path]:
    try:
        named = named_scripts(shlex.join(command_of(config, settings)), {}, folder_of(config, settings))
    except ValueError:  # Starting the server reports it.
        return []
    return [path for path in named if not os.path.isdir(path) or not settings.cwd.is_relative_to(path)]


def access_of(config: McpServerConfig, settings: Settings, holder: str) -> Access:
    """Only the user's own server is shown its program and its folders, since a project could name any."""
    grants = config.sandbox if isinstance(config.sandbox, Grants) else Grants()
    read = set(map(settings.expand, grants.read))
    if config.origin == "user":
        folder, program = folder_of(config, settings), command_of(config, settings)[0]
        if "/" in program and not (folder / program).is_relative_to(settings.cwd):
            read.add(Path(os.path.normpath(folder / program)))
        for path in (folder, *scripts_of(config, settings)):
            if not any(path.is_relative_to(root) for root in settings.roots):
                read.update(_around(Path(os.path.realpath(path)), settings))
    return Access(
        confined=config.sandbox is not False,
        read=frozenset(read),
        write=frozenset(map(settings.expand, grants.write)),
        env=frozenset(grants.env),
        hosts=frozenset(grants.hosts),
        holder=holder,
    )


def _around(path: Path, settings: Settings) -> list[Path]:
    """The Node package that holds a script, or else its folder, but nothing that holds a home or the workspace."""
    packages = [folder for folder in path.parents[:3] if (folder / "package.json").is_file()]
    modules = [folder for folder in path.parents if folder.name == "node_modules"]
    private = (settings.user_home, settings.home, settings.cwd)
    # The sandbox itself finds the installation around a program in a `bin`.
    is_whole = path.is_dir() or (path.parent.name == "bin" and not modules)
    choices = [path] if is_whole else [*modules[-1:], *packages[:1], path.parent, path]
    return [one for one in choices if one.exists() and not any(place.is_relative_to(one) for place in private)][:1]
