"""A 2,000-step task in a 32,000-token window: late steps against early ones. Run: python -m benchmarks.long_task"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.support.model import ScriptedModel, bash

STEPS = 2000
WINDOW = 32_000


class Task:
    """Plays the model, and keeps figures in place of requests."""

    def __init__(self, model):
        self.model, self.previous = model, b""
        self.gaps, self.memory = [], []
        self.sent = self.repeated = self.summaries = 0

    def step(self, request):
        gap = request.arrived - (self.model.requests[0].answered or request.arrived)
        self.model.requests[:] = [request]
        self.sent += len(request.body)
        self.repeated += len(os.path.commonprefix([self.previous, request.body]))  # noqa: RUF071
        self.previous = request.body
        if "Use at most" in request.prompts[-1]:
            self.summaries += 1
            return "So far every step went well. " * 30
        self.gaps.append(gap)
        self.memory.append(self.process.memory_info().rss)
        step = len(self.gaps)
        return "Finished." if step > STEPS else [f"On to step {step}.", bash(f"seq {step} {step + 250}")]


def main():
    with ScriptedModel(window=WINDOW, think=0.02) as model, tempfile.TemporaryDirectory() as folder:
        home, work = Path(folder, "home"), Path(folder, "work")
        (home / ".vibe").mkdir(parents=True)
        work.mkdir()
        (home / ".vibe/config.toml").write_text(model.config(max_context_length=WINDOW))
        task = Task(model)
        model.default = task.step
        command = [Path(sys.executable).with_name("vibe"), "-p", "Count.", "--max-turns", str(2 * STEPS)]
        environ = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
        task.process = psutil.Popen(command, cwd=work, env=environ, stdout=subprocess.DEVNULL)
        assert task.process.wait() == 0 and not model.refusals, model.refusals
    print(f"{len(task.gaps) - 1} steps, {task.summaries} summaries, {len(model.overflows)} overflows")
    for title, series, unit in (("ms per step", task.gaps, 1e3), ("MB of memory", task.memory, 1e-6)):
        early, late = statistics.median(series[200:400]) * unit, statistics.median(series[-200:]) * unit
        print(
            f"{title}: {late:.1f} in the last 200 steps, {early:.1f} in steps 200 to 400, a ratio of {late / early:.2f}"
        )
    print(f"{task.repeated / task.sent:.1%} of request bytes repeat the previous request's prefix")


if __name__ == "__main__":
    main()
