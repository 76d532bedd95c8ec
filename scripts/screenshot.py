"""Makes docs/screenshot.svg: the real app and sandbox, fixing a real bug as a scripted model directs.

Run from the repository's root: python -m scripts.screenshot
"""

import asyncio
import contextlib
import os
import re
import sys
import tempfile
from pathlib import Path

from tests.support.model import Answer, ScriptedModel, bash, call
from tests.support.ui import open_ui

BILLING = '''\
def split(total_cents, people):
    """Divide a bill into equal shares."""
    share = total_cents // people
    return [share] * people
'''
TEST = """\
import unittest

from billing import split


class Split(unittest.TestCase):
    def test_nothing_is_lost(self):
        self.assertEqual(sum(split(1000, 3)), 1000)
"""
BUG = "    share = total_cents // people\n    return [share] * people"
FIX = "    share, extra = divmod(total_cents, people)\n    return [share + (n < extra) for n in range(people)]"
PROMPT = "Splitting a bill loses cents. Fix it and run the tests."
SUMMARY = """\
**Fixed.** Integer division dropped the remainder, so `split` now hands it out a cent at a time:

```python
split(1000, 3)  # [334, 333, 333]
```"""
SCRIPT = (
    Answer(calls=[call("read_file", path="billing.py")], usage=(2400, 40, 0)),
    Answer(calls=[call("edit", path="billing.py", old_string=BUG, new_string=FIX)], usage=(2600, 90, 2400)),
    Answer(calls=[bash("python3 -m unittest -q")], usage=(2800, 30, 2600)),
    Answer(SUMMARY, usage=(2900, 60, 2800)),
)


@contextlib.contextmanager
def demo_project(theme):
    """Yields the model, the agent's environment and the project's folder."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home, ScriptedModel() as model:
        os.environ["HOME"] = home
        work = Path(home, "shop")
        work.mkdir()
        (work / "billing.py").write_text(BILLING)
        (work / "test_billing.py").write_text(TEST)
        Path(home, ".vibe").mkdir()
        config = model.config(input_price=1.5, output_price=7.5, cached_input_price=0.15, max_context_length=128_000)
        Path(home, ".vibe/config.toml").write_text(f'theme = "{theme}"\ncursor_blink = false\n{config}')
        model.play(*SCRIPT)
        yield model, {"HOME": home, "PATH": os.defpath, "LANG": "C.UTF-8"}, work


def self_contained(svg):
    """Without the web fonts, which a README may not load, and sized so that a common font fills each cell."""
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1).replace("font-size: 20px", "font-size: 20.26px")
    svg = re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    return svg.replace("Fira Code, monospace", "Menlo, 'DejaVu Sans Mono', Consolas, monospace")


async def main(target):
    with demo_project("dark") as (_, environ, work):
        async with open_ui(environ, cwd=str(work), size=(100, 32)) as app:
            await app.ask(PROMPT, "Fixed.")
            await app.sees("│ OK")
            target.write_text(self_contained(app.app.export_screenshot(title="vibe", simplify=True)))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1] if sys.argv[1:] else "docs/screenshot.svg")))
