"""The `vibe` command: choose a surface, run it, and leave."""

import contextlib
import gc
import os
import sys
from collections.abc import Callable, Coroutine
from importlib import import_module
from typing import Any, NoReturn

from vibe.protocol.errors import VibeError


def main() -> NoReturn:
    run_program(_dispatch)


def run_program(program: Callable[[list[str]], Coroutine[Any, Any, int]]) -> NoReturn:
    # Imports make objects that never die; looking for garbage among them would only slow the start.
    gc.set_threshold(100_000)
    import asyncio

    async def run_and_leave() -> NoReturn:
        try:
            status = await program(sys.argv[1:])
        except SystemExit as request:
            status = request.code if isinstance(request.code, int) else int(bool(request.code))
        except BrokenPipeError:
            status = 141
        except (VibeError, OSError) as error:
            from vibe.protocol.terminal import inert

            print(f"Error: {inert(VibeError.of(error).message)}", file=sys.stderr)
            status = 1
        _leave(status)

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(run_and_leave())
    _leave(130)


def _leave(status: int) -> NoReturn:
    """Everything is closed by now, and tearing down the interpreter would take a tenth of a short run."""
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


async def _dispatch(argv: list[str]) -> int:
    from vibe.arguments import SUBCOMMANDS, parse_arguments

    if argv and argv[0] in SUBCOMMANDS:
        status: int = await import_module(f"vibe.manage.{argv[0]}").run(argv[1:])
        return status
    launch = parse_arguments(argv)
    if launch.check_upgrade:
        return await _dispatch(["update"])
    if launch.setup:
        from vibe.setup.wizard import run_setup

        return await run_setup()
    if launch.config.headless:
        from vibe.headless.prompt import run
    elif sys.stdin.isatty() and sys.stdout.isatty():
        from vibe.cli.main import run
    else:
        raise VibeError("invalid_params", "There is no terminal here. Use -p to run a prompt without one.")
    if launch.local is None:
        return await run(launch)
    from vibe.setup.local import local_server

    async with local_server(launch.local) as launch.config.base_url:
        return await run(launch)
