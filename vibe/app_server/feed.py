"""A session's events on their way to the client: numbered, and kept for a while so that a gap can be filled."""

from collections import deque
from collections.abc import Callable

from vibe.app_server.server import Server
from vibe.protocol.events import EntryAdded, Event, NumberedEvent, Retrying, TurnCompleted
from vibe.protocol.peer import notification
from vibe.protocol.wire import now_ms

KEPT_BYTES = 200_000


class Feed:
    def __init__(self, server: Server, session_id: str) -> None:
        self._server, self._session_id = server, session_id
        self.last_id = 0
        # The notifications that end with `last_id`, as they were sent.
        self.recent: deque[bytes] = deque()
        self.observers: list[Callable[[Event], None]] = []
        self.retrying: Retrying | None = None
        self._kept_bytes = 0

    def emit(self, event: Event) -> None:
        event.session_id = self._session_id
        if isinstance(event, Retrying | EntryAdded | TurnCompleted):
            self.retrying = event if isinstance(event, Retrying) else None
        for observer in self.observers:
            observer(event)
        if isinstance(event, NumberedEvent):
            event.event_id = self.last_id = self.last_id + 1
            event.emitted_at = now_ms()
            self._server.send(self._kept(notification(event.method, event)))
        elif event.method not in self._server.capabilities.disabled_notifications:
            self._server.send(notification(event.method, event))

    def _kept(self, line: bytes) -> bytes:
        self.recent.append(line)
        self._kept_bytes += len(line)
        while self._kept_bytes > KEPT_BYTES:
            self._kept_bytes -= len(self.recent.popleft())
        return line
