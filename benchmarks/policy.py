"""The CPU time of a ruling, beside that of starting a shell. Run it in a git checkout: python benchmarks/policy.py"""

import asyncio
import os
import resource
import subprocess
import tempfile
import time

from vibe.core.config.settings import load_settings
from vibe.core.needs import Runs
from vibe.core.policy.policy import Policy
from vibe.core.sandbox.sandbox import Sandbox
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.objects import AgentConfig

ROUNDS = 300
COMMANDS = [
    "echo done",
    "cd vibe && git log --oneline | head -3",
    "grep -rn TODO vibe tests --include='*.py' | wc -l",
    "python -m pytest tests -q 2>&1 | tail -20",
    "git add -A && git commit -m \"$(cat <<'EOF'\nSubject\n\nBody.\nEOF\n)\"",
]


def shell_start_ms():
    def spent():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = spent()
    for _ in range(50):
        subprocess.run(["bash", "-c", ":"], check=True)
    return (spent() - start) / 50 * 1000


async def main(home):
    async def never(need):
        return False

    baseline = shell_start_ms()
    settings = load_settings(AgentConfig(), {"HOME": home, "PATH": os.environ["PATH"]})
    workspace = Workspace(settings)
    sandbox = Sandbox(settings, workspace, never, print)
    policy = Policy(settings, workspace, sandbox)
    start = time.thread_time()
    policy.warm()
    print(f"Loading the grammar and the rules: {(time.thread_time() - start) * 1000:.1f} ms")
    print(f"{(await sandbox.tier()).summary}. Starting bash: {baseline:.2f} ms")
    for command in COMMANDS:
        await policy.rule("bash", [Runs(command)])
        start = time.process_time()
        for _ in range(ROUNDS):
            ruling = await policy.rule("bash", [Runs(command)])
        took = (time.process_time() - start) / ROUNDS * 1000
        print(f"{took:.3f} ms  {took / baseline:.2f}x  {ruling.verdict}  {command.splitlines()[0]}")
    await sandbox.close()
    await workspace.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(folder))
