"""`web_search`, through a SearXNG server or Mistral's Conversations API."""

import asyncio
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

import msgspec

from vibe.core.config.schema import ProviderConfig
from vibe.core.config.settings import Settings
from vibe.core.needs import Need
from vibe.core.tools.base import Invocation, ToolError, ToolResult
from vibe.core.tools.fetch import asking_once
from vibe.core.tools.hosted import HostedTool
from vibe.core.tools.text import clipped

MISTRAL_MODEL = "mistral-vibe-cli-with-tools"
MAX_RESULTS = 8
MAX_ANSWER_LENGTH = 16_000

# An answer, and the title of each source by its URL.
Findings = tuple[str, dict[str, str]]


class SearchArguments(msgspec.Struct):
    query: str


def search_is_configured(settings: Settings) -> bool:
    return bool(settings.config.web_search.url or _mistral(settings))


class WebSearch(HostedTool[SearchArguments]):
    name = "web_search"
    description = "Search the web."
    arguments = SearchArguments
    kind = "web_search"
    verbs = ("Searching for", "Searched for")
    concurrent = True

    def subject(self, arguments: SearchArguments) -> str:
        return arguments.query

    def needs(self, arguments: SearchArguments) -> Sequence[Need]:
        from vibe.core.tools.guarded_http import destination

        return [msgspec.structs.replace(destination(self._endpoint()), url=None)]

    async def run(self, arguments: SearchArguments, call: Invocation) -> ToolResult:
        from vibe.core.tools.guarded_http import guarded_request

        settings, query = self.host.settings, arguments.query
        method, url, headers, body = "GET", self._endpoint(), {}, None
        if provider := _mistral(settings):
            key = await asyncio.to_thread(settings.secret, provider.api_key_env_var)
            method, body = "POST", _mistral_request(query)
            headers = {"content-type": "application/json", "authorization": f"Bearer {key or ''}"}
        else:
            url += "?" + urlencode({"q": query, "format": "json"})
        require, seconds = asking_once(call, self.needs(arguments)), self.config.default_timeout or 120
        page = await guarded_request(settings, method, url, require, headers=headers, body=body, seconds=seconds)
        if page.status != 200:
            remedy = "Check the API key." if provider else "SearXNG must have `json` in `search.formats`."
            raise ToolError(f"The search failed with HTTP status {page.status}. {remedy * (page.status in (401, 403))}")
        try:
            answer, sources = (_from_mistral if provider else _from_searxng)(msgspec.json.decode(page.body))
        except (msgspec.DecodeError, LookupError, TypeError, AttributeError):
            raise ToolError("The search service sent an answer that could not be read.") from None
        cited = "".join(f"\n{title}: {link}" for link, title in sources.items() if link not in answer)
        text = clipped(answer + cited, MAX_ANSWER_LENGTH, self.host.redactor) or "No results."
        listed = [{"title": title, "url": link} for link, title in sources.items()]
        return ToolResult(text, {"query": query, "answer": text, "sources": listed}, untrusted="a web search")

    def _endpoint(self) -> str:
        if provider := _mistral(self.host.settings):
            return f"{provider.api_base.rstrip('/')}/conversations"
        return self.host.settings.config.web_search.url.rstrip("/").removesuffix("/search") + "/search"


def _mistral(settings: Settings) -> ProviderConfig | None:
    """The Mistral provider in use, or one whose key is set. A SearXNG URL takes precedence."""
    if settings.config.web_search.url or settings.config.web_search.provider != "mistral":
        return None
    keyed = (each for each in settings.config.providers.values() if settings.variables.get(each.api_key_env_var))
    return next((each for each in (settings.provider, *keyed) if each.backend == "mistral"), None)


def _mistral_request(query: str) -> bytes:
    request = {
        "model": MISTRAL_MODEL,
        "instructions": "Search the web before you answer, and report only what you found.",
        "tools": [{"type": "web_search"}],
        "inputs": query,
        "store": False,
    }
    return msgspec.json.encode(request)


def _from_mistral(reply: Any) -> Findings:
    contents = [entry["content"] for entry in reply["outputs"] if entry.get("type") == "message.output"]
    chunks = [chunk for each in contents for chunk in ([{"text": each}] if isinstance(each, str) else each)]
    sources = {chunk["url"]: chunk["title"] for chunk in chunks if chunk.get("url")}
    return "".join(chunk.get("text", "") for chunk in chunks).strip(), sources


def _from_searxng(reply: Any) -> Findings:
    results = reply["results"][:MAX_RESULTS]
    rows = (f"{each['title']}\n{each['url']}\n{each.get('content') or ''}".strip() for each in results)
    return "\n\n".join(rows), {each["url"]: each["title"] for each in results}
