"""One model as a conversation uses it: a request goes in, and a whole reply comes out or a clear error."""

import asyncio

from msgspec.structs import replace

from vibe.core.config.schema import ModelConfig
from vibe.core.config.settings import Settings
from vibe.core.messages import AssistantMessage, Reply, Request, ToolMessage, UserMessage
from vibe.core.models.adapter import Adapter, to_json
from vibe.core.models.broken import flaw_of, is_undercount, round_window
from vibe.core.models.endpoint import NETWORK_ERRORS, Endpoint
from vibe.core.models.errors import (
    ContextOverflow,
    ImageRejected,
    ModelError,
    NoAnswer,
    Refused,
    StreamedError,
    Temporary,
)
from vibe.core.models.http import is_local
from vibe.core.models.retries import Retries
from vibe.core.models.stream import Listener, read_stream
from vibe.protocol.content import Image, Text
from vibe.protocol.objects import Usage

__all__ = ["Listener", "Model"]

# Assumed until the configuration, the server or an overflow says otherwise. Four fifths of it are 200,000.
DEFAULT_WINDOW = 250_000
IDLE_SECONDS = 90.0
REASKS = 2
CACHE_WRITE_SURCHARGE = 0.25  # of the input price, for a cache of the default lifetime
UNASKED_BYTES = 16_000  # fits the smallest window that local servers default to


class Model:
    def __init__(self, settings: Settings, session_id: str, model: ModelConfig | None = None) -> None:
        self.config = model or settings.model
        self.provider = settings.provider_of(self.config)
        self.window = self.config.max_context_length or DEFAULT_WINDOW
        self.last_usage = Usage()  # of one request, whereas a reply's usage counts every attempt
        self._is_local = is_local(self.provider.api_base)
        self._limits = settings.config
        self._endpoint = Endpoint(settings, self.provider)
        self._adapter = _adapter_class(self._endpoint.style)(self.provider, self.config, session_id)
        self._headers = {"x-affinity": session_id, "accept": "text/event-stream"}
        self._probe_timer: asyncio.TimerHandle | None = None
        self._probe: asyncio.Task[None] | None = None

    async def prepare(self) -> None:
        """Call before each request, ahead of reading `window`. It waits only for what must be asked of the server."""
        if not self.config.name:
            from vibe.core.models.discovery import default_model

            self.config = replace(self.config, name=await default_model(self._endpoint))
            self._adapter = type(self._adapter)(self.provider, self.config, self._adapter.session_id)
            await self._learn_window()
        if self._has_answered and not (probe := self._start_probe()).done():
            await asyncio.wait([probe])

    def close(self) -> None:
        if self._probe_timer:
            self._probe_timer.cancel()
        if self._probe:
            self._probe.cancel()

    @property
    def _has_answered(self) -> bool:
        return self._probe_timer is not None

    def cost(self, usage: Usage) -> float:
        fresh_price, cached_price, output_price = self.config.prices
        cached = min(usage.cached_input_tokens, usage.input_tokens)
        fresh = usage.input_tokens - cached + CACHE_WRITE_SURCHARGE * usage.cache_write_tokens
        return (fresh * fresh_price + cached * cached_price + usage.output_tokens * output_price) / 1_000_000

    async def reply(self, request: Request, listener: Listener) -> Reply:
        await self.prepare()
        account = self.provider.api_base, self.provider.api_key_env_var
        retries = Retries(account, self._limits.api_retry_max_elapsed_time, listener)
        asked = request
        try:
            while True:
                reply = await self._persist(asked, listener, retries)
                self.last_usage = reply.usage
                if not (flaw := flaw_of(reply, request)):
                    break
                complaint, correction = flaw
                if retries.count("no_answer") == REASKS:
                    raise NoAnswer(f"{complaint} It was asked {REASKS + 1} times.")
                retries.at_once("no_answer", complaint)
                added = [AssistantMessage(reply.message.text), UserMessage((Text(correction),))]
                asked = replace(request, messages=[*request.messages, *added])
        except ModelError as error:
            error.usage = retries.spent
            if isinstance(error, ContextOverflow) and error.window:
                self.window = min(self.window, error.window)
            raise
        if not self._has_answered:
            # Only now does a server that loads on demand know its window. A run that ends here need not ask.
            delay = 0 if reply.message.calls else 0.1
            self._probe_timer = asyncio.get_running_loop().call_later(delay, self._start_probe)
        return replace(reply, usage=retries.spent)

    async def _persist(self, request: Request, listener: Listener, retries: Retries) -> Reply:
        """What was learnt from a refusal is kept only if it led to a reply."""
        adapter, quirks = self._adapter, self._adapter.quirks
        while True:
            await retries.wait_for_turn()
            try:
                return await self._attempt(request, listener, retries)
            except Temporary as failure:
                await retries.back_off(failure)
            except (Refused, ContextOverflow) as refusal:
                if adapter.adapt(request, refusal.words):
                    retries.at_once("adjusting", refusal.message)
                    continue
                if adapter.quirks != quirks:
                    adapter.keep_quirks(quirks)
                # Not every server says that an image is what it refuses.
                if isinstance(refusal, Refused) and self._has_images(request) and "model" not in refusal.words.lower():
                    raise ImageRejected(refusal.message) from None
                raise

    async def _attempt(self, request: Request, listener: Listener, retries: Retries) -> Reply:
        adapter, endpoint = self._adapter, self._endpoint
        body, draft = adapter.body(request), adapter.draft()
        if not self._has_answered and len(body) > UNASKED_BYTES and self._is_local:
            await self._require_fit(request, len(body))
        first_wait, idle = self._waits(patience=2 ** retries.count("stalled"))
        try:
            async with asyncio.timeout(first_wait) as deadline:
                response = await endpoint.send(adapter.url(), body, self._headers, lambda: self._has_images(request))
                async with response:
                    await read_stream(response, draft, listener, deadline, idle)
        except StreamedError as error:
            raise endpoint.diagnose(200, {}, to_json(error.args[0]), self._has_images(request)) from None
        except NETWORK_ERRORS as error:
            if not draft.finish:
                if not deadline.expired():
                    raise endpoint.network_failure(error) from None
                silence = idle if draft.progress else first_wait
                raise Temporary("stalled", f"{self.provider.name} sent nothing new for {silence:g} seconds.") from None
        finally:
            retries.spent += draft.spent(lambda: self._size_in_tokens(request, body))
        if not (draft.finish or draft.ended or (draft.progress and not self.provider.emits_finish_reason)):
            advice = " If it never marks the end, give the provider emits_finish_reason = false." * bool(draft.progress)
            raise Temporary("dropped", f"The stream from {self.provider.name} ended before the reply did.{advice}")
        reply = draft.reply(adapter.origin, adapter.call_ids)
        await self._notice_truncation(request, len(body), reply.usage.input_tokens, listener)
        return reply

    async def _require_fit(self, request: Request, size: int) -> None:
        """A large first request is worth a question, since a local server may cut it short and not say so."""
        assumed = self.window
        await self._learn_window()
        if self.window < min(assumed, size // 4) and not self._has_images(request):
            raise ContextOverflow(f"{self.provider.name} takes only {self.window:,} tokens.", self.window)

    def _waits(self, patience: int) -> tuple[float, float]:
        """The seconds allowed until the first token, and between two tokens."""
        longest, idle = self._limits.api_timeout or 1e9, self._limits.api_stream_idle_timeout
        idle = (IDLE_SECONDS if idle is None else idle or longest) * patience
        return longest if self._is_local else min(longest, 3 * idle), idle

    def _size_in_tokens(self, request: Request, body: bytes) -> int:
        """An image takes far fewer tokens than its bytes suggest."""
        return self.last_usage.input_tokens if self._has_images(request) else len(body) // 4

    async def _notice_truncation(self, request: Request, sent: int, counted: int, listener: Listener) -> None:
        if self._endpoint.style != "openai" or not is_undercount(sent, counted) or self._has_images(request):
            return
        window = round_window(counted)
        if window or not self._has_answered:
            # Ollama cuts to half its window, or by whole messages, so its own word beats the count.
            told = await self._ask_window()
            window = told if told and counted <= told < sent // 4 else window
        if window and window < self.window:
            self.window = window
            listener.warn(
                f"{self.provider.name} read only {counted:,} of about {sent // 4:,} tokens and dropped the rest. "
                f"Requests are now kept within {window:,} tokens. For more, raise the server's context size: "
                "OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama.cpp, Context Length in LM Studio."
            )

    def _has_images(self, request: Request) -> bool:
        return self.config.supports_images and any(
            message.images if isinstance(message, ToolMessage) else Image in map(type, message.content)
            for message in request.messages
            if not isinstance(message, AssistantMessage)
        )

    def _start_probe(self) -> asyncio.Task[None]:
        self._probe = self._probe or asyncio.create_task(self._learn_window())
        return self._probe

    async def _ask_window(self) -> int | None:
        if self._endpoint.style == "vertex-anthropic" or (self.config.max_context_length and not self._is_local):
            return None
        from vibe.core.models.discovery import real_window

        return await real_window(self._endpoint, self.config.name)

    async def _learn_window(self) -> None:
        if found := await self._ask_window():
            assumed = self.window == DEFAULT_WINDOW and not self.config.max_context_length
            self.window = found if assumed else min(self.window, found)


def _adapter_class(style: str) -> type[Adapter]:
    match style:
        case "anthropic":
            from vibe.core.models.anthropic import AnthropicAdapter

            return AnthropicAdapter
        case "vertex-anthropic":
            from vibe.core.models.vertex import VertexAdapter

            return VertexAdapter
        case "openai-responses":
            from vibe.core.models.responses import ResponsesAdapter

            return ResponsesAdapter
    from vibe.core.models.chat import ChatAdapter, MistralAdapter

    return MistralAdapter if style == "mistral" else ChatAdapter
