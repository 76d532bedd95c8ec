"""A started command, whose output is always being read, so that it never stalls on a full pipe."""

import asyncio

from vibe.core.host import Running
from vibe.core.tools.output import Capture

DRAIN_SECONDS = 0.1


class Command:
    def __init__(self, process: Running) -> None:
        self.process = process
        self.capture = Capture()
        self.exited = False
        self.reader = asyncio.create_task(self._read())

    async def wait(self) -> int:
        """Waits for the command's own exit. A child that it left behind may hold the pipe open for ever."""
        code = await self.process.wait()
        # Twice, so that one stall of the event loop cannot use up the time for reading.
        for _ in range(2):
            if not self.reader.done():
                await asyncio.wait([self.reader], timeout=DRAIN_SECONDS)
        self.exited = True
        return code

    async def stop(self) -> None:
        self.process.kill()
        await asyncio.wait([self.reader], timeout=1)
        self.reader.cancel()

    def abandon(self) -> None:
        self.process.kill()
        self.reader.cancel()

    def take(self, whole_words: bool = False) -> Capture:
        """The output since the last take. `whole_words` leaves an unfinished word, which may be half a secret."""
        taken, self.capture = self.capture, Capture()
        if whole_words:
            kept = taken.tail or taken.head
            end = max(kept.rfind(b"\n"), kept.rfind(b" ")) + 1
            self.capture.add(bytes(kept[end:]))
            taken.total -= len(kept) - end
            del kept[end:]
        return taken

    async def _read(self) -> None:
        while data := await self.process.stdout.read(1 << 18):
            self.capture.add(data)
            # Yielding keeps a flood from starving the event loop; sleeping keeps a stray child from costing a core.
            await asyncio.sleep(0.05 if self.exited else 0)


def with_notes(text: str, notes: list[str]) -> str:
    if not notes:
        return text or "[No output.]"
    return "\n".join([*filter(None, [text.removesuffix("\n")]), *(f"[{note}]" for note in notes)])
