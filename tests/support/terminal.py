"""The real `vibe` command in a pseudo-terminal, with an emulator to read its screen."""

import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

import pyte

PROGRAM = str(Path(sys.executable).with_name("vibe"))
# The emulator does not know the keyboard protocol, and would print its requests.
KEYBOARD_REQUEST = re.compile(rb"\x1b\[[<>]\d*u|\x1b\[\?\d+\$p")


class Terminal:
    """`output` is every byte that the program has written."""

    def __init__(self, arguments, cwd, environ, size=(80, 24), program=PROGRAM):
        self.output = b""
        self._fed = 0
        self._emulator = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self._emulator)
        self._end, child_end = pty.openpty()
        self.resize(*size)
        self.process = subprocess.Popen(
            [program, *arguments],
            cwd=cwd,
            env={"TERM": "xterm-256color"} | environ,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **dict.fromkeys(("stdin", "stdout", "stderr"), child_end),
        )
        os.close(child_end)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGTERM)
        self.wait()
        os.close(self._end)

    def hang_up(self):
        os.close(self._end)
        self._end = os.open(os.devnull, os.O_RDONLY)

    def resize(self, columns, rows):
        self._emulator.resize(rows, columns)
        fcntl.ioctl(self._end, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def write(self, text):
        data = text.encode(errors="surrogateescape")
        while data:
            data = data[os.write(self._end, data[:1024]) :]
            self.read(0)

    def read(self, seconds):
        """Takes what comes within `seconds`, and says whether anything did."""
        with contextlib.suppress(OSError):
            waiting = select.poll()
            waiting.register(self._end, select.POLLIN)
            if waiting.poll(seconds * 1000):
                self.output += (data := os.read(self._end, 1 << 16))
                return bool(data)
        return False

    def pause(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.read(left)

    @property
    def screen(self):
        self._stream.feed(KEYBOARD_REQUEST.sub(b"", self.output[self._fed :]))
        self._fed = len(self.output)
        return "\n".join(line.rstrip() for line in self._emulator.display)

    def until(self, condition, what="that"):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, f"Waited in vain for {what}:\n{self.screen}"
            self.read(0.02)

    def sees(self, *texts):
        self.until(lambda: all(text in self.screen for text in texts), texts)

    def wait(self):
        try:
            self.until(lambda: self.process.poll() is not None, "the program to end")
        finally:
            self.process.kill()
        while self.read(0.05):
            pass
        return self.process.wait()
