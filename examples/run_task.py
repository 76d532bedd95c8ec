"""Run a task, stream its answer, approve what it asks for, and lend it a tool. Usage: run_task.py PROMPT"""

import asyncio
import sys

from vibe.api import chat


def ticket(number: int) -> str:
    """Read a ticket from the team's tracker."""
    return f"Ticket {number}: greet.py should print hello."


async def main():
    async with chat(tools=[ticket], approve=lambda question: input(f"{question.reason} [y/N] ") == "y") as talk:
        async for update in talk.stream(sys.argv[1]):
            print(update.text, end="", flush=True)
        print(f"\nThat cost ${talk.result.session.cost:.4f}.")


asyncio.run(main())
