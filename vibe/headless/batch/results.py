"""The output folder. A task's results appear in it whole, by one rename, and none is ever deleted."""

import fcntl
import os
import shutil
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from vibe.headless.batch.tasks import LIMITS, Task
from vibe.protocol.effects import Failure
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.task import Checked
from vibe.protocol.wire import new_id, now_ms

EXPORT, HISTORY, PATCH = "export.json", "history.json", "changes.patch"
# These outcomes say nothing about the task, so the next run tries it again.
UNFINISHED = ("terminated", "usage_error", "config_error", "infrastructure_failure")

Status = Literal["passed", "finished", "failed", "stopped", "error", "unfinished"]


class Row(Struct):
    """A line of the summary. `finished` is for a task without a check, and `stopped` for one that met a limit."""

    id: str
    status: Status = "unfinished"
    detail: str = ""
    steps: int = 0
    tokens: int = 0
    cost_usd: float = 0.0
    seconds: float = 0.0

    @property
    def succeeded(self) -> bool:
        return self.status in ("passed", "finished")


class Spent(Struct):
    usage: dict[str, int]
    cost_usd: float
    steps: int


class Export(Spent):
    """What a batch reads back from export.json."""

    outcome: str
    error: Failure | None
    task: Task
    commit: str
    check: Checked | None
    seconds: float
    subagents: list[Spent] = []

    def row(self) -> Row:
        agents = [self, *self.subagents]
        tokens, cost = sum(one.usage["total_tokens"] for one in agents), sum(one.cost_usd for one in agents)
        return Row(self.task.id, *self._verdict(), self.steps, tokens, round(cost, 10), self.seconds)

    def settles(self, task: Task) -> bool:
        """Other limits are a reason to try again only where the task did not succeed."""
        limits = {name: getattr(task, name) for name in LIMITS} if self.row().succeeded else {}
        return self.outcome not in UNFINISHED and replace(self.task, **limits) == task.public()

    def _verdict(self) -> tuple[Status, str]:
        if self.outcome in UNFINISHED:
            return ("error", self.error.message) if self.error else ("unfinished", "interrupted")
        if self.outcome != "finished":
            return "stopped", self.outcome.replace("_", " ")
        if not self.check:
            return "finished", ""
        if self.check.status is None:
            return "failed", "the check timed out"
        return ("failed", f"the check exited with {self.check.status}") if self.check.status else ("passed", "")


class Results:
    """Holds the folder's lock until the process ends. `spent` counts every attempt ever made here, cut-off ones too."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._own = folder / ".batch"
        self._own.mkdir(parents=True, exist_ok=True)
        self._ledger = os.open(self._own / "spent", os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(self._ledger, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.spent = float(os.read(self._ledger, 100) or 0)
        except BlockingIOError:
            raise VibeError("conflict", f"Another batch is writing to {folder}") from None
        except ValueError:
            raise VibeError("storage_error", f"{self._own / 'spent'} is damaged: it should hold a number") from None
        shutil.rmtree(self._own / "incoming", ignore_errors=True)

    def spend(self, cost: float) -> None:
        if cost:
            self.spent = round(self.spent + cost, 10)
            os.pwrite(self._ledger, f"{self.spent:24.10f}\n".encode(), 0)

    def read(self, task_id: str) -> Export | None:
        if not os.path.lexists(folder := self.folder / task_id):
            return None
        try:
            return msgspec.json.decode((folder / EXPORT).read_bytes(), type=Export)
        except (OSError, ValueError):
            raise VibeError("conflict", f"{folder} is in the way: it holds no result of a batch") from None

    def incoming(self, task_id: str) -> Path:
        (folder := self._own / "incoming" / task_id).mkdir(0o700, parents=True)
        return folder

    def record(self, incoming: Path) -> Row:
        row = msgspec.json.decode((incoming / EXPORT).read_bytes(), type=Export).row()
        if (folder := self.folder / incoming.name).exists():
            (earlier := self._own / "earlier" / incoming.name).mkdir(parents=True, exist_ok=True)
            folder.rename(earlier / new_id(str(now_ms())))
        incoming.rename(folder)
        return row
