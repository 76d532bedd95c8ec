"""The blocks that a message is made of."""

from collections.abc import Iterable
from typing import Literal

from vibe.protocol.wire import Wire


class Text(Wire, tag="text"):
    text: str


class ImageSource(Wire, omit_defaults=True):
    """A client may name a file; the server stores every image inline, as base64."""

    kind: Literal["file", "inline"]
    path: str = ""
    data: str = ""


class Attachment(Wire):
    source: ImageSource
    mime_type: str
    alias: str = ""


class Image(Wire, tag="image"):
    attachment: Attachment


class ResourceBody(Wire):
    uri: str
    text: str | None = None
    mime_type: str | None = None


class Resource(Wire, tag="resource"):
    """A file or other document given as context. Without `text` it is only a link."""

    resource: ResourceBody


Block = Text | Image | Resource


def text_of(blocks: Iterable[Block]) -> str:
    return "\n\n".join(block.text for block in blocks if isinstance(block, Text))
