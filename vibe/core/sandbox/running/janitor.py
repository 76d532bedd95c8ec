"""A small shell that outlives the agent by a moment, to clean up even after `kill -9`."""

import asyncio
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from shlex import quote

from vibe.core.sandbox.running.descendants import MARKS_PER_CONVERSATION
from vibe.core.sandbox.running.shells import as_line

# It keeps the last whole line that it was sent, and carries that out when its input ends.
_SCRIPT = """
_nl='
'
while IFS= read -r line; do will=$line; done
[ "${will%%;*}" = ": all ended" ] || for round in 1 2 3 4 5 6 7 8; do
  found=$(grep -ls "^Max file locks  *$1[0-9]\\{7\\} " /proc/[0-9]*/limits | cut -d/ -f3)
  [ -n "$found" ] && kill -9 $found || break
done
eval "$will"
rm -rf "$2" || { chmod -R u+rwx "$2"; rm -rf "$2"; }
"""


class Janitor:
    """Owns the conversation's scratch folder, and removes it at the end."""

    def __init__(self, scratch: Path) -> None:
        scratch.mkdir(0o700)
        self.tmp = scratch / "tmp"
        self.tmp.mkdir()
        self._prefix = 10**10 + int.from_bytes(os.urandom(5)) % (8 * 10**10)
        self._issued = 0
        self._will = b"\n"
        self._commands: list[list[str]] = []
        self._leftovers: set[Path] = set()
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT, "vibe-janitor", str(self._prefix), scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            env={"PATH": "/usr/bin:/bin:/run/current-system/sw/bin"},
            start_new_session=True,
        )

    def new_mark(self) -> int:
        self._issued += 1
        return self._prefix * MARKS_PER_CONVERSATION + self._issued % MARKS_PER_CONVERSATION

    def also_remove(self, folder: Path) -> None:
        self._leftovers.add(folder)
        self.on_death(self._commands)

    def on_death(self, commands: list[list[str]]) -> None:
        """Replaces the commands that run if the agent dies."""
        assert self._shell.stdin
        self._commands = commands
        commands = [*commands, *(["rm", "-rf", str(folder)] for folder in self._leftovers)]
        will = as_line("; ".join(" ".join(map(quote, words)) for words in commands))
        with suppress(BrokenPipeError, ValueError):
            if will != self._will:
                self._shell.stdin.write(will)
        self._will = will

    async def finish(self) -> None:
        assert self._shell.stdin
        self.on_death([[":", "all", "ended"]])
        self._shell.stdin.close()
        await asyncio.to_thread(self._shell.wait)
