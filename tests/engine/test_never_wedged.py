"""Whatever happens to a conversation, and in whatever order, every API accepts its next request.

WEDGE_CASES sets how many seeded cases run.
"""

import asyncio
import contextlib
import os
import random
import shutil
from pathlib import Path

import pytest

from tests.support.driver import open_session
from tests.support.model import DIALECTS, Answer, Call, HttpError, ScriptedModel
from vibe.protocol.content import Text
from vibe.protocol.entries import Message
from vibe.protocol.errors import VibeError
from vibe.protocol.events import TurnCompleted
from vibe.protocol.methods import session as api
from vibe.protocol.methods.turn import INTERRUPT, STEER

CASES = int(os.environ.get("WEDGE_CASES", 40))


def some_reply(chance):
    def some_call():
        twin = chance.choice(["", "same", "toolu_0123456789ab" + chance.choice("xy"), "a b!"])
        name, arguments = chance.choice(
            [
                ("read_file", '{"path": "big.txt"}'),
                ("read_file", '{"path": "absent"}'),
                ("write_file", '{"path": "new.txt", "content": "x"}'),
                ("write_file", '{"path": "new.txt", "content": "cut o'),
                ("todo", ""),
                ("task", '{"task": "look"}'),
                ("no.such tool", "[]"),
            ]
        )
        return Call(name, arguments, id=twin)

    if chance.random() < 0.05:
        return HttpError(400, "not this time")
    calls = [some_call() for _ in range(chance.choice([0, 0, 0, 1, 1, 3]))]
    return Answer(
        chance.choice(["", "Some words."]) if calls else "An answer.",
        calls=calls,
        reasoning=chance.choice(["", "Some thought."]),
        finish="length" if chance.random() < 0.08 else "stop",
    )


class Case:
    def __init__(self, seed, environ, work):
        self.chance, self.environ, self.work = random.Random(seed), environ, work
        self.stack = contextlib.AsyncExitStack()

    async def open(self, resume=None):
        options = {"cwd": str(self.work), "agent": "ask", "model": self.chance.choice(DIALECTS)}
        self.talk = await self.stack.enter_async_context(open_session(self.environ, resume, **options))
        self.talk.will_answer(*self.chance.choices(["approve", "deny", "deny", "cancel_turn"], k=30))

    async def turn(self):
        talk = self.talk
        await talk.begin("Do something.")
        for disturb in self.chance.choices([self.interrupt, self.steer, self.switch], k=self.chance.randrange(3)):
            wanted = len(talk.events) + self.chance.randrange(15)
            while len(talk.events) < wanted and not self.is_over():
                await asyncio.sleep(0.0005)
            with contextlib.suppress(VibeError):  # The turn may be over.
                await disturb()
        turn = await talk.finish()
        assert not turn.error or "not this time" in turn.error.message, turn
        await self.settle()

    def is_over(self):
        return any(
            isinstance(event, TurnCompleted) and event.turn.id == self.talk.turn.id for event in self.talk.events
        )

    async def settle(self):
        while turn_id := (await self.talk.call(api.READ, api.Page(limit=1))).state.session.status.active_turn_id:
            with contextlib.suppress(VibeError):
                await self.talk.call(INTERRUPT, turn_id)

    async def interrupt(self):
        await self.talk.call(INTERRUPT, self.talk.turn.id)

    async def steer(self):
        await self.talk.call(STEER, self.talk.turn.id, [Text("Also this.")])

    async def switch(self):
        await self.talk.call(api.SET_MODEL, self.chance.choice(DIALECTS), self.chance.choice(["off", "high"]))

    async def compact(self):
        with contextlib.suppress(VibeError):  # The summary's request may meet the scripted refusal.
            await self.talk.call(api.COMPACT)

    async def rewind(self):
        history = await self.talk.client.whole_history(self.talk.id)
        if said := [entry for entry in history if isinstance(entry, Message) and entry.role == "user"]:
            await self.talk.call(api.REWIND, self.chance.choice(said).id, inplace=True)

    async def crash(self):
        """A kill leaves some beginning of the journal, as it is only ever appended to."""
        await self.stack.aclose()
        journal = Path(self.talk.opened.session_log.path) / "journal.jsonl"
        os.truncate(journal, self.chance.randrange(journal.stat().st_size + 1))
        await self.open(self.talk.id)


@pytest.mark.timeout(60 + CASES)
async def test_no_history_is_refused(environ, home, work):
    (work / "big.txt").write_text("a line of some words\n" * 400)
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(ScriptedModel(dialect, window=7000)) for dialect in DIALECTS]
        tables = [server.config(server.dialect, active=False, max_context_length=7000) for server in servers]
        (home / "config.toml").write_text("\n".join(['active_model = "openai"', *tables]))
        for seed in range(CASES):
            case, replies = Case(seed, environ, work), random.Random(-seed)
            for server in servers:
                server.default = lambda request, replies=replies: some_reply(replies)
            async with case.stack:
                await case.open()
                await case.turn()
                for act in case.chance.choices([case.turn, case.crash, case.compact, case.switch, case.rewind], k=3):
                    await act()
                for server in servers:
                    server.default = "Fine."
                await case.talk.say("Fine?")
            assert [server.refusals for server in servers] == [[]] * len(servers), f"seed {seed}"
            for server in servers:
                server.requests.clear()
            shutil.rmtree(home / "logs" / "session")
