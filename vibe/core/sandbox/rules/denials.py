"""Names the rule behind an error in a command's output, and the narrowest way to get past it."""

import os
import re
from pathlib import Path

from vibe.core.sandbox.rules.plan import Plan

_REFUSED = r"(?i)read-only file system|permission denied|operation not permitted|resource busy|EROFS|EACCES"
_MISSING = r"(?i)no such file|ENOENT|not found"
_OFFLINE = r"(?i)network is unreachable|failure in name resolution|could not resolve host|EAI_AGAIN"
HOW_TO_ASK = "Run the command again with that path as a plain argument, and the user is asked for it."
_MAX_NOTES = 4


def explain(plan: Plan, cwd: Path, home: Path, protects_parts: bool, output: str) -> list[str]:
    notes = []
    for line in output[-8000:].splitlines():
        refused = bool(re.search(_REFUSED, line))
        if refused or re.search(_MISSING, line):
            for word in re.findall(r"[~\w./@+-]*[./][\w./@+-]+|(?<=['\"])[\w.-]+(?=['\"])|[\w.-]+(?=: P)", line[:500]):
                path = os.path.normpath(cwd / re.sub("^~(?=/)", lambda _: str(home), word))
                notes.append(_rule(path, plan, refused, protects_parts))
        if "cannot create special file" in line and plan.having("hidden"):
            notes.append("The sandbox shows files that may hold secrets as devices, so a copy leaves them out.")
        if re.search(_OFFLINE, line):
            notes.append(
                "The sandbox's only way out is the HTTP proxy in $HTTPS_PROXY, which asks the user for each host. "
                "A program that cannot use it, such as ssh, has to run outside the sandbox."
            )
    return list(dict.fromkeys(filter(None, notes)))[:_MAX_NOTES]


def _rule(path: str, plan: Plan, refused: bool, protects_parts: bool) -> str | None:
    rule, mode = plan.rule_for(path), plan.mode(path)
    if mode is None:
        if path.startswith(("/proc/", "/dev/")) or not os.path.exists(os.path.dirname(path) if refused else path):
            return None
        if os.path.dirname(path) == "/tmp" and not protects_parts:
            return "This reduced sandbox cannot use /tmp. Temporary files go in $TMPDIR."
        return f"The sandbox hides {path}, which is outside the workspace. {HOW_TO_ASK}"
    if mode == "hidden":
        return f"The sandbox hides {rule}, which may hold secrets. {HOW_TO_ASK}"
    if not refused:
        return None
    if mode == "protected" and "/.git/" in f"{rule}/":
        return (
            f"The sandbox keeps {rule} read-only. Run git as a command of its own, with plain verbs such as add or "
            "commit. To change its config or hooks, give outside_sandbox_reason; to remove it, name it as an argument."
        )
    if mode != "write":
        why = {"protected": "it is protected", "uncovered": "undo could not restore it"}.get(mode)
        return f"The sandbox keeps {rule if why else path} read-only{f', as {why}' if why else ''}. {HOW_TO_ASK}"
    holes = [hole for hole in plan.having("hidden", "uncovered") if plan.mode(os.path.dirname(hole)) == "write"]
    if holes and not protects_parts:
        return (
            f"Beside {holes[0]}, this reduced sandbox lets a command use only a few dozen new files, and no folder "
            "that it moved there. The next command can use them all."
        )
    return None
