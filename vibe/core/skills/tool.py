"""The `skill` tool."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from msgspec import Meta, Struct

from vibe.core.skills.catalog import Catalog, Skill
from vibe.core.skills.search import search
from vibe.core.tools.base import Invocation, Tool, ToolError, ToolResult

MAX_FOUND = 10


class SkillArguments(Struct):
    name: str = ""
    args: str = ""
    search: Annotated[str, Meta(description="Keywords, instead of name")] = ""


class SkillTool(Tool[SkillArguments]):
    name = "skill"
    qualified_name = "skill.read"
    description = "Load a skill's instructions by name, or search for one."
    arguments = SkillArguments
    kind = "skill"
    verbs = ("Loading", "Loaded")
    aliases = {"skill": "name", "query": "search"}

    def __init__(self, catalog: Catalog, expand: Callable[[Skill, str], Awaitable[str]]) -> None:
        self._catalog = catalog
        self._expand = expand

    def subject(self, arguments: SkillArguments) -> str:
        return f"skill {arguments.name}" if arguments.name else f"skills about {arguments.search}"

    async def run(self, arguments: SkillArguments, call: Invocation) -> ToolResult:
        skill = self._catalog.skills.get(arguments.name)
        if skill and not skill.for_model:
            raise ToolError(f"Only the user can start this skill, by typing /{skill.name}.")
        if skill:
            text = await self._expand(skill, arguments.args)
            return ToolResult(text, {"name": skill.name, "content": text})
        nearest = search(f"{arguments.name} {arguments.search}", self._catalog.for_model())
        found = "\n".join(skill.line() for skill in nearest[:MAX_FOUND])
        if arguments.name:
            raise ToolError(f"There is no skill {arguments.name!r}." + (found and f" The nearest are:\n{found}"))
        return ToolResult(found or "No skill matches. Try other words, or go on without one.")
