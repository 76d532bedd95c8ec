"""A failure in a callback of the event loop, which would otherwise be printed and leave its reader waiting."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from vibe.protocol.errors import VibeError

T = TypeVar("T")


class Faults:
    """A failure in `run` interrupts the task that is inside `with faults:`, and is raised as it leaves."""

    def __init__(self) -> None:
        self._task: asyncio.Task[object] | None = None
        self._first: Exception | None = None

    def __enter__(self) -> None:
        self._task = asyncio.current_task()

    def __exit__(self, *_: object) -> None:
        task, self._task = self._task, None
        if task and self._first:
            task.uncancel()
            raise VibeError.of(self._first) from self._first

    def run(self, callback: Callable[[T], None], argument: T) -> None:
        try:
            callback(argument)
        except Exception as error:
            if self._first:  # What fails while the task winds down follows from that.
                return
            if self._task is None or self._task.done():
                raise
            self._first = error
            self._task.cancel()
