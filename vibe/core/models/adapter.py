"""What the adapters of all APIs share: a request's body, in which each round is encoded once."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from vibe.core.config.schema import ModelConfig, ProviderConfig
from vibe.core.messages import ModelMessage, Request
from vibe.core.models.draft import Draft
from vibe.core.models.history import Round, Rules, repair, split_rounds, starts_round
from vibe.core.models.http import base_url
from vibe.protocol.content import Image

Json = dict[str, Any]


class Adapter:
    """Encodes requests and decodes replies. It does no I/O."""

    path: str
    history_key = "messages"
    id_pattern = r"[a-zA-Z0-9_-]{1,40}"
    # Parameters that a request can do without, and a pattern for each way around a refusal.
    optional: tuple[str, ...] = ("temperature", "top_p")
    workarounds: dict[str, str] = {}
    # How the server says that it no longer accepts reasoning that it once signed.
    stale_replay = "signature"

    def __init__(self, provider: ProviderConfig, model: ModelConfig, session_id: str) -> None:
        self.provider, self.model, self.session_id = provider, model, session_id
        self.origin = f"{provider.name}/{model.name}"
        self.quirks: set[str] = set()
        self._stale: set[ModelMessage] = set()
        self._forget()

    def url(self) -> str:
        return base_url(self.provider) + self.path

    def head(self, request: Request) -> Json:
        """The parameters that a provider's cache depends on. Empty ones are left out."""
        raise NotImplementedError

    def options(self, max_tokens: int | None) -> Json:
        """The other parameters. Those that are None are left out."""
        raise NotImplementedError

    def encode(self, turn: Round) -> list[Json]:
        raise NotImplementedError

    def draft(self) -> Draft:
        raise NotImplementedError

    def history(self, request: Request) -> list[bytes]:
        """Encoded messages, each part led by a comma."""
        messages, known = request.messages, len(self._messages)
        if messages[:known] != self._messages:
            self._forget()
        elif self._parts and known < len(messages) and not starts_round(messages[known]):
            self._reopen_last_round()
        for members in split_rounds(messages[len(self._messages) :], opening=not self._parts):
            self._add_round(members)
        return self._parts

    def body(self, request: Request) -> bytes:
        """What changes between steps comes last, so each body starts with nearly all of the one before."""
        head: Json = {name: value for name, value in self.head(request).items() if value} | {self.history_key: []}
        options = self.options(request.max_output_tokens or self.model.max_output_tokens) | {"stream": True}
        tail = {name: value for name, value in options.items() if value is not None and name not in self.quirks}
        first, *rest = self.history(request)
        return b"".join([to_json(head)[:-2], memoryview(first)[1:], *rest, b"],", to_json(tail)[1:]])

    def adapt(self, request: Request, refusal: str) -> bool:
        """Learn from a server's refusal what to send differently. False if there is nothing left to try."""
        refused = self.body(request)
        if re.search(self.stale_replay, refusal, re.I):
            self._stale = set(request.messages)
            self._forget()
            if self.body(request) != refused:
                return True
        known = self.quirks
        for quirk, pattern in [*self.workarounds.items(), *((name, rf"\b{name}\b") for name in self.optional)]:
            if re.search(pattern, refusal, re.I):
                self.keep_quirks(known | {quirk})
                if self.body(request) != refused:
                    return True
        self.keep_quirks(known)
        return False

    def keep_quirks(self, quirks: set[str]) -> None:
        self.quirks = quirks
        self._forget()

    def _forget(self) -> None:
        self._messages: list[ModelMessage] = []
        self._parts: list[bytes] = []
        self.call_ids: set[str] = set()

    def _add_round(self, members: Sequence[ModelMessage]) -> None:
        origin = None if "no_replay" in self.quirks or not self._stale.isdisjoint(members) else self.origin
        id_pattern = "[a-zA-Z0-9]{9}" if "short_ids" in self.quirks else self.id_pattern
        self.last_round = repair(members, Rules(origin, id_pattern, self.model.supports_images), self.call_ids)
        self._parts.append(as_part(self.encode(self.last_round)))
        self._last_start = len(self._messages)
        self._messages += members
        self.call_ids.update(result.call_id for result in self.last_round.results)

    def _reopen_last_round(self) -> None:
        self._parts.pop()
        del self._messages[self._last_start :]
        self.call_ids.difference_update(result.call_id for result in self.last_round.results)


def to_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a lone surrogate, such as from a file name, which no API accepts
        import json

        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=lambda raw: json.loads(bytes(raw)))
        return text.encode(errors="replace")


def as_part(messages: list[Json]) -> bytes:
    return b"," + to_json(messages)[1:-1]


def data_url(image: Image) -> str:
    return f"data:{image.attachment.mime_type};base64,{image.attachment.source.data}"


def in_order(layout: list[Json], items: list[Json], verbatim: tuple[str, ...]) -> list[Json]:
    """Weave the entries of `layout` whose type is sent `verbatim` among a reply's `items`, each before its own.

    The other entries stand for the items, and add their keys to them.
    """
    groups: list[list[Json]] = [[] for _ in items]
    waiting: list[Json] = []
    for entry in layout:
        if entry["type"] in verbatim:
            waiting.append(entry)
        for item, group in zip(items, groups, strict=True):
            if not group and item["type"] == entry["type"]:
                group += [*waiting, item | entry]
                waiting = []
                break
    return [entry for item, group in zip(items, groups, strict=True) for entry in group or [item]]
