"""Files that come with a prompt: images that a client names, and `@path` mentions."""

import base64
import contextlib
import os
import re
from pathlib import Path

from vibe.core.agent import Agent
from vibe.core.needs import Access, Need, Reads
from vibe.core.tools.base import Invocation, ToolError
from vibe.protocol.content import Attachment, Block, Image, ImageSource, Resource, ResourceBody
from vibe.protocol.errors import VibeError

MAX_IMAGE_BYTES = 20_000_000
MAX_MENTIONS = 20


def inlined(image: Image, cwd: Path) -> Image:
    source = image.attachment.source
    if source.kind == "inline":
        size = len(source.data) * 3 // 4
    elif (path := cwd / source.path).is_file():
        size = path.stat().st_size
    else:
        raise VibeError("invalid_params", f"There is no image file {path}")
    if size > MAX_IMAGE_BYTES:
        raise VibeError("invalid_params", f"An image may have {MAX_IMAGE_BYTES:,} bytes at most; this has {size:,}")
    data = source.data if source.kind == "inline" else base64.b64encode(path.read_bytes()).decode()
    return Image(Attachment(ImageSource("inline", data=data), image.attachment.mime_type, image.attachment.alias))


async def mentioned(agent: Agent, typed: str) -> list[Block]:
    """Only what the model could read unasked: a prompt may be somebody else's text, piped in."""
    reader = next(tool for tool in agent.builtins.tools if tool.name == "read_file")
    names = [quoted or plain for quoted, plain in re.findall(r'(?<![\w@])@(?:"([^"\n]+)"|(\S+))', typed)]
    blocks: list[Block] = []
    for name in list(dict.fromkeys(names))[:MAX_MENTIONS]:
        with contextlib.suppress(ToolError, OSError, ValueError):
            name = name if os.path.exists(agent.settings.expand(name)) else name.rstrip(".,:;!?)")
            arguments = reader.parse({"path": name})
            needs = reader.needs(arguments)
            if (await agent.policy.rule(reader.name, needs)).verdict == "allow":
                result = await reader.run(arguments, Invocation("", Access(), lambda chunk: None, _refuse))
                await agent.learn_secrets()
                uri = next(need.path.as_uri() for need in needs if isinstance(need, Reads))
                blocks += result.images or [Resource(ResourceBody(uri, result.text))]
    return blocks


async def _refuse(need: Need) -> None:
    raise ToolError("A mention reaches nothing further.")
