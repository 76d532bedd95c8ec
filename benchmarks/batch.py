"""Memory and CPU per task of a batch, against separate Mistral Vibe runs: `python -m benchmarks.batch [TASKS ...]`.

Linux only. RACE_PEERS names the folder that holds `vibe/bin/vibe`.
"""

import contextlib
import ctypes
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.command import BIN
from tests.support.model import ScriptedModel, bash

PEER = Path(os.environ.get("RACE_PEERS", Path.home() / ".cache/race-peers"), "vibe/bin/vibe")
PEER_QUIET = "enable_telemetry = false\nenable_update_checks = false\nenable_auto_update = false\n"
PEER_QUIET += "enable_connectors = false\nexperiments.enable = false\n"
STEPS, THINK_S, JOBS, PEER_RUNS, FILES = 5, 0.2, 100, 5, 20
PR_SET_CHILD_SUBREAPER = 36


class Track:
    """A repository, a home, and a model that gives each task five shell steps and then an answer."""

    def __init__(self, model, folder, more_config=""):
        self.model, self.folder, self.work = model, folder, folder / "work"
        self.completed = []
        model.default = self._step
        (folder / "home/.vibe").mkdir(parents=True)
        (folder / "home/.vibe/config.toml").write_text(more_config + model.config(key_variable="SCRIPTED_KEY"))
        self.environ = {"HOME": str(folder / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "SCRIPTED_KEY": "key"}
        self.work.mkdir()
        for number in range(FILES):
            (self.work / f"module{number}.py").write_text(f"VALUE = {number}\n" * 100)
        setup = "git init -q && git add . && git -c user.name=A -c user.email=a@example.org commit -qm Start"
        subprocess.run(setup, shell=True, cwd=self.work, env=self.environ, check=True)

    def _step(self, request):
        self.model.requests.clear()
        done = request.results
        if len(done) < STEPS:
            return bash(f"echo step$((70 + {len(done)})) | tee -a notes.txt")
        if all(f"step{70 + number}" in result for number, result in enumerate(done)):
            self.completed.append(True)
        return "Done."

    def measure(self, command, tasks):
        """CPU seconds of the command and all that it started, their peak memory in MB, and the seconds that passed."""
        self.completed.clear()
        before, peak, started = children_cpu(), 0, time.monotonic()
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        process = subprocess.Popen(command, cwd=self.work, env=self.environ, **quiet)
        while process.poll() is None:
            peak = max(peak, memory_mb(process.pid))
            time.sleep(1)
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        assert process.returncode == 0 and len(self.completed) == tasks, (process.returncode, len(self.completed))
        return children_cpu() - before, peak, time.monotonic() - started


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def memory_mb(main):
    """The proportional set size of everything below this process. Orphans are collected on the way."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error, ChildProcessError):
            if process.status() == psutil.STATUS_ZOMBIE and process.pid != main:
                os.waitpid(process.pid, os.WNOHANG)
            else:
                total += process.memory_full_info().pss
    return total / 1e6


@contextlib.contextmanager
def track(more_config=""):
    with ScriptedModel(think=THINK_S, strict=False) as model, tempfile.TemporaryDirectory() as folder:
        yield Track(model, Path(folder), more_config)


def peer_cpu():
    """The least of several runs, so that first-run work does not count against it."""
    with track(PEER_QUIET) as one:
        return min(one.measure([PEER, "--trust", "--auto-approve", "-p", "go"], 1)[0] for _ in range(PEER_RUNS))


def batch(tasks):
    with track() as one:
        file = one.folder / "tasks.jsonl"
        file.write_text("".join(f"{json.dumps({'id': f't{number}', 'prompt': 'go'})}\n" for number in range(tasks)))
        out = one.folder / "out"
        figures = one.measure([BIN / "vibe", "batch", file, "--jobs", str(JOBS), "--output-dir", out], tasks)
        assert sum(patch.read_text().count("+step") for patch in out.glob("*/changes.patch")) == tasks * STEPS
        return figures


def main():
    # A sandbox's processes can outlive their parent. They then become ours, so that their time is counted.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    peer = peer_cpu() if PEER.exists() else float("nan")
    print(f"Mistral Vibe: {peer * 1000:.0f} ms of CPU per task\n")
    print("| Tasks | CPU per task | of Mistral Vibe's | Memory per live task | Time |\n|---|---|---|---|---|")
    for tasks in map(int, sys.argv[1:] or (1000, 10_000)):
        cpu, memory, seconds = batch(tasks)
        each, live = cpu / tasks, memory / min(JOBS, tasks)
        print(f"| {tasks:,} | {each * 1000:.0f} ms | {each / peer:.3f} | {live:.2f} MB | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
