"""The paths that a command names."""

import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import filter as filter_names
from fnmatch import fnmatchcase
from pathlib import Path

from vibe.core.policy.git import read_git
from vibe.core.policy.paths import Use
from vibe.core.policy.programs import named_files, possible_paths, takes_files
from vibe.core.policy.review import Review
from vibe.core.policy.shell import Command, Script
from vibe.core.policy.words import Word, literal

MOST_PATHS = 1000
_LONGEST_PATH = 4096


class Mentions:
    """In the sandbox these only decide what to ask for. Outside it they are the only check, and must be `complete`."""

    def __init__(self, review: Review, script: Script, confined: bool) -> None:
        self._review = review
        self._confined = confined
        self.found: dict[tuple[Path, Use], None] = {}
        folders = {command.folder for command in script.commands} | {"."}
        self.complete = len(folders) <= 2 and None not in folders
        self._allowance = MOST_PATHS
        self._made: set[str] = set()
        for command in script.commands:
            # A `cd` can fail, or be skipped.
            for folder in {command.folder} if confined or not self.complete else folders:
                for word, use in self._words(command):
                    self._note(word, use, folder)

    def resolve(self, text: str, follow: bool = True) -> Path:
        path = self._review.settings.cwd / text
        if self._confined:
            path = self._review.sandbox.host_path(path)
        if follow or path.name in ("", ".."):
            return Path(os.path.realpath(path))
        return Path(os.path.realpath(path.parent), path.name)

    def _words(self, command: Command) -> Iterator[tuple[Word, Use]]:
        yield from ((word, "read") for word in command.inputs)
        yield from ((word, "write") for word in command.outputs)
        if not command.words or command.wrapper:
            return
        program, *arguments = command.words
        name = program.text.rpartition("/")[2]
        if name != program.text:
            yield program, "read"
        if name == "git":
            git = read_git(arguments)
            yield literal(git.folder), "list"
            yield from git.named_files()
        else:
            yield from named_files(name, arguments)
        if not self._confined and takes_files(name):
            self.complete &= all(word.known or word.glob for word in arguments)
            yield from ((word, "list") for word in possible_paths(arguments))

    def _note(self, word: Word, use: Use, folder: str | None) -> None:
        if not word.text or len(word.text) > _LONGEST_PATH or "\n" in word.text:
            return
        self._allowance -= 1
        if self._allowance < 0 or not (word.known or word.glob) or (folder is None and not word.text.startswith("/")):
            self.complete = False
            return
        text = os.path.join(folder or "", word.text)
        if word.glob:
            self._note_matches(text, os.path.join(folder or "", word.start), use)
            return
        path = self.resolve(text, follow=use != "replace")
        if (use == "write" or os.path.lexists(path)) and not self._is_scratch(text, use, path):
            self.found[path, use] = None

    def _is_scratch(self, text: str, use: Use, path: Path) -> bool:
        """What a command itself makes directly in /tmp is private, even if the real /tmp has the same name."""
        if not (self._confined and text.startswith("/tmp/")) or self._review.workspace.contains(path):
            return False
        names, sandbox = os.path.normpath(text).split("/")[2:], self._review.sandbox
        if len(names) == 1 and use in ("write", "replace") and sandbox.host_path(Path("/tmp")) == sandbox.tmp:
            self._made.add(names[0])
        return not self._made.isdisjoint(names[:1]) and path.is_relative_to("/tmp")

    def _note_matches(self, pattern: str, start: str, use: Use) -> None:
        parent, name = os.path.split(pattern)
        folder = self.resolve(os.path.dirname(start))
        inside = self._review.workspace.contains(folder)
        self.found[folder, "list" if inside else use] = None
        shallow, hidden = parent == os.path.dirname(start), name.startswith(".")
        # Bash knows more kinds of brackets than fnmatch, and before version 5.2 its `.*` matches `..`.
        self.complete &= shallow and "[" not in name and not (hidden and fnmatchcase("..", name))
        if not shallow or (self._confined and (name == "*" or not inside)):
            return
        with suppress(OSError):
            matches = [entry for entry in filter_names(os.listdir(folder), name) if hidden or entry[0] != "."]
            self._allowance -= len(matches)
            self.complete &= self._allowance >= 0
            for entry in matches[:MOST_PATHS]:
                self.found[self.resolve(os.path.join(parent, entry), follow=use != "replace"), use] = None
