"""`vibe batch`: the summary on stdout, progress on stderr."""

import argparse
import asyncio
import gc
import os
import signal
import sys
import tempfile
import zlib
from contextlib import AsyncExitStack
from pathlib import Path

from vibe.arguments import Parser, add_agent_flags, agent_config, at_least_zero
from vibe.headless.batch import repository, summary
from vibe.headless.batch.attempt import Here, allow_many_open_files
from vibe.headless.batch.batch import Batch, Place
from vibe.headless.batch.results import Results
from vibe.headless.batch.tasks import read_tasks, refuse, without_login
from vibe.headless.run import STOPPED
from vibe.protocol.errors import VibeError
from vibe.protocol.terminal import inert

FILES_PER_TASK = 64


async def run(argv: list[str]) -> int:
    flags = _parse(argv)
    options = agent_config(flags, os.getcwd(), headless=True)
    tasks = read_tasks(flags.tasks, options)
    jobs = flags.jobs if flags.scheduler else min(flags.jobs, max(allow_many_open_files() // FILES_PER_TASK, 1))
    results = Results(Path(flags.output_dir).expanduser().resolve())
    async with AsyncExitStack() as stack:
        scratch = _scratch_for(results.folder)
        stack.callback(repository.remove, scratch)
        batch = Batch(options, results, scratch, flags.max_total_price, _say)
        place = await _connect(stack, flags.scheduler, batch) if flags.scheduler else Here(batch.report, scratch)
        refuse(flags.tasks, await batch.plan(tasks, place))
        if left := sum(row.status == "unfinished" for row in batch.rows.values()):
            at_a_time = f"{min(jobs, left)} at a time{' (see `ulimit -n`)' * (jobs < min(flags.jobs, left))}"
            _say(f"Running {left:,} of {len(tasks):,} tasks, {at_a_time}. Uncommitted changes are in no checkout.")
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                asyncio.get_running_loop().add_signal_handler(number, batch.stop, "Interrupted.", True)
        # Finished conversations are cyclic garbage, which a short run never looks for.
        gc.freeze()
        gc.set_threshold(10_000, 3, 3)
        with summary.progress(batch):
            await batch.run(jobs)
    as_json, rows = summary.write_summaries(batch), batch.rows.values()
    if flags.output == "json":
        print(as_json)
    else:
        print(summary.table(map(summary.cells, rows)), f"\n{summary.totals(batch)} {batch.stopped}".rstrip(), sep="\n")
        print(results.folder / "summary.html")
    return 2 if any(row.status == "error" for row in rows) else 0 if all(row.succeeded for row in rows) else STOPPED


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = Parser(prog="vibe batch", description="Run a file of tasks, each in a checkout and a sandbox of its own.")
    add = parser.add_argument
    add("tasks", metavar="TASKS.jsonl", help="one JSON object a line, with at least `id` and `prompt`")
    add("--output-dir", required=True, metavar="DIR", help="where results go; finished tasks there are not run again")
    add("-j", "--jobs", type=int, default=4, metavar="N", help="how many tasks at once (default: 4)")
    add("--max-total-price", type=at_least_zero(float), metavar="USD", help="stop when all runs in DIR cost this much")
    add("--scheduler", metavar="ADDRESS", help="run the tasks on this Dask cluster")
    add("--output", choices=("text", "json"), default="text", help="the form of the summary (default: text)")
    add_agent_flags(parser)
    flags = parser.parse_args(argv)
    if flags.jobs < 1:
        parser.error("--jobs must be at least 1")
    if flags.scheduler and flags.base_url and without_login(flags.base_url) != flags.base_url:
        parser.error("--base-url holds a login, which would travel to the cluster; set it in each worker's config.toml")
    return flags


def _scratch_for(folder: Path) -> Path:
    """Outside the output folder, or a checkout could inherit the trust of a project around that.

    The same folder gets the same name, so what a killed run left is cleared by the next.
    """
    scratch = Path(tempfile.gettempdir(), f"vibe-batch-{folder.stat().st_ino}-{zlib.crc32(bytes(folder)):08x}")
    if not scratch.is_symlink():
        repository.remove(scratch)
    scratch.mkdir(0o700)
    return scratch


async def _connect(stack: AsyncExitStack, address: str, batch: Batch) -> Place:
    try:
        from vibe.headless.batch.cluster import cluster
    except ModuleNotFoundError:
        raise VibeError("config_error", "--scheduler needs Dask: install SafeVibe with its `cluster` extra") from None
    _say(f"Waiting for a worker of {address}.")
    return await stack.enter_async_context(cluster(address, batch.report))


def _say(line: str) -> None:
    print(inert(line), file=sys.stderr)
