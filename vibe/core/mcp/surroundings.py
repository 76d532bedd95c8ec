"""What a session lends to its servers."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from msgspec import Struct, field

from vibe.core.host import Host
from vibe.core.needs import Connects
from vibe.protocol.callbacks import Answers, Questions

T = TypeVar("T")
_TICK_SECONDS = 0.1


async def _nobody_answers(questions: Questions) -> Answers:
    return Answers(cancelled=True)


class Surroundings(Struct):
    host: Host
    # Also takes the name under which the answer is kept.
    may_connect: Callable[[Connects, str], Awaitable[bool]]
    warn: Callable[[str], None]
    ask: Callable[[Questions], Awaitable[Answers]] = _nobody_answers
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    session_id: str | None = None
    tools_changed: Callable[[], None] = lambda: None

    async def within(self, seconds: float, work: Coroutine[Any, Any, T]) -> T:
        """A time limit whose clock stands still while the person is being asked something."""
        task, left = asyncio.create_task(work), seconds
        try:
            while left > 0 and not task.done():
                await asyncio.wait([task], timeout=_TICK_SECONDS)
                left -= 0 if self.asking.locked() else _TICK_SECONDS
            if not task.done():
                raise TimeoutError(f"it gave no answer in {seconds:g} seconds")
            return task.result()
        finally:
            task.cancel()
