"""Starting, steering and stopping the agent's work."""

from vibe.protocol.content import Block
from vibe.protocol.methods import Method, SessionParams
from vibe.protocol.objects import Turn
from vibe.protocol.wire import Wire


class TurnParams(SessionParams):
    """A message that begins with `/name` runs that skill."""

    message: list[Block]
    client_user_message_id: str | None = None
    idempotency_key: str | None = None


class RetryParams(SessionParams):
    message: list[Block] = []


class TurnResult(Wire):
    turn: Turn
    last_event_id: int


class InterruptParams(SessionParams):
    expected_turn_id: str


class SteerParams(InterruptParams):
    message: list[Block]


class Accepted(Wire):
    last_event_id: int
    accepted: bool = True


START_TURN = Method("turn/start", TurnParams, TurnResult, "Start a turn. The reply comes at once; events follow.")
RETRY = Method("turn/retry", RetryParams, TurnResult, "Carry on after a failed or interrupted turn.")
STEER = Method("turn/steer", SteerParams, Accepted, "Add a message that the model reads at its next step.")
INTERRUPT = Method("turn/interrupt", InterruptParams, Accepted, "Stop the model and every running call.")
