"""Which skills there are. Folders are listed at once; files are read only when something in them is needed."""

import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from vibe.core.config.files import read_text
from vibe.core.config.patterns import selected
from vibe.core.config.schema import Config
from vibe.core.config.settings import Settings
from vibe.core.hooks.hook import Origin
from vibe.core.skills.document import Document
from vibe.protocol.errors import VibeError

MAX_LISTED = 100
LISTING_CHARACTERS = 7000
MAX_DESCRIPTION = 1024


class SkillFile(Struct):
    """`name` holds unless the file declares another. The file must lie inside `boundary`, if there is one."""

    path: str
    name: str
    origin: Origin
    boundary: Path | None = None


class Skill(Struct):
    name: str
    description: str
    for_user: bool
    for_model: bool
    file: SkillFile

    def line(self, width: int = MAX_DESCRIPTION) -> str:
        return f"- {self.name}: {self.description[:width]}{'…' * (len(self.description) > width)}"


def skill_files(folder: Path, origin: Origin, boundary: Path | None = None) -> list[SkillFile]:
    """The skills in a folder, or the folder itself if it is one."""
    own = f"{folder}/SKILL.md"
    if os.path.isfile(own):
        return [SkillFile(own, folder.name, origin, boundary)]
    try:
        names = sorted(entry.name for entry in os.scandir(folder) if entry.is_dir())
    except OSError:
        return []
    return [SkillFile(f"{folder}/{name}/SKILL.md", name, origin, boundary) for name in names if name[0] != "."]


def folder_skills(folder: Path, from_user: bool, settings: Settings) -> list[SkillFile]:
    """A project's skills must lie in the project, or a link could put any file into the prompt."""
    around = [root for root in settings.project_dirs if folder.is_relative_to(root)]
    boundary = None if from_user else min(around, default=settings.cwd)
    return skill_files(folder, Origin(from_user, variables={"CLAUDE_PROJECT_DIR": str(settings.cwd)}), boundary)


def read_skills(files: Iterable[SkillFile], report: Callable[[str], None]) -> dict[str, Skill]:
    """The first of a name wins."""
    skills: dict[str, Skill] = {}
    for file in files:
        try:
            skill = _skill(file)
            skills.setdefault(skill.name, skill)
        except FileNotFoundError:
            continue
        except VibeError as error:
            report(f"Skipped the skill {error.message}")
        except ValueError as error:
            report(f"Skipped the skill {file.path}: {error}")
    return skills


def read_document(file: SkillFile) -> Document:
    if file.boundary and not os.path.realpath(file.path).startswith(os.path.join(file.boundary, "")):
        raise ValueError(f"it lies outside {file.boundary}")
    if (text := read_text(Path(file.path))) is None:
        raise FileNotFoundError("it is gone")
    return Document(text)


def _skill(file: SkillFile) -> Skill:
    document = read_document(file)
    if not document.body and "description" not in document:
        raise ValueError("it is empty")
    declared = document.word("name") if file.path.endswith("/SKILL.md") else ""
    name = declared if re.fullmatch(r"\w[\w.-]{0,63}", declared) else re.sub(r"[^\w.:-]", "-", file.name)
    description = document.text("description") or document.body.partition("\n")[0].strip("# ")
    return Skill(
        f"{file.origin.plugin}:{name}" if file.origin.plugin else name,
        f"{description} {document.text('when_to_use')}".strip()[:MAX_DESCRIPTION],
        document.flag("user-invocable", True),
        not document.flag("disable-model-invocation", False),
        file,
    )


class Catalog:
    def __init__(self, files: list[SkillFile], config: Config, report: Callable[[str], None]) -> None:
        self._files = files
        self._config = config
        self._report = report

    @cached_property
    def skills(self) -> dict[str, Skill]:
        enabled, disabled = self._config.enabled_skills, self._config.disabled_skills
        skills = read_skills(self._files, self._report)
        return {name: skill for name, skill in skills.items() if selected(name, enabled, disabled)}

    def for_model(self) -> list[Skill]:
        return [skill for skill in self.skills.values() if skill.for_model]

    def command(self, name: str) -> Skill | None:
        """A plugin's prefix may be left out where that is not ambiguous."""
        found = [skill for skill in self.skills.values() if skill.for_user and skill.name.partition(":")[2] == name]
        skill = self.skills.get(name) or (found[0] if len(found) == 1 else None)
        return skill if skill and skill.for_user else None

    def prompt_section(self) -> str:
        heading = "# Skills\nA skill holds instructions for one kind of task."
        if len(self._files) > MAX_LISTED and not self._config.enabled_skills:
            return f"{heading} Many are installed: before a specialised task, look for one with skill(search=...)."
        if not (skills := self.for_model()[:MAX_LISTED]):
            return ""
        lines = [skill.line(LISTING_CHARACTERS // len(skills)) for skill in skills]
        return "\n".join([f"{heading} When one fits the task, load it with the skill tool first.", *lines])
