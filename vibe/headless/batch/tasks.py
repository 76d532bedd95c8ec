"""The task file: one JSON object a line."""

import re
import sys
import unicodedata
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from vibe.protocol.errors import VibeError
from vibe.protocol.objects import AgentConfig

MAX_FILE_BYTES = 500_000_000
MAX_LISTED_FAULTS = 20
SUMMARIES = ("summary.json", "summary.html")
LIMITS = ("max_turns", "max_price", "max_tokens", "time_limit", "check_timeout")

Words = Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")]
Count = Annotated[int, Meta(ge=0)]
Amount = Annotated[float, Meta(ge=0, le=sys.float_info.max)]


class Task(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    id: str
    prompt: str
    repo: Words = "."
    ref: Words = "HEAD"
    agent: str | None = None
    model: str | None = None
    check: Words | None = None
    check_timeout: Amount = 1800
    max_turns: Count | None = None
    max_price: Amount | None = None
    max_tokens: Count | None = None
    time_limit: Amount | None = None

    def options(self, flags: AgentConfig) -> AgentConfig:
        limits = {"max_turns": self.max_turns, "max_price": self.max_price, "time_limit": self.time_limit}
        return replace(flags, agent=self.agent, model=self.model, max_session_tokens=self.max_tokens, **limits)

    def public(self) -> "Task":
        return replace(self, repo=without_login(self.repo))


def without_login(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def read_tasks(path: str, flags: AgentConfig) -> dict[int, Task]:
    """The tasks by line number. The flags fill in what a line leaves out."""
    with open(path, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise VibeError("invalid_params", f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
    defaults = {name: getattr(flags, name) for name in ("agent", "model", "max_turns", "max_price", "time_limit")}
    defaults["max_tokens"] = flags.max_session_tokens
    tasks: dict[int, Task] = {}
    faults: dict[int, str] = {}
    folders: dict[str, int] = {}
    for number, line in enumerate(data.splitlines(), 1):
        try:
            if text := line.decode("utf-8-sig").strip():
                tasks[number] = task = _task(text, defaults)
                # Some file systems tell neither case nor the spellings of an accent apart.
                first = folders.setdefault(unicodedata.normalize("NFC", task.id.casefold()), number)
                if first != number:
                    faults[number] = f"the id {task.id!r} is already used on line {first}"
        except UnicodeDecodeError:
            faults[number] = "it is not UTF-8 text"
        except (ValueError, RecursionError) as error:
            faults[number] = str(error)
    refuse(path, faults)
    if not tasks:
        raise VibeError("invalid_params", f"{path} holds no task")
    return tasks


def refuse(path: str, faults: dict[int, str]) -> None:
    if faults:
        lines = [f"{path}, line {number}: {faults[number]}" for number in sorted(faults)[:MAX_LISTED_FAULTS]]
        more = f"\n... and {len(faults) - len(lines):,} more" if len(faults) > len(lines) else ""
        raise VibeError("invalid_params", "Nothing was started.\n" + "\n".join(lines) + more)


def _task(line: str, defaults: dict[str, object]) -> Task:
    given = msgspec.json.decode(line, type=dict[str, object])
    if unknown := given.keys() - Task.__struct_fields__:
        raise ValueError(f"unknown key {min(unknown)!r}; the keys are {', '.join(Task.__struct_fields__)}")
    # A table's empty cell arrives as null or as an empty string.
    given = {key: value for key, value in given.items() if value is not None and str(value).strip()}
    given |= {"id": str(given["id"])} if type(given.get("id")) is int else {}
    task = msgspec.convert(defaults | given, Task, strict=False)
    composed = unicodedata.normalize("NFC", task.id)
    if not re.fullmatch(r"\w[\w.+@=-]*", composed) or len(task.id.encode()) > 200 or task.id.lower() in SUMMARIES:
        raise ValueError(f"the id {task.id[:200]!r} cannot name a folder; use up to 200 letters, digits and _.+@=-")
    return task
