"""What the redactor changes in folders that hold no live secret, and how its time grows.

    python benchmarks/redaction.py [--show] FOLDER...

Every UTF-8 file is redacted with the format rules alone. Each replacement counts as an alarm.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

from vibe.core.config.settings import load_settings
from vibe.core.redaction import Redactor
from vibe.protocol.objects import AgentConfig


def texts(folder):
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.is_symlink() and ".git" not in path.parts:
            try:
                text = path.read_text("utf-8")
            except UnicodeDecodeError:
                continue
            if "\0" not in text:
                yield path, text


def count_alarms(settings, folder, show):
    files = lines = size = seconds = 0
    alarms = Counter()
    for path, text in texts(folder):
        start = time.process_time()
        spans = Redactor(settings).find(text)
        seconds += time.process_time() - start
        files, lines, size = files + 1, lines + text.count("\n") + 1, size + len(text)
        for begin, end, name in spans:
            alarms[name] += 1
            if show:
                print(f"  {name} {path.relative_to(folder)}: {text[max(0, begin - 30) : min(end, begin + 40)]!r}")
    print(f"{folder}: {files:,} files, {lines:,} lines, {size / 1e6:.0f} MB at {size / 1e6 / seconds:.0f} MB/s")
    print(f"  {alarms.total()} alarms {dict(alarms)}")


def growth(settings):
    for unit in (
        "def f(task): return 'https://example.com/' + task\n",
        "sk-",
        "eyJ",
        "://a:",
        "PRIVATE KEY-----",
        "Bearer ",
    ):
        took = []
        for size in (5_000_000, 50_000_000):
            text, start = unit * (size // len(unit)), time.process_time()
            Redactor(settings).text(text)
            took.append(time.process_time() - start)
        print(f"50 MB of {unit[:20]!r}: {took[1]:.1f} s, {took[1] / took[0]:.1f} times the time of 5 MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Without a folder, measure how time grows with size.")
    parser.add_argument("--show", action="store_true", help="print each alarm")
    parser.add_argument("folders", nargs="*", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        empty = load_settings(AgentConfig(cwd=home), {"HOME": home})
        for each in arguments.folders:
            count_alarms(empty, each, arguments.show)
        if not arguments.folders:
            growth(empty)
