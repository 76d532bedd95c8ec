"""One prompt from start to end, with nobody to ask."""

import asyncio
from collections.abc import Callable

from vibe.app_server.client import Client
from vibe.protocol.callbacks import ApprovalRequest
from vibe.protocol.content import Text, text_of
from vibe.protocol.effects import Failure
from vibe.protocol.entries import Callback, Entry, Message, Notice, final_answer
from vibe.protocol.errors import VibeError
from vibe.protocol.events import Event, Retrying, TurnCompleted, Warned
from vibe.protocol.methods import session, turn
from vibe.protocol.objects import AgentConfig, Turn
from vibe.protocol.wire import now_ms

EXIT_CODES = {"finished": 0, "usage_error": 1, "config_error": 1, "infrastructure_failure": 2}
STOPPED = 3
_USAGE_ERRORS = ("invalid_params", "not_found", "conflict")


class Run:
    """Give `on_event` and `on_entry` to a client, then `await run.prompt(client, ...)`. It never raises VibeError."""

    def __init__(self, config: AgentConfig, say: Callable[[str], None]) -> None:
        self.config = config
        self.started_at = now_ms()
        self.opened: session.Opened | None = None
        self.turn: Turn | None = None
        self.error: Failure | None = None
        self.outcome = "finished"
        self.warnings: list[str] = []
        self._unsaved: Message | None = None
        self._said: list[Message] = []
        self._say = say
        self._ended = asyncio.Event()

    @property
    def answer(self) -> str:
        return final_answer(self._said)

    @property
    def unsaved(self) -> str:
        """A reply that came, but that the journal could not take."""
        return text_of(self._unsaved.content) if self._unsaved else ""

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.outcome, STOPPED)

    @property
    def session_id(self) -> str | None:
        return self.opened.state.session.id if self.opened else None

    async def prompt(self, client: Client, text: str, resume: str | None = None, latest: bool = False) -> None:
        try:
            self.config.worktree_topic = text[:10_000] if self.config.worktree == "" else ""
            self.opened = await client.open(self.config, resume, latest, history_limit=0)
            if self.config.worktree is not None:
                self._say(f"Working in {self.opened.state.session.cwd}")
            if self._ended.is_set():
                return
            session_id = self.opened.state.session.id
            started = await client.call(turn.START_TURN, turn.TurnParams(session_id, [Text(text)]))
            await self._ended.wait()
            if self.turn is None:
                await client.call(turn.INTERRUPT, turn.InterruptParams(session_id, started.turn.id))
        except VibeError as error:
            self.fail(error)

    def terminate(self) -> None:
        if not self._ended.is_set():
            self.outcome = self.outcome if self.error else "terminated"
            self._ended.set()

    def fail(self, error: VibeError) -> None:
        if self.outcome == "finished":
            self.error, self.outcome = Failure(error.message, error.name), "infrastructure_failure"
            if error.name in _USAGE_ERRORS:
                self.outcome = "usage_error"
            elif error.name in ("config_error", "unauthorized") and "agent" not in error.data:
                self.outcome = "config_error"

    def on_event(self, event: Event) -> None:
        match event:
            case Warned():
                self._warn(event.warning)
            case Retrying():
                self._say(f"Trying again in {max(event.retry_at - now_ms(), 0) / 1000:.0f} s: {event.detail}")
            case TurnCompleted(ended):
                self.turn = ended
                if not self._ended.is_set():
                    self.error, self.outcome = ended.error, _outcome(ended)
                self._ended.set()

    def on_entry(self, entry: Entry) -> None:
        match entry:
            case Message(role="assistant", generation_status="completed"):
                self._said.append(entry)
                self._unsaved = None
            case Message(role="assistant"):
                self._unsaved = entry
            case Notice(level="warning" | "error"):
                self._warn(entry.message)
            case Callback(generation_status="completed", detail=ApprovalRequest(reason=reason, flag=flag)):
                self._say(f"Denied: {reason}" + (f" To allow it: {flag}" if flag else ""))

    def _warn(self, message: str) -> None:
        self.warnings.append(message)
        self._say(f"Warning: {message}")


def _outcome(ended: Turn) -> str:
    if ended.error:
        return "config_error" if ended.error.code == "config_error" else "infrastructure_failure"
    return "terminated" if ended.status == "interrupted" else ended.limit or ended.stop_reason or "finished"
