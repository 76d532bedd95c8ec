"""What every message has in common."""

import os
import time

import msgspec


class Wire(msgspec.Struct, rename="camel"):
    """A JSON object whose keys are camelCase."""


class FrozenWire(msgspec.Struct, rename="camel", frozen=True):
    """The same, for a value that is shared and never changes."""


class Empty(Wire):
    """No fields."""


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def new_id(kind: str) -> str:
    return f"{kind}-{os.urandom(8).hex()}"
