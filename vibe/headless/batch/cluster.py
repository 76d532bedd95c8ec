"""Tasks on Dask workers. A job and its repository go out, and a folder of results comes back; no key travels."""

import asyncio
import io
import logging
import os
import tempfile
import zipfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import dask
import distributed
import msgspec

from vibe.headless.batch.attempt import Attempt, Job, Progress, Report, allow_many_open_files, probe
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import AgentConfig
from vibe.protocol.wire import new_id

MAX_SNAPSHOT_BYTES = 1_000_000_000
WATCH_EVERY_S = 0.5


class Cluster:
    """Dask runs a lost worker's tasks again. Each has one future here, and so one result."""

    def __init__(self, client: Any, report: Report) -> None:
        self._client, self._topic = client, new_id("vibe-batch")
        self._snapshots: dict[Path, asyncio.Task[Any]] = {}
        self._futures: set[Any] = set()
        self._stopped = False
        client.subscribe_topic(self._topic, lambda event: report(msgspec.json.decode(event[1], type=Progress)))

    async def probe(self, options: AgentConfig) -> None:
        await self._call(_probe, new_id("vibe-probe"), msgspec.json.encode(options))

    async def run(self, job: Job, snapshot: Path, folder: Path) -> None:
        self._snapshots = {path: sent for path, sent in self._snapshots.items() if path.exists()}
        if snapshot not in self._snapshots:
            self._snapshots[snapshot] = asyncio.create_task(self._send(snapshot))
        key, sent = new_id("vibe-task"), await self._snapshots[snapshot]
        results = await self._call(_work, key, key, self._topic, msgspec.json.encode(job), sent)
        await asyncio.to_thread(_unpack, results, folder)

    def stop(self, at_once: bool) -> None:
        self._stopped = True
        if self._client.status == "running":
            self._cancelling = asyncio.ensure_future(self._client.cancel(list(self._futures)))

    async def _send(self, snapshot: Path) -> Any:
        if sum(file.stat().st_size for file in snapshot.rglob("*")) > MAX_SNAPSHOT_BYTES:
            raise VibeError("invalid_params", f"The repository is over the limit of {MAX_SNAPSHOT_BYTES:,} bytes")
        # Scattered data would be lost with its worker. A task's result is made again.
        return self._client.submit(bytes, await asyncio.to_thread(_pack, snapshot), key=new_id("vibe-repository"))

    async def _call(self, function: Any, key: str, *arguments: Any) -> bytes:
        self._require_running()
        self._futures.add(future := self._client.submit(function, *arguments, key=key))
        try:
            answer: bytes | str = await future
        except (Exception, distributed.CancelledError) as error:
            self._require_running()
            raise VibeError("backend_error", f"The cluster gave up: {error}") from None
        finally:
            self._futures.remove(future)
        if isinstance(answer, str):
            raise VibeError("config_error", f"On a worker: {answer}")
        return answer

    def _require_running(self) -> None:
        """What is submitted while the client tries to reconnect may never be answered."""
        if self._stopped or self._client.status != "running":
            raise VibeError("disconnected", "The connection to the scheduler is closed.")


@asynccontextmanager
async def cluster(address: str, report: Report) -> AsyncIterator[Cluster]:
    # Dask logs a traceback for each failure that is also raised, and those we report ourselves.
    logging.disable(logging.ERROR)
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2 * MAX_SNAPSHOT_BYTES}):
        try:
            client = await distributed.Client(address, asynchronous=True, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise VibeError("disconnected", f"Cannot reach the scheduler at {address}: {error}") from None
        async with client:
            yield Cluster(client, report)


async def _probe(options: bytes) -> bytes | str:
    try:
        await probe(msgspec.json.decode(options, type=AgentConfig))
    except VibeError as error:
        return error.message
    return b""


async def _work(key: str, topic: str, job: bytes, snapshot: bytes) -> bytes | str:
    """A coroutine, so that all of a worker's tasks share its event loop, its connections and its back-off."""
    worker = distributed.get_worker()
    allow_many_open_files()
    attempt = Attempt(
        msgspec.json.decode(job, type=Job),
        lambda progress: worker.log_event(topic, msgspec.json.encode(progress).decode()),
    )
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as scratch:
        git_dir, folder = Path(scratch, "snapshot"), Path(scratch, "results").resolve()
        await asyncio.to_thread(_unpack, snapshot, git_dir)
        running = asyncio.create_task(attempt.run(git_dir, folder, scratch))
        while not (await asyncio.wait([running], timeout=WATCH_EVERY_S))[0]:
            # Dask lets a task run on when its client has cancelled it or died.
            if worker.state.tasks[key].state == "cancelled":
                attempt.stop(at_once=True)
        if isinstance(error := running.exception(), Exception):
            return VibeError.of(error).message
        return await asyncio.to_thread(_pack, folder)


def _pack(folder: Path) -> bytes:
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in folder.rglob("*"):
            archive.write(path, os.path.relpath(path, folder))
    return data.getvalue()


def _unpack(data: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        archive.extractall(folder)
