"""What 100,000 files cost a run, against 100: `python -m benchmarks.large_repository [FILES]`."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from tests.support.model import ScriptedModel, bash
from vibe.core.config.settings import load_settings
from vibe.core.undo.recorder import Undo
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.objects import AgentConfig

STEPS, RUNS, THINK_S = 40, 7, 0.05
WORDS = "client model parser render server session stream widget worker writer".split()  # noqa: SIM905


def name_of(number):
    return f"{WORDS[number // 10_000 % 10]}/part{number // 20}/{WORDS[number % 10]}_{number}.py"


def make_repository(folder, files):
    for number in range(files):
        (path := folder / name_of(number)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 40)
    commit = "git -c user.name=x -c user.email=x@example.invalid -c gc.auto=0 commit -qm start"
    script = f"git init -q; git -c core.bigFileThreshold=1 add -A; {commit}; sleep 1; git status -s"
    subprocess.run(script, shell=True, cwd=folder, check=True)


def run(folder, home, steps):
    """Milliseconds to the first request, to the exit, and from each answer to the next request."""
    with ScriptedModel(think=THINK_S if steps else 0) as model:
        (home / ".vibe").mkdir(parents=True, exist_ok=True)
        (home / ".vibe/config.toml").write_text(model.config())
        model.play(*(bash(f"echo {number} >> {name_of(number)}") for number in range(steps)), "Done.")
        environ, start = {"HOME": str(home), "PATH": os.defpath}, time.perf_counter()
        argv = [Path(sys.executable).with_name("vibe"), "-p", "go"]
        subprocess.run(argv, cwd=folder, env=environ, check=True, stdin=subprocess.DEVNULL, capture_output=True)
        ended, requests = time.perf_counter(), model.requests
    gaps = [(later.arrived - earlier.answered) * 1000 for earlier, later in pairwise(requests)]
    return (requests[0].arrived - start) * 1000, (ended - start) * 1000, gaps


async def in_process(folder, home):
    settings = load_settings(AgentConfig(cwd=str(folder)), {"HOME": str(home), "PATH": os.defpath})
    workspace = Workspace(settings)
    undo, figures = Undo(settings, workspace, "benchmark", print), {}
    for label, writes in [("undo's share of a step that changes nothing", 0), ("... that changes a file", 1)]:
        spent = []
        for number in range(STEPS):
            undo.prepare()
            await asyncio.sleep(THINK_S)
            start = time.perf_counter()
            async with undo.recording("turn", None):
                await workspace.guarded()
                entering = time.perf_counter() - start
                (folder / name_of(number)).write_text("changed") if writes else None
                start = time.perf_counter()
            spent.append((entering + time.perf_counter() - start) * 1000)
        figures[label] = median(spent)
    spent = []
    for query in ("", "w", "wi", "widget_57", "srvpt9wrk", "rrrrrrrq", "eeeeeeeee"):
        start = time.perf_counter()
        await workspace.finder.search(query, 20)
        spent.append((time.perf_counter() - start) * 1000)
    await undo.close()
    await workspace.close()
    return figures | {"first @ search": spent[0], "later @ search": median(spent[1:]), "... at worst": max(spent[1:])}


def measure(base, files):
    folder, home = base / f"repository-{files}", base / f"home-{files}"
    make_repository(folder, files)
    replies = [run(folder, home, 0) for _ in range(RUNS)]
    first, again = run(folder, home, STEPS)[2], run(folder, home, STEPS)[2]
    figures = {
        "first request": min(reply[0] for reply in replies),
        "one reply, start to exit": min(reply[1] for reply in replies),
        "first command ever in this folder": first[0],
        "first command of a later conversation": again[0],
        "later steps, each changing a file": median(first[1:]),
    } | asyncio.run(in_process(folder, home))
    (folder / ".git").rename(base / f"git-{files}")
    return figures | {"first command ever, with no repository": run(folder, base / f"new-home-{files}", 1)[2][0]}


def main():
    files = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as base:
        small, large = (measure(Path(base).resolve(), count) for count in (100, files))
    print(f"{'ms':<46}{'100 files':>12}{files:>12,}{'ratio':>8}")
    for label in small:
        print(f"{label:<46}{small[label]:>12.2f}{large[label]:>12.2f}{large[label] / small[label]:>8.1f}")


if __name__ == "__main__":
    main()
