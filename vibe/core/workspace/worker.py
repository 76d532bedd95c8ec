"""Disk work that is kept off the event loop."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from vibe.protocol.errors import VibeError

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

T = TypeVar("T")


class Worker:
    """One thread, started on first use, that runs jobs in order. What only its jobs touch needs no lock."""

    def __init__(self) -> None:
        self._pool: ThreadPoolExecutor | None = None
        self._unfinished: set[Future[Any]] = set()
        self._closed = False

    @property
    def idle(self) -> bool:
        return not self._unfinished

    async def run(self, job: Callable[[], T]) -> T:
        self.check()
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(1)
        self._unfinished.add(future := self._pool.submit(job))
        future.add_done_callback(self._unfinished.discard)
        return await asyncio.wrap_future(future)

    def check(self) -> None:
        """Long jobs call this often, so that closing never waits for them."""
        if self._closed:
            raise VibeError("conflict", "The conversation is closed.")

    def close(self, last_job: Callable[[], object]) -> None:
        if self._pool and not self._closed:
            self._pool.submit(last_job)
            self._pool.shutdown(wait=False)
        self._closed = True
