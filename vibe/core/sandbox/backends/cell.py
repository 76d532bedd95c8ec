"""What a back end provides: a network for the conversation, and a cell for each process."""

import os
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from vibe.core.sandbox.rules.plan import Plan
from vibe.core.sandbox.sandbox import Sandbox

if TYPE_CHECKING:
    from vibe.core.sandbox.network import Network


class Cell:
    """Confines one process by a plan. This base class confines nothing."""

    network_class: ClassVar["type[Network]"]
    # Whether the back end can keep part of a writable folder read-only. If not, that part is compared and restored.
    protects_parts = True

    def __init__(self, sandbox: Sandbox, plan: Plan, network: "Network | None") -> None:
        self.sandbox = sandbox
        self.home = sandbox.settings.user_home
        self.plan = plan
        self.network = network
        self.variables: dict[str, str] = {}
        # Folders that were made for this process alone.
        self.temporary: list[Path] = []

    def start(self, argv: list[str], control: int, inherited: Sequence[int]) -> subprocess.Popen[bytes]:
        return start_bare(argv, control, inherited)

    async def finish(self, keeper: int) -> None:
        """Completes the boundary around a process that still waits for its command."""

    def holds(self, keeper: int) -> bool:
        """Whether the plan is in force right now, with files as they are."""
        return True

    async def mend(self, keeper: int, protected: Iterable[str]) -> bool:
        """Renews a running process's guards, and protects more paths. If that fails, it must be ended."""
        return True

    def close(self) -> None:
        for folder in self.temporary:
            import shutil

            shutil.rmtree(folder, ignore_errors=True)

    def stand_in_home(self) -> str:
        """An empty home with links to what may be seen of the real one, where no mount can replace that."""
        self.temporary.append(home := self.sandbox.scratch / f"home-{os.urandom(4).hex()}")
        home.mkdir()
        for path in map(Path, (*self.plan.having("read", "write"), *self.plan.links)):
            if self.home in path.parents and self.plan.mode(str(path.parent)) is None:
                (link := home / path.relative_to(self.home)).parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(path)
        seen_whole = self.plan.mode(str(self.home)) is not None
        self.variables |= {"HOME": str(self.home if seen_whole else home), "TMPDIR": str(self.sandbox.tmp)}
        return str(home)


def start_bare(
    argv: list[str], control: int, inherited: Sequence[int], confine: Callable[[], None] | None = None
) -> subprocess.Popen[bytes]:
    """The environment is empty, so that none of the project's variables acts outside the boundary."""
    return subprocess.Popen(
        argv,
        stdin=control,
        stdout=subprocess.DEVNULL,
        stderr=control,
        pass_fds=inherited,
        cwd="/",
        env={},
        start_new_session=True,
        preexec_fn=confine,
    )
