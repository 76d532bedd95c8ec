"""How each of our commands starts and ends."""

import contextlib
import gc
import os
import sys
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from vibe.protocol.errors import VibeError


def run_program(program: Callable[[list[str]], Coroutine[Any, Any, int]]) -> NoReturn:
    # Imports make objects that never die; looking for garbage among them would only slow the start.
    gc.set_threshold(100_000)
    _fill_closed_streams()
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

            with contextlib.suppress(OSError):
                print(f"Error: {inert(VibeError.of(error).message)}", file=sys.stderr)
            status = 1
        _leave(status)

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(run_and_leave())
    _leave(130)


def _fill_closed_streams() -> None:
    """Or the next file opened, such as the journal, would take a closed stream's number and receive its output."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))


def _leave(status: int) -> NoReturn:
    """Everything is closed by now, and tearing down the interpreter would take a tenth of a short run."""
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)
