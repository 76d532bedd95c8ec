"""Finds all that a command started, however it detached itself.

On Linux each command carries a number in the limit on file locks, which the kernel no longer enforces. Unlike a
process group or a variable, it survives `setsid`, `env -i` and a rewritten title. Elsewhere the group must do.
"""

import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress

RLIMIT_LOCKS = 10
MARKS_PER_CONVERSATION = 10**7


class Descendants:
    def __init__(self, mark: int, leader: int) -> None:
        self._mark = mark
        self._leader = leader
        self._children = ""

    def adopt(self, gate: int, confined: bool) -> int:
        """Marks the first process, and returns its parent. When confined, that parent inherits every orphan."""
        assert sys.platform == "linux"
        resource.prlimit(gate, RLIMIT_LOCKS, (self._mark, resource.RLIM_INFINITY))
        with open(f"/proc/{gate}/stat", "rb") as file:
            keeper = int(file.read().rpartition(b")")[2].split()[1])
        if confined:
            self._children = f"/proc/{keeper}/task/{keeper}/children"
            resource.prlimit(gate, resource.RLIMIT_CORE, (0, 0))
            # If memory runs out faster than it is checked, the kernel should pick a command and not the user's editor.
            with suppress(OSError), open(f"/proc/{gate}/oom_score_adj", "wb", 0) as file:
                file.write(b"900")
        return keeper

    def is_gone(self) -> bool:
        """Certain, and much cheaper than a search. False where it cannot be told."""
        with suppress(OSError), open(self._children, "rb", 0) as children:
            return not children.read(1)
        return False

    def members(self) -> list[int]:
        if self.is_gone():
            return []
        if sys.platform == "linux":
            return [pid for pid in map(int, filter(str.isdigit, os.listdir("/proc"))) if self._includes(pid)]
        listed = subprocess.run(["/usr/bin/pgrep", "-g", str(self._leader)], capture_output=True).stdout
        return [pid for pid in map(int, listed.split()) if pid != self._leader]

    def kill(self) -> None:
        with suppress(OSError):
            os.killpg(self._leader, signal.SIGKILL)
        self._children = ""
        signalled: set[int] = set()
        while fresh := set(self.members()) - signalled:
            signalled |= fresh
            for pid in fresh:
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)

    def _includes(self, pid: int) -> bool:
        try:
            # A process that has ended and waits to be reaped has no memory.
            return resource.prlimit(pid, RLIMIT_LOCKS)[0] == self._mark and _statm(pid)[0] != b"0"
        except OSError:
            return False


def command_line(pid: int) -> str:
    if sys.platform == "linux":
        with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
            return file.read(4096).replace(b"\0", b" ").decode(errors="replace").strip()
        return ""
    return subprocess.run(["/bin/ps", "-o", "command=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()


def private_bytes(pid: int) -> int:
    """Memory in use that no file backs. Zero where that cannot be read."""
    with suppress(OSError):
        _, resident, shared, *_ = _statm(pid)
        return (int(resident) - int(shared)) * resource.getpagesize()
    return 0


def _statm(pid: int) -> list[bytes]:
    with open(f"/proc/{pid}/statm", "rb") as file:
        return file.read().split()
