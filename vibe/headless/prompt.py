"""`vibe -p`: the answer on stdout, everything else on stderr."""

import asyncio
import contextlib
import os
import signal
import sys

import msgspec

from vibe.app_server.client import Client, connect
from vibe.arguments import Launch
from vibe.headless.run import EXIT_CODES, STOPPED, Run
from vibe.protocol.entries import Checkpoint, Effect, Entry
from vibe.protocol.errors import VibeError
from vibe.protocol.terminal import inert

MAX_PROMPT_BYTES = 20_000_000


async def run(launch: Launch) -> int:
    task = Run(launch.config, _say)
    shown: set[str] = set()
    if launch.output_dir:
        _make_folder(launch.output_dir)  # Fails now, before anything is spent.

    def on_entry(entry: Entry) -> None:
        task.on_entry(entry)
        if launch.output == "streaming" and entry.generation_status == "completed":
            try:
                _print(msgspec.json.encode(entry).decode())
            except BrokenPipeError:
                task.terminate()
            except VibeError as error:
                task.fail(error)
                task.terminate()
        if sys.stderr.isatty() and entry.id not in shown and (line := _progress(entry)):
            shown.add(entry.id)
            _say(line)

    async with connect("vibe", on_event=task.on_event, on_entry=on_entry) as client:
        try:
            text = _read_prompt(launch)
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, task.terminate)
            await task.prompt(client, text, launch.resume, launch.continue_)
        except VibeError as error:
            task.fail(error)
        try:
            await _deliver(client, task, launch)
        except VibeError as error:
            _say(f"Error: {error.message}")
            return EXIT_CODES["infrastructure_failure"]
    return task.exit_code


def _make_folder(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise VibeError("invalid_params", f"--output-dir: cannot make the folder {path}: {error.strerror}") from None


async def _deliver(client: Client, task: Run, launch: Launch) -> None:
    try:
        if launch.output_dir:
            from vibe.headless.export import write_export

            await write_export(client, task, launch.output_dir)
    finally:
        await _report(client, task, launch)


async def _report(client: Client, task: Run, launch: Launch) -> None:
    if task.error:
        if task.error.code == "storage_error" and task.unsaved:
            _say(f"This reply could not be saved:\n{task.unsaved}")
        return _say(f"Error: {task.error.message}")
    if launch.output == "text" and task.answer:
        _print(task.answer)
    elif launch.output == "json" and task.session_id:
        _print(msgspec.json.format(msgspec.json.encode(await client.whole_history(task.session_id))).decode())
    return _say(f"Stopped: {task.outcome}") if task.exit_code == STOPPED else None


def _read_prompt(launch: Launch) -> str:
    if launch.prompt:
        return launch.prompt
    source = launch.prompt_file or "stdin"
    if not launch.prompt_file and sys.stdin.isatty():
        raise VibeError("invalid_params", "No prompt: give it after -p, on stdin or with --prompt-file")
    try:
        with open(launch.prompt_file or 0, "rb", closefd=bool(launch.prompt_file)) as file:
            data = file.read(MAX_PROMPT_BYTES + 1)
        if len(data) > MAX_PROMPT_BYTES:
            raise VibeError("invalid_params", f"The prompt in {source} is over the limit of {MAX_PROMPT_BYTES:,} bytes")
        text = data.decode("utf-8-sig").replace("\r\n", "\n").strip()
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise VibeError("invalid_params", f"Cannot read the prompt from {source}: {cause}") from None
    if not text:
        raise VibeError("invalid_params", f"No prompt: {source} is empty")
    return text


def _progress(entry: Entry) -> str | None:
    if isinstance(entry, Effect) and entry.state.status == "running":
        first_line, *more = entry.detail.display.message.splitlines() or [""]
        return f"· {entry.detail.display.verb} {first_line[:200]}{' …' if more else ''}"
    return f"· {entry.message}" if isinstance(entry, Checkpoint) else None


def _print(text: str) -> None:
    """Piped output is verbatim, and always UTF-8."""
    try:
        sys.stdout.buffer.write((inert(text) if sys.stdout.isatty() else text).encode() + b"\n")
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise VibeError("storage_error", f"Cannot write to stdout: {error.strerror}") from None


def _say(line: str) -> None:
    with contextlib.suppress(OSError):  # Nobody reading the remarks is no reason to stop the work.
        print(inert(line), file=sys.stderr)
