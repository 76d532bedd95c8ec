"""Separates the reasoning that some servers leave at the start of the answer, between tags."""

from collections.abc import Callable

OPEN, CLOSE = "<think>", "</think>"


class ThinkTags:
    """Takes the pieces of a text, cut anywhere. Once `is_over`, all the rest is answer."""

    def __init__(self, think: Callable[[str], None], say: Callable[[str], None]) -> None:
        self.is_over = False
        self._think, self._say = think, say
        self._awaited: str | None = OPEN
        self._held = ""  # what may be the start of the awaited tag

    def feed(self, piece: str) -> None:
        text, self._held = self._held + piece, ""
        if self.is_over:
            self._say(text)
        elif self._awaited == CLOSE:
            self._inside(text)
        elif self._awaited == OPEN and text.lstrip().startswith(OPEN):
            self._awaited = CLOSE
            self._inside(text.lstrip().removeprefix(OPEN))
        elif self._awaited == OPEN and len(text) < 100 and OPEN.startswith(text.lstrip()):
            self._held = text
        elif answer := text if self._awaited else text.lstrip():
            self.is_over = True
            self._say(answer)

    def flush(self) -> None:
        held, self._held = self._held, ""
        if held:
            self._think(held) if self._awaited == CLOSE else self._say(held)

    def _inside(self, text: str) -> None:
        thought, closed, rest = text.partition(CLOSE)
        if not closed and CLOSE.startswith(tail := text[text.rfind("<") :]):
            thought, self._held = text.removesuffix(tail), tail
        if thought:
            self._think(thought)
        if closed:
            self._awaited = None
            self.feed(rest)
