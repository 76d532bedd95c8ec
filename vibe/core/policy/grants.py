"""Answers that were kept. They live in the user's own folder, where no project and no command can write."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import msgspec

from vibe.core.config.files import read_text
from vibe.protocol.errors import VibeError

Kind = Literal[
    "read", "write", "edit", "prefix", "command", "unconfined", "variable", "host", "private", "tool", "agent"
]

_LABELS: dict[Kind, str] = {
    "read": "reading {}",
    "write": "writing {}",
    "edit": "editing {}",
    "prefix": "{} *",
    "command": "exactly: {}",
    "unconfined": "{} * outside the sandbox",
    "variable": "the variable {}, for commands that name it",
    "host": "connecting to {}",
    "private": "connecting to the private address {}",
    "tool": "the tool {}",
    "agent": "the subagent {}",
}


class Grant(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A path that ends in a slash stands for all beneath it. Without a `project`, a saved grant holds in all."""

    kind: Kind
    value: str
    holder: str = ""
    project: str = ""

    @property
    def label(self) -> str:
        return _LABELS[self.kind].format(self.value)

    @property
    def id(self) -> str:
        from hashlib import sha256

        return sha256(msgspec.json.encode(self)).hexdigest()[:8]


class SavedGrants:
    """Every use sees what other processes have saved or revoked, at the cost of one `stat`."""

    def __init__(self, home: Path) -> None:
        self.path = home / "permissions.json"
        self._stamp: object = None
        self._grants: list[Grant] = []

    def all(self) -> list[Grant]:
        try:
            status = os.stat(self.path)
        except OSError:
            return []
        if (stamp := (status.st_ino, status.st_ctime_ns, status.st_size)) != self._stamp:
            self._grants, self._stamp = self._read(), stamp
        return self._grants

    def add(self, grants: Iterable[Grant]) -> None:
        self._change(lambda saved: [*saved, *grants])

    def remove(self, grants: Iterable[Grant]) -> None:
        removed = set(grants)
        self._change(lambda saved: [grant for grant in saved if grant not in removed])

    def _read(self) -> list[Grant]:
        try:
            return msgspec.json.decode((read_text(self.path) or "").strip() or "[]", type=list[Grant])
        except msgspec.DecodeError as error:
            raise VibeError("config_error", f"{self.path}: {error}. Mend it, or delete it to be asked anew.") from None

    def _change(self, change: Callable[[list[Grant]], list[Grant]]) -> None:
        from vibe.core.config.saving import locked, write_private

        with locked(self.path):
            grants = list(dict.fromkeys(change(self._read())))
            write_private(self.path, msgspec.json.format(msgspec.json.encode(grants)) + b"\n")
