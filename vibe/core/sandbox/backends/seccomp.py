"""The system-call filter, as a classic BPF program, and the numbers of the calls."""

import errno
import os
import socket
import struct
from functools import cache

from vibe.core.sandbox.running.descendants import RLIMIT_LOCKS

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
# On each of those machines, with -1 where the call does not exist.
_NUMBERS = {
    "add_key": (248, 217),
    "bpf": (321, 280),
    "capset": (126, 91),
    "clone": (56, 220),
    "clone3": (435, 435),
    "connect": (42, 203),
    "creat": (85, -1),
    "io_uring_setup": (425, 425),
    "keyctl": (250, 219),
    "mkdir": (83, -1),
    "mkdirat": (258, 34),
    "open": (2, -1),
    "openat": (257, 56),
    "perf_event_open": (298, 241),
    "prlimit64": (302, 261),
    "rename": (82, -1),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "request_key": (249, 218),
    "rmdir": (84, -1),
    "seccomp": (317, 277),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "setrlimit": (160, 164),
    "socket": (41, 198),
    "unlink": (87, -1),
    "unlinkat": (263, 35),
    "unshare": (272, 97),
    "userfaultfd": (323, 282),
}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_ALLOW, _NOTIFY, _FAIL, _KILL = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
_REFUSE = _FAIL | errno.EPERM
_X32_CALLS, _NEW_USER_NAMESPACE, _FAST_OPEN, _AF_NETLINK = 0x40000000, 0x10000000, 0x20000000, 16
PLACING = ("creat", "open", "openat", "mkdir", "mkdirat", "rename", "renameat", "renameat2")
REMOVING = ("unlink", "unlinkat", "rmdir")
_OPEN_FLAGS = {"open": 1, "openat": 2}

Code = list[tuple[int, int, int, int]]


def number(call: str) -> int:
    return _NUMBERS[call][_machine()[0]]


@cache
def name(call: int) -> str:
    return next(known for known in _NUMBERS if number(known) == call)


@cache
def program(supervised: bool, stopped: tuple[str, ...] = ()) -> bytes:
    """`supervised` is for a process in the host's network, whose sockets the agent makes and connects for it.

    The agent also sees the `stopped` calls first; of those that open a file, only the ones that may create it.
    """
    code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _machine()[1]), *_end(_KILL)]
    code += _when(0, _IF_AT_LEAST, _X32_CALLS, _end(_REFUSE))
    for call in ("add_key", "request_key", "keyctl", "bpf", "perf_event_open", "userfaultfd"):
        code += _on(call, _end(_REFUSE))
    # Programs fall back from these two. Both would hide their arguments from this filter.
    for call in ("io_uring_setup", "clone3"):
        code += _on(call, _end(_FAIL | errno.ENOSYS))
    for call in ("clone", "unshare"):
        code += _on(call, _when(_argument(0), _IF_ANY_BIT, _NEW_USER_NAMESPACE, _end(_REFUSE)))
    # The mark by which a command's processes are found must stay.
    code += _on("setrlimit", _equal(0, RLIMIT_LOCKS, _end(_REFUSE)))
    only_reads = _equal(2, 0, _when(_argument(2) + 4, _IF_EQUAL, 0, _end(_ALLOW)))
    code += _on("prlimit64", _equal(1, RLIMIT_LOCKS, only_reads + _end(_REFUSE)))
    for call in stopped:
        code += _on(call, _if_creating(_OPEN_FLAGS[call]) if call in _OPEN_FLAGS else _end(_NOTIFY))
    code += _supervised_sockets() if supervised else _own_sockets()
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in code + _end(_ALLOW))


def _if_creating(flags: int) -> Code:
    return _when(_argument(flags), _IF_ANY_BIT, os.O_CREAT, _end(_NOTIFY))


def _own_sockets() -> Code:
    families = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, _AF_NETLINK)
    allowed = [step for family in families for step in _equal(0, family, _end(_ALLOW))]
    return _on("socket", allowed + _end(_FAIL | errno.EAFNOSUPPORT))


def _supervised_sockets() -> Code:
    # Datagrams can be sent without connecting, so only streams are left, and the list of interfaces.
    streams = _equal(0, socket.AF_UNIX, _end(_ALLOW)) + _end(_NOTIFY)
    kind = [(_LOAD, 0, 0, _argument(1)), (_AND, 0, 0, 0xF), (_IF_EQUAL, 0, len(streams), socket.SOCK_STREAM)]
    code = _on("socket", _equal(0, _AF_NETLINK, _equal(2, 0, _end(_ALLOW))) + kind + streams + _end(_REFUSE))
    for call, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        code += _on(call, _when(_argument(flags), _IF_ANY_BIT, _FAST_OPEN, _end(_FAIL | errno.EOPNOTSUPP)))
    return code + _on("connect", _end(_NOTIFY))


def _machine() -> tuple[int, int]:
    if (name := os.uname().machine) not in _MACHINES:
        raise OSError(f"there is no system-call filter for {name}")
    return _MACHINES[name]


def _on(call: str, then: Code) -> Code:
    return _when(0, _IF_EQUAL, number(call), then) if number(call) >= 0 else []


def _equal(argument: int, value: int, then: Code) -> Code:
    return _when(_argument(argument), _IF_EQUAL, value, then)


def _when(offset: int, test: int, value: int, then: Code) -> Code:
    return [(_LOAD, 0, 0, offset), (test, 0, len(then), value), *then]


def _argument(index: int) -> int:
    return 16 + 8 * index


def _end(action: int) -> Code:
    return [(_RETURN, 0, 0, action)]
