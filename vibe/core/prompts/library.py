"""Prompts by id: a trusted project's, the user's, or the built-in ones."""

import os
from pathlib import Path

from vibe.core.config.checks import mistake
from vibe.core.config.files import read_text
from vibe.core.config.patterns import suggestion
from vibe.core.config.settings import Settings
from vibe.core.prompts.instructions import project_text

_BUILT_IN = Path(__file__).parent


def prompt_text(settings: Settings, prompt_id: str) -> str:
    projects = [folder / ".vibe" / "prompts" for folder in settings.project_dirs]
    folders = [*projects, settings.home / "prompts", _BUILT_IN]
    for folder in folders if "/" not in prompt_id else ():
        path = folder / f"{prompt_id}.md"
        text = project_text(settings, path) if folder in projects else read_text(path)
        if text is not None and folder == _BUILT_IN:
            text = text.replace("{authority}\n", (_BUILT_IN / "authority.txt").read_text())
        if text is not None:
            return text.strip()
    known = (path.stem for folder in folders if os.path.isdir(folder) for path in folder.glob("*.md"))
    places = f".vibe/prompts or {settings.home / 'prompts'}"
    key = "system_prompt_id" if prompt_id == settings.config.system_prompt_id else "compaction_prompt_id"
    problem = f"there is no prompt {prompt_id!r} in {places}.{suggestion(prompt_id, known)}"
    raise mistake(settings.source_of(key), key, problem)
