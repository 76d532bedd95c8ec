"""Answers to the server's questions."""

from vibe.app_server.handlers import handles
from vibe.app_server.server import Server
from vibe.protocol.methods.callback import RESPOND, RESULT, RespondParams
from vibe.protocol.methods.turn import Accepted


@handles(RESPOND)
@handles(RESULT)
async def respond(server: Server, params: RespondParams) -> Accepted:
    session = server.session(params.session_id)
    session.questions.respond(params.result)
    return Accepted(session.feed.last_id)
