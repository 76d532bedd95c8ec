"""Rules on a path, whether a file tool or a command names it."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from shlex import quote
from typing import Literal

from vibe.core.policy.grants import Grant, Kind
from vibe.core.policy.review import Review
from vibe.core.policy.ruling import Question

# `list` sees names only. `replace` changes the entry in its folder. `any` is what an unknown program may do.
Use = Literal["list", "read", "write", "replace", "any"]

# What people edit in VIBE_HOME. The rest is the agent's own record: journals, grants, trust and undo.
_AUTHORED = {"AGENTS.md", "agents", "config.toml", "hooks.toml", "plans", "plugins", "prompts", "skills", "tools"}
# The sandbox shows its own version of these, so the real ones are not ordinary system folders.
_MACHINE_STATE = ("/dev", "/etc", "/private", "/proc", "/run", "/sys", "/var")


async def rule_on_file(review: Review, path: Path, writes: bool) -> None:
    """For a file tool. The order is Mistral Vibe's: denylist, allowlist, secrets, the boundary, `permission`."""
    tool = review.tool
    if _is_scratch(review, path):
        return
    if entry := _listed(review, path, tool.denylist):
        review.refuse_by_config("denylist", entry)
        return
    if writes and review.mode == "plan" and path.parent == review.settings.home / "plans":
        return
    allowed = _listed(review, path, tool.allowlist)
    if tool.permission == "never" and not allowed:
        review.refuse_by_config("permission", "never")
        return
    sensitive = _listed(review, path, tool.sensitive_patterns)
    if await _crosses_boundary(review, path, "write" if writes else "read", sensitive=bool(sensitive)) or allowed:
        return
    edits_run = writes and review.mode == "accept-edits"
    if edits_run or review.runs_unasked("contained") or (not writes and tool.permission is None):
        return
    kind: Kind = "edit" if writes else "read"
    if _holds(review, path, review.granted(kind, "write")):
        return
    reason = review.why_it_asks("Edits")
    review.ask(Question(reason, str(path), _grant(kind, path), "--auto-approve", routine=True, widens=True))


async def rule_on_named(review: Review, path: Path, use: Use, confined: bool, outside_asks: bool = True) -> None:
    """For a path in a command. If it crosses the boundary, the command gets it along with the yes."""
    if _is_scratch(review, path):
        return
    if use == "any":
        may_write = confined and review.findings.access.workspace_writable and review.workspace.contains(path)
        use = "write" if may_write and await review.workspace.is_uncovered(path) else "read"
    writes = use in ("write", "replace")
    if confined and writes:
        path = await _writable_unit(review, path, use)
    # The sandbox has its own of these. The real /proc holds the agent's keys.
    if confined and (path == path.parent or path.parts[1] in ("dev", "proc", "sys")):
        return
    if confined and path == Path(os.path.realpath("/tmp")) and not review.sandbox.writable(path):
        if writes and not review.workspace.contains(path):
            review.refuse("This sandbox cannot give commands a /tmp of their own. Use $TMPDIR instead.")
    elif await _crosses_boundary(review, path, use, confined=confined, outside_asks=outside_asks):
        access = review.findings.access
        review.give(**{"write": access.write | {path}} if writes else {"read": access.read | {path}})


def give_kept_paths(review: Review) -> None:
    """A program may need a path that its command does not name, as a dev server needs `.env`."""
    access, workspace = review.findings.access, review.workspace
    reads = (value for value in review.granted("read") if not (value.endswith("/") and workspace.contains(Path(value))))
    review.give(read=access.read | _still_real(reads), write=access.write | _still_real(review.granted("write")))


def _still_real(values: Iterable[str]) -> frozenset[Path]:
    """Those that still exist, and have not been turned into links to something else."""
    paths = (Path(value) for value in values)
    return frozenset(path for path in paths if os.path.exists(path) and os.path.realpath(path) == str(path))


async def _crosses_boundary(
    review: Review, path: Path, use: Use, *, confined: bool = False, outside_asks: bool = True, sensitive: bool = False
) -> bool:
    """Asks or refuses where it does, unless that was granted."""
    settings, workspace = review.settings, review.workspace
    writes = use in ("write", "replace")
    kind: Kind = "write" if writes else "read"
    own = _in_own_home(review, path)
    if writes and review.mode == "plan":
        review.refuse_in_plan(f"changing {path}")
    elif writes and (own or path.is_relative_to(settings.sessions_dir)):
        if not own or _AUTHORED.isdisjoint(path.relative_to(settings.home).parts[:1]):
            review.refuse(f"{path} is part of the agent's own records, which no tool may change.")
        review.ask(Question(f"{path} sets up the agent itself, in every project.", str(path)))
    elif writes and workspace.is_protected(path):
        reason = f"{path} is protected: it instructs agents, or runs code later outside the sandbox."
        _ask_for_exactly(review, path, kind, reason, patterns_count=False)
    elif use != "list" and (sensitive or await workspace.is_masked(path)):
        _ask_for_exactly(review, path, kind, f"{path} may hold secrets.", patterns_count=True)
    elif not writes and any(map(path.is_relative_to, workspace.shared)):
        return False
    elif own:
        reason = f"{path} is in the agent's own folder, with its keys and the conversations of all projects."
        _ask_for_exactly(review, path, kind, reason, patterns_count=True)
    elif workspace.contains(path):
        if not (writes and await workspace.is_uncovered(path)):
            return False
        _ask_for_all_beneath(review, path, kind, f"Undo could not restore {path}.", None)
    elif not outside_asks or _is_open(review, path, writes, confined):
        return False
    else:
        folder = next(above for above in (path, *path.parents) if os.path.isdir(above))
        reason = f"This {'can change' if writes else 'reads'} {path}, outside the workspace."
        _ask_for_all_beneath(review, path, kind, reason, f"--add-dir {quote(str(folder))}")
    return True


def _is_scratch(review: Review, path: Path) -> bool:
    # Naming the private /tmp creates it, which work in the workspace should not pay for.
    inside = any(map(path.is_relative_to, review.workspace.covered_roots))
    return not inside and path.is_relative_to(review.sandbox.tmp)


def _in_own_home(review: Review, path: Path) -> bool:
    """A workspace that lies in VIBE_HOME, as a managed worktree does, is a workspace all the same."""
    home = review.settings.home
    inner_roots = (root for root in review.workspace.roots if root != home and root.is_relative_to(home))
    return path.is_relative_to(home) and not any(map(path.is_relative_to, inner_roots))


def _is_open(review: Review, path: Path, writes: bool, confined: bool) -> bool:
    if writes:
        return confined and review.sandbox.writable(path)
    return review.sandbox.readable(path) and (confined or not any(map(path.is_relative_to, _MACHINE_STATE)))


async def _writable_unit(review: Review, path: Path, use: Use) -> Path:
    """To create or replace an entry takes its folder, unless that is writable already."""
    if use == "write" and os.path.lexists(path):
        return path
    workspace = review.workspace
    folder = next((above for above in path.parents if os.path.isdir(above)), path)
    if _in_own_home(review, path) or not workspace.contains(folder):
        return path if workspace.contains(path) or _in_own_home(review, path) else folder
    return folder if workspace.is_protected(folder) or await workspace.is_uncovered(folder) else path


def _ask_for_exactly(review: Review, path: Path, kind: Kind, reason: str, patterns_count: bool) -> None:
    """A yes to a folder is no yes to the guarded files in it."""
    entry = _listed(review, path, review.tool.allowlist)
    if entry and (entry.endswith(str(path)) or (patterns_count and not entry.startswith("vibe-path:"))):
        return
    if not _holds(review, path, (value.rstrip("/") for value in _given(review, kind))):
        review.ask(Question(reason, str(path), _grant(kind, path)))


def _ask_for_all_beneath(review: Review, path: Path, kind: Kind, reason: str, flag: str | None) -> None:
    if not _listed(review, path, review.tool.allowlist) and not _holds(review, path, _given(review, kind)):
        # What holds the home folder is too much to give for good.
        holds_home = review.settings.user_home.is_relative_to
        widens = not (os.path.isdir(path) or holds_home(path.parent) or review.workspace.contains(path))
        review.ask(Question(reason, str(path), None if holds_home(path) else _grant(kind, path), flag, widens=widens))


def _given(review: Review, kind: Kind) -> list[str]:
    config = review.settings.config.sandbox
    configured = [*config.write, *(config.read if kind == "read" else ())]
    return [*review.granted(kind, "write"), *(f"{review.settings.expand(path)}/" for path in configured)]


def _holds(review: Review, path: Path, values: Iterable[str]) -> bool:
    held = any(path.is_relative_to(value) if value.endswith("/") else value == str(path) for value in values)
    if held:
        review.findings.source = "grant"
    return held


def _grant(kind: Kind, path: Path) -> Grant:
    return Grant(kind, os.path.join(path, "") if os.path.isdir(path) else str(path))


def _listed(review: Review, path: Path, entries: list[str]) -> str | None:
    """The first that matches: a glob on the whole path, or a grant that Mistral Vibe saved."""
    for entry in entries:
        if entry.startswith("vibe-path:"):
            scope, _, granted = entry.removeprefix("vibe-path:").partition(":")
            beneath = scope == "directory_recursive" and os.path.isabs(granted) and path.is_relative_to(granted)
            if beneath or (scope == "exact" and granted == str(path)):
                return entry
        elif review.tool_name != "bash" and glob_matches(path, entry, review.settings.user_home):
            return entry
    return None


def glob_matches(path: Path, entry: str, home: Path) -> bool:
    return fnmatchcase(str(path), f"{home}{entry[1:]}" if entry.startswith("~/") else entry)
