"""The system prompt. It runs no process and says nothing that a switch of profile would make false."""

import os
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from vibe.core.config.settings import Settings
from vibe.core.prompts.library import prompt_text

_LISTED_NAMES = 30
_SCANNED_NAMES = 1000


def system_prompt(settings: Settings, sections: list[str]) -> str:
    """`sections` come last: skills, AGENTS.md files and the like."""
    parts = [
        prompt_text(settings, settings.config.system_prompt_id),
        settings.profile.instructions,
        settings.options.instructions,
        _environment(settings),
        *sections,
    ]
    return "\n\n".join(part.strip() for part in parts if part and part.strip())


def _environment(settings: Settings) -> str:
    config = settings.config
    facts = []
    if config.include_prompt_detail:
        system = os.uname()
        facts.append(f"{system.sysname} {system.machine}, {time.strftime('%Y-%m-%d')}")
    if config.include_model_info and settings.model.name:
        facts.append(f"Model: {settings.model.name}")
    if config.include_project_context:
        facts.append(f"Working folder: {settings.cwd}{_branch(settings.repository_of(settings.cwd))}")
        facts.append(f"It holds: {_listing(settings.cwd)}")
        facts += [f"Also in the workspace: {root}" for root in settings.roots[1:]]
    if settings.options.headless and config.include_prompt_detail:
        facts.append("Nobody can answer questions in this run: decide for yourself.")
    text = "\n".join(["# Environment at the start", *facts]) if facts else ""
    return os.fsencode(text).decode(errors="replace")


def _branch(repository: Path | None) -> str:
    if repository is None:
        return ""
    git = repository / ".git"
    with suppress(OSError, ValueError):
        if git.is_file():
            git = repository / _first_line(git).removeprefix("gitdir: ")
        before, _, branch = _first_line(git / "HEAD").partition("ref: refs/heads/")
        if branch and not before and branch != ".invalid":
            return f" (git branch {branch})"
    return " (git)"


def _first_line(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open() as file:
        return file.readline(1000).strip()


def _listing(folder: Path) -> str:
    try:
        with os.scandir(folder) as entries:
            shown = (entry for entry in islice(entries, _SCANNED_NAMES) if entry.name[0] != ".")
            names = sorted(entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in shown)
    except OSError:
        return "(not readable)"
    # A name that could pass for a sentence or a line of the prompt is left out.
    plain = [name for name in names if len(name) <= 40 and name.isprintable() and name.count(" ") < 2][:_LISTED_NAMES]
    return ", ".join(plain + ["..."] * (len(plain) < len(names))) or "nothing yet"
