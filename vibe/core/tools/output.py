"""A command's output, in bounded memory: its start, its end, and the count of what fell between."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from vibe.core.host import Host, replace_file
from vibe.core.tools.text import SECRET_MARGIN

KEPT_BYTES = 1_000_000
KEPT_LOGS = 50
PROGRESS_SECONDS = 0.1
PROGRESS_LENGTH = 4000
PROGRESS_BUDGET = 200_000


class Capture:
    def __init__(self) -> None:
        self.head = bytearray()
        self.tail = bytearray()
        self.total = 0

    def add(self, data: bytes) -> None:
        self.total += len(data)
        room = KEPT_BYTES - len(self.head)
        self.head += data[:room]
        self.tail += data[room:]
        del self.tail[:-KEPT_BYTES]

    def last(self, count: int) -> bytes:
        count = min(count, KEPT_BYTES)
        return bytes((self.head[-count:] + self.tail[-count:])[-count:]) if count else b""


class Progress:
    """Shows a running command's newest whole lines, a few times a second, and fewer once there have been many."""

    def __init__(self, host: Host, capture: Capture, show: Callable[[str], None]) -> None:
        self._host, self._capture, self._show = host, capture, show
        self._position = self._spent = 0
        self._timer = asyncio.get_running_loop().call_later(PROGRESS_SECONDS, self._tick)

    def stop(self) -> None:
        self._timer.cancel()

    def _tick(self) -> None:
        spare = self._spent < PROGRESS_BUDGET
        self._timer = asyncio.get_running_loop().call_later(PROGRESS_SECONDS if spare else 1, self._tick)
        length = PROGRESS_LENGTH if spare else PROGRESS_LENGTH // 10
        fresh = self._capture.last(min(self._capture.total - self._position, length + SECRET_MARGIN))
        end = max(fresh.rfind(b"\n"), fresh.rfind(b"\r")) + 1
        if end:
            self._position = self._capture.total - (len(fresh) - end)
            text = self._host.redactor.text(fresh[:end].decode(errors="replace"))
            text = text if len(text) <= length else "[...]\n" + text[-length:].partition("\n")[2]
            self._spent += len(text)
            self._show(text)


class Logs:
    """Cuts long output down for the model, and keeps more of it in the conversation's private /tmp."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._paths: list[Path] = []

    async def excerpt(self, capture: Capture, limit: int) -> tuple[str, bool]:
        """The text, and whether some was left out."""
        limit = min(limit, KEPT_BYTES)
        if capture.total <= limit:
            return capture.head.decode(errors="replace"), False
        return await asyncio.to_thread(self._cut, bytes(capture.head), bytes(capture.tail), capture.total, limit), True

    def _cut(self, head: bytes, tail: bytes, total: int, limit: int) -> str:
        whole = total == len(head) + len(tail)
        if whole:
            log = self._redacted(head + tail)
        else:
            # The edges of the gap go too, as each may hold part of a secret.
            head, tail = self._redacted(head)[:-SECRET_MARGIN], self._redacted(tail)[SECRET_MARGIN:]
            log = b"%b\n[%d bytes not kept]\n%b" % (head, total - len(head) - len(tail), tail)
        if len(log) <= limit:
            return log.decode()
        first, last = log[: limit // 3], log[len(log) - limit * 2 // 3 :]
        first = first[: first.rfind(b"\n", len(first) // 2) + 1 or None]
        last = last[last.find(b"\n", 0, len(last) // 2) + 1 :]
        note = f"[{total - len(first) - len(last)} of {total} bytes omitted. {self._save(log, whole)}]"
        return "\n".join([first.decode(errors="ignore").removesuffix("\n"), note, last.decode(errors="ignore")])

    def _redacted(self, data: bytes) -> bytes:
        return self._host.redactor.text(data.decode(errors="replace")).encode()

    def _save(self, log: bytes, whole: bool) -> str:
        path = self._host.sandbox.tmp / f"output-{os.urandom(4).hex()}.log"
        try:
            replace_file(path, log)
        except OSError as error:
            return f"No log could be saved: {error.strerror}"
        self._paths.append(path)
        if len(self._paths) > KEPT_LOGS:
            with suppress(OSError):
                self._paths.pop(0).unlink()
        return f"{'All of it is' if whole else 'The first and last 1 MB are'} in {self._host.shown(path)}"
