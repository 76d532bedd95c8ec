"""How a batch stands: a live table, and at the end a table, JSON and a page."""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

from vibe.headless.batch.batch import Batch
from vibe.headless.batch.results import HISTORY, PATCH, Row
from vibe.headless.batch.tasks import SUMMARIES
from vibe.headless.page.blocks import Blocks, element
from vibe.headless.page.document import write_page
from vibe.protocol.entries import Entry
from vibe.protocol.terminal import inert

HEADINGS = ("Task", "Status", "Steps", "Cost", "Time", "")
# Characters that one block of the page may hold: fewer when there are many tasks, so that a browser can open it.
SMALLEST_BLOCK, LARGEST_BLOCK, BLOCKS_TOGETHER = 2_000, 200_000, 5_000_000


def cells(row: Row, status: str = "") -> tuple[str, ...]:
    minutes, seconds = divmod(round(row.seconds), 60)
    detail = " ".join(inert(row.detail).split())
    return row.id, status or row.status, str(row.steps), f"${row.cost_usd:.4f}", f"{minutes}:{seconds:02}", detail


def table(rows: Iterable[tuple[str, ...]]) -> str:
    lines = [HEADINGS, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pattern = "{:<%d}  {:<%d}  {:>%d}  {:>%d}  {:>%d}  {}" % tuple(widths[:-1])  # noqa: UP031
    return "\n".join(pattern.format(*line).rstrip() for line in lines)


def totals(batch: Batch) -> str:
    counts = Counter("running" if row.id in batch.live else row.status for row in batch.rows.values())
    listed = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    ceiling = "" if batch.ceiling is None else f" of ${batch.ceiling:g}"
    return (
        f"{len(batch.rows):,} task{'s' * (len(batch.rows) != 1)}: {listed}. ${batch.results.spent:.4f}{ceiling} spent."
    )


@contextmanager
def progress(batch: Batch) -> Iterator[None]:
    """On stderr: a line for each result and, on a terminal, a table of the running tasks beneath those."""
    batch.on_result = lambda row: print("  ".join(cells(row)).rstrip(), file=sys.stderr)
    if not sys.stderr.isatty():
        yield
        return

    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    async def keep_drawing() -> None:
        while True:
            oldest = list(batch.live.items())[: max(live.console.height - 5, 1)]
            rows = (replace(batch.rows[task_id], seconds=time.monotonic() - began) for task_id, began in oldest)
            text = f"\n{table(cells(row, 'running') for row in rows)}\n{totals(batch)}"
            live.update(Text(text, no_wrap=True, overflow="ellipsis"), refresh=True)
            await asyncio.sleep(0.25)

    with Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:
        drawing = asyncio.create_task(keep_drawing())
        try:
            yield
        finally:
            drawing.cancel()


def write_summaries(batch: Batch) -> str:
    """Returns the JSON."""
    rows, (json_file, page) = list(batch.rows.values()), (batch.results.folder / name for name in SUMMARIES)
    summary = {
        "schema_version": 1,
        "counts": Counter(row.status for row in rows),
        "cost_usd": batch.results.spent,
        "stopped": batch.stopped or None,
        "tasks": rows,
    }
    text = msgspec.json.format(msgspec.json.encode(summary)).decode()
    draft = json_file.with_name(f".{json_file.name}")
    draft.write_text(f"{text}\n", "utf-8")
    draft.replace(json_file)
    write_page(page, f"Batch {batch.results.folder.name}", f"{totals(batch)} {batch.stopped}", _tasks(batch))
    return text


def _tasks(batch: Batch) -> Iterator[str]:
    blocks = Blocks(max(SMALLEST_BLOCK, min(LARGEST_BLOCK, BLOCKS_TOGETHER // len(batch.rows))))
    yield f'<div class="row headings">{"".join(element("span", cell) for cell in HEADINGS)}</div>'
    for row in batch.rows.values():
        spans = "".join(element("span", cell) for cell in cells(row))
        yield f'<details class="task {row.status}"><summary class="row">{spans}</summary><section>'
        yield from _task(batch, row, blocks)
        yield "</section></details>"


def _task(batch: Batch, row: Row, blocks: Blocks) -> Iterator[str]:
    folder = batch.results.folder / row.id
    if row.status == "error":
        yield blocks.text("p", row.detail, "notice error")
    # What an earlier attempt left there is not this row's.
    if not (export := batch.results.read(row.id)) or export.row() != row:
        yield element("p", "Nothing was recorded.", "notice")
        return
    yield element("p", f"Commit {export.commit[:12]} of {export.task.repo!r}", "notice")
    if (folder / HISTORY).exists():
        yield element("h2", "Conversation")
        yield from map(blocks.entry, msgspec.json.decode((folder / HISTORY).read_bytes(), type=list[Entry]))
    if (folder / PATCH).exists():
        yield element("h2", "Changes")
        with open(folder / PATCH, encoding="utf-8", errors="replace", newline="\n") as patch:
            yield blocks.patch(patch) or element("p", "No file changed.", "notice")
    if export.check:
        yield element("h2", "Check")
        yield blocks.text("pre", f"$ {export.task.check}\n{export.check.output}".rstrip(), "output")
