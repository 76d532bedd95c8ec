"""One piece of work at a time in a session, and the prompts that wait for it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace

from vibe.app_server.store import write_summary
from vibe.app_server.work import answer
from vibe.core.agent import Halted
from vibe.core.journal import TurnChanged
from vibe.core.limits import LimitReached
from vibe.protocol.content import Block
from vibe.protocol.effects import Failure
from vibe.protocol.entries import Message
from vibe.protocol.errors import VibeError
from vibe.protocol.events import QueueUpdated, TurnCompleted, TurnStarted
from vibe.protocol.objects import QueueItem, Turn, TurnQueue
from vibe.protocol.wire import new_id, now_ms

if TYPE_CHECKING:
    from vibe.app_server.session import Session

Work = Callable[[], Coroutine[Any, Any, Literal["stop", "length", "refusal"] | None]]


class Turns:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.queue = TurnQueue()
        self.by_idempotency_key: dict[str, str] = {}
        self._wakeful: Message | None = None
        self._task: asyncio.Task[Any] | None = None

    @property
    def active(self) -> Turn | None:
        return self._session.conversation.turn

    def require_idle(self) -> None:
        if self._session.closing:
            raise VibeError("not_found", "The conversation is closing")
        if self.active:
            raise VibeError("conflict", "A turn is running. Wait for it, or interrupt it.")

    def prompt(self, content: list[Block], entry_id: str | None = None, queue_item_id: str | None = None) -> Turn:
        """With no content, the model goes on from where it was."""
        if not entry_id or any(turn.input_entry_id == entry_id for turn in self._session.conversation.turns.values()):
            entry_id = new_id("entry")
        message = Message("user", content, "turn_start", id=entry_id) if content else None
        turn = self.start(lambda: answer(self._session.agent, message), message.id if message else None, queue_item_id)
        if self.queue.paused:
            self._set_queue(self.queue.items)
        return turn

    def start(self, work: Work, input_entry_id: str | None = None, queue_item_id: str | None = None) -> Turn:
        self.require_idle()
        session, conversation = self._session, self._session.conversation
        turn = Turn(new_id("turn"), session.id, "in_progress", now_ms(), input_entry_id, queue_item_id=queue_item_id)
        conversation.record(TurnChanged(turn))
        conversation.turn = turn
        self._task = asyncio.create_task(self._run(turn, work))
        # A callback, as a task that is cancelled before its first step never reaches a `finally`.
        self._task.add_done_callback(lambda task: session.server.faults.run(self._finish, task))
        return turn

    def enqueue(self, content: list[Block]) -> QueueItem:
        item = QueueItem(new_id("queued"), content)
        if not self.active:
            self.prompt(content, queue_item_id=item.id)
        elif len(self.queue.items) < self.queue.max_items:
            self._set_queue([*self.queue.items, item])
        else:
            raise VibeError("conflict", f"{self.queue.max_items} prompts are waiting already")
        return item

    def dequeue(self, item_id: str) -> QueueItem:
        item = next((item for item in self.queue.items if item.id == item_id), None)
        if item is None:
            raise VibeError("not_found", "That prompt is not in the queue")
        self._set_queue([other for other in self.queue.items if other is not item], self.queue.paused)
        return item

    def wake(self, news: str) -> None:
        self._session.agent.tell(news)
        if self._session.settings.options.headless:
            return
        self._wakeful = self._session.agent.inbox[-1]
        if not self.active:
            with contextlib.suppress(VibeError):
                self.prompt([])

    def interrupt(self) -> None:
        if self._task:
            self._task.cancel()
        self._session.agent.builtins.stop_jobs()
        self._session.questions.dismiss()

    async def finished(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    def start_next(self) -> None:
        if self.queue.items:
            item = self.queue.items[0]
            self.prompt(item.content, queue_item_id=item.id)
            self.dequeue(item.id)
        elif any(message.source == "turn_steer" or message is self._wakeful for message in self._session.agent.inbox):
            self.prompt([])

    async def _run(self, turn: Turn, work: Work) -> str | None:
        session = self._session
        session.feed.emit(TurnStarted(turn))
        session.publish()
        session.budget.start_turn(session.settings)
        # With a person there, the loop asks at the next step instead.
        deadline = asyncio.timeout(None if session.questions.can_ask("approval") else session.budget.seconds_left())
        try:
            async with deadline:
                return await work()
        except TimeoutError:
            if deadline.expired():
                raise LimitReached("deadline") from None
            raise
        except Halted as halt:
            session.agent.warn(f"A hook ended the turn. {halt}", "hook_halted")
            return None

    def _finish(self, task: asyncio.Task[Any]) -> None:
        session, conversation = self._session, self._session.conversation
        assert conversation.turn
        turn = self._ended(conversation.turn, task)
        try:
            self._put_away(turn)
        except Exception as error:  # Clients wait for the event below, whatever went wrong.
            turn = self._failed(turn, error)
            self._leave(turn)
        session.feed.emit(TurnCompleted(turn))
        if self._goes_on(turn):
            with contextlib.suppress(VibeError):
                return self.start_next()
        return self._set_queue(self.queue.items, paused=True) if self.queue.items else None

    def _put_away(self, turn: Turn) -> None:
        session, conversation = self._session, self._session.conversation
        conversation.settle_unfinished(still_open=session.questions.open)
        with contextlib.suppress(VibeError):
            if not self._goes_on(turn):  # Steering that the model did not get to is kept all the same.
                session.agent.deliver()
            conversation.record(TurnChanged(turn))
        self._leave(turn)
        session.publish()
        write_summary(conversation)

    def _leave(self, turn: Turn) -> None:
        conversation = self._session.conversation
        conversation.turns[turn.id], conversation.turn, self._task = turn, None, None

    def _goes_on(self, turn: Turn) -> bool:
        return turn.status == "completed" and not turn.limit and not self._session.closing

    def _ended(self, turn: Turn, task: asyncio.Task[Any]) -> Turn:
        turn = replace(turn, status="completed", completed_at=now_ms())
        if task.cancelled():
            return replace(turn, status="interrupted")
        error = task.exception()
        if isinstance(error, LimitReached):
            return replace(turn, stop_reason="limit", limit=error.limit)
        if isinstance(error, Exception):
            return self._failed(turn, error)
        return replace(turn, stop_reason=None if task.result() == "stop" else task.result())

    def _failed(self, turn: Turn, error: Exception) -> Turn:
        failure = VibeError.of(error)
        self._session.log_failure(error)
        return replace(turn, status="failed", error=Failure(self._session.redactor.text(failure.message), failure.name))

    def _set_queue(self, items: list[QueueItem], paused: bool = False) -> None:
        self.queue = TurnQueue(items, paused)
        self._session.feed.emit(QueueUpdated(self.queue))
