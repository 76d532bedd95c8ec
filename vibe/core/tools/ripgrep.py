"""Runs ripgrep, read-only in the sandbox, and keeps what it finds in secret files to itself."""

import asyncio
import os
import re
import stat
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, structs

from vibe.core.host import Host
from vibe.core.needs import Access
from vibe.core.policy.paths import glob_matches
from vibe.core.tools.base import ToolError
from vibe.core.tools.text import SECRET_MARGIN
from vibe.core.workspace.workspace import Workspace

FIXED = ("--no-config", "--no-follow", "--hidden", "--null", "--color=never", "--no-messages", "--glob=!.git")
LINES = ("--line-number", "--with-filename", "--no-heading", "--smart-case", "--crlf", "--max-columns-preview")
DEPENDENCIES = ("node_modules", ".venv", "__pycache__", ".mypy_cache")
GLOB_PARTS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(?:", "}": ")"}


class Hit(Struct, order=True):
    """`line` is 0 in a listing of files."""

    path: str
    line: int = 0
    text: str = ""


class Search:
    def __init__(self, host: Host, target: Path, pattern: str, glob: str) -> None:
        self._host, self._target, self._pattern = host, target, pattern
        self._start = host.shown(target)
        self._glob = glob.removeprefix("./")
        self._ignoring = ["--no-ignore"]
        self._ignore_files: set[Path] = set()
        self.hits: list[Hit] = []
        self.notes: list[str] = []

    def ignore(self, file_name: str, patterns: Sequence[str]) -> None:
        skipped = [*patterns, *(f"{name}/" for name in DEPENDENCIES)]
        self._ignoring = [f"--glob=!{pattern}" for pattern in skipped]
        root = next((above for above in (self._target, *self._target.parents) if os.path.exists(above / ".git")), None)
        if root:
            # The repository's ignore files may lie above what the sandbox shows.
            folders = (above for above in self._target.parents if above.is_relative_to(root))
            self._ignore_files = {
                root / ".git",
                *(each / name for each in folders for name in (".gitignore", ".ignore")),
            }
        else:
            # Inside a repository, this would bring in the ignore files above its root.
            self._ignoring.append("--no-require-git")
        if (self._host.settings.cwd / file_name).is_file():
            self._ignoring.append(f"--ignore-file={file_name}")

    async def run(self, access: Access, limit: int) -> None:
        mode = self._target.lstat().st_mode
        if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
            raise ToolError(f"{self._start} is not a regular file or a folder.")
        if "\0" in self._pattern + self._glob:
            raise ToolError("A pattern cannot hold a NUL.")
        tier = await self._host.sandbox.tier()
        wanted, program = _glob_pattern(self._glob), ripgrep_program(self._host.workspace, tier.confines)
        readable = (
            access.read | {program, *self._ignore_files} | ({self._target} if os.path.isabs(self._start) else set())
        )
        access = structs.replace(access, workspace_writable=False, read=readable)
        process = await self._host.sandbox.spawn([str(program), *self._arguments()], access=access)
        try:
            try:
                await self._collect(process.stdout, wanted, limit)
            except asyncio.IncompleteReadError as end:
                if b"binary file matches" in end.partial:
                    self.notes.append("The file is binary, and holds a match.")
            if not self.hits and process.stderr and await process.wait() > 1:
                if complaint := (await process.stderr.read(2000)).decode(errors="replace").strip():
                    reason = complaint.partition("\n\n")[0]
                    raise ToolError(f"{reason}\npattern is a regular expression for one line; glob is for names.")
                self.notes.append("Some files could not be read.")
        finally:
            process.kill()

    def _arguments(self) -> list[str]:
        wanted = (
            [*LINES, f"--max-columns={SECRET_MARGIN}", f"--regexp={self._pattern}"] if self._pattern else ["--files"]
        )
        # Unlike --glob, a file type brings no ignored file back. It sees only names; folders are matched later.
        name = self._glob.rpartition("/")[2]
        if name and ":" not in name and self._glob.count("{") == name.count("{") and not self._glob.startswith("!"):
            wanted += [f"--type-add=wanted:{name}", "--type=wanted"]
        return [*FIXED, *self._ignoring, *wanted, "--", "./-" if self._start == "-" else self._start]

    async def _collect(self, stream: asyncio.StreamReader, wanted: re.Pattern[str], limit: int) -> None:
        previous, allowed = b"", False
        while len(self.hits) < limit:
            name = (await stream.readuntil(b"\0"))[:-1]
            rest = (await stream.readline()).decode(errors="replace") if self._pattern else "0:"
            number, _, text = rest.rstrip("\r\n").partition(":")
            if name != previous:
                previous, allowed = name, await self._allowed(os.fsdecode(name).removeprefix("./"), wanted)
            if allowed and number.isdigit():
                self.hits.append(Hit(name.decode(errors="replace").removeprefix("./"), int(number), text))

    async def _allowed(self, name: str, wanted: re.Pattern[str]) -> bool:
        if not wanted.fullmatch(name):
            return False
        path = self._host.resolve(os.path.join(".", name))
        if path != self._target and (self._is_withheld(path) or await self._host.workspace.is_masked(path)):
            return False
        if self._pattern:
            await self._host.redactor.learn_files([path])
        return True

    def _is_withheld(self, path: Path) -> bool:
        """The ruling was on the folder, so a file that would need a ruling of its own stays out."""
        settings = self._host.settings
        in_own_home = path.is_relative_to(settings.home) and not self._target.is_relative_to(settings.home)
        tools = settings.tool("grep"), settings.tool("read_file")
        entries = (entry for tool in tools for entry in (*tool.denylist, *tool.sensitive_patterns))
        listed = any(glob_matches(path, entry, settings.user_home) for entry in entries)
        return in_own_home or listed or not path.is_relative_to(self._target)


def _glob_pattern(glob: str) -> re.Pattern[str]:
    """Matches the end of a path, from any folder on. A leading ! inverts it."""
    source, depth = "", 0
    for part in re.findall(r"\*\*/?|\[[^]]+\]|.", glob.removeprefix("!") or "*"):
        depth += (part == "{") - (part == "}")
        if len(part) > 2 and part.startswith("["):
            source += part.replace("[!", "[^")
        else:
            source += "|" if part == "," and depth else GLOB_PARTS.get(part) or re.escape(part)
    source = f"(?:.*/)?{source}"
    try:
        return re.compile(f"(?!{source}$).*" if glob.startswith("!") else source, re.DOTALL)
    except re.error as error:
        raise ToolError(f"The glob is not valid: {error.msg}.") from None


def ripgrep_program(workspace: Workspace, confined: bool = False) -> Path:
    """This package's copy or the system's, never one from PATH. One that commands can replace runs only confined."""
    own = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user"))]
    candidates = [Path(folder).resolve() / "rg" for folder in (*own, "/usr/local/bin", "/usr/bin")]
    found = [path for path in candidates if os.access(path, os.X_OK)]
    roots = workspace.covered_roots
    beyond_reach = [path for path in found if not any(map(path.is_relative_to, roots))]
    if not (usable := beyond_reach or (found if confined else [])):
        raise ToolError("There is no ripgrep outside the workspace. Install one, or search with bash instead.")
    return usable[0].resolve()
