"""A conversation through the public client, with a person whose answers are scripted."""

import asyncio
import contextlib
from collections import deque

from vibe.app_server.client import connect
from vibe.protocol.callbacks import Approval, Decision
from vibe.protocol.content import Text
from vibe.protocol.entries import Effect
from vibe.protocol.events import TurnCompleted, Warned
from vibe.protocol.methods.turn import INTERRUPT, START_TURN
from vibe.protocol.objects import AgentConfig


class Driver:
    """`questions` holds the detail of each question that was asked. One with no scripted answer is denied."""

    def __init__(self):
        self.events, self.questions, self.entries = [], [], {}
        self._answers = deque()

    def will_answer(self, *answers):
        """Each is a choice such as "approve", a whole output, or an async function of the callback."""
        self._answers.extend(answers)

    async def call(self, method, *arguments, **keywords):
        """Call a method whose parameters begin with this session's id."""
        return await self.client.call(method, method.params(self.id, *arguments, **keywords))

    async def begin(self, message):
        self.turn = (await self.call(START_TURN, [Text(message)] if isinstance(message, str) else message)).turn

    async def finish(self):
        def ended():
            turns = (event.turn for event in reversed(self.events) if isinstance(event, TurnCompleted))
            return next((turn for turn in turns if turn.id == self.turn.id), None)

        return await self.until(ended)

    async def say(self, message="go", status="completed"):
        """Run a whole turn, and check how it ended unless `status` is None."""
        await self.begin(message)
        turn = await self.finish()
        assert status in (None, turn.status), turn
        return turn

    async def interrupt(self):
        await self.call(INTERRUPT, self.turn.id)
        return await self.finish()

    async def until(self, condition, seconds=90):
        async with asyncio.timeout(seconds):
            while not (value := condition()):
                await asyncio.sleep(0.003)
        return value

    def of(self, kind):
        return [entry for entry in self.entries.values() if isinstance(entry, kind)]

    @property
    def effects(self):
        return self.of(Effect)

    @property
    def warnings(self):
        return [event.warning for event in self.events if isinstance(event, Warned)]

    def on_entry(self, entry):
        self.entries[entry.id] = entry

    async def answer(self, callback):
        self.questions.append(callback.detail)
        answer = self._answers.popleft() if self._answers else "deny"
        answer = await answer(callback) if callable(answer) else answer
        return Approval(Decision(answer)) if isinstance(answer, str) else answer


@contextlib.asynccontextmanager
async def open_session(environ, resume=None, **options):
    driver, config = Driver(), AgentConfig(**options)
    handlers = {"on_event": driver.events.append, "on_entry": driver.on_entry, "answer": driver.answer}
    async with connect("test", environ=environ, **handlers) as driver.client:
        driver.opened = await driver.client.open(config, resume)
        driver.id = driver.opened.state.session.id
        yield driver
