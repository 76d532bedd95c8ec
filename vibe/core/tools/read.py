"""`read_file`: a window on a text file of any size, a folder's names, or an image."""

import asyncio
import errno
import os
from binascii import b2a_base64
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, BinaryIO

from msgspec import Meta

from vibe.core.host import Host
from vibe.core.needs import Need, Reads
from vibe.core.tools.base import Invocation, ToolError, ToolResult
from vibe.core.tools.hosted import PathArguments, PathTool
from vibe.core.tools.seen import MAX_TRACKED_BYTES, Seen, fingerprint
from vibe.core.tools.text import SECRET_MARGIN, clipped, decoded, lines_of, printable
from vibe.protocol.content import Attachment, Image, ImageSource

IMAGE_TYPES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
MAX_IMAGE_BYTES = 5_000_000
MAX_SCANNED_BYTES = 2_000_000_000


class ReadArguments(PathArguments):
    path: str
    offset: Annotated[int, Meta(ge=0, description="Lines to skip")] = 0
    limit: Annotated[int, Meta(ge=0, description="Most lines to return")] = 0


class Window:
    """The text that follows `offset` lines, up to `room` characters, and the count of all lines."""

    def __init__(self, pieces: Iterable[str], offset: int, room: int) -> None:
        self.text = ""
        breaks, last = 0, "\n"
        for piece in pieces:
            skip, breaks, last = max(offset - breaks, 0), breaks + piece.count("\n"), piece[-1]
            if breaks >= offset and len(self.text) < room:
                self.text += piece.split("\n", skip)[-1][: room - len(self.text)]
        self.total = breaks + (last != "\n")


class ReadFile(PathTool[ReadArguments]):
    name = "read_file"
    qualified_name = "file_system.read_file"
    description = "Read a text file or an image, or list a folder."
    arguments = ReadArguments
    kind = "file_read"
    verbs = ("Reading", "Read")
    concurrent = True

    def __init__(self, host: Host, seen: Seen) -> None:
        super().__init__(host)
        self._seen = seen

    @property
    def _budget(self) -> int:
        return self.config.max_read_bytes or 64_000

    def shown_input(self, arguments: ReadArguments) -> Any:
        return {"filePath": arguments.path, "offset": arguments.offset + 1, "limit": arguments.limit or None}

    def needs(self, arguments: ReadArguments) -> Sequence[Need]:
        return [Reads(arguments.target)]

    async def run(self, arguments: ReadArguments, call: Invocation) -> ToolResult:
        path, room = arguments.target, self._budget + SECRET_MARGIN
        with self.explained(arguments):
            if path.is_dir():
                names = [f"{name}\n" for name in await self.host.entries(path)]
                return self._result(arguments, Window(names, arguments.offset, room), None)
            if path.suffix.lower() in IMAGE_TYPES:
                return await self._image(arguments)
            with await self.host.open(path) as file:
                await self.host.redactor.learn_files([path])
                window, mark, whole = await asyncio.to_thread(_scan, file, arguments.offset, room)
        self._seen.note(path, mark, whole)
        return self._result(arguments, window, mark)

    def _result(self, arguments: ReadArguments, window: Window, mark: str | None) -> ToolResult:
        offset, budget = arguments.offset, self._budget
        if offset and offset >= window.total:
            raise ToolError(f"offset={offset} is past the end: there are {window.total} lines.")
        lines = lines_of(window.text[: budget + 1])[: arguments.limit or 2000]
        notes = []
        if sum(map(len, lines)) > budget:
            lines.pop()
            if not lines:
                lines = [clipped(window.text.partition("\n")[0], budget, self.host.redactor) + "\n"]
                notes.append(f"[This line is cut at {budget} characters. Use bash to see more of it.]")
        end = offset + len(lines)
        if end < window.total:
            notes.append(f"[Lines {offset + 1}-{end} of {window.total}. Continue with offset={end}.]")
        content = printable("".join(lines)).replace("\r\n", "\n")
        output = {
            "filePath": str(arguments.target),
            "content": content,
            "numLines": len(lines),
            "startLine": offset + 1,
            "totalLines": window.total,
            "wasTruncated": bool(notes),
            "fingerprint": mark,
        }
        return ToolResult(content + "\n".join(notes) or "[Empty.]", output)

    async def _image(self, arguments: ReadArguments) -> ToolResult:
        path, name = arguments.target, self.subject(arguments)
        data = await self.host.read(path, MAX_IMAGE_BYTES)
        if not self.host.settings.model.supports_images:
            raise ToolError(f"{name} is an image, and this model cannot see images.")
        source = ImageSource("inline", data=b2a_base64(data, newline=False).decode())
        image = Image(Attachment(source, f"image/{IMAGE_TYPES[path.suffix.lower()]}", name))
        output = {"filePath": str(path), "content": "", "numLines": 0, "startLine": 1, "wasTruncated": False}
        return ToolResult(f"[The image {name} is attached.]", output, [image])


def _scan(file: BinaryIO, offset: int, room: int) -> tuple[Window, str, str]:
    """One pass in constant memory. Gives the window, the fingerprint and, for a small file, its whole text."""
    size = file.seek(0, os.SEEK_END)
    if size > MAX_SCANNED_BYTES:
        raise OSError(errno.EFBIG, f"Larger than the limit of {MAX_SCANNED_BYTES:,} bytes; use head or tail")
    file.seek(0)
    mark = fingerprint(b"")

    def chunks() -> Iterator[bytes]:
        nonlocal mark
        while chunk := file.read(MAX_TRACKED_BYTES):
            mark = fingerprint(chunk, mark)
            yield chunk

    whole = list(decoded(chunks())) if size <= MAX_TRACKED_BYTES else []
    window = Window(whole or decoded(chunks()), offset, room)
    return window, mark, "".join(whole)
