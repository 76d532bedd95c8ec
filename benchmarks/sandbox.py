"""What the sandbox adds to a command, against a bare `bash -c`. Run: python benchmarks/sandbox.py"""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from vibe.core.config.settings import load_settings
from vibe.core.needs import Access
from vibe.core.sandbox.sandbox import Sandbox
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.objects import AgentConfig

COMMAND, ROUNDS, CONVERSATIONS = "seq 1 2; echo ran", 40, 30


async def refuse(need, holder):
    return False


def sandbox_in(home: Path, backend: str) -> Sandbox:
    work = tempfile.mkdtemp(dir=home)
    subprocess.run("git init -q && touch AGENTS.md && echo A=1 > .env", shell=True, cwd=work, check=True)
    (home / ".vibe/config.toml").write_text(f'[sandbox]\nbackend = "{backend}"')
    settings = load_settings(AgentConfig(cwd=work), {"HOME": str(home), "PATH": os.defpath})
    return Sandbox(settings, Workspace(settings), refuse, print)


async def confined(sandbox: Sandbox) -> None:
    process = await sandbox.shell(COMMAND, access=Access(), merge_stderr=True)
    await process.wait()
    assert b"ran" in await process.stdout.read()


async def milliseconds(work) -> float:
    await asyncio.sleep(0.05)
    started = time.perf_counter()
    await work
    return (time.perf_counter() - started) * 1000


async def bare() -> None:
    subprocess.run(["bash", "-c", COMMAND], capture_output=True, check=True)


def megabytes(pid: int) -> float:
    own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1024
    children = (child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split())
    return own + sum(map(megabytes, map(int, children)))


async def measure(home: Path, backend: str) -> None:
    sandboxes = [first := sandbox_in(home, backend)]
    if (await first.tier()).confines:
        rounds = []
        for _ in range(ROUNDS):
            cold = await milliseconds(confined(first))
            first.prepare()
            rounds.append((await milliseconds(confined(first)), cold, await milliseconds(bare())))
        ready, cold, plain = map(statistics.median, zip(*rounds, strict=True))
        print(f"{backend}: prepared {ready:.1f} ms, a ratio of {ready / plain:.1f} to a bare shell's {plain:.1f} ms")
        print(f"{backend}: unprepared {cold:.1f} ms, a ratio of {cold / plain:.1f}")
        before = megabytes(os.getpid())
        for _ in range(CONVERSATIONS):
            sandboxes.append(sandbox := sandbox_in(home, backend))
            await confined(sandbox)
            sandbox.prepare()
        await asyncio.sleep(1)
        print(f"{backend}: {(megabytes(os.getpid()) - before) / CONVERSATIONS:.1f} MB for each further conversation")
    for sandbox in sandboxes:
        await sandbox.close()
        await sandbox.workspace.close()


with tempfile.TemporaryDirectory() as folder:
    Path(folder, ".vibe").mkdir()
    for name in ("bubblewrap", "landlock"):
        asyncio.run(measure(Path(folder), name))
