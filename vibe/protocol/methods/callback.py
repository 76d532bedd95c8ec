"""The three steps of a question: the server's call, the client's acknowledgement, the client's answer."""

from typing import Any

from vibe.protocol.entries import Callback
from vibe.protocol.methods import Method, Params, SessionParams
from vibe.protocol.methods.turn import Accepted
from vibe.protocol.wire import Wire


class CallParams(Params):
    callback: Callback


class Acknowledgement(Wire):
    callback_id: str
    accepted: bool = True


class CallbackError(Wire):
    message: str
    code: str | int | None = None


class CallbackResult(Params):
    """`output` is an `Approval`, a `UserInput`, or the result of the `clientTool/*` request with this id."""

    callback_id: str
    output: Any = None
    error: CallbackError | None = None


class RespondParams(SessionParams):
    result: CallbackResult


CALL = Method("callback/call", CallParams, Acknowledgement, "Deliver a question.", to_client=True)
RESPOND = Method("callback/respond", RespondParams, Accepted, "Answer a question. An error counts as no.")
RESULT = Method("callback/result", RespondParams, Accepted, "The same as `callback/respond`.")
