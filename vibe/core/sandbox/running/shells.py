"""The two shells of a process, which let it be set up before its command is known.

The keeper starts the gate, reports its exit status, and then stays, so that a sandbox lasts while background children
do. The gate announces itself, reads one line of variables, then one line that holds the command. Both talk to the
agent over one socket, which the command does not inherit.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from shlex import quote

from vibe.protocol.errors import VibeError

GATE = (
    '_nl=$1; shift; echo >&3; IFS= read -r REPLY <&3 && eval "$REPLY" && '
    'IFS= read -r REPLY <&3 && exec 3<&- && eval "$REPLY"'
)
_SHELLS = ("/bin/bash", "/usr/bin/bash", "/run/current-system/sw/bin/bash", "/usr/local/bin/bash")


def keeper(stdin: int, stdout: int, stderr: int) -> list[str]:
    """The command line of a keeper whose own standard input is the socket."""
    shell = next(filter(os.path.exists, _SHELLS), "/bin/sh")
    start = [shell, "--norc", "-c"] if shell in _SHELLS else [shell, "-c"]
    close = f"{stdin}<&- {stdout}>&- {stderr}>&-"
    script = (
        'exec 2>/dev/null; trap : HUP INT TERM; "$@" '
        f"3<&0 <&{stdin} >&{stdout} 2>&{stderr} {close}; status=$?; exec {close}; echo $status >&0; read -r _"
    )
    return [*start, script, "vibe-keeper", *start, GATE, os.path.basename(shell), "\n"]


def exports(variables: Mapping[str, str]) -> str:
    for name in variables:
        if not (name.isascii() and name.isidentifier()):
            raise VibeError("invalid_params", f"{name!r} cannot be the name of an environment variable")
    return "".join(f"export {name}={quote(value)}; " for name, value in variables.items())


def order(command: str, cwd: Path, variables: Mapping[str, str], *, stdin: bool, merge_stderr: bool) -> bytes:
    streams = ("" if stdin else "exec </dev/null; ") + ("exec 2>&1; " if merge_stderr else "")
    return as_line(f"{streams}cd {quote(str(cwd))} || exit 126; {exports(variables)}eval {quote(command)}")


def path_suffix(folders: Sequence[Path]) -> bytes:
    """Goes in front of an order."""
    return b"".join(as_line(f'PATH="$PATH":{quote(str(folder))}; ')[:-1] for folder in folders)


def as_line(script: str) -> bytes:
    """For a script whose newlines all lie within single quotes."""
    if "\0" in script:
        raise VibeError("invalid_params", "A command, path or variable cannot hold a NUL character")
    try:
        return os.fsencode(script.replace("\n", "'\"$_nl\"'") + "\n")
    except UnicodeEncodeError as error:
        raise VibeError("invalid_params", f"The command is not valid text: {error.reason}") from None
