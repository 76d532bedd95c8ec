"""The calls that are running in a working folder, in any process.

Each has a locked file, touched while it runs. An unlocked one is left by a call that was cut off, and says when.
"""

import asyncio
import fcntl
import json
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from vibe.core.workspace.names import is_under
from vibe.protocol.wire import new_id

_BEAT_S = 0.05
_GRACE_NS = 100_000_000


class Call(msgspec.Struct):
    """A command may change all under its `roots`, an edit only its `paths`.

    A `background` call stands for jobs that outlive their command. Their changes cannot be told from the user's.
    """

    session: str
    turn: str
    began: int
    roots: list[str] = []
    paths: list[str] = []
    background: bool = False
    file: str = ""
    cut_off_ns: int | None = None

    def was_running(self, moment_ns: int) -> bool:
        return self.cut_off_ns is None or self.background or moment_ns <= self.cut_off_ns


class RunningCall:
    def __init__(self, folder: Path, call: Call) -> None:
        self.call = call
        self._next_beat: asyncio.TimerHandle | None = None
        call.file = f"{folder}/calls/{new_id('call')}"
        self._descriptor = os.open(call.file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            # The standard encoder, since a path need not be valid Unicode.
            os.write(self._descriptor, json.dumps(msgspec.structs.astuple(call)).encode())
        except OSError:
            self.end(recorded=True)
            raise

    def beat(self) -> None:
        with suppress(OSError):
            os.utime(self._descriptor)

    def keep_beating(self) -> None:
        if self._next_beat:
            self.beat()
        self._next_beat = asyncio.get_running_loop().call_later(_BEAT_S, self.keep_beating)

    def stop_beating(self) -> None:
        if self._next_beat:
            self._next_beat.cancel()
        self.beat()

    def end(self, recorded: bool) -> None:
        """The file of a call that is not recorded stays, for whoever next catches up with the disk."""
        if recorded:
            dismiss(self.call)
        os.close(self._descriptor)


def dismiss(call: Call) -> None:
    with suppress(OSError):
        os.unlink(call.file)


def open_calls(folder: Path) -> list[Call]:
    calls = []
    for name in os.listdir(f"{folder}/calls"):
        with suppress(FileNotFoundError, ValueError), open(f"{folder}/calls/{name}", "rb") as file:
            call = Call(*json.load(file))
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                status = os.fstat(file.fileno())
                if not status.st_nlink:
                    continue
                call.cut_off_ns = status.st_mtime_ns + _GRACE_NS
            calls.append(call)
    return sorted(calls, key=lambda call: -call.began)


class Suspects:
    """Decides whose change it is: the edit that names the path, else the first command that could have made it."""

    def __init__(self, calls: list[Call]) -> None:
        self._calls = [(call, set(call.paths)) for call in sorted(calls, key=lambda call: call.background)]

    def of(self, path: str, changed_ns: int) -> Call | None:
        calls = [(call, paths) for call, paths in self._calls if call.was_running(changed_ns)]
        named = (call for call, paths in calls if path in paths)
        return next(named, None) or next((call for call, _ in calls if is_under(path, call.roots)), None)

    def has_rival(self, blamed: Call, path: str) -> bool:
        """Whether another conversation's command could just as well have changed it."""
        rivals = (call for call, _ in self._calls if call.session != blamed.session and not call.background)
        return bool(blamed.roots) and not blamed.background and any(is_under(path, call.roots) for call in rivals)
