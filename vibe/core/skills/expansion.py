"""A skill's text as the model gets it: arguments and variables filled in, inline commands run."""

import re
import shlex
from pathlib import Path

from vibe.core.hooks.engine import Engine
from vibe.core.hooks.shell_text import fill_command
from vibe.core.skills.catalog import Skill, read_document
from vibe.core.tools.base import ToolError
from vibe.protocol.errors import VibeError

INLINE_COMMAND = re.compile(r"^```![ \t]*\n(?P<block>(?s:.*?))\n```[ \t]*$|(?<!\S)!`(?P<line>[^`\n]+)`", re.MULTILINE)
PLACEHOLDER = re.compile(r"(?<!\\)\$(?:ARGUMENTS\[\d+\]|\{\w+\}|\w+)")


async def expand_skill(skill: Skill, arguments: str, engine: Engine) -> str:
    """Raises ToolError. The skill's own hooks are bound from now on."""
    services, origin = engine.services, skill.file.origin
    try:
        document = read_document(skill.file)
        if "hooks" in document:
            engine.bind_skill(skill.name, document.value("hooks"), origin)
    except (OSError, ValueError, VibeError) as error:
        raise ToolError(f"The skill {skill.file.path} cannot be used: {error}") from None
    folder = Path(skill.file.path).parent.resolve()

    words = _words(arguments)
    given = {"$ARGUMENTS": arguments, "${ARGUMENTS}": arguments}
    for index, word in enumerate(words):
        given |= {f"${index}": word, f"$ARGUMENTS[{index}]": word}
    given |= {f"${name}": "".join(words[index : index + 1]) for index, name in enumerate(document.names("arguments"))}
    variables = origin.variables | {"CLAUDE_SKILL_DIR": str(folder), "CLAUDE_SESSION_ID": services.session_id}
    values = {f"${{{name}}}": value for name, value in variables.items()} | given

    def filled(text: str) -> str:
        return PLACEHOLDER.sub(lambda found: values.get(found[0], "" if "[" in found[0] else found[0]), text)

    # Commands are found before anything is filled in, so that no argument and no output can add one.
    pieces, end = [], 0
    for inline in INLINE_COMMAND.finditer(document.body):
        command = fill_command(inline["line"] or inline["block"], PLACEHOLDER, values, {"$ARGUMENTS": words})
        pieces += [filled(document.body[end : inline.start()]), (await services.run_command(command)).rstrip()]
        end = inline.end()
    pieces.append(filled(document.body[end:]))
    used = PLACEHOLDER.findall(document.body)
    if arguments and given.keys().isdisjoint(used):
        pieces.append(f"\n\nARGUMENTS: {arguments}")
    return f'<skill name="{skill.name}" folder="{folder}">\n{"".join(pieces)}\n</skill>'


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError:  # Prose, with an apostrophe.
        return arguments.split()
