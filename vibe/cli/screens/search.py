"""Searching the transcript as the query is typed."""

from textual import events

from vibe.cli.screens.dialog import Blank, Form
from vibe.cli.transcript.document import END, Spot
from vibe.cli.transcript.transcript import Transcript

HINT = "enter or ↑ older · ↓ newer · esc close"


class Search(Form):
    def __init__(self, transcript: Transcript, query: str) -> None:
        super().__init__("Search", [Blank("", query, "Text to find in this conversation")])
        self._transcript = transcript
        self._found: Spot = END
        self.hint = HINT

    def on_mount(self) -> None:
        self.run_worker(self._search_all(), exit_on_error=False)

    async def _search_all(self) -> None:
        await self._transcript.load_older(everything=True)
        self._find(END, -1)
        self.redraw()

    def on_unmount(self) -> None:
        self._transcript.query_text = ""
        self._transcript.redraw()

    def turn_page(self, pages: int) -> None:
        self._transcript.turn_page(pages)

    def paste(self, text: str) -> None:
        super().paste(text)
        self._find(END, -1)

    async def press(self, key: events.Key) -> None:
        if step := {"enter": -1, "up": -1, "ctrl+f": -1, "down": 1}.get(key.key):
            self._find(self._found, step)
        else:
            await super().press(key)
            self._find(END, -1)

    def _find(self, start: Spot, step: int) -> None:
        transcript = self._transcript
        query = transcript.query_text = self.fields[0].text
        found = transcript.document.find(query, start, step) if query else None
        self.hint = HINT if found or not query else f"No {'match' if start == END else 'more matches'} · {HINT}"
        if found:
            self._found = found
            transcript.show_from(found, -transcript.size.height // 3)
        transcript.redraw()
