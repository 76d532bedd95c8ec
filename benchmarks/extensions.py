"""What hooks and skills cost, as ratios within one run: `python -m benchmarks.extensions`.

Hooks: the time that 13 of them add to a call, less the time of starting them bare, may be twice the latter at most.
Skills: 600 of them may add 20% at most to a run of one reply.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.extensions.authoring import entry, group, hooks_toml, plugin, skill, write
from tests.support.model import ScriptedModel, bash

HOOKS, SKILLS, CALLS, RUNS = 13, 600, 15, 25
PATH = "/usr/local/bin:/usr/bin:/bin"
PROGRAMS = {
    "cat": "cat >/dev/null",
    "python": "python3 -c 'import json, sys; json.load(sys.stdin)'",
}


def run_vibe(folder: Path, model: ScriptedModel) -> tuple[float, float]:
    """Wall and CPU seconds."""
    write(folder, {"home/.vibe/config.toml": model.config(), "work/README.md": ""})
    command = [Path(sys.executable).with_name("vibe"), "-p", "go"]
    environ = {"HOME": str(folder / "home"), "PATH": PATH}
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, cwd=folder / "work", env=environ, input=b"", capture_output=True, check=True)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert not done.stderr, done.stderr.decode()
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def step_seconds(folder: Path) -> float:
    """From a reply that holds one shell call to the next request."""
    with ScriptedModel(think=0.05) as model:
        model.play(*(bash(f"echo {number}") for number in range(CALLS)))
        run_vibe(folder, model)
    assert model.requests[-1].results == [f"{number}\n" for number in range(CALLS)]
    return median(
        after.arrived - before.answered for before, after in zip(model.requests, model.requests[1:], strict=False)
    )


def bare_seconds(commands: list[str], together: bool) -> float:
    payload = json.dumps({"tool_name": "Bash", "tool_input": {"command": "true"}}).encode()

    def start(command: str) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(["sh", "-c", command], stdin=subprocess.PIPE, env={"PATH": PATH})
        process.stdin.write(payload)
        process.stdin.close()
        return process

    started = time.perf_counter()
    for process in list(map(start, commands)) if together else map(start, commands):
        process.wait()
    return time.perf_counter() - started


def measure_hooks(scratch: Path) -> bool:
    within = True
    for name, program in PROGRAMS.items():
        commands = [f"{program} # {number}" for number in range(HOOKS)]
        plugin(scratch / f"claude-{name}/home/.vibe", PreToolUse=group(*commands))
        hooks_toml(scratch / f"vibe-{name}/home/.vibe", *(entry("pre_tool", one, one) for one in commands))
        for dialect in ("claude", "vibe"):
            added = step_seconds(scratch / f"{dialect}-{name}") - step_seconds(scratch / "plain")
            bare = median(bare_seconds(commands, together=dialect == "claude") for _ in range(CALLS))
            ratio = (added - bare) / bare
            within &= ratio <= 2
            times = f"add {added * 1000:.0f} ms to a call, take {bare * 1000:.0f} ms bare"
            print(f"{HOOKS} {name} hooks, {dialect} dialect: {times}; overhead {ratio:.2f} of bare (limit 2)")
    return within


def measure_skills(scratch: Path) -> bool:
    files = {f"skills/task-{n}/SKILL.md": skill(f"Does task {n}. " * 10, "A step. " * 400) for n in range(SKILLS)}
    write(scratch / "in a folder/home/.vibe", files)
    plugin(scratch / "in a plugin/home/.vibe", files=files)
    runs = {name: [] for name in ("plain", "in a folder", "in a plugin")}
    sizes = {}
    with ScriptedModel() as model:
        for _ in range(RUNS):
            for name, times in runs.items():
                times.append(run_vibe(scratch / name, model))
                sizes[name] = len(model.requests[-1].body)
    medians = {name: [median(column) for column in zip(*times, strict=True)] for name, times in runs.items()}
    (plain_wall, plain_cpu), within = medians.pop("plain"), True
    for name, (wall, cpu) in medians.items():
        within &= wall <= plain_wall * 1.2
        added = f"{wall / plain_wall - 1:.0%} (CPU {cpu / plain_cpu - 1:.0%}) to {plain_wall * 1000:.0f} ms (limit 20%)"
        print(f"{SKILLS} skills {name}: add {added}, and {sizes[name] - sizes['plain']} bytes to a request")
    return within


if __name__ == "__main__":
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not all([measure_hooks(Path(folder)), measure_skills(Path(folder))]))
