"""Starting, steering and stopping the agent's work."""

from vibe.app_server.handlers import handles
from vibe.app_server.server import Server
from vibe.app_server.session import Session
from vibe.app_server.work import take_in
from vibe.core.agent import Halted
from vibe.protocol.content import Block, Image, Text
from vibe.protocol.entries import Message
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.turn import (
    INTERRUPT,
    RETRY,
    START_TURN,
    STEER,
    Accepted,
    InterruptParams,
    RetryParams,
    SteerParams,
    TurnParams,
    TurnResult,
)


@handles(START_TURN)
async def start_turn(server: Server, params: TurnParams) -> TurnResult:
    session = server.session(params.session_id)
    started = session.turns.by_idempotency_key
    turn = session.conversation.turns.get(started.get(params.idempotency_key or "", ""))
    turn = turn or session.turns.prompt(checked(session, params.message), params.client_user_message_id)
    if params.idempotency_key:
        started[params.idempotency_key] = turn.id
    return TurnResult(turn, session.feed.last_id)


@handles(RETRY)
async def retry(server: Server, params: RetryParams) -> TurnResult:
    session = server.session(params.session_id)
    if not session.conversation.info.preview:
        raise VibeError("conflict", "There is nothing to carry on with yet")
    return TurnResult(session.turns.prompt(params.message and checked(session, params.message)), session.feed.last_id)


@handles(STEER)
async def steer(server: Server, params: SteerParams) -> Accepted:
    session = _running(server, params)
    await steer_with(session, checked(session, params.message))
    return Accepted(session.feed.last_id)


@handles(INTERRUPT)
async def interrupt(server: Server, params: InterruptParams) -> Accepted:
    session = _running(server, params)
    session.turns.interrupt()
    await session.turns.finished()
    return Accepted(session.feed.last_id)


async def steer_with(session: Session, *messages: list[Block]) -> None:
    """A message that is refused does not hold back the others."""
    refusals = []
    for content in messages:
        try:
            await take_in(session.agent, Message("user", content, "turn_steer"))
        except (Halted, VibeError) as refusal:
            refusals.append(f"A message was refused. {refusal}")
            continue
        if not session.turns.active:  # It ended while the hooks ran.
            session.turns.prompt([])
    if refusals:
        raise VibeError("forbidden", session.redactor.text(" ".join(refusals)))


def checked(session: Session, message: list[Block]) -> list[Block]:
    if all(isinstance(block, Text) and not block.text.strip() for block in message):
        raise VibeError("invalid_params", "The message is empty")
    if not any(isinstance(block, Image) for block in message):
        return message
    from vibe.app_server.attachments import inlined

    return [inlined(block, session.settings.cwd) if isinstance(block, Image) else block for block in message]


def _running(server: Server, params: InterruptParams) -> Session:
    session = server.session(params.session_id)
    if not session.turns.active:
        raise VibeError("conflict", "No turn is running")
    if session.turns.active.id != params.expected_turn_id:
        raise VibeError("stale_turn", "Another turn is running now")
    return session
