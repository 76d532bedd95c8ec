"""The command line of `vibe`."""

import argparse
import os
from collections.abc import Callable
from typing import Any, Literal, NoReturn

import msgspec

from vibe import __version__
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import AgentConfig

# Each is the module of that name in `vibe.manage`.
SUBCOMMANDS = {
    "undo": "revert what the last turn did to this folder",
    "redo": "reverse the last undo",
    "audit": "verify this folder's journals, or show who allowed what",
    "permissions": "list and revoke saved grants",
    "doctor": "show the sandbox and what it protects",
    "sandbox": "run a command as the agent would",
    "plugin": "install, list, inspect, update and remove plugins",
    "mcp": "add, list and remove MCP servers",
    "batch": "run a file of tasks, many at once",
    "export": "write a conversation as one HTML page",
    "acp": "serve an editor; the same as vibe-acp",
    "completion": "print a shell completion script",
    "update": "show how to upgrade",
}


class Launch(msgspec.Struct):
    """`resume` and `local` are empty when the flag came without a value."""

    config: AgentConfig
    prompt: str | None = None
    prompt_file: str | None = None
    resume: str | None = None
    continue_: bool = False
    output: Literal["text", "json", "streaming"] = "text"
    output_dir: str | None = None
    local: str | None = None
    setup: bool = False
    check_upgrade: bool = False


class Parser(argparse.ArgumentParser):
    """A usage error exits 1: scripts take 2 to mean that the infrastructure failed."""

    def error(self, message: str) -> NoReturn:
        raise VibeError("invalid_params", f"{message} (see {self.prog} --help)")


def at_least_zero(convert: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 <= (value := convert(text)) < float("inf"):
            raise argparse.ArgumentTypeError(f"{text} is not a number of zero or more")
        return value

    return number


def build_parser(width: int | None = None) -> Parser:
    parser = Parser(
        prog="vibe",
        usage="vibe [options] [PROMPT]\n       vibe COMMAND ...",
        description="A coding agent that is safe to leave alone.",
        epilog="commands:\n" + "\n".join(f"  {name:<22}{summary}" for name, summary in SUBCOMMANDS.items()),
        # With a width argparse leaves the terminal unmeasured, which saves importing shutil.
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=width),
    )

    add = parser.add_argument
    add("first", nargs="?", metavar="PROMPT", help="the first message")
    add("-v", "--version", action="version", version=f"vibe {__version__}")
    add("-c", "--continue", dest="continue_", action="store_true", help="go on with this folder's latest conversation")
    add("--resume", nargs="?", const="", metavar="ID", help="pick a conversation, or name one by the start of its id")
    add("--workdir", metavar="DIR", help="work in this folder")
    add(
        "--worktree",
        nargs="?",
        const="",
        metavar="NAME",
        help="work in a git worktree of its own, trusted for this run",
    )
    add("--local", nargs="?", const="", metavar="MODEL", help="run a GGUF file or hub model with llama.cpp")
    add("--setup", action="store_true", help="choose a provider and store its key")
    for ignored in ("--check-upgrade", "--legacy-harness"):
        add(ignored, action="store_true", help=argparse.SUPPRESS)

    add_agent_flags(parser)

    add = parser.add_argument_group("headless runs").add_argument
    add("-p", "--prompt", nargs="?", const="", metavar="TEXT", help="run one prompt and exit; with no text, read stdin")
    add("--prompt-file", metavar="PATH", help="run the prompt in this file")
    add("--output", choices=("text", "json", "streaming"), default="text", help="what to print (default: text)")
    add("--output-dir", metavar="DIR", help="write export.json and the journals here")
    return parser


def add_agent_flags(parser: Parser) -> None:
    """The flags that `vibe batch` takes too."""
    add = parser.add_argument_group("model").add_argument
    add("--model", metavar="NAME", help="a model's alias, or its name at the provider")
    add("--base-url", metavar="URL", help="an OpenAI-compatible server; needs no config file")

    add = parser.add_argument_group("permissions").add_argument
    add("--agent", metavar="NAME", help="profile: plan, ask, accept-edits, contained, auto-approve or your own")
    add("--smart-approve", dest="agent", action="store_const", const="contained", help="the same as --agent contained")
    add("--auto-approve", "--yolo", action="store_true", help="do not ask for calls; the sandbox stays on")
    add("--no-sandbox", action="store_true", help="run commands unconfined")
    add("--trust", action="store_true", help="load this folder's own files for this run")
    for flag, metavar, summary in (
        ("--add-dir", "DIR", "make this folder part of the workspace"),
        ("--allow-host", "HOST", "let commands and web_fetch reach HOST or HOST:PORT"),
        ("--allow-env", "NAME", "pass this variable to commands"),
        ("--enabled-tools", "PATTERN", "offer only these tools"),
        ("--disabled-tools", "PATTERN", "do not offer these tools"),
    ):
        add(flag, action="append", default=[], metavar=metavar, help=f"{summary} (repeatable)")

    count, amount = at_least_zero(int), at_least_zero(float)
    add = parser.add_argument_group("limits").add_argument
    add("--max-turns", type=count, metavar="N", help="stop after this many model calls")
    add("--max-price", type=amount, metavar="USD", help="stop at this cost")
    add("--max-tokens", type=count, metavar="N", help="stop after this many tokens")
    add("--time-limit", type=amount, metavar="SECONDS", help="stop after this long")


def agent_config(flags: argparse.Namespace, cwd: str, **more: Any) -> AgentConfig:
    return AgentConfig(
        cwd=cwd,
        workspace_roots=[_under(cwd, folder) for folder in flags.add_dir],
        agent=flags.agent,
        model=flags.model,
        base_url=flags.base_url,
        auto_approve=flags.auto_approve,
        no_sandbox=flags.no_sandbox,
        allow_hosts=flags.allow_host,
        allow_env=flags.allow_env,
        enabled_tools=flags.enabled_tools,
        disabled_tools=flags.disabled_tools,
        max_turns=flags.max_turns,
        max_price=flags.max_price,
        max_session_tokens=flags.max_tokens,
        time_limit=flags.time_limit,
        trust_workspace=flags.trust,
        **more,
    )


def _under(folder: str, path: str) -> str:
    return os.path.join(folder, os.path.expanduser(path))


def parse_arguments(argv: list[str]) -> Launch:
    parser = build_parser(None if {"-h", "--help"} & set(argv) else 100)
    flags = parser.parse_args(argv)
    headless = flags.prompt is not None or flags.prompt_file is not None
    if flags.continue_ and flags.resume is not None:
        parser.error("--continue and --resume cannot be combined")
    if flags.prompt_file is not None and (flags.prompt or flags.first):
        parser.error("give the prompt as text or with --prompt-file, not both")
    if flags.prompt and flags.first:
        parser.error(f"unexpected {flags.first!r}: put the whole prompt in quotes")
    if headless and flags.resume == "":
        parser.error("--resume needs an id in a headless run")

    try:
        cwd = os.path.abspath(os.path.expanduser(flags.workdir or os.environ.get("VIBE_CWD") or "."))
    except FileNotFoundError:
        raise VibeError("invalid_params", "The current folder no longer exists") from None
    prompt = flags.prompt or flags.first
    flags.trust |= flags.worktree is not None
    return Launch(
        agent_config(flags, cwd, headless=headless, worktree=flags.worktree),
        prompt=prompt and os.fsencode(prompt).decode(errors="replace"),
        prompt_file=flags.prompt_file and _under(cwd, flags.prompt_file),
        resume=flags.resume,
        continue_=flags.continue_,
        output=flags.output,
        output_dir=flags.output_dir and os.path.realpath(_under(cwd, flags.output_dir)),
        local=flags.local,
        setup=flags.setup,
        check_upgrade=flags.check_upgrade,
    )
