"""The trust question: what a project would load and run, what has changed, and the user's answer."""

import os
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import msgspec

from vibe.core.config.pins import commands, document, tables
from vibe.core.config.saving import editing_toml
from vibe.core.config.trust import PROSE, Pins, Trust, changed_names
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.workspace import ProjectFile, TrustReport

_ENDPOINT_KEYS = ("api_base", "url", "otel_endpoint")
_SECRET_KEYS = ("api_key_env_var", "api_key_env", "client_secret_env")


class Review:
    def __init__(self, trust: Trust) -> None:
        self._trust = trust
        self._now: dict[Path, Pins] = {}
        self._too_large = False
        try:
            self._now = {folder: trust.current_pins(folder) for folder in trust.in_question()}
        except VibeError:
            self._too_large = True

    def report(self) -> TrustReport:
        trust = self._trust
        changes = [file for folder in self._now for file in self._changes(folder)]
        status: Literal["trusted", "untrusted", "unknown", "changed"]
        if trust.places.cwd in trust.folders and not self._too_large:
            status = "changed" if changes else "trusted"
        else:
            status = "untrusted" if trust.closest_decision or self._too_large else "unknown"
        files = changes or [
            *(self._file(path) for path in trust.present(PROSE)),
            *(self._file(folder / name) for folder, pins in self._now.items() for name in pins),
        ]
        content = msgspec.json.encode(list(self._now.values()), order="sorted")
        should_ask = status in ("unknown", "changed") and bool(files)
        return TrustReport(str(trust.subject), status, should_ask, files, sha256(content).hexdigest())

    def decide(self, trusted: bool, digest: str) -> None:
        """Declining a change saves nothing: the files stay skipped, and the question comes again."""
        shown = self.report()
        if trusted and digest != shown.digest:
            raise VibeError("conflict", "The project's files changed while you were deciding. Review them again.")
        if trusted:
            for folder, pins in self._now.items():
                self._trust.pin(folder, pins)
        if shown.status == "changed":
            return
        # Where a whole tree is trusted, a no is about this project alone.
        places = self._trust.places
        project = places.repository_of(places.cwd) or places.cwd
        folder = self._trust.subject if trusted else max(self._trust.subject, project, key=lambda path: len(path.parts))
        with editing_toml(self._trust.file) as decisions:
            for key in ("trusted", "untrusted"):
                listed = decisions.setdefault(key, [])
                while str(folder) in listed:
                    listed.remove(str(folder))
            decisions["trusted" if trusted else "untrusted"].append(str(folder))

    def _changes(self, folder: Path) -> Iterator[ProjectFile]:
        trust = self._trust
        before, now = trust.trusted_pins(folder), self._now[folder]
        if before is None or folder in trust.folders_for_this_run or folder not in trust.listed_folders:
            return
        for name in changed_names(before, now):
            from difflib import unified_diff

            old, new = (pins.get(name, "").split("\n") for pins in (before, now))
            yield self._file(folder / name, "\n".join(unified_diff(old, new, "trusted", "now", lineterm="")))

    def _file(self, path: Path, diff: str = "") -> ProjectFile:
        name = os.path.relpath(path, self._trust.subject) + "/" * os.path.isdir(path)
        if path.suffix in (".toml", ".json"):
            return ProjectFile(name, list(dict.fromkeys(_effects(document(path)))), diff)
        is_tool = path.suffix == ".py" and path.parent.name == "tools"
        return ProjectFile(name, ["runs as a tool"] if is_tool else [], diff)


def _effects(content: dict[str, Any]) -> Iterator[str]:
    yield from (f"runs: {command}" for command in commands(content))
    for table in tables(content):
        for address in (table[key] for key in _ENDPOINT_KEYS if isinstance(table.get(key), str) and table[key]):
            yield f"contacts: {address}"
            secrets = (one[key] for one in tables(table) for key in _SECRET_KEYS if one.get(key))
            yield from (f"asks to send your secret {variable} to {address}" for variable in secrets)
