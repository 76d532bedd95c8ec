"""The ways in which asking a model fails."""

from vibe.protocol.errors import ErrorName, VibeError
from vibe.protocol.objects import Usage


class ModelError(VibeError):
    """`usage` is what the failed attempts consumed all the same."""

    def __init__(self, message: str, name: ErrorName = "backend_error") -> None:
        super().__init__(name, message)
        self.usage = Usage()


class ContextOverflow(ModelError):
    """The request is too large. `window` is the limit in tokens, if the server named it.

    `words` name a parameter that may be to blame in place of the history.
    """

    def __init__(self, message: str, window: int | None = None, words: str = "") -> None:
        super().__init__(message)
        self.window = window
        self.words = words


class ImageRejected(ModelError):
    """The server refuses an image in the request."""


class NoAnswer(ModelError):
    """The model did reply, each time with nothing of use."""


class Refused(ModelError):
    """The server finds the request invalid. `words` are its own."""

    def __init__(self, message: str, words: str) -> None:
        super().__init__(message)
        self.words = words


class Temporary(ModelError):
    """Worth another try, after `wait` seconds if the server said so."""

    def __init__(self, category: str, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.category = category
        self.wait = wait


class StreamedError(Exception):
    """An error event inside a stream. Its one argument is the event's JSON, still to be diagnosed."""
