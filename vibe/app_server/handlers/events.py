"""Catching up after a gap in the numbered events."""

import msgspec

from vibe.app_server.handlers import handles
from vibe.app_server.server import Server
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.events import READ_EVENTS, EventsParams, MissedEvents


@handles(READ_EVENTS)
async def read_events(server: Server, params: EventsParams) -> MissedEvents:
    feed = server.session(params.session_id).feed
    known = len(feed.recent) - (feed.last_id - params.after_event_id)
    if not 0 <= known <= len(feed.recent):
        raise VibeError("stale_cursor", f"The events after {params.after_event_id} are not kept; read the session")
    return MissedEvents([msgspec.json.decode(line) for line in list(feed.recent)[known:]], feed.last_id)
