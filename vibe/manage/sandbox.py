"""`vibe sandbox -- COMMAND`: run a command as the agent would, to reproduce a denial."""

import argparse
import os
import shlex
import signal
import sys
from contextlib import suppress

from vibe.app_server.client import connect
from vibe.protocol.methods.sandbox import OUTPUT, RUN_IN_SANDBOX, Output, RunParams
from vibe.protocol.objects import AgentConfig
from vibe.protocol.terminal import inert
from vibe.protocol.wire import Empty


async def run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "vibe sandbox",
        usage="%(prog)s [options] -- COMMAND [ARGUMENT ...]",
        description="Run a command as the agent would: with empty input, your saved grants, and no for every question.",
    )
    parser.add_argument("--workdir", metavar="DIR", help="the workspace")
    parser.add_argument("--agent", metavar="NAME", help="the profile, such as plan")
    for flag, name, purpose in (
        ("--add-dir", "DIR", "add a folder to the workspace"),
        ("--allow-host", "HOST", "let the command reach HOST or HOST:PORT"),
        ("--allow-env", "NAME", "pass this variable"),
    ):
        parser.add_argument(flag, metavar=name, action="append", default=[], help=purpose)
    parser.add_argument("--port", type=int, action="append", default=[], help="open this port of the sandbox to you")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="one argument is a shell command line")
    options = parser.parse_args(argv)
    if not (words := options.command[1:] if options.command[:1] == ["--"] else options.command):
        parser.error("name a command")
    config = AgentConfig(
        cwd=options.workdir,
        workspace_roots=list(map(os.path.abspath, options.add_dir)),
        agent=options.agent,
        allow_hosts=options.allow_host,
        allow_env=options.allow_env,
        headless=True,
    )
    command = shlex.join(words) if len(words) > 1 else words[0]
    async with connect("vibe sandbox", serves={OUTPUT: _show}) as client:
        ran = await client.call(RUN_IN_SANDBOX, RunParams(config, command, options.port))
    for note in ran.notes:
        print(inert(f"vibe: {note}"), file=sys.stderr)
    return ran.status


async def _show(output: Output) -> Empty:
    stream = sys.stderr if output.stderr else sys.stdout
    with suppress(BrokenPipeError):
        data = inert(output.data.decode(errors="replace")).encode() if stream.isatty() else output.data
        stream.buffer.write(data)
        stream.buffer.flush()
        return Empty()
    # As in any pipeline, the reader's end is the command's. The sandbox cleans up after an agent that dies.
    os._exit(128 + signal.SIGPIPE)
