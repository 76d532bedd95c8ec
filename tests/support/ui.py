"""The terminal UI under Textual's pilot, on a real app server."""

import asyncio
import contextlib

from textual import events

from tests.support.driver import open_session
from vibe.app_server.client import connect
from vibe.app_server.store import Store
from vibe.cli.app import VibeApp
from vibe.cli.chat import Chat
from vibe.cli.screens.menu import READING_TIME
from vibe.core.config.settings import load_settings
from vibe.protocol.content import Text
from vibe.protocol.entries import Message, Outcome
from vibe.protocol.objects import AgentConfig


class Ui:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def lines(self):
        return [strip.text.rstrip() for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen(self):
        return "\n".join(self.lines)

    @property
    def draft(self):
        return self.app.composer.text

    async def press(self, *keys):
        for key in keys:
            self.app.post_message(events.Key(key, " " if key == "space" else None))
        await self.pilot.pause(0.01)

    async def type(self, text):
        await self.press(*("space" if letter == " " else letter for letter in text))

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.pilot.pause(0.01)

    async def send(self, text):
        await self.paste(text)
        await self.press("enter")

    async def until(self, condition, what="that"):
        for _ in range(750):
            if condition():
                return
            await asyncio.sleep(0.02)
        raise AssertionError(f"Waited in vain for {what}:\n{self.screen}")

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts), texts)

    async def loses(self, text):
        await self.until(lambda: text not in self.screen, f"{text!r} to go")

    async def idle(self):
        await self.until(lambda: not self.app.chat.turn and "esc to stop" not in self.screen, "the turn to end")

    async def ask(self, prompt, answer="Done."):
        await self.send(prompt)
        await self.sees(answer)
        await self.idle()

    async def choose(self, label):
        """Reads a decision's options, and answers with the number of one."""
        await self.sees(f". {label}")
        await asyncio.sleep(READING_TIME)
        line = next(line for line in self.lines if f". {label}" in line)
        await self.press(line.partition(f". {label}")[0][-1], "enter")

    def place_of(self, text):
        return next((line.index(text), y) for y, line in enumerate(self.lines) if text in line)

    async def drag(self, start, end):
        await self.pilot.mouse_down(offset=start)
        await self.pilot.hover(offset=end)
        await self.pilot.mouse_up(offset=end)


@contextlib.asynccontextmanager
async def open_ui(environ, *, size=(80, 24), resume=None, **options):
    chat = Chat(AgentConfig(**options))
    async with connect("test", on_event=chat.on_event, answer=chat.answer, environ=environ) as chat.client:
        await chat.open(resume)
        await chat.read_runtime()
        app = VibeApp(chat)
        async with app.run_test(size=size) as pilot:
            yield Ui(app, pilot)


async def save_long_conversation(environ, work, messages):
    """One real turn, then as many more messages as are wanted, written straight to its journal."""
    async with open_session(environ, cwd=str(work)) as driver:
        await driver.say("Begin")
    conversation = Store.of(load_settings(AgentConfig(cwd=str(work)), environ)).open(driver.id)
    for number in range(messages // 2):
        answer = f"Answer {number} has **bold** text and `code`.\n\n- a point\n\n```python\nprint({number})\n```"
        conversation.add(Message("user", [Text(f"Question {number}?")], "turn_start"))
        conversation.add(Message("assistant", [Text(answer)], outcome=Outcome("committed")))
    conversation.journal.close()
    return driver.id
