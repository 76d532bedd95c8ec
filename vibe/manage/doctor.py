"""`vibe doctor`: which sandbox is in use, what it protects, and how to get a stronger one."""

import argparse

from vibe.app_server.client import connect
from vibe.protocol.methods.sandbox import READ_SANDBOX, ReadParams
from vibe.protocol.objects import AgentConfig
from vibe.protocol.terminal import inert


async def run(argv: list[str]) -> int:
    description = "Test the sandbox and show what it protects. The exit status is 1 if none works."
    argparse.ArgumentParser("vibe doctor", description=description).parse_args(argv)
    async with connect("vibe doctor") as client:
        found = await client.call(READ_SANDBOX, ReadParams(AgentConfig()))
    sections = {
        "Not in use": [f"{name}: {failure}" for name, failure in found.failures.items()],
        "Protected": found.protects,
        "Not protected": found.lacks,
        "For a stronger sandbox": found.remedies,
    }
    print(f"Sandbox: {found.backend}. {found.summary}.")
    for title, lines in sections.items():
        if lines:
            print(inert("\n- ".join([f"\n{title}", *lines])))
    return 0 if found.confines else 1
