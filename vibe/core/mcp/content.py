"""From a server's results and forms to ours."""

from typing import Any

import mcp_types as types
import msgspec

from vibe.core.mcp.server import McpServer
from vibe.core.tools.base import ToolResult
from vibe.core.tools.read import IMAGE_TYPES, MAX_IMAGE_BYTES
from vibe.protocol.callbacks import Option, Question, Questions
from vibe.protocol.content import Attachment, Image, ImageSource

MAX_IMAGES = 8
LEAVE_OUT = "(leave out)"


def result_of(result: types.CallToolResult) -> ToolResult:
    lines: list[str] = []
    images: list[Image] = []
    for block in result.content:
        match block:
            case types.TextContent(text=text):
                lines.append(text)
            case types.EmbeddedResource(resource=types.TextResourceContents(uri=uri, text=text)):
                lines.append(f"[{uri}]\n{text}")
            case types.ResourceLink(uri=uri, name=name):
                lines.append(f"[{name}: {uri}]")
            case types.ImageContent(data=data, mime_type=kind) if _can_attach(block) and len(images) < MAX_IMAGES:
                images.append(Image(Attachment(ImageSource("inline", data=data), kind)))
                lines.append("[An image.]")
            case _:
                lines.append(f"[Left out: {block.type} content that cannot be shown.]")
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        lines.append(msgspec.json.encode(result.structured_content).decode())
    return ToolResult("\n".join(lines), result.structured_content, images, failed=result.is_error)


def _can_attach(image: types.ImageContent) -> bool:
    return image.mime_type.removeprefix("image/") in IMAGE_TYPES.values() and len(image.data) <= MAX_IMAGE_BYTES


async def fill_in(server: McpServer, form: types.ElicitRequestFormParams) -> types.ElicitResult:
    """Puts a server's form to the person, a question for each field."""
    fields, required = form.requested_schema.get("properties", {}), form.requested_schema.get("required", [])
    questions = [_question(name, field, name in required) for name, field in fields.items()]
    confirmation = Question(form.message, [Option("yes"), Option("no")], hide_other=True)
    answered = await server.around.ask(Questions(questions or [confirmation], f"The {server.title}: {form.message}"))
    answers = [answer.answer for answer in answered.answers]
    if answered.cancelled or (not fields and answers != ["yes"]):
        return types.ElicitResult(action="decline")
    given = {name: text for name, text in zip(fields, answers, strict=False) if text != LEAVE_OUT}
    return types.ElicitResult(action="accept", content={name: _value(fields[name], given[name]) for name in given})


def _question(name: str, field: dict[str, Any], required: bool) -> Question:
    item = field.get("items", field)
    choices = item.get("enum") or [one.get("const") for one in item.get("oneOf") or item.get("anyOf") or []]
    choices = [True, False] if field.get("type") == "boolean" else choices
    labels = dict.fromkeys(map(_label, [*([field["default"]] if "default" in field else []), *choices]))
    options = [Option(label) for label in (*labels, *[LEAVE_OUT] * (not required))]
    text = field.get("description") or field.get("title") or name
    return Question(text, options, name, multi_select="items" in field, hide_other=bool(choices))


def _label(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _value(field: dict[str, Any], text: str) -> Any:
    match field.get("type"):
        case "boolean":
            return text == "yes"
        case "array":
            return text.split(", ")
        case "integer" | "number":
            return msgspec.convert(text.strip(), int | float, strict=False)
    return text
