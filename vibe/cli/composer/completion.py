"""The list that opens for `/` and `@`."""

import re
from typing import TYPE_CHECKING

from vibe.cli.chat import Chat
from vibe.cli.commands.table import COMMANDS, find_command
from vibe.cli.text.options import Option, option_lines, ranked
from vibe.cli.widgets import Panel
from vibe.protocol.errors import VibeError
from vibe.protocol.terminal import visible

if TYPE_CHECKING:
    from vibe.cli.composer.composer import Composer

ROWS = 8
LONGEST_WORD = 1000


class Completer(Panel):
    def __init__(self, chat: Chat, composer: "Composer") -> None:
        super().__init__()
        self.options: list[Option] = []
        self._chat = chat
        self._composer = composer
        self._chosen = 0
        self._word = ""
        self._offered_for = ""
        self._searching = False

    def follow(self) -> None:
        """Looks at the word before the cursor."""
        row, column = self._composer.cursor_location
        before = self._composer.document.get_line(row)[max(column - LONGEST_WORD, 0) : column]
        found = re.search(r"^/[\w:.-]*$|(?<!\S)@\S*$" if row == 0 else r"(?<!\S)@\S*$", before)
        word = found[0] if found else ""
        if word == self._word:
            return
        self._word = word
        if not word.startswith("@"):
            self._offer(word, self._commands(word[1:]) if word else [])
        elif not self._searching:
            self._searching = True
            self.run_worker(self._search_files())

    def _commands(self, query: str) -> list[Option]:
        spellings = None if query else 1
        known = [Option(name, command.summary) for command in COMMANDS for name in command.names[:spellings]]
        known += (Option(skill.name, skill.description) for skill in self._chat.runtime.skills)
        return [Option(f"/{known[at].label}", known[at].detail) for at in ranked(query, known, details=False)]

    async def _search_files(self) -> None:
        """One search at a time, always for the latest word, so that a slow one never builds a backlog."""
        from vibe.protocol.methods.files import SEARCH, SearchParams

        while (word := self._word).startswith("@") and word != self._offered_for:
            try:
                paths = (await self._chat.client.call(SEARCH, SearchParams(self._chat.id, word[1:]))).paths
            except VibeError:
                paths = []
            if self._word.startswith("@"):
                self._offer(word, [Option(f'@"{path}"' if " " in path else f"@{path}") for path in paths])
        self._searching = False

    def _offer(self, word: str, options: list[Option]) -> None:
        self._offered_for, self.options, self._chosen = word, options, 0
        self.move(0)

    def move(self, step: int) -> None:
        self._chosen = (self._chosen + step) % max(len(self.options), 1)
        self.show(option_lines(self.options, self._chosen, ROWS))

    def dismiss(self) -> None:
        self._offer(self._word, [])

    def accept(self, *, entered: bool) -> bool:
        """Completes the word. True if Enter should also send, because nothing is left to type."""
        label = self.options[self._chosen].label
        if self._offered_for != self._word or (entered and label == self._word):
            return entered
        row, column = self._composer.cursor_location
        ending = "" if label.endswith("/") else " "
        start = (row, column - len(self._word))
        self._composer.replace(visible(label) + ending, start, (row, column), maintain_selection_offset=False)
        command = find_command(label[1:]) if label.startswith("/") else None
        return entered and command is not None and not command.usage.isupper()
