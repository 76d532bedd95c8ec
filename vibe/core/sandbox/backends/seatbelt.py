"""The sandbox on macOS: a deny-by-default profile for `sandbox-exec`."""

import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from vibe.core.needs import Connects
from vibe.core.sandbox.backends.cell import Cell, start_bare
from vibe.core.sandbox.network import Network
from vibe.core.sandbox.rules.plan import Mode, Plan

# The keychain, Apple Events, the pasteboard and DNS are services too, and are left out.
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/zero"))
(allow file-read* file-write* file-ioctl (literal "/dev/null") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.trustd.agent"))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"""
_READ = "(allow file-read* file-map-executable (subpath {0}))\n"
_NO_WRITE = "(deny file-write* (subpath {0}))\n"
_RULES: dict[Mode, str] = {
    "read": _READ,
    "write": _READ + "(allow file-write* (subpath {0}))\n(allow network-bind (local unix-socket (subpath {0})))\n"
    "(allow network-outbound (remote unix-socket (subpath {0})))\n",
    "protected": _NO_WRITE,
    "uncovered": _NO_WRITE,
    "hidden": "(deny file-read* file-write* (subpath {0}))\n",
}


def profile(plan: Plan, home: str, closed_ports: Iterable[int]) -> tuple[str, dict[str, str]]:
    """The text and its parameters. Paths are parameters, so that no name can be read as a rule. The last match wins."""
    rules: dict[str, Mode] = {home: "write", **plan.rules}
    parameters = {f"PATH_{index}": path for index, path in enumerate(rules)}
    text = _BASE + "".join(_RULES[rules[path]].format(f'(param "{name}")') for name, path in parameters.items())
    # Rules go by path, so moving a folder above a guarded file would take the file out from under its rule.
    above = {str(folder) for path in plan.having("protected", "uncovered", "hidden") for folder in Path(path).parents}
    for index, folder in enumerate(sorted(above)):
        parameters[f"ABOVE_{index}"] = folder
        text += f'(deny file-write-unlink (literal (param "ABOVE_{index}")))\n'
    text += "".join(f'(deny network-outbound (remote ip "localhost:{port}"))\n' for port in sorted(closed_ports))
    return text, parameters


class SharedLoopback(Network):
    """Commands share the host's loopback, so the ports that the host's services hold are closed one by one."""

    groups: frozenset[int] = frozenset()

    def closed_ports(self) -> set[int]:
        every = _ports(r"\.(\d+) +\S+ +LISTEN", "/usr/sbin/netstat", "-an", "-p", "tcp")
        groups = ",".join(map(str, self.groups))
        own = _ports(r":(\d+) \(LISTEN", "/usr/sbin/lsof", "-nP", "-a", "-iTCP", "-g", groups) if groups else set()
        foreign = every - own - {self.proxy_port}
        return {port for port in foreign if not self.grants(Connects("localhost", port, private=True))}


class Seatbelt(Cell):
    network_class = SharedLoopback

    def start(self, argv: list[str], control: int, inherited: Sequence[int]) -> subprocess.Popen[bytes]:
        assert isinstance(self.network, SharedLoopback)
        text, parameters = profile(self.plan, self.stand_in_home(), self.network.closed_ports())
        defined = [f"-D{name}={path}" for name, path in parameters.items()]
        keeper = start_bare(["/usr/bin/sandbox-exec", "-p", text, *defined, "--", *argv], control, inherited)
        self.network.groups |= {keeper.pid}
        return keeper


def _ports(pattern: str, *argv: str) -> set[int]:
    return set(map(int, re.findall(pattern, subprocess.run(argv, capture_output=True, text=True).stdout)))
