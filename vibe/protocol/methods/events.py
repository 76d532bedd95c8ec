"""Catching up after a gap in the numbered events."""

from typing import Annotated, Any

from msgspec import Meta

from vibe.protocol.methods import Method, SessionParams
from vibe.protocol.wire import Wire


class EventsParams(SessionParams):
    after_event_id: Annotated[int, Meta(ge=0)] = 0


class MissedEvents(Wire):
    """Each event is a whole notification, as it was first sent."""

    events: list[dict[str, Any]]
    last_event_id: int


READ_EVENTS = Method(
    "events/read", EventsParams, MissedEvents, "Read recent events again. On `stale_cursor`, use `session/read`."
)
