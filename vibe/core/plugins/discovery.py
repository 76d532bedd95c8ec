"""Finding a session's plugins, hooks and skills on disk."""

import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from weakref import WeakKeyDictionary

import msgspec
from msgspec.structs import replace

from vibe.core.config.files import read_toml
from vibe.core.config.settings import Settings
from vibe.core.hooks import claude_dialect, vibe_dialect
from vibe.core.hooks.hook import Hook, Origin
from vibe.core.plugins.manifest import read_json
from vibe.core.plugins.pins import changed_files
from vibe.core.plugins.plugin import Choices, Plugin
from vibe.protocol.errors import VibeError

Report = Callable[[str], None]
_GATES = ("PreToolUse", "pre_tool", "before_tool")
# A plugin is checked once for each reading of the settings, though its hooks and its agents load apart.
_CHECKED: WeakKeyDictionary[Settings, dict[Path, str]] = WeakKeyDictionary()


def state_of(folder: Path, settings: Settings) -> Path:
    """A project's plugin shares neither pin nor data with one of the same name elsewhere."""
    own = folder.parent == settings.home / "plugins"
    return settings.home / "plugin-state" / (folder.name if own else f"{folder.name}@{zlib.crc32(bytes(folder)):08x}")


def read_choices(settings: Settings) -> dict[str, Choices]:
    path = settings.home / "plugins.toml"
    try:
        return msgspec.convert(read_toml(path), dict[str, Choices])
    except msgspec.ValidationError as error:
        raise VibeError("config_error", f"{path}: {error}.") from None


def open_plugin(folder: Path, settings: Settings, choices: dict[str, Choices]) -> Plugin:
    own = folder.parent == settings.home / "plugins"
    if not own and not any(map(Path(os.path.realpath(folder)).is_relative_to, settings.project_dirs)):
        raise VibeError("config_error", f"{folder} is a link that leads out of the project.")
    return Plugin(folder, settings, state_of(folder, settings), choices if own else None)


def open_plugins(folders: list[Path], settings: Settings, report: Report) -> list[Plugin]:
    """Those that are enabled. The first of a name wins. A project's is pinned by the project's trust."""
    choices, fault = {}, ""
    try:
        choices = read_choices(settings)
    except VibeError as error:
        fault = f"Your plugins are held, as some may be disabled in {error.message}"
    checked = _CHECKED.setdefault(settings, {})
    plugins: dict[str, Plugin] = {}
    for folder in folders:
        try:
            plugin = open_plugin(folder, settings, choices)
            if plugin.name in plugins:
                report(f"The plugin in {folder} is skipped: {plugins[plugin.name].folder} has the same name.")
            elif plugin.choices.enabled:
                plugins[plugin.name] = plugin
                if plugin.from_user and folder not in checked:
                    checked[folder] = fault or _why_held(plugin)
                plugin.held = checked.get(folder, "")
        except VibeError as error:
            report(f"A plugin is not loaded: {error.message}")
    return list(plugins.values())


def _why_held(plugin: Plugin) -> str:
    """Empty if the plugin is as it was pinned."""
    try:
        changed = changed_files(plugin.root, plugin.state)
    except (VibeError, OSError) as error:
        return f"The plugin {plugin.name} cannot be checked against its pin: {VibeError.of(error).message}"
    review = f"Review it with `vibe plugin update {plugin.name}`."
    return f"The plugin {plugin.name} has changed since it was approved. {review}" if changed else ""


def load_plugins(folders: list[Path], settings: Settings, report: Report) -> tuple[list[Plugin], list[Hook]]:
    """The plugins that load, and the gates of those that are held: each asks, until its plugin is approved again."""
    plugins, gates = [], []
    for plugin in open_plugins(folders, settings, report):
        if plugin.held:
            report(plugin.held)
            gates += [replace(hook, unavailable=plugin.held) for hook in plugin.hooks() if hook.event in _GATES]
        else:
            plugins.append(plugin)
    return plugins, gates


def file_hooks(files: list[Path], settings: Settings, report: Report) -> list[Hook]:
    """From hooks.toml files, where the first of a name wins, and from Claude Code's settings."""
    named: dict[str, Hook] = {}
    unnamed = []
    for path in files:
        own = path.parent == settings.home
        origin = Origin(own, variables={"CLAUDE_PROJECT_DIR": str(settings.cwd if own else path.parents[1])})
        if path.suffix == ".toml":
            for hook in vibe_dialect.load(path, origin, report):
                if named.setdefault(hook.name, hook) is not hook:
                    report(f"{path}: hook {hook.name!r} is skipped: an earlier hook has the same name.")
            continue
        try:
            table = (read_json(path) or {}).get("hooks", {})
            unnamed += claude_dialect.load(table, str(path), origin, report)
        except VibeError as error:
            unnamed += vibe_dialect.unreadable(path, error.message, origin, report)
    return [*named.values(), *unnamed]


def is_translator(hook: Hook, plugin: Plugin) -> bool:
    """Whether a hooks.toml entry does nothing but run the script that replays this plugin's hooks for Mistral Vibe."""
    command = hook.handler.command
    script = re.search(r"""/vibe[_-]hooks?\.\w+(?=["']?( +[\w-]+)* *$)""", command)
    if hook.dialect != "vibe" or not script or re.search(r"[;&|\n`]|\$\(", command):
        return False
    # The entry may name an older copy of the plugin, so only the end of the path has to agree.
    parts = command[: script.end()].split("/")
    named = plugin.name in parts or plugin.folder.name in parts
    return named and any(os.path.isfile(plugin.root.joinpath(*parts[-depth:])) for depth in range(1, 5))
