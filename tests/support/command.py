"""The installed commands, run as real processes."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

BIN = Path(sys.executable).parent


class Vibe:
    def __init__(self, cwd, environ):
        self.cwd, self.environ = cwd, environ
        self._started = []

    def __call__(self, *arguments, input="", status=0, timeout=100, **options):
        """Run to the end, and check the exit status unless it is None."""
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(input, timeout=timeout)
        assert "Traceback" not in stderr, stderr
        assert status in (None, process.returncode), f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def start(self, *arguments, program="vibe", cwd=None, env=None, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [BIN / program, *map(str, arguments)]
        environ = self.environ | (env or {})
        process = subprocess.Popen(command, cwd=cwd or self.cwd, env=environ, text=True, **pipes | options)
        self._started.append(process)
        return process

    def entries(self, *arguments, **options):
        """The history that `--output json` prints."""
        return json.loads(self(*arguments, "--output", "json", **options).stdout)

    def stop_all(self):
        for process in self._started:
            process.kill()
            process.wait()


def room_for(size):
    """Options that stand in for a full disk. Python would cache cut-off bytecode, which breaks later runs."""
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        "env": {"PYTHONDONTWRITEBYTECODE": "1"},
    }


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value
