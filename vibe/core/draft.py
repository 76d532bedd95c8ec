"""A reply as it streams in. It is committed whole, or discarded."""

import contextlib

from msgspec.structs import replace

from vibe.core.agent import Agent
from vibe.core.messages import Reply
from vibe.core.models.errors import ModelError
from vibe.protocol.content import Text
from vibe.protocol.entries import Message, Outcome, Reasoning
from vibe.protocol.errors import VibeError
from vibe.protocol.events import Retrying
from vibe.protocol.wire import new_id, now_ms


class Silent:
    """Listens to a model call whose text nobody watches."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def text(self, delta: str) -> None:
        pass

    def reasoning(self, delta: str) -> None:
        pass

    def retrying(self, category: str, detail: str, attempt: int, delay_s: float) -> None:
        retry_at = now_ms() + int(delay_s * 1000)
        self.agent.conversation.emit(Retrying(category, self.agent.redactor.text(detail), attempt, retry_at))

    def warn(self, message: str) -> None:
        self.agent.warn(message, "model")


class Draft(Silent):
    """When a reply was cut off, the text that continues it names it as its related entry."""

    def __init__(self, agent: Agent, continues: "Draft | None" = None) -> None:
        super().__init__(agent)
        self.message_id: str | None = None
        self._continued_id = continues.message_id if continues else None
        self.reply_id = new_id("reply")
        self._reasoning: Reasoning | None = None
        self._message: Message | None = None

    def __enter__(self) -> "Draft":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with contextlib.suppress(VibeError):  # A full journal must not hide what ended the reply.
            self._close(Outcome("discarded"))
            if isinstance(error, ModelError):
                self.agent.count_failure(self.agent.model, error)

    def text(self, delta: str) -> None:
        if self._message:
            self.agent.conversation.stream(self._message.id, delta)
        elif delta:
            message = Message("assistant", [Text(delta)], reply_id=self.reply_id, related_entry_id=self._continued_id)
            self._message, self.message_id = self.agent.conversation.begin(message), message.id

    def reasoning(self, delta: str) -> None:
        if self._reasoning:
            self.agent.conversation.stream(self._reasoning.id, delta)
        elif delta:
            self._reasoning = self.agent.conversation.begin(Reasoning(delta, reply_id=self.reply_id))

    def retrying(self, category: str, detail: str, attempt: int, delay_s: float) -> None:
        self._close(Outcome("discarded"))
        super().retrying(category, detail, attempt, delay_s)

    def commit(self, reply: Reply) -> None:
        whole = reply.message
        if not self._reasoning:
            self.reasoning(whole.reasoning)
        if not self._message:
            self.text(whole.text)
        self._reasoning = self._reasoning and replace(self._reasoning, text=whole.reasoning)
        self._message = self._message and replace(self._message, content=[Text(whole.text)])
        self.agent.count(self.agent.model, reply, self.reply_id)
        self._close(Outcome("committed"))

    def _close(self, outcome: Outcome) -> None:
        entries: list[Reasoning | Message] = [entry for entry in (self._reasoning, self._message) if entry]
        self._reasoning = self._message = None
        for entry in entries:
            self.agent.conversation.update(replace(entry, generation_status="completed", outcome=outcome))
