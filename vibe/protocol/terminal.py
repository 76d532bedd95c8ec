"""Text from models, tools and files must never drive the terminal that shows it."""

import re

_SEQUENCE = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\r(?=\n)"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def inert(text: str) -> str:
    """For output: colour and cursor sequences are dropped, and any other control character is shown."""
    return visible(re.sub(_SEQUENCE, "", text))


def visible(text: str) -> str:
    """For a command or diff under review, where nothing may be dropped: each control character is spelt out."""
    return re.sub(_CONTROL, lambda found: ascii(found[0])[1:-1], text)
