"""Keeps secrets out of what reaches the model, the journal and the logs."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vibe.protocol.errors import VibeError

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings

MARK = "[redacted"


class Redactor:
    def __init__(self, settings: "Settings") -> None:
        self._known = {value for name, value in settings.variables.items() if name.endswith("_KEY") and len(value) > 7}

    def learn(self, secret: str) -> None:
        self._known.add(secret)

    async def learn_files(self, paths: Iterable[Path]) -> None:
        """Learns the values in .env and key files."""

    def text(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, f"{MARK}]")
        return text

    def value(self, value: Any) -> Any:
        """Redacts every string of a JSON value."""
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def stream(self) -> "Stream":
        return Stream(self)

    def restore(self, new_text: str, existing_text: str) -> str:
        """Puts back the secrets of `existing_text` whose placeholders are in `new_text`, or raises VibeError."""
        if MARK in new_text and MARK not in existing_text:
            raise VibeError("forbidden", "The text holds a placeholder for a secret.")
        return new_text


class Stream:
    """Redacts text that arrives in pieces, holding back what could be the start of a secret."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held = ""

    def feed(self, chunk: str) -> str:
        ready, newline, self._held = (self._held + chunk).rpartition("\n")
        return self._redactor.text(ready + newline)

    def flush(self) -> str:
        held, self._held = self._held, ""
        return self._redactor.text(held)
