"""A plugin's folder: the manifests of Agent Plugins, Claude Code and Codex, in any mix."""

import os
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from vibe.core.config.files import read_text
from vibe.protocol.errors import VibeError

PORTABLE, CLAUDE, CODEX = "Agent Plugins", "Claude Code", "Codex"
MANIFESTS = {PORTABLE: "plugin.json", CLAUDE: ".claude-plugin/plugin.json", CODEX: ".codex-plugin/plugin.json"}
SCHEMA = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"
_PORTABLE_KEYS = "$schema name version description author homepage repository license keywords extensions"
_COMPONENTS = ("skills", "SKILL.md", "commands", "agents", "hooks/hooks.json", ".mcp.json")


class Identity(Struct):
    name: str
    version: str = ""
    description: str = ""


def read_json(path: Path) -> dict[str, Any] | None:
    if (text := read_text(path)) is None:
        return None
    try:
        return msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise VibeError("config_error", f"{path}: not a valid JSON object: {error}.") from None


class Package:
    """Raises VibeError if the folder is no plugin. What costs it only a part goes into `issues`."""

    def __init__(self, folder: Path, fallback_name: str = "") -> None:
        self.root = Path(os.path.realpath(folder))
        self.issues: list[str] = []
        self.manifests = {kind: found for kind, name in MANIFESTS.items() if (found := self.json(name)) is not None}
        if PORTABLE in self.manifests:
            self._check_portable()
        if not self.manifests and not any(map(self.path, _COMPONENTS)):
            raise VibeError("config_error", f"{folder} is not a plugin: it has no manifest, skill, command or hook.")
        kind, first = next(iter(self.manifests.items()), (CLAUDE, {"name": fallback_name or folder.name}))
        try:
            self.identity = msgspec.convert({key: value for key, value in first.items() if value}, Identity)
        except msgspec.ValidationError as error:
            raise VibeError("config_error", f"{folder / MANIFESTS[kind]}: {error}.") from None
        self.name = self.identity.name
        portable = r"(?!.*(--|\.\.))[a-z0-9]([a-z0-9.-]{0,62}[a-z0-9])?"
        if not re.fullmatch(portable if kind == PORTABLE else r"[A-Za-z0-9][\w.-]{0,63}", self.name):
            rule = "up to 64 lower-case letters and digits, with single dots or hyphens between them"
            raise VibeError("config_error", f"{folder}: {self.name!r} is not a plugin's name. Use {rule}.")

    def path(self, relative: str) -> Path | None:
        """A part that exists, and lies inside the plugin."""
        path = self.root / re.sub(r"^\$\{(CLAUDE_)?PLUGIN_ROOT\}/", "", relative)
        if not os.path.exists(path):
            return None
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self.root):
            self.issues.append(f"{relative} is skipped: it lies outside the plugin.")
            return None
        return real

    def json(self, relative: str) -> dict[str, Any] | None:
        path = self.path(relative)
        return read_json(path) if path else None

    def declared(self, key: str, *kinds: str) -> list[Any]:
        """The paths and inline objects under a key of the vendors' manifests."""
        values = [self.manifests.get(kind, {}).get(key) for kind in kinds or (CLAUDE, CODEX)]
        return [item for value in values if value for item in (value if isinstance(value, list) else [value])]

    def paths(self, declared: list[Any], default: str | None = None) -> list[Path]:
        found = [self.path(default)] if default else []
        for item in declared:
            found.append(self.path(item) if isinstance(item, str) else None)
            if not found[-1]:
                self.issues.append(f"The manifest names {item!r}, which is not in the plugin.")
        return list(dict.fromkeys(filter(None, found)))

    def tables(self, declared: list[Any], default: str | None, wrapper: str) -> list[tuple[str, Any]]:
        """JSON objects, from files or inline, each once and with where it stands. The `wrapper` key is optional."""
        found: list[tuple[str, Any]] = []
        for path in self.paths([item for item in declared if not isinstance(item, dict)], default):
            try:
                found.append((str(path.relative_to(self.root)), read_json(path) or {}))
            except VibeError as error:
                self.issues.append(error.message)
        found += [("plugin.json", item) for item in declared if isinstance(item, dict)]
        return [(where, table.get(wrapper, table)) for where, table in found]

    def _check_portable(self) -> None:
        manifest = self.manifests[PORTABLE]
        if "$schema" not in manifest and len(self.manifests) > 1:
            del self.manifests[PORTABLE]  # Some other program's file of the same name.
            return
        if manifest.get("$schema") != SCHEMA:
            raise VibeError("config_error", f"{self.root / 'plugin.json'}: `$schema` must be {SCHEMA}.")
        for key in sorted(manifest.keys() - _PORTABLE_KEYS.split()):
            self.issues.append(f"plugin.json: the key {key!r} is ignored.")
        extensions = manifest.get("extensions", {})
        if not isinstance(extensions, dict):
            self.issues.append("plugin.json: `extensions` is ignored, since it is not an object.")
        elif isinstance(codex := extensions.get("com.openai"), dict):
            self.manifests[CODEX] = self.manifests.get(CODEX, {}) | codex
