"""One open conversation: a prompt's request lasts until the agent is idle again."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any

from acp.schema import StopReason

from vibe.acp.updates import Updates
from vibe.app_server.client import Client
from vibe.protocol.content import Block
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import Method, R, session, turn
from vibe.protocol.objects import AgentConfig, State, Turn

STOP_REASONS: dict[str | None, StopReason] = {
    None: "end_turn",
    "length": "max_tokens",
    "refusal": "refusal",
    "limit": "max_turn_requests",
}


class Chat:
    def __init__(self, client: Client, config: AgentConfig, updates: Updates) -> None:
        self.client, self.config, self.updates, self.id = client, config, updates, updates.session_id
        self.trust_settled = False

    async def call(self, method: Method[Any, R], *arguments: Any, **keywords: Any) -> R:
        return await self.client.call(method, method.params(self.id, *arguments, **keywords))

    async def state(self) -> State:
        return (await self.call(session.READ, session.Page(limit=1))).state

    async def running(self) -> Turn | None:
        return next((one for one in (await self.state()).turns[-1:] if one.status == "in_progress"), None)

    async def say(self, message: list[Block]) -> StopReason:
        """A turn may be running that no prompt began, as after a job's end. The message then joins it."""
        while True:
            try:
                if running := await self.running():
                    await self.call(turn.STEER, running.id, message)
                else:
                    await self.call(turn.START_TURN, message)
                break
            except VibeError as error:
                if error.name not in ("conflict", "stale_turn"):
                    raise
        return await self.finish()

    async def finish(self) -> StopReason:
        while True:
            ended = self.updates.turn_ended
            last = (await self.state()).turns[-1]
            if last.status != "in_progress":
                break
            await ended.wait()
        if last.error:
            raise VibeError.named(last.error.code, last.error.message)
        if last.status == "interrupted":
            return "cancelled"
        return "max_tokens" if last.limit == "token_limit" else STOP_REASONS[last.stop_reason]

    async def cancellable(self, work: Coroutine[Any, Any, StopReason]) -> StopReason:
        """However the work ends, its updates reach the editor before the answer does."""
        self.updates.prompts.add(task := asyncio.create_task(work))
        try:
            await asyncio.wait([task])
        finally:
            self.updates.prompts.discard(task)
            if task.cancel() or task.cancelled():
                await self._interrupt()
            await self.updates.flush()
        return "cancelled" if task.cancelled() else task.result()

    async def cancel(self) -> None:
        if not [task for task in self.updates.prompts if task.cancel()]:
            await self._interrupt()

    async def _interrupt(self) -> None:
        with contextlib.suppress(VibeError):  # It ended by itself.
            if running := await self.running():
                await self.call(turn.INTERRUPT, running.id)
