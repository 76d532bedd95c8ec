"""The sandboxed shells of one event.

A sandbox costs several times as much to start as a small hook, so hooks that have the same origin and the same access
share one. Each hook has a file for its input and named pipes for its output; the shell itself prints only exit codes.
"""

import asyncio
import contextlib
import itertools
import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from vibe.core.config.saving import make_private_dir
from vibe.core.hooks.hook import Run
from vibe.core.hooks.reach import denials
from vibe.core.needs import Access
from vibe.core.sandbox.process import KILLED
from vibe.core.sandbox.sandbox import Sandbox

MAX_OUTPUT_BYTES = 1_000_000


class Shell:
    def __init__(self, sandbox: Sandbox, access: Access, folder: Path) -> None:
        make_private_dir(folder)
        # Set once a command was given up on. It can only be ended together with the others.
        self.spoilt = False
        self._folder = folder
        self._numbers = itertools.count()
        self._exits: dict[int, asyncio.Future[int]] = {}
        access = replace(access, write=access.write | {folder})
        # With a cache of their own, hooks never run packages that the model's commands or others' hooks have cached.
        self._starting = asyncio.create_task(sandbox.spawn(["sh"], access=access, stdin=True, cache=access.holder))
        self._listening = asyncio.create_task(self._listen())

    async def run(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], payload: bytes, seconds: float) -> Run:
        """Raises TimeoutError. The time that the sandbox takes to start does not count."""
        process, number = await asyncio.shield(self._starting), next(self._numbers)
        assert process.stdin
        given, out, err = (self._folder / f"{number}.{name}" for name in ("in", "out", "err"))
        exports = shlex.join(["export", *(f"{name}={value}" for name, value in {"PWD": cwd, **env}.items())])
        command = f"cd {shlex.quote(str(cwd))} || exit 126; {exports}; exec {shlex.join(argv)}"
        streams = " ".join(f"{to}{shlex.quote(str(path))}" for to, path in (("<", given), (">", out), ("2>", err)))
        with open(given, "xb") as file:
            file.write(payload)
        self._exits[number] = ended = asyncio.get_running_loop().create_future()
        try:
            with _pipe(out) as stdout, _pipe(err) as stderr:
                line = f"{{ ({command}) {streams}; echo {number} $?; }} 2>/dev/null &\n"
                process.stdin.write(line.encode(errors="surrogateescape"))
                code = KILLED if self._listening.done() else await asyncio.wait_for(ended, seconds)
        except BaseException:
            self.spoilt = True
            raise
        finally:
            del self._exits[number]
            if self.spoilt and not self._exits:
                process.kill()
        errors = stderr.decode(errors="replace")
        denied = "" if code in (0, 2) else denials(await process.notes(errors[-4000:]))
        return Run(code, stdout.decode("utf-8-sig", "replace"), errors, denied)

    async def close(self, spare_folders: list[Path]) -> None:
        """What a hook has left running goes on, until the conversation ends."""
        try:
            with contextlib.suppress(Exception):  # Each hook has been told of a failure to start.
                process = await self._starting
                assert process.stdin
                process.stdin.write(b"exit\n")
                process.stdin.close()
                await asyncio.wait_for(process.wait(), 5)
        finally:
            self._listening.cancel()
            with contextlib.suppress(OSError):
                for path in self._folder.iterdir():
                    path.unlink()
                spare_folders.append(self._folder)

    async def _listen(self) -> None:
        with contextlib.suppress(Exception):
            async for line in (await asyncio.shield(self._starting)).stdout:
                number, code = map(int, line.split())
                if number in self._exits and not self._exits[number].done():
                    self._exits[number].set_result(code)
        self.spoilt = True
        for ended in self._exits.values():
            if not ended.done():
                ended.set_result(KILLED)


class Shells(contextlib.AsyncExitStack):
    """Hooks with the same access get the same folder again, so that their sandbox can be built ahead."""

    def __init__(self, sandbox: Sandbox, new_folder: Callable[[], Path], spare: dict[Access, list[Path]]) -> None:
        super().__init__()
        self._sandbox, self._new_folder, self._spare = sandbox, new_folder, spare
        self._shells: dict[Access, Shell] = {}

    def get(self, access: Access) -> Shell:
        shell = self._shells.get(access)
        if not shell or shell.spoilt:
            spare = self._spare.setdefault(access, [])
            self._shells[access] = shell = Shell(self._sandbox, access, spare.pop() if spare else self._new_folder())
            self.push_async_callback(shell.close, spare)
        return shell


@contextlib.contextmanager
def _pipe(path: Path) -> Iterator[bytearray]:
    """Collects what is written until the block ends, so a child that keeps the pipe open holds nothing up."""
    loop, kept = asyncio.get_running_loop(), bytearray()
    os.mkfifo(path, 0o600)
    descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)

    def read() -> None:
        with contextlib.suppress(BlockingIOError):
            kept.extend(os.read(descriptor, MAX_OUTPUT_BYTES)[: MAX_OUTPUT_BYTES - len(kept)])

    try:
        loop.add_reader(descriptor, read)
        yield kept
        read()
    finally:
        loop.remove_reader(descriptor)
        os.close(descriptor)
