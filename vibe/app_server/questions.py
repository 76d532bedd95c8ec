"""Requests whose answers come later, by `callback/respond`. One that goes unanswered counts as no."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from vibe.protocol.callbacks import Approval, ApprovalRequest, CallbackDetail, CallbackOutput, CallbackState, UserInput
from vibe.protocol.entries import Callback
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.callback import CALL, CallbackResult, CallParams
from vibe.protocol.wire import new_id

if TYPE_CHECKING:
    from vibe.app_server.session import Session

ACKNOWLEDGE_SECONDS = 30


class Questions:
    def __init__(self, session: Session) -> None:
        self._session = session
        # As they were asked: a person approves the exact command, while the history holds the redacted one.
        self.open: dict[str, Callback] = {}
        self._answers: dict[str, asyncio.Future[CallbackResult]] = {}

    def can_ask(self, kind: str) -> bool:
        session = self._session
        return kind in session.server.capabilities.callback_kinds and not session.settings.options.headless

    async def ask(self, detail: CallbackDetail, entry_id: str | None) -> CallbackOutput | None:
        session, callback_id = self._session, new_id("callback")
        kind, title = ("approval", "Approval") if isinstance(detail, ApprovalRequest) else ("user_input", "Question")
        callback = Callback(callback_id, title, detail, CallbackState("open"), id=callback_id)
        callback.related_entry_id, callback.generation_status = entry_id, "in_progress"
        recorded = session.conversation.add(callback)
        self.open[callback_id], state = callback, CallbackState("cancelled")
        try:
            output = await self._put(callback) if self.can_ask(kind) else None
            state = CallbackState("answered" if output else "expired", output)
        finally:
            del self.open[callback_id]
            if recorded in session.conversation.unfinished():  # A rewind may have taken it away.
                session.conversation.update(replace(recorded, state=state, generation_status="completed"))
            session.publish()
        if isinstance(output, Approval) and output.decision.type == "cancel_turn":
            session.turns.interrupt()
        return output

    @contextlib.contextmanager
    def expecting(self, callback_id: str) -> Iterator[asyncio.Future[CallbackResult]]:
        self._answers[callback_id] = asyncio.get_running_loop().create_future()
        try:
            yield self._answers[callback_id]
        finally:
            del self._answers[callback_id]

    def respond(self, result: CallbackResult) -> None:
        answer = self._answers.get(result.callback_id)
        if answer is None or answer.done():
            raise VibeError("callback_closed", f"No question {result.callback_id!r} is open")
        if result.callback_id in self.open and not result.error:
            result.output = _checked(self.open[result.callback_id].detail, result.output)
        answer.set_result(result)

    def dismiss(self) -> None:
        """Close the questions that outlive a turn, such as a dev server's for a host."""
        for callback_id, answer in self._answers.items():
            if callback_id in self.open and not answer.done():
                answer.set_result(CallbackResult(callback_id))

    async def _put(self, callback: Callback) -> CallbackOutput | None:
        self._session.publish()
        with self.expecting(callback.id) as answer:
            delivery = self._session.server.spawn(self._deliver(callback, answer))
            try:
                result = await answer
            finally:
                delivery.cancel()
        output: CallbackOutput | None = None if result.error else result.output
        return output

    async def _deliver(self, callback: Callback, answer: asyncio.Future[CallbackResult]) -> None:
        accepted = False
        with contextlib.suppress(VibeError, TimeoutError):
            async with asyncio.timeout(ACKNOWLEDGE_SECONDS):
                accepted = (await self._session.server.call(CALL, CallParams(callback))).accepted
        if not accepted and not answer.done():
            answer.set_result(CallbackResult(callback.id))


def _checked(detail: CallbackDetail, given: object) -> CallbackOutput:
    try:
        if not isinstance(detail, ApprovalRequest):
            return msgspec.convert(given, UserInput)
        approval = msgspec.convert(given, Approval)
    except msgspec.ValidationError as error:
        raise VibeError("invalid_params", f"That does not answer this question: {error}") from None
    if approval.approved and approval.decision.type not in detail.choices:
        # A yes that cannot be kept is still a yes for this once.
        approval.decision.type = "approve"
    return approval
