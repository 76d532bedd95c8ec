"""Which paths changed, from Linux's inotify. The kernel queues an event before the write returns, so none is late."""

import ctypes
import functools
import os
import struct
import sys
import threading

_EVENT = struct.Struct("iIII")
_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED, _CREATE, _DELETE, _SELF_GONE = 0x2, 0x4, 0x8, 0xC0, 0x100, 0x200, 0xC00
_OVERFLOW, _ONLY_FOLDER, _DONT_FOLLOW, _SKIP_UNLINKED = 0x4000, 0x1000000, 0x2000000, 0x4000000
_MASK = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED | _CREATE | _DELETE | _SELF_GONE
_MASK |= _ONLY_FOLDER | _DONT_FOLLOW | _SKIP_UNLINKED
# NFS, 9P, FUSE, CIFS, SMB2, Ceph, Lustre and GPFS say nothing of what another machine writes.
_REMOTE = {0x6969, 0x01021997, 0x65735546, 0xFF534D42, 0xFE534D42, 0x00C36400, 0x0BD00BD0, 0x47504653}


class _Inotify:
    """One for the whole process, since a user may open only about 128."""

    def __init__(self) -> None:
        self.libc = ctypes.CDLL(None, use_errno=True)
        self.descriptor: int = self.libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self.descriptor < 0:
            raise OSError(ctypes.get_errno(), "no inotify instance is left")
        self.lock = threading.RLock()
        self.listeners: dict[int, set[tuple[Watch, str]]] = {}

    def deliver(self) -> None:
        while True:
            try:
                events = os.read(self.descriptor, 1 << 16)
            except BlockingIOError:
                return
            offset = 0
            while offset < len(events):
                number, mask, _, length = _EVENT.unpack_from(events, offset)
                offset += _EVENT.size + length
                name = os.fsdecode(events[offset - length : offset].rstrip(b"\0"))
                for watch, folder in self.listeners.get(number, ()):
                    watch.changed.add(os.path.join(folder, name) if name else folder)
                if mask & _OVERFLOW:
                    for listeners in self.listeners.values():
                        for watch, _ in listeners:
                            watch.overflowed = True

    def is_remote(self, folder: str) -> bool:
        facts = (ctypes.c_long * 32)()
        return bool(self.libc.statfs(os.fsencode(folder), facts)) or facts[0] & 0xFFFFFFFF in _REMOTE


_shared = functools.cache(_Inotify)


class Watch:
    """Raises OSError wherever watching would miss a change; the caller must then walk the tree instead."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("inotify is Linux's own")
        self._inotify = _shared()
        self._numbers: dict[str, int] = {}
        self.changed: set[str] = set()
        self.overflowed = False

    def add(self, folder: str) -> None:
        inotify = self._inotify
        if inotify.is_remote(folder):
            raise OSError(f"{folder} is not on a local disk")
        with inotify.lock:
            number = inotify.libc.inotify_add_watch(inotify.descriptor, os.fsencode(folder), _MASK)
            if number < 0:
                raise OSError(ctypes.get_errno(), f"cannot watch {folder}")
            if self._numbers.get(folder) != number:
                self.remove(folder)
                self._numbers[folder] = number
                inotify.listeners.setdefault(number, set()).add((self, folder))

    def remove(self, folder: str) -> None:
        inotify = self._inotify
        with inotify.lock:
            if (number := self._numbers.pop(folder, None)) is None:
                return
            inotify.listeners[number].remove((self, folder))
            if not inotify.listeners[number]:
                del inotify.listeners[number]
                inotify.libc.inotify_rm_watch(inotify.descriptor, number)

    def is_quiet(self) -> bool:
        with self._inotify.lock:
            self._inotify.deliver()
            return not self.changed and not self.overflowed

    def take(self) -> set[str] | None:
        """What changed since the last time, or None if the kernel lost count."""
        with self._inotify.lock:
            self._inotify.deliver()
            changed = None if self.overflowed else self.changed
            self.changed, self.overflowed = set(), False
            return changed

    def close(self) -> None:
        for folder in list(self._numbers):
            self.remove(folder)
