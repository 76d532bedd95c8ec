"""SafeVibe from Python: a small facade over the app server's client, with the same sandbox, gate and undo."""

import asyncio
import contextlib
import inspect
import typing
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

import msgspec

from vibe.app_server.client import Client, connect
from vibe.protocol.callbacks import Answers, Approval, ApprovalRequest, CallbackOutput, Choice, Decision, UserInput
from vibe.protocol.content import Text, text_of
from vibe.protocol.entries import Callback, Effect, Entry, Message, final_answer
from vibe.protocol.errors import VibeError
from vibe.protocol.events import Event, TurnCompleted
from vibe.protocol.methods import client_tool, session, turn
from vibe.protocol.objects import AgentConfig, ClientToolSpec, SessionInfo, Turn

__all__ = ["AgentConfig", "ApprovalRequest", "Chat", "Effect", "Message", "Result", "Update", "VibeError", "chat"]

Approve = Callable[[ApprovalRequest], bool | Choice | Awaitable[bool | Choice]]


class Update(msgspec.Struct):
    """An entry as it now stands. `text` is what this update adds to the model's answer."""

    entry: Entry
    text: str = ""


class Result(msgspec.Struct):
    """`turn.limit` names a limit that stopped the work. `session` has the conversation's id, tokens and cost."""

    text: str
    turn: Turn
    entries: list[Entry]
    session: SessionInfo


class Chat:
    """One conversation. `client` reaches every other method of the protocol."""

    client: Client
    id: str
    result: Result

    def __init__(self) -> None:
        self._streams: list[asyncio.Queue[Entry | Turn]] = []

    async def run(self, prompt: str) -> Result:
        """Work on a prompt until the model is done. A failed turn raises VibeError."""
        async for _ in self.stream(prompt):
            pass
        return self.result

    async def stream(self, prompt: str) -> AsyncIterator[Update]:
        """As `run`, with an update for each change. Closing the stream early interrupts the turn."""
        heard: asyncio.Queue[Entry | Turn] = asyncio.Queue()
        entries: dict[str, Entry] = {}
        started = None
        self._streams.append(heard)
        try:
            started = await self._start(prompt, heard)
            while not (isinstance(news := await heard.get(), Turn) and news.id == started.id):
                if not isinstance(news, Turn) and news.turn_id == started.id:
                    added = _answer_in(news)[len(_answer_in(entries.get(news.id))) :]
                    entries[news.id] = news
                    yield Update(news, added)
        except (GeneratorExit, asyncio.CancelledError):
            if started:
                with contextlib.suppress(VibeError):
                    await self.client.call(turn.INTERRUPT, turn.InterruptParams(self.id, started.id))
            raise
        finally:
            self._streams.remove(heard)
        if news.error:
            raise VibeError.named(news.error.code, news.error.message)
        state = (await self.client.call(session.READ, session.ReadParams(self.id, session.Page(limit=1)))).state
        self.result = Result(final_answer(entries.values()), news, list(entries.values()), state.session)

    async def _start(self, prompt: str, heard: asyncio.Queue[Entry | Turn]) -> Turn:
        """Waits for a turn that still runs, such as one that a job's end began, or one whose stream was left."""
        while True:
            try:
                return (await self.client.call(turn.START_TURN, turn.TurnParams(self.id, [Text(prompt)]))).turn
            except VibeError as error:
                if error.name != "conflict":
                    raise
            while not isinstance(await heard.get(), Turn):
                pass

    def _hear(self, news: Entry | Turn) -> None:
        for heard in self._streams:
            heard.put_nowait(news)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, TurnCompleted):
            self._hear(event.turn)


@contextlib.asynccontextmanager
async def chat(
    config: AgentConfig | None = None,
    *,
    approve: Approve | None = None,
    tools: Sequence[Callable[..., Any]] = (),
    resume: str | None = None,
) -> AsyncIterator[Chat]:
    """Open a conversation, or `resume` a saved one.

    `approve` answers each question; without it the answer is no. Each of `tools` is a function, plain or async, with
    a docstring and annotated parameters. It runs in this process, outside the sandbox.
    """
    functions = {function.__name__: _Function(function) for function in tools}
    config = config or AgentConfig()
    config = msgspec.structs.replace(
        config,
        tools=[function.spec for function in functions.values()],
        headless=config.headless or approve is None,
        disabled_tools=[*config.disabled_tools, "ask_user_question", "exit_plan_mode"],
    )

    async def answer(callback: Callback) -> CallbackOutput:
        if not (approve and isinstance(callback.detail, ApprovalRequest)):
            return UserInput(Answers(cancelled=True))
        choice: bool | Choice = await _call(approve, callback.detail)
        return Approval(Decision(choice if isinstance(choice, str) else "approve" if choice else "deny"))

    talk = Chat()
    serves = {client_tool.CALL_TOOL: lambda params: functions[params.name].run(params.arguments)}
    async with connect(
        "python", on_event=talk._on_event, on_entry=talk._hear, answer=answer, serves=serves
    ) as talk.client:
        talk.id = (await talk.client.open(config, resume)).state.session.id
        yield talk


class _Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        hints = typing.get_type_hints(function, include_extras=True)
        fields = [
            (
                name,
                hints.get(name, Any),
                msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default,
            )
            for name, parameter in inspect.signature(function).parameters.items()
        ]
        self._function = function
        self._arguments = msgspec.defstruct("Arguments", fields, kw_only=True)
        definitions = msgspec.json.schema(self._arguments)["$defs"]
        schema = definitions.pop("Arguments") | ({"$defs": definitions} if definitions else {})
        self.spec = ClientToolSpec(function.__name__, inspect.getdoc(function) or function.__name__, schema)

    async def run(self, given: dict[str, Any]) -> client_tool.ToolOutput:
        try:
            arguments = msgspec.structs.asdict(msgspec.convert(given, self._arguments, strict=False))
            value = await _call(self._function, **arguments)
            return client_tool.ToolOutput(value if isinstance(value, str) else msgspec.json.encode(value).decode())
        except Exception as error:
            return client_tool.ToolOutput(f"{type(error).__name__}: {error}", failed=True)


async def _call(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """A plain function runs in a thread, so it may block, as `input` does."""
    value = await asyncio.to_thread(function, *arguments, **keywords)
    return await value if inspect.isawaitable(value) else value


def _answer_in(entry: Entry | None) -> str:
    return text_of(entry.content) if isinstance(entry, Message) and entry.role == "assistant" else ""
