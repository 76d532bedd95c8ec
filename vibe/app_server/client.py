"""The app server's public face, and all that a surface may know of it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any

import msgspec

from vibe import __version__
from vibe.protocol.callbacks import Approval, ApprovalRequest, CallbackOutput, UserInput
from vibe.protocol.entries import Callback, Entry
from vibe.protocol.errors import VibeError
from vibe.protocol.events import EVENTS, EntryAdded, EntryUpdated, Event
from vibe.protocol.methods import Method, session
from vibe.protocol.methods.callback import (
    CALL,
    RESPOND,
    Acknowledgement,
    CallbackError,
    CallbackResult,
    CallParams,
    RespondParams,
)
from vibe.protocol.methods.initialize import INITIALIZE, Capabilities, InitializeParams, ProgramInfo
from vibe.protocol.objects import AgentConfig
from vibe.protocol.patch import patched
from vibe.protocol.peer import Peer, decode_params, notification
from vibe.protocol.wire import Empty, Wire

OnEvent = Callable[[Event], None]
OnEntry = Callable[[Entry], None]
AnswerQuestion = Callable[[Callback], Awaitable[CallbackOutput]]
Served = Mapping[Method[Any, Any], Callable[[Any], Awaitable[Wire]]]


class Client(Peer):
    """Call any method of the table with `await client.call(METHOD, params)`."""

    def __init__(
        self,
        send: Callable[[bytes], None],
        on_event: OnEvent | None,
        on_entry: OnEntry | None,
        answer: AnswerQuestion | None,
        serves: Served,
    ) -> None:
        super().__init__(send)
        self.on_event = on_event
        self.on_entry = on_entry
        self.answer = answer
        self._served: Served = {CALL: self._acknowledge, **serves}
        self._unfinished: dict[str, Entry] = {}
        self._questions: dict[str, asyncio.Future[None]] = {}

    async def open(
        self, config: AgentConfig, resume: str | None = None, latest: bool = False, history_limit: int = 200
    ) -> session.Opened:
        """A new conversation, the saved one whose id begins with `resume`, or the folder's `latest`."""
        if resume:
            params = session.ResumeParams(resume, agent_config=config, history_limit=history_limit)
            return await self.call(session.RESUME, params)
        if latest:
            return await self.call(
                session.CONTINUE, session.OpenParams(agent_config=config, history_limit=history_limit)
            )
        return await self.call(session.START, session.StartParams(agent_config=config))

    async def whole_history(self, session_id: str) -> list[Entry]:
        entries: list[Entry] = []
        page = session.Page(limit=500, direction="forward")
        while True:
            found = await self.call(session.HISTORY, session.HistoryParams(session_id, page=page))
            entries += found.items
            page.cursor = found.next_cursor
            if page.cursor is None:
                return entries

    def serve(self, method: str, params: msgspec.Raw) -> Awaitable[Wire]:
        for served, handler in self._served.items():
            if served.name == method:
                return handler(decode_params(params, served.params))
        raise VibeError("method_not_found", f"This client does not serve {method!r}")

    def take(self, method: str, params: msgspec.Raw) -> None:
        if method not in EVENTS:
            return
        event = msgspec.json.decode(params, type=EVENTS[method])
        if isinstance(event, EntryUpdated) and (question := self._questions.pop(event.entry_id, None)):
            question.cancel()
        if self.on_event:
            self.on_event(event)
        if self.on_entry and (entry := self._whole_entry(event)):
            if entry.generation_status == "in_progress":
                self._unfinished[entry.id] = entry
            self.on_entry(entry)

    def _whole_entry(self, event: Event) -> Entry | None:
        if isinstance(event, EntryUpdated) and (entry := self._unfinished.pop(event.entry_id, None)):
            return patched(entry, event.patch)
        return event.entry if isinstance(event, EntryAdded) else None

    async def _acknowledge(self, params: CallParams) -> Acknowledgement:
        self._questions[params.callback.id] = self.spawn(self._respond(params.callback))
        return Acknowledgement(params.callback.callback_id)

    async def _respond(self, callback: Callback) -> None:
        result = CallbackResult(callback.callback_id)
        try:
            assert self.answer, "this client answers no questions"
            # An answer that the server would refuse must count as no, and not leave the question open.
            kind = Approval if isinstance(callback.detail, ApprovalRequest) else UserInput
            result.output = msgspec.convert(msgspec.to_builtins(await self.answer(callback)), kind)
        except Exception as error:
            result.error = CallbackError(str(error))
        self._questions.pop(callback.id, None)
        with contextlib.suppress(VibeError):  # The question closed in the meantime.
            await self.call(RESPOND, RespondParams(callback.session_id, result))


@contextlib.asynccontextmanager
async def connect(
    name: str,
    *,
    on_event: OnEvent | None = None,
    on_entry: OnEntry | None = None,
    answer: AnswerQuestion | None = None,
    serves: Served | None = None,
    client_tools: Sequence[str] = (),
    environ: Mapping[str, str] | None = None,
) -> AsyncIterator[Client]:
    """Start an app server in this process and connect to it. Leaving closes its sessions.

    `on_event` hears every event; `on_entry` gets the whole entry each time one is added or changed. `answer` is
    cancelled if its question closes first; without it every question is answered no. `serves` handles `clientTool/*`
    requests. `environ` stands in for the process's environment. A listener that raises ends the block with a VibeError.
    """
    from vibe.app_server.server import Server

    def to_server(line: bytes) -> None:
        loop.call_soon(server.faults.run, server.receive, line)

    def to_client(line: bytes) -> None:
        loop.call_soon(server.faults.run, client.receive, line)

    loop = asyncio.get_running_loop()
    server = Server(to_client, environ)
    client = Client(to_server, on_event, on_entry, answer, serves or {})
    capabilities = Capabilities(["approval", "user_input"] if answer else [], list(client_tools))
    try:
        with server.faults:
            await client.call(INITIALIZE, InitializeParams(ProgramInfo(name, __version__), capabilities))
            client.send(notification("initialized", Empty()))
            yield client
    finally:
        await server.close()
        await client.close()
