"""All that one conversation works with. The loop, the gate and compaction are functions over it."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from vibe.core.context import text_tokens, update_on
from vibe.core.journal import Step
from vibe.core.messages import AssistantMessage, Reply, Request
from vibe.core.models.model import DEFAULT_WINDOW, Listener, Model
from vibe.protocol.content import Text
from vibe.protocol.entries import Message, Notice
from vibe.protocol.events import StatsUpdated
from vibe.protocol.objects import Stats

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings
    from vibe.core.context import Context
    from vibe.core.conversation import Conversation
    from vibe.core.host import Host
    from vibe.core.limits import Budget
    from vibe.core.models.errors import ModelError
    from vibe.core.plugins.extensions import Extensions
    from vibe.core.policy.policy import Policy
    from vibe.core.prompts.instructions import Instructions
    from vibe.core.redaction import Redactor
    from vibe.core.toolbox import Toolbox
    from vibe.core.tools.builtin import Builtins
    from vibe.core.undo.recorder import Undo
    from vibe.core.workspace.workspace import Workspace
    from vibe.protocol.callbacks import CallbackDetail, CallbackOutput
    from vibe.protocol.effects import Todo

    # Takes a question and the entry that raised it. None means that nobody could answer.
    Ask = Callable[[CallbackDetail, str | None], Awaitable[CallbackOutput | None]]


class Halted(Exception):
    """A hook ended the turn."""


class Agent(Struct, kw_only=True):
    settings: Settings
    conversation: Conversation
    context: Context
    model: Model
    toolbox: Toolbox
    policy: Policy
    extensions: Extensions
    instructions: Instructions
    redactor: Redactor
    undo: Undo
    workspace: Workspace
    host: Host
    builtins: Builtins
    budget: Budget
    ask: Ask
    # Held while a question is open, so that a person gets one at a time.
    asking: asyncio.Lock
    # Runs once a request is on its way, for set-up that can overlap the model's thinking.
    while_thinking: Callable[[], None]
    # The user's turn, which a subagent's changes belong to as well.
    undo_turn: Callable[[], str]
    todos: list[Todo]
    # Every model call goes through this, so that it can be traced.
    reply: Callable[[Model, Request, Listener], Awaitable[Reply]]
    # Why this run began, until the hooks have been told.
    source: Literal["startup", "resume", "clear", "fork"] | None = "startup"
    has_awaited_tools: bool = False
    # What the model reads at its next step: the user's steering, and news.
    inbox: list[Message] = []
    # The parts of the system prompt that can change, as they stand now, by topic.
    briefing: dict[str, str] = {}

    def tell(self, *news: str) -> None:
        self.inbox += [Message("user", [Text(text)]) for text in news]

    def warn(self, message: str, kind: str = "warning") -> None:
        self.conversation.notify(Notice("warning", message, {"kind": kind}))

    async def learn_secrets(self) -> None:
        await self.redactor.learn_files(await self.workspace.secret_files())

    def deliver(self) -> None:
        while self.inbox:
            if self.inbox[0].source == "turn_steer":
                self.undo.divide(self.inbox[0].id)
            self.conversation.add(self.inbox[0])
            del self.inbox[0]

    def request(self) -> Request:
        """What the model would be sent now. The system prompt never changes: what is new in it comes as news."""
        system, context = self.conversation.system or "", self.context
        context.catch_up()
        for topic, text in self.briefing.items():
            is_known = context.updates[topic] == text if topic in context.updates else text in system
            if not is_known:
                self.inbox.insert(0, Message("user", [Text(update_on(topic, text))]))
        self.deliver()
        context.catch_up()
        tools = self.toolbox.specs()
        context.prefix_size = text_tokens(system) + self.toolbox.tokens
        return Request(system, context.messages, tools)

    def count(self, model: Model, reply: Reply, reply_id: str | None = None) -> None:
        """Journal a model call, and charge it to the budget."""
        cost = model.cost(reply.usage)
        self.budget.spend(reply.usage, cost)
        replay = reply.message.replay if reply_id else None
        if replay is not None and self.redactor.value(replay) != replay:
            replay = None
        last_usage = model.last_usage if model.last_usage != reply.usage else None
        self.conversation.record(Step(reply_id, model.config.name, reply.usage, cost, replay, last_usage))
        if reply_id:
            self.context.calibrate(model.last_usage, reply.message)
        self.conversation.emit(StatsUpdated(self.stats(), self.window))

    def count_failure(self, model: Model, error: ModelError) -> None:
        if error.usage.total_tokens:
            self.count(model, Reply(AssistantMessage(), "stop", error.usage))

    def stats(self) -> Stats:
        info = self.conversation.info
        total, latest = info.token_usage, info.context_usage
        return Stats(
            steps=info.steps,
            session_prompt_tokens=total.input_tokens,
            session_completion_tokens=total.output_tokens,
            session_cached_tokens=total.cached_input_tokens,
            session_cost=info.cost,
            context_tokens=latest.total_tokens or self.context.tokens,
        )

    @property
    def window(self) -> int:
        return min(self.model.window, self.context.ceiling or self.model.window)

    @property
    def capacity(self) -> int:
        """The largest request that leaves room for a reply."""
        return self.window - min(self.settings.config.output_token_reserve, self.window // 5)

    @property
    def compaction_threshold(self) -> float:
        model = self.settings.model
        chosen = model.auto_compact_threshold
        if chosen is None:
            chosen = self.settings.config.auto_compact_threshold
        if chosen is None:
            return 0.8 * self.window
        if chosen == 0:
            return math.inf
        return min(chosen, self.capacity) if self.window != DEFAULT_WINDOW else chosen
