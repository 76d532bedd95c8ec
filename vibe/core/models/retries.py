"""When to try a failed request again, and when to give up."""

import asyncio
import os
import time

from vibe.core.models.errors import ModelError, Temporary
from vibe.core.models.stream import Listener
from vibe.protocol.objects import Usage

FIRST_DELAY = 0.5
LONGEST_DELAY = 30.0
# Waiting rarely cures these, so the user hears of them soon.
MAX_FAILURES = {"unreachable": 2, "malformed": 2, "stalled": 3, "dropped": 5}

# A rate limit belongs to an account, so all sessions of this process wait it out together.
_pauses: dict[object, tuple[float, str]] = {}


class Retries:
    """The attempts at one reply, and the tokens `spent` on them. The waits may add up to `budget` seconds."""

    def __init__(self, account: object, budget: float, listener: Listener) -> None:
        self._account, self._budget, self._listener = account, budget, listener
        self._categories: list[str] = []
        self._waited = 0.0
        self.spent = Usage()

    def count(self, category: str) -> int:
        return self._categories.count(category)

    async def wait_for_turn(self) -> None:
        while pause := _pauses.get(self._account):
            until, detail = pause
            if (remaining := until - time.monotonic()) < 0.01:
                del _pauses[self._account]
            else:
                await self._sleep("rate_limit", detail, remaining + _jitter(min(remaining, 4)))

    async def back_off(self, failure: Temporary) -> None:
        """Wait before the next attempt, or raise if there is to be none."""
        growing = min(FIRST_DELAY * 2 ** len(self._categories), LONGEST_DELAY)
        # A server that keeps asking for no wait at all must not be hammered.
        delay = growing + _jitter(growing) if failure.wait is None else max(failure.wait, growing / 16)
        self._categories.append(failure.category)
        if failure.wait and failure.wait > self._budget:
            from vibe.core.models.diagnosis import followed_by, reset_time

            raise ModelError(followed_by(failure.message, f"It can be tried again {reset_time(failure.wait)}."))
        if self._waited + delay > self._budget or self.count(failure.category) > MAX_FAILURES.get(failure.category, 20):
            tries = len(self._categories)
            raise ModelError(failure.message + (f" (tried {tries} times)" if tries > 1 else ""))
        if failure.category == "rate_limit":
            _pauses[self._account] = max(
                _pauses.get(self._account, (0, "")), (time.monotonic() + delay, failure.message)
            )
        self._waited += delay
        await self._sleep(failure.category, failure.message, delay)

    def at_once(self, category: str, detail: str) -> None:
        self._categories.append(category)
        self._listener.retrying(category, detail, len(self._categories), 0)

    async def _sleep(self, category: str, detail: str, delay: float) -> None:
        self._listener.retrying(category, detail, max(len(self._categories), 1), delay)
        await asyncio.sleep(delay)


def _jitter(delay: float) -> float:
    """Up to a quarter more, so that sessions which failed together do not return together."""
    return delay * os.urandom(1)[0] / 1024
