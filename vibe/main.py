"""The `vibe` command chooses a surface and runs it."""

import sys
from importlib import import_module
from typing import NoReturn

from vibe.program import run_program
from vibe.protocol.errors import VibeError


def main() -> NoReturn:
    run_program(_dispatch)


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
