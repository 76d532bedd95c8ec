"""`vibe-app-server`: the protocol on stdin and stdout, one JSON object a line."""

import asyncio
import contextlib
import os
import queue
import signal
import threading
import time
from typing import NoReturn

import msgspec

from vibe import __version__
from vibe.app_server.server import Server
from vibe.arguments import Parser
from vibe.program import run_program
from vibe.protocol.errors import VibeError

MAX_LINE_BYTES = 64_000_000
MAX_BACKLOG_BYTES = 32_000_000
PARTING_SECONDS = 2
_NOTIFICATION = b'{"jsonrpc":"2.0","method"'


def main() -> NoReturn:
    run_program(_serve)


class Output:
    """Writes in a thread, so a client that stops reading holds up no conversation. It then misses notifications."""

    def __init__(self) -> None:
        self._file = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # Whatever a library prints must not land in the protocol.
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._queued = self._written = 0
        threading.Thread(target=self._write, daemon=True).start()

    @property
    def backlog(self) -> int:
        return self._queued - self._written

    def send(self, line: bytes) -> None:
        if self.backlog < MAX_BACKLOG_BYTES or not line.startswith(_NOTIFICATION):
            self._queued += len(line)
            self._lines.put(line)

    def _write(self) -> None:
        while line := self._lines.get():
            with contextlib.suppress(OSError):
                self._file.write(line + b"\n")
                if self._lines.empty():
                    self._file.flush()
            self._written += len(line)


async def _serve(argv: list[str]) -> int:
    parser = Parser(prog="vibe-app-server", description="Serve SafeVibe's JSON-RPC protocol on stdin and stdout.")
    parser.add_argument("--schema", action="store_true", help="print the protocol's JSON Schema")
    parser.add_argument("-v", "--version", action="version", version=f"vibe-app-server {__version__}")
    if parser.parse_args(argv).schema:
        from vibe.protocol.schema import json_schema

        print(msgspec.json.format(msgspec.json.encode(json_schema())).decode())
        return 0
    loop, output, gone = asyncio.get_running_loop(), Output(), asyncio.Event()
    server = Server(output.send)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, gone.set)
    threading.Thread(target=_read, args=(loop, server, output, gone), daemon=True).start()
    await gone.wait()
    await server.finish_serving(PARTING_SECONDS)
    await server.close()
    deadline = time.monotonic() + PARTING_SECONDS
    while output.backlog and time.monotonic() < deadline:
        await asyncio.sleep(0.002)
    return 0


def _read(loop: asyncio.AbstractEventLoop, server: Server, output: Output, gone: asyncio.Event) -> None:
    too_long = VibeError("invalid_request", f"A line may have {MAX_LINE_BYTES:,} bytes at most")
    unserved = threading.Semaphore(64)

    def deliver(line: bytes | None) -> None:
        unserved.release()
        server.refuse(None, too_long) if line is None else server.receive(line.removeprefix(b"\xef\xbb\xbf"))

    with contextlib.suppress(OSError), open(0, "rb", closefd=False) as stdin:
        while line := stdin.readline(MAX_LINE_BYTES):
            whole = line.endswith(b"\n") or len(line) < MAX_LINE_BYTES
            while not whole and line and not line.endswith(b"\n"):
                line = stdin.readline(1 << 20)
            while output.backlog > 2 * MAX_BACKLOG_BYTES:  # It sends without reading, so it can wait.
                time.sleep(0.05)
            if not whole or line.strip():
                unserved.acquire()
                loop.call_soon_threadsafe(deliver, line if whole else None)
    loop.call_soon_threadsafe(gone.set)
