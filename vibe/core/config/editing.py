"""Changes single keys of the user's config.toml, in a form that Mistral Vibe still reads."""

from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any

import tomlkit

from vibe.core.config.defaults import DEFAULTS
from vibe.core.config.files import parse_toml
from vibe.core.config.layers import NAMED_ARRAYS, entry_name
from vibe.core.config.places import Places
from vibe.core.config.saving import editing_toml
from vibe.core.config.settings import Settings
from vibe.core.prompts.library import prompt_text
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import AgentConfig


class ConfigEditor:
    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document
        self.written: list[str] = []

    def set(self, key: list[str], value: Any) -> None:
        """None removes the key. An entry of `providers`, `models` or `mcp_servers` is addressed by its name."""
        if key == ["default_agent"] and value == "contained":
            value = None  # It is the default here, and a name that Mistral Vibe refuses.
        table, rest = self.document, key
        if key[0] in NAMED_ARRAYS and len(key) > 1 and not isinstance(table.get(key[0]), MutableMapping):
            if len(key) == 2:
                return self._set_entry(key[0], key[1], value)
            if self._index(*key[:2]) is None:
                if value is None:
                    return None
                self._set_entry(key[0], key[1], _new_entry(key[0], key[1]))
            table, rest = table[key[0]][self._index(*key[:2])], key[2:]
        for part in rest[:-1]:
            if part not in table:
                if value is None:
                    return None
                table[part] = {}
            table = table[part]
            if not isinstance(table, MutableMapping):
                raise VibeError("invalid_params", f"{'.'.join(key)}: {part} is not a table.")
        if value is None:
            table.pop(rest[-1], None)
        else:
            table[rest[-1]] = value
            self.written += key
        return None

    def _index(self, array: str, name: str) -> int | None:
        names = [entry_name("config.toml", array, entry) for entry in self.document.get(array, [])]
        return names.index(name) if name in names else None

    def _set_entry(self, array: str, name: str, entry: Any) -> None:
        index = self._index(array, name)
        if entry is None:
            if index is not None:
                del self.document[array][index]
                if not self.document[array]:
                    del self.document[array]
        elif not isinstance(entry, dict):
            raise VibeError("invalid_params", f"{array}.{name} must be a table.")
        elif index is not None:
            self.document[array][index] = entry
        elif self.document.get(array):
            self.document[array].append(entry)
        else:
            self.document.pop(array, None)
            self.document[array] = [entry]


def _new_entry(array: str, name: str) -> dict[str, Any]:
    built_in: dict[str, Any] = DEFAULTS.get(array, {}).get(name, {})
    if array != "models":
        return {"name": name} | built_in
    # Mistral Vibe 2 wants these keys even in an entry that only adjusts a built-in model.
    return {"alias": name} | {key: built_in[key] for key in ("name", "provider") if key in built_in}


def save_setting(places: Places, key: list[str], value: Any) -> None:
    with editing_config(places) as editor:
        editor.set(key, value)


@contextmanager
def editing_config(places: Places) -> Iterator[ConfigEditor]:
    """Saves only if the settings would load afterwards, with no complaint about what was written."""
    path = places.config_file
    with editing_toml(path) as document:
        editor = ConfigEditor(document)
        try:
            before = _draft_settings(places, document).warnings
        except VibeError:
            before = None  # The change may be what mends the file.
        try:
            yield editor
        except tomlkit.exceptions.ConvertError:
            raise VibeError("invalid_params", "TOML cannot hold a null inside a list or a table.") from None
        after = _draft_settings(places, document)
        for key in ("system_prompt_id", "compaction_prompt_id"):
            if key in editor.written:
                prompt_text(after, getattr(after.user_config, key))
        own = [line for line in after.warnings if line.startswith(f"{path}: ")]
        if before is not None and editor.written and (new := [line for line in own if line not in before]):
            raise VibeError("config_error", new[0])


def _draft_settings(places: Places, document: dict[str, Any]) -> Settings:
    draft = parse_toml(tomlkit.dumps(document), places.config_file)
    return Settings(AgentConfig(cwd=str(places.cwd)), places.environ, draft=draft)
