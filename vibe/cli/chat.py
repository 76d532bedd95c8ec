"""The client's view of one conversation. It knows no widget, so it can start while Textual is still loading."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby

from vibe.app_server.client import Client
from vibe.protocol import events
from vibe.protocol.callbacks import CallbackOutput
from vibe.protocol.content import Block
from vibe.protocol.entries import Callback, Entry, Notice
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import SessionParams, session
from vibe.protocol.methods.runtime import READ_RUNTIME
from vibe.protocol.methods.turn import INTERRUPT, InterruptParams
from vibe.protocol.objects import AgentConfig, Runtime, SessionInfo, SessionLog, State, Turn, TurnQueue
from vibe.protocol.patch import Operation, patched

PAGE = 500
SUMMARISING = "Summarising the conversation"


class Chat:
    """Events only record what happened and set `changed`. The screen catches up once a frame, however many came."""

    client: Client
    info: SessionInfo
    log: SessionLog
    runtime: Runtime

    def __init__(self, config: AgentConfig) -> None:
        self.config = config
        self.id = ""
        self.changed = asyncio.Event()
        self.questions: asyncio.Queue[tuple[Callback, asyncio.Future[CallbackOutput]]] = asyncio.Queue()
        self.history: dict[str, Entry] = {}
        self.unfinished: dict[str, Entry] = {}
        self.children: dict[str, SessionInfo] = {}
        self.older: str | None = None
        self.queue = TurnQueue()
        self.turn: Turn | None = None
        self.ended: Turn | None = None
        self.waiting: events.Waiting | events.Retrying | None = None
        self.errand: str | None = None
        self._patches: dict[str, list[Operation]] = {}
        self._warnings: list[Notice] = []
        self._warned: set[str] = set()
        self._replaced = False

    @property
    def params(self) -> SessionParams:
        return SessionParams(self.id)

    @property
    def cost(self) -> float:
        return self.runtime.stats.session_cost + sum(child.cost for child in self.children.values())

    def enabled(self, key: str) -> bool:
        return bool(self.runtime.config.get(key, True))

    def require_idle(self) -> None:
        if self.turn:
            raise VibeError("conflict", "The agent is working. Stop it with Esc first.")

    async def open(self, session_id: str | None = None, *, latest: bool = False) -> None:
        """Starts or resumes a conversation. `read_runtime` is left for later, so that a prompt can go first."""
        if session_id:
            opened = await self.client.call(session.RESUME, session.ResumeParams(session_id, agent_config=self.config))
        elif latest:
            opened = await self.client.call(session.CONTINUE, session.OpenParams(agent_config=self.config))
        else:
            opened = await self.client.call(session.START, session.StartParams(agent_config=self.config))
        self.log = opened.session_log
        self._replace(opened.state)

    async def switch_to(self, session_id: str) -> None:
        """Keeps the profile in use, and closes the present conversation only once the other is open."""
        previous, runtime = self.id, self.runtime
        self.config.agent, self.config.auto_approve = runtime.active_agent.name, runtime.bypass_tool_permissions
        await self.open(session_id)
        await self.read_runtime()
        if previous != self.id:
            await self.client.call(session.STOP, session.StopParams(previous))

    async def adopt(self, opened: session.Opened) -> None:
        self.log = opened.session_log
        self._replace(opened.state)
        await self.read_runtime()

    async def use_profile(self, name: str) -> None:
        self.runtime = (await self.client.call(session.SET_AGENT, session.AgentParams(self.id, name))).runtime
        self.changed.set()

    async def read_runtime(self) -> None:
        self.runtime = (await self.client.call(READ_RUNTIME, self.params)).runtime
        for issue in self.runtime.issues:
            self._warn(issue)
        self.changed.set()

    def _replace(self, state: State) -> None:
        self.info, self.id, self.queue = state.session, state.session.id, state.turn_queue
        self.turn = next((turn for turn in state.turns if turn.status == "in_progress"), None)
        self.history = {entry.id: entry for entry in state.history}
        self.children = {child.id: child for child in state.child_sessions}
        self.older = state.history_before_cursor
        self.unfinished = {}
        self._patches = {entry.id: [] for entry in state.history}
        self._replaced = True

    async def read_older(self) -> list[Entry]:
        history, params = self.history, session.HistoryParams(self.id, page=session.Page(self.older, PAGE))
        page = await self.client.call(session.HISTORY, params)
        if history is self.history:
            self.older = page.next_cursor
            self.history = {entry.id: entry for entry in page.items} | history
        return page.items

    async def send(self, content: list[Block]) -> None:
        await self.client.call(session.ENQUEUE, session.EnqueueParams(self.id, [session.QueuedMessage(content)]))

    async def interrupt(self) -> None:
        if self.turn:
            await self.client.call(INTERRUPT, InterruptParams(self.id, self.turn.id))

    @contextmanager
    def waiting_for(self, what: str) -> Iterator[None]:
        """Names a slow request in the status line."""
        self.errand = what
        self.changed.set()
        try:
            yield
        finally:
            self.errand = None
            self.changed.set()

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._warnings.append(Notice("warning", message))
            self.changed.set()

    async def answer(self, callback: Callback) -> CallbackOutput:
        answered: asyncio.Future[CallbackOutput] = asyncio.get_running_loop().create_future()
        self.questions.put_nowait((callback, answered))
        return await answered

    def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Warned):
            self._warn(event.warning)
        if event.session_id != self.id:
            return
        match event:
            case events.EntryUpdated() if event.entry_id in self.history:
                self._patches.setdefault(event.entry_id, []).extend(event.patch)
            case events.EntryAdded(entry=entry):
                self.history[entry.id], self._patches[entry.id] = entry, []
            case events.Waiting() | events.Retrying():
                self.waiting = event
            case events.TurnStarted():
                self.turn, self.waiting = event.turn, None
            case events.TurnCompleted():
                # A summary runs as a turn, but its command reports how it ended.
                self.turn, self.ended = None, None if self.errand == SUMMARISING else event.turn
            case events.ChildUpdated(child_session=child):
                self.children[child.id] = child
            case events.QueueUpdated():
                self.queue = event.queue
            case events.SessionUpdated():
                self.info = patched(self.info, event.patch)
            case events.StatsUpdated() if hasattr(self, "runtime"):
                self.runtime.stats, self.runtime.context_window = event.stats, event.context_window
            case events.RuntimeUpdated():
                self.runtime = event.runtime
            case events.Snapshot():
                self._replace(event.state)
        self.changed.set()

    def take_changes(self) -> tuple[bool, list[Entry]]:
        """Whether the whole history was replaced, and the entries that are new or changed."""
        entries: list[Entry] = [*self._warnings]
        for entry_id, patch in self._patches.items():
            entry = patched(self.history[entry_id], _merged(patch)) if patch else self.history[entry_id]
            self.history[entry_id] = self.unfinished[entry_id] = entry
            if entry.generation_status == "completed":
                del self.unfinished[entry_id]
            entries.append(entry)
        replaced, self._replaced, self._patches, self._warnings = self._replaced, False, {}, []
        return replaced, entries


def _merged(patch: list[Operation]) -> list[Operation]:
    """Joins runs of appends, so that a long text is copied once a frame and not once a token."""
    merged: list[Operation] = []
    for (op, path), group in groupby(patch, lambda operation: (operation.op, operation.path)):
        run = list(group)
        merged += [Operation(op, path, "".join(operation.value for operation in run))] if op == "append" else run
    return merged
