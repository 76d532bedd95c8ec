"""What a batch needs around a task's conversation."""

from vibe.protocol.methods import Method
from vibe.protocol.methods.sandbox import ReadParams
from vibe.protocol.wire import Empty, Wire


class CheckParams(ReadParams):
    """`timeout` is in seconds."""

    command: str
    timeout: float


class Checked(Wire):
    """`status` is null if the time ran out. `output` is the end of both streams, redacted."""

    status: int | None
    output: str


PROBE = Method("task/probe", ReadParams, Empty, "Fail unless a conversation could start with these options.")
CHECK = Method("task/check", CheckParams, Checked, "Run the user's command in a fresh sandbox, whatever the profile.")
