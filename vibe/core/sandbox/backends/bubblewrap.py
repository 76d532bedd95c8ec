"""The full sandbox on Linux: new namespaces, and a file system made of mounts."""

import asyncio
import os
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress

from vibe.core.sandbox.backends import seccomp
from vibe.core.sandbox.backends.cell import Cell, start_bare
from vibe.core.sandbox.backends.namespace import HELPER, HELPER_TIMEOUT_S, Namespace
from vibe.core.sandbox.rules.plan import Mode
from vibe.core.workspace.names import lineage

_ISOLATION = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
_ISOLATION += ["--cap-drop", "ALL", "--new-session", "--die-with-parent", "--as-pid-1"]
# bwrap rereads the mount table for each mount, so many guards are far quicker to add afterwards.
_MAX_GUARDS_AT_START = 24


class Bubblewrap(Cell):
    network_class = Namespace
    _deferred: frozenset[str] = frozenset()

    def start(self, argv: list[str], control: int, inherited: Sequence[int]) -> subprocess.Popen[bytes]:
        assert isinstance(self.network, Namespace)
        self.variables["TMPDIR"] = "/tmp"
        guards = {*self.plan.having("protected"), *filter(os.path.isfile, self.plan.having("hidden"))}
        if len(guards) > _MAX_GUARDS_AT_START and self.network.can_mount_later:
            holding_others = {above for path in self.plan.rules for above in lineage(os.path.dirname(path))}
            self._deferred = frozenset(guards - holding_others)
        program, feed = os.pipe()
        with open(program, "rb"):
            with open(feed, "wb") as writer:
                writer.write(seccomp.program(supervised=False))
            bwrap = [self.sandbox.program("bwrap"), *_ISOLATION, "--seccomp", str(program)]
            argv = [*self.network.entering(), *bwrap, *self._mounts(), "--", *argv]
            return start_bare(argv, control, [*inherited, program])

    async def finish(self, keeper: int) -> None:
        assert isinstance(self.network, Namespace)
        if self._deferred and not await self.mend(keeper, ()):
            # This cell does not hold, so another is built, the slow way.
            self.network.can_mount_later = False

    def holds(self, keeper: int) -> bool:
        return all(_in_force(keeper, path, mode) for path, mode in self.plan.rules.items())

    async def mend(self, keeper: int, protected: Iterable[str]) -> bool:
        """When a guarded file is replaced from outside, as editors do, the kernel drops the mount that guarded it."""
        guards: dict[str, Mode] = {path: "protected" for path in protected if self.plan.mode(path) == "write"}
        guards |= {path: self.plan.rules[path] for path in self.plan.having("protected", "uncovered", "hidden")}

        def broken() -> list[str]:
            return [path for path, mode in guards.items() if not _in_force(keeper, path, mode) and os.path.exists(path)]

        if pairs := [side for path in broken() for side in (os.devnull if guards[path] == "hidden" else path, path)]:
            argv = [*HELPER, "mount", str(keeper), *pairs]
            with suppress(OSError, subprocess.TimeoutExpired):
                await asyncio.to_thread(subprocess.run, argv, capture_output=True, env={}, timeout=HELPER_TIMEOUT_S)
        return not (pairs and broken() and os.path.exists(f"/proc/{keeper}/root"))

    def _mounts(self) -> list[str]:
        home, rules = str(self.home), self.plan.rules
        mounts = [("/proc", "--proc"), ("/dev", "--dev"), ("/tmp", "--bind", str(self.sandbox.tmp))]
        if self.plan.mode(home) is None and home not in ("/", "/tmp") and os.path.isdir(home):
            mounts.append((home, "--tmpfs"))
        empty = [*self._scaffolding(), *filter(os.path.isdir, self.plan.having("hidden"))]
        mounts += [(path, "--tmpfs") for path in empty]
        for path, mode in rules.items():
            if mode == "write":
                mounts.append((path, "--dev-bind" if path.startswith("/dev/") else "--bind", path))
            elif path not in empty and path not in self._deferred:
                mounts.append((path, "--ro-bind", os.devnull if mode == "hidden" else path))
        mounts += [(link, "--symlink", target) for link, target in self.plan.links.items()]
        mounts.sort(key=lambda mount: len(mount[0]))
        mounts += [(path, "--remount-ro") for path in (*empty, *(() if "/" in rules else ("/",)))]
        return [word for path, *how in mounts for word in (*how, path)]

    def _scaffolding(self) -> set[str]:
        """Folders in /tmp and home that only lead to a mount. They are read-only, or a write there would vanish."""
        home, found = str(self.home), set()
        for base in ("/tmp", home):
            for path in (*self.plan.rules, *self.plan.links, home):
                if not path.startswith(f"{base}/"):
                    continue
                top, _, rest = path[len(base) + 1 :].partition("/")
                if base != home:
                    self.sandbox.mount_points.add(top)
                if rest and not (base == home and top[0] == ".") and not self.plan.mode(f"{base}/{top}"):
                    found.add(f"{base}/{top}")
        # An earlier command may have left a link there, to steer the mount.
        for point in filter(os.path.islink, (self.sandbox.tmp / name for name in self.sandbox.mount_points)):
            point.unlink()
        return found - {home}


def _in_force(keeper: int, path: str, mode: Mode) -> bool:
    inside = f"/proc/{keeper}/root{path}"
    with suppress(OSError):
        is_real = os.path.samestat(os.lstat(inside), os.lstat(path))
        if mode == "hidden":
            return not is_real
        return is_real and (mode == "write" or bool(os.statvfs(inside).f_flag & os.ST_RDONLY))
    return False
