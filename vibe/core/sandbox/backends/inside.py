"""A script for the two things that only a process inside a namespace can do. It runs for a moment, isolated."""

import _socket
import os
import sys

NS_GET_USERNS = 0xB701
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_HERE, _CLONE, _RECURSIVE, _EMPTY_PATH, _FROM_DESCRIPTOR, _READ_ONLY, _NO_DEVICES = -100, 1, 0x8000, 0x1000, 4, 1, 4


def send_sockets(count: int) -> None:
    """Hands this network namespace, and new sockets that belong to it, to whoever holds the other end of stdin."""
    try:
        _socket.socket(_socket.AF_INET6).bind(("::1", 0))
        family = _socket.AF_INET6
    except OSError:
        family = _socket.AF_INET
    descriptors = [os.open("/proc/self/ns/net", os.O_RDONLY), *(_socket.socket(family).detach() for _ in range(count))]
    packed = b"".join(descriptor.to_bytes(4, sys.byteorder) for descriptor in descriptors)
    _socket.socket(fileno=0).sendmsg([b"\0"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])


def mount_read_only(pid: str, pairs: list[str]) -> None:
    """Mounts each source over its target in a running sandbox."""
    import ctypes
    import fcntl

    libc = ctypes.CDLL(None)
    mounts = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
    if libc.setns(fcntl.ioctl(mounts, NS_GET_USERNS), 0) or libc.setns(mounts, 0):
        sys.exit("cannot enter the sandbox")
    attributes = (ctypes.c_uint64 * 4)(_READ_ONLY | _NO_DEVICES)
    for source, target in zip(pairs[::2], pairs[1::2], strict=True):
        tree = libc.syscall(_OPEN_TREE, _HERE, os.fsencode(source), _CLONE | _RECURSIVE)
        libc.syscall(_MOUNT_SETATTR, tree, b"", _EMPTY_PATH | _RECURSIVE, attributes, ctypes.c_size_t(32))
        libc.syscall(_MOVE_MOUNT, tree, b"", _HERE, os.fsencode(target), _FROM_DESCRIPTOR)
        libc.close(tree)


if __name__ == "__main__":
    if sys.argv[1] == "sockets":
        send_sockets(int(sys.argv[2]))
    else:
        mount_read_only(sys.argv[2], sys.argv[3:])
