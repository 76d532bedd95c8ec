"""Earlier prompts, one JSON string a line, shared by every window."""

import contextlib
import os

import msgspec

from vibe.cli.chat import Chat
from vibe.protocol.terminal import inert

KEPT = 500
LONGEST = 20_000


class History:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._path = ""
        self._entries: list[str] = []
        self._back = 0
        self._draft = ""

    async def _load(self) -> None:
        if self._path:
            return
        from vibe.protocol.methods.config import READ_CONFIG, ConfigParams

        home = (await self._chat.client.call(READ_CONFIG, ConfigParams(session_id=self._chat.id))).home
        self._path = os.path.join(home, "vibehistory")
        with contextlib.suppress(OSError), open(self._path, encoding="utf-8-sig", errors="replace") as file:
            lines = [line.rstrip("\n") for line in file if line.strip()]
            self._entries = [inert(_decoded(line)) for line in lines[-KEPT:]]
            if len(lines) > 2 * KEPT:
                self._write(self._entries, os.O_TRUNC)

    def _write(self, entries: list[str], mode: int) -> None:
        with (
            contextlib.suppress(OSError),
            open(os.open(self._path, os.O_WRONLY | os.O_CREAT | mode, 0o600), "wb") as file,
        ):
            file.write(msgspec.json.Encoder().encode_lines(entries))

    async def add(self, text: str) -> None:
        self._back = 0
        await self._load()
        if self._entries[-1:] != [text] and len(text) <= LONGEST:
            self._entries.append(text)
            self._write([text], os.O_APPEND)

    async def step(self, back: int, current: str) -> str | None:
        """The next older or newer prompt. Past the newest comes the draft that was left."""
        await self._load()
        if not 0 <= self._back + back <= len(self._entries):
            return None
        if not self._back:
            self._draft = current
        self._back += back
        return self._entries[-self._back] if self._back else self._draft


def _decoded(line: str) -> str:
    try:
        return msgspec.json.decode(line, type=str)
    except msgspec.DecodeError:
        return line
