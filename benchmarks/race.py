"""SafeVibe beside whichever of Mistral Vibe, Codex and pi are installed. Run: python -m benchmarks.race

Each does the same work against a scripted model, in turn, in a network namespace that has only loopback.
"""

import argparse
import compileall
import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil

import vibe
from benchmarks.contestants import installed
from tests.support.model import Answer, ScriptedModel
from tests.support.terminal import Terminal

LAST_WORD = "Quod-erat-faciendum"
THINK_SECONDS = 0.05
# What a terminal says when asked where its cursor is and what kind it is. Some programs wait for that.
REPORTS = {b"\x1b[6n": "\x1b[1;1R", b"\x1b[c": "\x1b[?62c"}


class Lane:
    """One contestant's home and repository."""

    def __init__(self, contestant, folder):
        self.contestant, self.home, self.work = contestant, folder / "home", folder / "work"
        self.home.mkdir(parents=True)
        subprocess.run(["git", "init", "--quiet", self.work], check=True)

    @contextlib.contextmanager
    def scripted(self, steps, think=0.0):
        with ScriptedModel(self.contestant.dialect, think=think, strict=False) as model:
            script = iter(steps)
            # A request without tools is a side job, such as a title.
            model.default = lambda request: next(script, LAST_WORD) if b'"tools":' in request.body else "A title"
            self.contestant.configure(self.home, self.work, model.url)
            yield model, {"HOME": str(self.home), "PATH": "/usr/local/bin:/usr/bin:/bin", "PI_OFFLINE": "1"}

    def headless(self, steps, think=0.0, watch=None):
        """The milliseconds from start to exit, and the requests."""
        with self.scripted(steps, think) as (model, environ), tempfile.TemporaryFile() as printed:
            started = time.perf_counter()
            quiet = {"stdin": subprocess.DEVNULL, "stdout": printed, "stderr": subprocess.DEVNULL}
            process = subprocess.Popen([*self.contestant.headless, "go"], cwd=self.work, env=environ, **quiet)
            while watch and process.poll() is None:
                watch(process.pid)
            process.wait()
            elapsed = time.perf_counter() - started
            printed.seek(0)
            assert LAST_WORD.encode() in printed.read(), f"{self.contestant.name} did not finish"
        return elapsed * 1000, [request for request in model.requests if request.tools]

    def on_screen(self, steps):
        """The milliseconds from launch until the answer's last word is drawn."""
        with self.scripted(steps) as (_, environ):
            program, *flags = self.contestant.interactive
            started = time.perf_counter()
            with Terminal([*flags, "go"], self.work, environ, (120, 40), program) as terminal:
                while LAST_WORD.encode() not in terminal.output:
                    terminal.output = terminal.output[-len(LAST_WORD) :]
                    assert terminal.read(60), f"{self.contestant.name} drew no answer"
                    terminal.write("".join(said for asked, said in REPORTS.items() if asked in terminal.output))
                return (time.perf_counter() - started) * 1000

    def gaps(self, count, lines):
        """The milliseconds from each reply to the next request."""
        steps = [self.contestant.shell(f"seq {step}000 {step * 1000 + lines}") for step in range(1, count + 1)]
        _, requests = self.headless(steps, THINK_SECONDS)
        assert f"{count}001" in requests[-1].results[-1], f"{self.contestant.name} did not run the command"
        return [(after.arrived - before.answered) * 1000 for before, after in itertools.pairwise(requests)]

    def peak_megabytes(self):
        peak = 0

        def sample(pid):
            nonlocal peak
            with contextlib.suppress(psutil.Error):
                family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            time.sleep(0.01)

        self.headless([self.contestant.shell(f"sleep 0.1; echo {step}") for step in range(10)], watch=sample)
        return peak / 2**20


def long_answer():
    pieces = [f"item{number}, " if number % 50 else f"\n\n## Section {number}\n\n" for number in range(20_000)]
    return [Answer(pieces=[*pieces, f"\n\n{LAST_WORD}\n"])]


# Measured once: it takes minutes, and is a median of 20 steps already.
LONG_RUN = "Shell step at step 300 (ms)"
FIGURES = {
    "One reply, start to exit (ms)": lambda lane: lane.headless([])[0],
    "First request (bytes)": lambda lane: len(lane.headless([])[1][0].body),
    "Shell step (ms)": lambda lane: statistics.median(lane.gaps(30, 1)),
    LONG_RUN: lambda lane: statistics.median(lane.gaps(300, 300)[-20:]),
    "20,000-piece answer (ms)": lambda lane: lane.headless(long_answer())[0],
    "Peak memory, all processes (MB)": Lane.peak_megabytes,
    "Terminal, launch to reply (ms)": lambda lane: lane.on_screen([f"{LAST_WORD}\n"]),
    "Terminal, 20,000 pieces (ms)": lambda lane: lane.on_screen(long_answer()),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="measure only the figures with this in their name")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.isolated:
        again = [sys.executable, "-m", "benchmarks.race", "--isolated", *sys.argv[1:]]
        namespaces = "--net" if os.geteuid() == 0 else "-rn"
        os.execvp("unshare", ["unshare", namespaces, "sh", "-c", 'ip link set lo up && exec "$0" "$@"', *again])
    compileall.compile_dir(Path(vibe.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as scratch:
        lanes = [Lane(contestant, Path(scratch, str(number))) for number, contestant in enumerate(installed())]
        print("| Figure |", *(f"{lane.contestant.name} |" for lane in lanes), "Ours to the best peer |")
        print("|---|" + "---:|" * (len(lanes) + 1))
        for lane in lanes:
            lane.headless([])  # A first run fills caches.
        for title, measure in FIGURES.items():
            if options.only.lower() in title.lower():
                results = defaultdict(list)
                for lane in lanes * (1 if title == LONG_RUN else options.rounds):
                    results[lane].append(measure(lane))
                ours, *peers = medians = [statistics.median(results[lane]) for lane in lanes]
                ratio = f"{ours / min(peers):.2f}" if peers else ""
                print(
                    f"| {title} |", *(f"{median:,.{int(median < 50)}f} |" for median in medians), ratio, "|", flush=True
                )


if __name__ == "__main__":
    main()
