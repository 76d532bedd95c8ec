"""Plan with a read-only profile, then carry the plan out under a cost limit. Usage: review_then_fix.py TASK"""

import asyncio
import sys

from vibe.api import AgentConfig, Effect, chat


async def main():
    async with chat(AgentConfig(agent="plan")) as planning:
        print((await planning.run(f"Plan this, briefly: {sys.argv[1]}")).text)
    async with chat(AgentConfig(agent="contained", max_price=1.0), resume=planning.id) as working:
        result = await working.run("Carry out the plan.")
    for entry in result.entries:
        if isinstance(entry, Effect):
            print(f"{entry.state.status}: {entry.detail.display.summary}")
    print(result.text)


asyncio.run(main())
