"""Prompts that repeat while the app is open."""

import asyncio
import re

from vibe.cli.app import VibeApp
from vibe.cli.text.lines import Span, facts, indented
from vibe.protocol.content import Text
from vibe.protocol.errors import VibeError

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
USAGE = "Usage: /loop INTERVAL PROMPT (such as 30s, 5m, 2h or 1d), /loop list, or /loop cancel ID or all"


async def loop(app: VibeApp, how: str) -> None:
    if started := re.fullmatch(r"([1-9]\d{0,5})([smhd])\s+(.+)", how, re.DOTALL):
        amount, unit, prompt = started.groups()
        number = max(app.loops, default=0) + 1
        worker = app.start(_repeat(app, int(amount) * UNITS[unit], prompt))
        app.loops[number] = (f"every {amount}{unit}: {prompt}", worker)
        app.say(f"Loop {number} runs every {amount}{unit}, until /loop cancel {number} or Esc during a turn.")
    elif how in ("", "list") and app.loops:
        app.show(indented(facts((str(number), text) for number, (text, _) in app.loops.items()), Span("  ")))
    elif how in ("", "list"):
        app.say(f"No loop is running. {USAGE}")
    elif how == "cancel all":
        end_loops(app)
        app.say("Cancelled every loop")
    elif (cancelled := re.fullmatch(r"cancel\s+(\d{1,9})", how)) and int(cancelled[1]) in app.loops:
        app.loops.pop(int(cancelled[1]))[1].cancel()
        app.say(f"Cancelled loop {cancelled[1]}")
    else:
        raise VibeError("invalid_params", USAGE)


def end_loops(app: VibeApp) -> None:
    while app.loops:
        app.loops.popitem()[1][1].cancel()


async def _repeat(app: VibeApp, seconds: int, prompt: str) -> None:
    while True:
        await asyncio.sleep(seconds)
        # A late run waits for the agent, so that runs never pile up in the queue.
        while app.chat.turn or app.chat.queue.items:
            await asyncio.sleep(1)
        await app.chat.send([Text(prompt)])
