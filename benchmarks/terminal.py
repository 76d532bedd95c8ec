"""The terminal UI as a user meets it, in a pseudo-terminal: `python -m benchmarks.terminal`. Linux only."""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.model import Answer, ScriptedModel, bash
from tests.support.terminal import Terminal
from tests.support.ui import save_long_conversation

MESSAGES, FILES, KEYS, LAUNCHES, IDLE_SECONDS = 5000, 100_000, 100, 7, 10
KEY_GAP = 0.08
SIZE = (120, 40)
READY = "sk anything"


def until_drawn(terminal, text, start):
    """Milliseconds from `start` until `text` is written. Only new output counts."""
    while text.encode() not in terminal.output:
        assert terminal.read(30), f"{text!r} was never drawn"
    took = (time.perf_counter() - start) * 1000
    terminal.output = b""
    return took


def key_to_paint(terminal, number):
    """Each key is a letter that nothing else on the screen has."""
    terminal.pause(KEY_GAP)
    letter, start = chr(0x4E00 + number), time.perf_counter()
    terminal.write(letter)
    return until_drawn(terminal, letter, start)


def cpu_seconds(terminal):
    tasks = Path(f"/proc/{terminal.process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def idle_percent(terminal):
    terminal.pause(1)
    before = cpu_seconds(terminal)
    terminal.pause(IDLE_SECONDS)
    return (cpu_seconds(terminal) - before) / IDLE_SECONDS * 100


def launches(start, saved):
    def launch(text, *arguments):
        began = time.perf_counter()
        with start(*arguments) as terminal:
            return until_drawn(terminal, text, began)

    times = [(launch(READY), launch("Question 2499?", "--resume", saved)) for _ in range(LAUNCHES)]
    empty, resumed = map(statistics.median, zip(*times, strict=True))
    print(f"Launch: empty {empty:.0f} ms, {MESSAGES:,} messages {resumed:.0f} ms, ratio {resumed / empty:.2f}")


def typing(start, saved, model):
    with start() as empty, start("--resume", saved) as long:
        until_drawn(empty, READY, 0)
        until_drawn(long, READY, 0)
        long.write("\x1b[1;5H")  # Ctrl+Home loads every page of the history.
        until_drawn(long, "SafeVibe", 0)
        long.write("\x1b[1;5F")
        times = [(key_to_paint(empty, number), key_to_paint(long, number)) for number in range(KEYS)]
        short, slow = map(statistics.median, zip(*times, strict=True))
        print(f"Key to paint: empty {short:.1f} ms, {MESSAGES:,} messages {slow:.1f} ms, ratio {slow / short:.2f}")
        print(f"Idle: {idle_percent(long):.2f}% of a core")

        code = [f"    total_{number} = add({number}, 'text')  # note\n" for number in range(1000)]
        model.play(Answer(pieces=["```python\n", *code, "```"], pace=0.008, calls=[bash("touch x")]))
        empty.write("\r")
        until_drawn(empty, "total_", 0)
        streaming = statistics.median(key_to_paint(empty, KEYS + number) for number in range(KEYS // 2))
        print(f"Key to paint while 1,000 lines of code stream: {streaming:.1f} ms, ratio {streaming / short:.2f}")
        until_drawn(empty, "Allow this", 0)
        print(f"Idle at a question: {idle_percent(empty):.2f}% of a core")
    return short


def completing(start, work, baseline):
    for folder in range(FILES // 100):
        (work / f"package{folder}").mkdir()
        for number in range(100):
            (work / f"package{folder}/module_{number}.py").touch()
    with start() as terminal:
        until_drawn(terminal, READY, 0)
        began = time.perf_counter()
        terminal.write("@")
        first = until_drawn(terminal, "@package", began)
        lags = []
        for word, path in [(f"pack{n}mod42", f"package{n}/module_42.py") for n in range(512, 518)]:
            for letter in word:
                terminal.pause(KEY_GAP)
                began = time.perf_counter()
                terminal.output = b""
                terminal.write(letter)
            lags.append(until_drawn(terminal, path, began))
            terminal.write("\x15@")
        keys = statistics.median(key_to_paint(terminal, number) for number in range(KEYS // 4))
    print(f"@ over {FILES:,} files: first list {first:.0f} ms, slowest list after the last key {max(lags):.0f} ms")
    print(f"Key to paint while completing: {keys:.1f} ms, ratio {keys / baseline:.2f}")


def main():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as root, ScriptedModel() as model:
        home, work = Path(root, "home"), Path(root, "work")
        work.mkdir()
        (home / ".vibe").mkdir(parents=True)
        (home / ".vibe/config.toml").write_text(model.config())
        environ = {"HOME": str(home), "PATH": os.defpath, "LANG": "C.UTF-8"}
        saved = asyncio.run(save_long_conversation(environ, work, MESSAGES))

        def start(*arguments):
            return Terminal(["--agent", "ask", *arguments], work, environ, SIZE)

        launches(start, saved)
        completing(start, work, typing(start, saved, model))


if __name__ == "__main__":
    main()
