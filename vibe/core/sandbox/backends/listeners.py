"""Which TCP ports answer on the host's loopback. Asking the kernel takes microseconds; /proc/net/tcp takes 5 ms."""

import socket
import struct
import sys
from collections.abc import Iterator
from ipaddress import ip_address

_SOCK_DIAG, _BY_FAMILY, _DUMP, _LISTENING = 4, 20, 0x301, 1 << 10


def listeners() -> dict[int, set[int]]:
    """The inodes of the listening sockets, by port."""
    found: dict[int, set[int]] = {}
    for family in (socket.AF_INET, socket.AF_INET6):
        for record in _dump(family):
            port, packed, inode = struct.unpack_from(">4xH2x16s44x4s", record)
            address = ip_address(packed[:4] if family == socket.AF_INET else packed)
            address = getattr(address, "ipv4_mapped", None) or address
            if address.is_loopback or address.is_unspecified:
                found.setdefault(port, set()).add(int.from_bytes(inode, sys.byteorder))
    return found


def _dump(family: int) -> Iterator[bytes]:
    assert sys.platform == "linux"
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _SOCK_DIAG) as kernel:
        kernel.send(struct.pack("=IHH8xBB2xI48x", 72, _BY_FAMILY, _DUMP, family, socket.IPPROTO_TCP, _LISTENING))
        while True:
            data, offset = kernel.recv(32768), 0
            while offset < len(data):
                length, kind = struct.unpack_from("=IH", data, offset)
                if kind != _BY_FAMILY:
                    return
                yield data[offset + 16 : offset + length]
                offset += (length + 3) & ~3
