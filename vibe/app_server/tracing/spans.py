"""A session's turns, model calls and tools as spans, named by OpenTelemetry's GenAI conventions."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.util.re import parse_env_headers

from vibe.app_server.tracing.collector import Collector, collector_at
from vibe.core.agent import Agent
from vibe.core.messages import Reply, Request
from vibe.core.models.model import Listener, Model
from vibe.protocol.content import text_of
from vibe.protocol.effects import Failure
from vibe.protocol.entries import Effect, Message
from vibe.protocol.errors import VibeError
from vibe.protocol.events import ChildUpdated, EntryAdded, EntryUpdated, Event, TurnCompleted, TurnStarted
from vibe.protocol.patch import patched

if TYPE_CHECKING:
    from vibe.app_server.session import Session

LONGEST_TEXT = 16_000
_PROVIDERS = {"mistral": "mistral_ai", "vertex": "gcp.vertex_ai", "gemini": "gcp.gemini", "xai": "x_ai"}
_INTERRUPTED = Failure("Interrupted", "interrupted")


def start_tracing(session: Session) -> Tracing | None:
    settings = session.settings
    written = (settings.variables.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("TRACES_HEADERS", "HEADERS"))
    headers = parse_env_headers(next(filter(None, written), ""), liberal=True)
    for value in headers.values():
        session.redactor.learn(value.rpartition(" ")[2], "otel_header")
    try:
        return Tracing(session, collector_at(settings.config.otel_endpoint, tuple(headers.items())))
    except ValueError as error:
        settings.warn(f"No traces are sent: {error}.")
        return None


class Tracing:
    def __init__(self, session: Session, collector: Collector) -> None:
        self._session, self._collector = session, collector
        self._earlier_failures = collector.failures
        # Open spans: an agent's by the id of its conversation, and a call's by the id of its entry.
        self._spans: dict[str, Span] = {}
        self._calls: dict[str, Effect] = {}
        self._unsent: dict[str, list[dict[str, Any]]] = {}
        session.feed.observers.append(self._on_session_event)
        self.watch(session.agent)

    def watch(self, agent: Agent) -> None:
        """Call it once the agent's conversation has its `emit`."""
        emit, info = agent.conversation.emit, agent.conversation.info

        def relay(event: Event) -> None:
            self._on_entry_event(info.id, event)
            emit(event)

        agent.conversation.emit, agent.reply = relay, partial(self._reply, agent)
        if info.spawn_entry_id:
            self._invoke(agent, self._spans.get(info.spawn_entry_id) or self._spans.get(self._session.id))

    async def close(self) -> None:
        if not await self._collector.flush() or self._collector.failures > self._earlier_failures:
            self._session.warn("Some traces did not reach otel_endpoint.")

    def _on_session_event(self, event: Event) -> None:
        match event:
            case TurnStarted():
                self._invoke(self._session.agent, None)
            case TurnCompleted(turn) if span := self._spans.pop(turn.session_id, None):
                facts = {"vibe.turn.id": turn.id, "vibe.turn.stop_reason": turn.limit or turn.stop_reason}
                self._end(span, _INTERRUPTED if turn.status == "interrupted" else turn.error, facts)
            case ChildUpdated(child) if child.status.type != "running":
                failure = Failure("The subagent did not finish", "failed") if child.status.type == "failed" else None
                self._end(self._spans.pop(child.id), failure, {})

    def _on_entry_event(self, conversation_id: str, event: Event) -> None:
        match event:
            case EntryAdded(entry=Message(role="user", content=content)):
                message = {"role": "user", "parts": [{"type": "text", "content": text_of(content)}]}
                self._unsent.setdefault(conversation_id, []).append(message)
            case EntryAdded(entry=Effect() as effect):
                name = effect.detail.display.summary.partition(": ")[0]  # as the model knows it, even via `call_tool`
                facts = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": effect.call and effect.call.id}
                facts |= {"gen_ai.tool.type": "function", "gen_ai.conversation.id": conversation_id}
                self._spans[effect.id] = self._start("execute_tool", name, self._spans.get(conversation_id), facts)
                self._calls[effect.id] = effect
            case EntryUpdated() if event.entry_id in self._calls and not _is_live_output(event):
                effect = self._calls[event.entry_id] = patched(self._calls[event.entry_id], event.patch)
                if effect.state.settled:
                    self._end_call(self._calls.pop(effect.id))

    def _end_call(self, effect: Effect) -> None:
        state = effect.state
        facts: dict[str, Any] = {"vibe.approval": state.approval_source, "vibe.tool.duration_ms": state.duration_ms}
        # The summary of an outside tool is all its arguments, escaped in a way that could disguise a secret.
        if self._detail != "strict" and effect.detail.kind != "tool":
            facts["vibe.tool.summary"] = effect.detail.display.summary
        content = {"gen_ai.tool.call.arguments": effect.detail.input, "gen_ai.tool.call.result": state.output_text}
        failure = None if state.status == "completed" else state.error or Failure(state.reason or "", state.status)
        self._end(self._spans.pop(effect.id), failure, facts | (content if self._detail == "none" else {}))

    def _invoke(self, agent: Agent, parent: Span | None) -> None:
        name, conversation_id = agent.settings.profile.name, agent.conversation.info.id
        facts = _model_facts(agent, agent.model) | {"gen_ai.agent.name": name}
        self._spans[conversation_id] = self._start("invoke_agent", name, parent, facts)

    async def _reply(self, agent: Agent, model: Model, request: Request, listener: Listener) -> Reply:
        conversation_id, url = agent.conversation.info.id, urlsplit(model.provider.api_base)
        asked = self._unsent.pop(conversation_id, [])
        if self._detail != "strict":
            await agent.learn_secrets()
        facts = _model_facts(agent, model) | {
            "gen_ai.request.stream": True,
            "gen_ai.request.max_tokens": request.max_output_tokens,
            "server.address": url.hostname,
            "server.port": url.port or (80 if url.scheme == "http" else 443),
        }
        span = self._start("chat", model.config.name, self._spans.get(conversation_id), facts)
        try:
            reply = await model.reply(request, listener)
        except BaseException as error:
            cause = VibeError.of(error) if isinstance(error, Exception) else None
            self._end(span, Failure(cause.message, cause.name) if cause else _INTERRUPTED, {})
            raise
        finish = "tool_call" if reply.message.calls else reply.finish
        facts = {
            "gen_ai.response.finish_reasons": (finish,),
            "gen_ai.usage.input_tokens": reply.usage.input_tokens,
            "gen_ai.usage.output_tokens": reply.usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": reply.usage.cached_input_tokens,
            "vibe.cost_usd": model.cost(reply.usage),
        }
        if self._detail == "none":
            parts = [{"type": "text", "content": reply.message.text}] if reply.message.text else []
            parts += [{"type": "tool_call", "id": call.id, "name": call.name} for call in reply.message.calls]
            facts["gen_ai.input.messages"] = asked or None
            facts["gen_ai.output.messages"] = [{"role": "assistant", "parts": parts, "finish_reason": finish}]
        self._end(span, None, facts)
        return reply

    @property
    def _detail(self) -> str:
        return self._session.settings.config.otel_redaction

    def _start(self, operation: str, subject: str, parent: Span | None, facts: dict[str, Any]) -> Span:
        return self._collector.tracer.start_span(
            f"{operation} {self._safe(subject)}",
            set_span_in_context(parent) if parent else Context(),
            SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            self._attributes(facts | {"gen_ai.operation.name": operation}),
        )

    def _end(self, span: Span, failure: Failure | None, facts: dict[str, Any]) -> None:
        span.set_attributes(self._attributes(facts | {"error.type": failure and failure.code}))
        if failure:
            first_line = self._safe(failure.message).partition("\n")[0]
            span.set_status(StatusCode.ERROR, None if self._detail == "strict" else first_line)
        if self._session.settings.config.enable_otel:
            span.end()

    def _attributes(self, facts: dict[str, Any]) -> dict[str, Any]:
        safe = {name: self._safe(value) for name, value in facts.items() if value is not None}
        structured = (name for name, value in safe.items() if isinstance(value, dict | list))
        return safe | {name: msgspec.json.encode(safe[name]).decode() for name in structured}

    def _safe(self, value: Any) -> Any:
        """All that enters a span passes here. Redaction is first, as cutting or escaping disguises a secret."""
        if isinstance(value, dict):
            return {self._safe(key): self._safe(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._safe, value))
        return self._session.redactor.text(value)[:LONGEST_TEXT] if isinstance(value, str) else value


def _model_facts(agent: Agent, model: Model) -> dict[str, Any]:
    return {
        "gen_ai.conversation.id": agent.conversation.info.id,
        "gen_ai.provider.name": _PROVIDERS.get(model.provider.name, model.provider.name),
        "gen_ai.request.model": model.config.name or None,
    }


def _is_live_output(event: EntryUpdated) -> bool:
    return all(operation.path == "/state/outputText" for operation in event.patch)
