"""Listing, installing and removing plugins. What is installed is the very copy that was reviewed."""

import os
import re
import shutil
from pathlib import Path

import msgspec

from vibe.core.config.patterns import suggestion
from vibe.core.config.saving import make_private_dir, write_private
from vibe.core.config.settings import Settings
from vibe.core.plugins import pins, sources
from vibe.core.plugins.discovery import open_plugin, read_choices, state_of
from vibe.core.plugins.extensions import plugin_folders
from vibe.core.plugins.manifest import CLAUDE, MANIFESTS
from vibe.core.plugins.plugin import Plugin
from vibe.core.plugins.review import describe
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.plugin import PluginInfo, Staged


class Manager:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._plugins = settings.home / "plugins"
        self._staging = settings.home / "cache" / "staged-plugins"

    def listing(self) -> list[PluginInfo]:
        choices, found = read_choices(self._settings), []
        for folder in plugin_folders(self._settings):
            try:
                plugin = open_plugin(folder, self._settings, choices)
                pinned = pins.read_pin(plugin.state) if plugin.from_user else None
                found.append(describe(plugin, pins.measure(plugin.root, pinned), pinned))
            except (VibeError, OSError) as error:
                broken = PluginInfo(folder.name, "", "", str(folder), "", "project", "broken", "")
                broken.scope = "user" if folder.parent == self._plugins else "project"
                broken.issues = [VibeError.of(error).message]
                found.append(broken)
        return found

    def approve(self, name: str, digest: str) -> None:
        folder = Path(self._find(name).path)
        state = state_of(folder, self._settings)
        pin = pins.measure(folder.resolve(), pins.read_pin(state))
        if pin.digest != digest:
            raise VibeError("conflict", f"{name} has changed again since it was shown. Review it once more.")
        pin.source = None  # An update from there would now undo the user's changes.
        pins.save_pin(state, pin)

    def remove(self, name: str) -> None:
        folder = Path(self._find(name).path)
        if folder.parent != self._plugins:
            raise VibeError("forbidden", f"{name} belongs to the project. To remove it, delete {folder}.")
        folder.unlink() if folder.is_symlink() else shutil.rmtree(folder)
        shutil.rmtree(state_of(folder, self._settings), ignore_errors=True)

    def stage(self, place: str, name: str | None) -> Staged:
        pinned = pins.read_pin(state_of(self._plugins / place, self._settings)) if "/" not in place else None
        if pinned and pinned.source and name is None:
            source = pinned.source
        else:
            source = pins.Source(sources.absolute(place, self._settings), name)
        stage = self._staging / os.urandom(8).hex()
        make_private_dir(stage)
        try:
            return Staged(self._stage(source, stage), stage.name)
        except BaseException:
            shutil.rmtree(stage, ignore_errors=True)
            raise

    def settle(self, stage_id: str, install: bool) -> None:
        stage = self._staging / stage_id
        if not re.fullmatch(r"[0-9a-f]{16}", stage_id) or not (pin := pins.read_pin(stage)):
            raise VibeError("not_found", f"No plugin is staged as {stage_id!r}.")
        try:
            if install:
                [copy] = (stage / "copy").iterdir()
                self._replaceable(target := self._plugins / copy.name, copy.name)
                make_private_dir(self._plugins)
                if target.exists():
                    target.rename(stage / "replaced")
                shutil.move(copy, target)
                pins.save_pin(state_of(target, self._settings), pin)
        finally:
            shutil.rmtree(stage, ignore_errors=True)

    def _stage(self, source: pins.Source, stage: Path) -> PluginInfo:
        folder, entry = sources.fetch(source.place, source.name, stage, self._settings)
        last_part = re.sub(r"(\.git)?/*(#.*)?$", "", source.place).rpartition("/")[2]
        name, choices = entry["name"] if entry else last_part, read_choices(self._settings)
        if not entry:
            Plugin(folder, self._settings, stage, choices, name)  # Refuses a wrong folder before it is copied.
        if stage.is_relative_to(folder):
            raise VibeError("invalid_params", f"{folder} holds {self._plugins}, so it cannot be copied there.")
        pins.measure(folder)  # Refuses one that is too big.
        draft = shutil.copytree(folder, stage / "draft", symlinks=True, ignore=shutil.ignore_patterns(*pins.UNPINNED))
        if entry:
            _adopt_entry(draft, entry)
        name = Plugin(draft, self._settings, stage, choices, name).name
        os.renames(draft, copy := stage / "copy" / name)
        pin = pins.measure(copy, pins.Pin(source=pins.Source(source.place, entry["name"] if entry else None)))
        pins.save_pin(stage, pin)
        state = self._replaceable(self._plugins / name, name)
        info = describe(Plugin(copy, self._settings, state, choices), pin, pins.read_pin(state))
        return msgspec.structs.replace(info, status="staged", path=str(self._plugins / name))

    def _replaceable(self, target: Path, name: str) -> Path:
        """Only an untouched earlier install gives way, so that nobody's own work is lost."""
        state = state_of(target, self._settings)
        for other in self.listing():
            same = other.scope == "user" and (other.name == name or Path(other.path) == target)
            if same and (other.status == "changed" or not other.source):
                raise VibeError("conflict", f"{other.path} was placed or changed by hand. Move or remove it first.")
        return state

    def _find(self, name: str) -> PluginInfo:
        plugins = self.listing()
        named = sorted((one for one in plugins if one.name == name), key=lambda one: one.status != "changed")
        if not named:
            raise VibeError(
                "not_found", f"There is no plugin {name!r}.{suggestion(name, (one.name for one in plugins))}"
            )
        return named[0]


def _adopt_entry(folder: Path, entry: dict[str, object]) -> None:
    """A marketplace's entry stands in for a missing manifest, and with `strict: false` replaces it."""
    manifest = folder / MANIFESTS[CLAUDE]
    if entry.get("strict") is False or not any((folder / name).exists() for name in MANIFESTS.values()):
        if not Path(os.path.realpath(manifest)).is_relative_to(os.path.realpath(folder)):
            raise VibeError("config_error", f"{MANIFESTS[CLAUDE]} is a link that leads out of the plugin.")
        write_private(manifest, msgspec.json.encode(entry))
