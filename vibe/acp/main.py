"""The `vibe-acp` command."""

import asyncio
import os
from typing import Any, NoReturn

from vibe import __version__
from vibe.arguments import Launch, Parser, parse_arguments
from vibe.program import run_program


def main() -> NoReturn:
    run_program(run)


async def run(argv: list[str]) -> int:
    parser = Parser(
        prog="vibe-acp",
        description="Serve an editor over the Agent Client Protocol, on stdin and stdout.",
        epilog="The permission and limit options of `vibe`, --model and --base-url apply to every conversation.",
    )
    parser.add_argument("--setup", action="store_true", help="choose a provider and store its key")
    parser.add_argument("-v", "--version", action="version", version=f"vibe-acp {__version__}")
    flags, others = parser.parse_known_args(argv)
    if flags.setup:
        from vibe.setup.wizard import run_setup

        return await run_setup()
    launch = parse_arguments(others)
    if launch != Launch(launch.config) or launch.config.headless or launch.config.worktree is not None:
        parser.error("only the permission and limit options, --model and --base-url apply in an editor")

    import pydantic

    # The SDK has some 350 models. Building each on first use saves a third of its import time and 20 MB.
    pydantic.BaseModel.model_config["defer_build"] = True
    from vibe.acp.connection import serve

    asyncio.get_running_loop().set_exception_handler(_leave_on_fault)
    await serve(launch.config)
    return 0


def _leave_on_fault(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A failed callback would leave a prompt unanswered for ever. An editor sees an exit, and can load the session."""
    loop.default_exception_handler(context)
    if "handle" in context:
        os._exit(1)
