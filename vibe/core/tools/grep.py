"""`grep`: finds lines or lists files."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta

from vibe.core.needs import Need, Reads
from vibe.core.tools.base import Invocation, ToolResult
from vibe.core.tools.command import with_notes
from vibe.core.tools.hosted import PathArguments, PathTool
from vibe.core.tools.text import clipped

MAX_MATCHES = 5000
MAX_LINE_LENGTH = 300


class GrepArguments(PathArguments):
    pattern: Annotated[str, Meta(description="Regular expression. Leave out to list files")] = ""
    path: str = "."
    glob: Annotated[str, Meta(description="Only such files, as in *.py")] = ""
    max_matches: Annotated[int, Meta(ge=0)] = 0
    use_default_ignore: bool = True


class Grep(PathTool[GrepArguments]):
    name = "grep"
    description = "Search the text of files, or list files by glob. Skips ignored files."
    arguments = GrepArguments
    kind = "file_search"
    verbs = ("Searching", "Searched")
    concurrent = True

    def subject(self, arguments: GrepArguments) -> str:
        return f"{arguments.pattern or arguments.glob or '*'} in {super().subject(arguments)}"

    def shown_input(self, arguments: GrepArguments) -> Any:
        shown = {"pattern": arguments.pattern, "path": arguments.path, "maxMatches": arguments.max_matches or None}
        return shown | ({"glob": arguments.glob} if arguments.glob else {})

    def needs(self, arguments: GrepArguments) -> Sequence[Need]:
        return [Reads(arguments.target)]

    async def run(self, arguments: GrepArguments, call: Invocation) -> ToolResult:
        from vibe.core.tools.ripgrep import Search

        limit = min(arguments.max_matches or self.config.default_max_matches or 100, MAX_MATCHES)
        search = Search(self.host, arguments.target, arguments.pattern, arguments.glob)
        if arguments.use_default_ignore:
            search.ignore(self.config.codeignore_file, self.config.exclude_patterns)
        notes, seconds = [], self.config.default_timeout or 60
        with self.explained(arguments):
            try:
                async with asyncio.timeout(seconds):
                    await search.run(call.access, limit + 1)
            except TimeoutError:
                notes.append(f"Did not finish: stopped after {seconds} seconds. Narrow the search.")
        rows, room = [], self.config.max_output_bytes or 64_000
        for hit in sorted(search.hits[:limit]):
            row = f"{hit.path}:{hit.line}:{self._shortened(hit.text)}" if hit.line else hit.path
            if (room := room - len(row) - 1) < 0:
                break
            rows.append((row, {"path": hit.path, "line": hit.line or None}))
        if len(rows) < len(search.hits):
            notes.append(f"There are more than these {len(rows)}. Narrow the search, or raise max_matches.")
        text = "\n".join(row for row, _ in rows)
        output = {
            "matches": text,
            "matchCount": len(rows),
            "wasTruncated": bool(notes),
            "parsedMatches": [place for _, place in rows],
        }
        return ToolResult(with_notes(text or "No matches.", notes + search.notes), output)

    def _shortened(self, line: str) -> str:
        return clipped(line, MAX_LINE_LENGTH, self.host.redactor) + " [...]" * (len(line) > MAX_LINE_LENGTH)
