"""`write_file` and `edit`. What a question previewed is what is written."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from vibe.core.host import Host
from vibe.core.needs import Need, Writes
from vibe.core.tools.base import Invocation, ToolError, ToolResult
from vibe.core.tools.hosted import P, PathArguments, PathTool
from vibe.core.tools.seen import Seen

if TYPE_CHECKING:
    from vibe.core.tools.change import Change

Encoding = Annotated[str, Meta(description="Only when asked for")]


class ChangingTool(PathTool[P]):
    def __init__(self, host: Host, seen: Seen) -> None:
        super().__init__(host)
        self._seen = seen

    def plan(self, arguments: P, change: "Change") -> None:
        raise NotImplementedError

    def report(self, arguments: P, change: "Change") -> ToolResult:
        raise NotImplementedError

    def needs(self, arguments: P) -> Sequence[Need]:
        return [Writes(arguments.target)]

    async def preview(self, arguments: P) -> str:
        with self.explained(arguments):
            return (await self._change(arguments)).diff

    async def run(self, arguments: P, call: Invocation) -> ToolResult:
        with self.explained(arguments):
            change = await self._change(arguments)
            if not change.starts_from(await self._current(arguments)):
                raise ToolError("The file changed while this call waited. Nothing was written. Read it again.")
            if change.differs:
                data = await asyncio.to_thread(lambda: change.after)
                self.host.sandbox.accept(change.path)
                await self.host.write(change.path, data)
        result = self.report(arguments, change)
        result.output |= change.details() | {"fingerprint": change.note_written()}
        if change.stale:
            result.text += " Other parts of the file have changed since you read it."
        if change.syntax_error:
            result.text += f"\nThe file now has a syntax error: {change.syntax_error}"
        return result

    async def _change(self, arguments: P) -> "Change":
        from vibe.core.tools.change import Change

        def work_out(before: bytes | None) -> Change:
            change = Change(arguments.target, self.subject(arguments), before, self._seen, self.host.redactor)
            self.plan(arguments, change)
            return change

        if "change" not in arguments.__dict__:
            before = await self._current(arguments)
            await self.host.redactor.learn_files([] if before is None else [arguments.target])
            arguments.__dict__["change"] = await asyncio.to_thread(work_out, before)
        kept: Change = arguments.__dict__["change"]
        return kept

    async def _current(self, arguments: P) -> bytes | None:
        try:
            return await self.host.read(arguments.target)
        except FileNotFoundError:
            return None


class WriteArguments(PathArguments):
    path: str
    content: str
    encoding: Encoding = ""


class WriteFile(ChangingTool[WriteArguments]):
    name = "write_file"
    qualified_name = "file_system.write_file"
    description = "Create a file, or replace all of it. Makes missing folders. To change part of a file, use edit."
    arguments = WriteArguments
    kind = "file_write"
    verbs = ("Writing", "Wrote")

    def shown_input(self, arguments: WriteArguments) -> Any:
        return {"filePath": arguments.path, "content": arguments.content}

    def plan(self, arguments: WriteArguments, change: "Change") -> None:
        if arguments.path.endswith("/"):
            raise ToolError("path must name a file. Its folders are made along with it.")
        limit = self.config.max_write_bytes or 10_000_000
        if len(arguments.content.encode()) > limit:
            raise ToolError(f"content is longer than the limit of {limit:,} bytes. Write it in smaller parts.")
        if not self.config.create_parent_dirs and not change.path.parent.is_dir():
            raise ToolError(f"The folder of {change.name} does not exist.")
        change.overwrite(arguments.content, arguments.encoding)

    def report(self, arguments: WriteArguments, change: "Change") -> ToolResult:
        output = {"content": arguments.content, "fileExisted": change.existed, "bytesWritten": len(change.after)}
        kept = ", with its CRLF line endings kept" if "\r\n" in change.text and "\r" not in arguments.content else ""
        verb = "Replaced" if change.existed else "Created"
        return ToolResult(f"{verb} {change.name} ({len(change.after)} bytes){kept}.", output)


class EditArguments(PathArguments):
    file_path: str
    old_string: str
    new_string: str
    replace_all: bool = False
    encoding: Encoding = ""


class Edit(ChangingTool[EditArguments]):
    name = "edit"
    qualified_name = "file_system.search_replace"
    description = (
        "Replace old_string with new_string in a file. Copy old_string from the file. "
        "It must match in just one place, unless replace_all is true."
    )
    arguments = EditArguments
    kind = "file_edit"
    verbs = ("Editing", "Edited")
    path_key = "file_path"
    aliases = {
        "path": "file_path",
        "filePath": "file_path",
        "oldString": "old_string",
        "newString": "new_string",
        "replaceAll": "replace_all",
    }

    def shown_input(self, arguments: EditArguments) -> Any:
        return {
            "filePath": arguments.file_path,
            "oldString": arguments.old_string,
            "newString": arguments.new_string,
            "replaceAll": arguments.replace_all,
        }

    def plan(self, arguments: EditArguments, change: "Change") -> None:
        if not change.existed and arguments.old_string:
            raise ToolError(f"{change.name} does not exist. To create it, use write_file.")
        change.edit(arguments.old_string, arguments.new_string, arguments.replace_all, arguments.encoding)

    def report(self, arguments: EditArguments, change: "Change") -> ToolResult:
        found = change.occurrences()
        where = f"at line {found[0]['startLine']}" if len(found) == 1 else f"in {len(found)} places"
        return ToolResult(f"Edited {change.name} {where}.", {"file": str(change.path), "occurrences": found})
