"""`web_fetch`: a page as Markdown. Every hop of a redirect is ruled on like the first."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urljoin

from msgspec import Meta, Struct

from vibe import __version__
from vibe.core.needs import Connects, Need
from vibe.core.tools.base import Invocation, ToolError, ToolResult
from vibe.core.tools.command import with_notes
from vibe.core.tools.hosted import HostedTool

if TYPE_CHECKING:
    from vibe.core.tools.guarded_http import Page

MAX_REDIRECTS = 10
MAX_DOWNLOAD_BYTES = 4_000_000
REDIRECTS = (301, 302, 303, 307, 308)


class FetchArguments(Struct):
    url: str
    offset: Annotated[int, Meta(ge=0, description="Characters to skip")] = 0
    timeout: Annotated[float, Meta(ge=0, description="Seconds")] = 0


class WebFetch(HostedTool[FetchArguments]):
    name = "web_fetch"
    description = "Fetch a web page as Markdown."
    arguments = FetchArguments
    kind = "web_fetch"
    verbs = ("Fetching", "Fetched")
    concurrent = True

    def subject(self, arguments: FetchArguments) -> str:
        return arguments.url

    def needs(self, arguments: FetchArguments) -> Sequence[Need]:
        from vibe.core.tools.guarded_http import destination

        return [destination(_absolute(arguments.url))]

    async def run(self, arguments: FetchArguments, call: Invocation) -> ToolResult:
        url, page = await self._follow(arguments, call)
        text = await asyncio.to_thread(lambda: self.host.redactor.text(_as_text(page, url)))
        end = arguments.offset + (self.config.max_content_bytes or 40_000)
        notes = [f"HTTP status {page.status}"] if page.status >= 300 else []
        if end < len(text):
            notes.append(f"Characters {arguments.offset}-{end} of {len(text)}. Continue with offset={end}.")
        elif page.cut:
            notes.append(f"Only the first {MAX_DOWNLOAD_BYTES:,} bytes were downloaded.")
        content = text[arguments.offset : end]
        output = {
            "url": url,
            "content": content,
            "contentType": page.headers.get("content-type", ""),
            "wasTruncated": end < len(text) or page.cut,
        }
        return ToolResult(with_notes(content, notes), output, untrusted=url)

    async def _follow(self, arguments: FetchArguments, call: Invocation) -> tuple[str, "Page"]:
        from vibe.core.tools.guarded_http import guarded_request

        url, require = _absolute(arguments.url), asking_once(call, self.needs(arguments))
        seconds = min(arguments.timeout or self.config.default_timeout or 30, self.config.max_timeout or 120)
        headers = {
            "user-agent": self.config.user_agent or f"SafeVibe/{__version__}",
            "accept": "text/markdown, text/html;q=0.9, */*;q=0.5",
        }
        for _ in range(MAX_REDIRECTS + 1):
            page = await guarded_request(
                self.host.settings, "GET", url, require, headers=headers, limit=MAX_DOWNLOAD_BYTES, seconds=seconds
            )
            if page.status not in REDIRECTS or "location" not in page.headers:
                return url, page
            try:
                url = urljoin(url, page.headers["location"])
            except ValueError:
                raise ToolError("The page redirects to something that is not a URL.") from None
        raise ToolError(f"The page redirects more than {MAX_REDIRECTS} times.")


def asking_once(call: Invocation, approved: Sequence[Need]) -> Callable[[Connects], Awaitable[None]]:
    """Puts each destination to the gate, but for those that this same call was allowed already."""
    allowed = {(need.host, need.port, need.private) for need in approved if isinstance(need, Connects)}

    async def require(need: Connects) -> None:
        if (key := (need.host, need.port, need.private)) not in allowed:
            await call.require(need)
            allowed.add(key)

    return require


def _absolute(url: str) -> str:
    return url if "://" in url else f"https://{url.strip().removeprefix('//')}"


def _as_text(page: "Page", url: str) -> str:
    from email.message import Message

    import html_to_markdown
    import webencodings

    header = Message()
    header["content-type"] = page.headers.get("content-type", "")
    kind = header.get_content_type()
    text: str = webencodings.decode(page.body, webencodings.lookup(header.get_content_charset("")) or "utf-8")[0]
    if "\0" in text or kind == "application/pdf":
        raise ToolError("The URL leads to a binary file, not text. Download it with bash.")
    if "html" not in kind:
        return text
    options = html_to_markdown.ConversionOptions(
        extract_metadata=False, skip_images=True, compact_tables=True, base_url=url
    )
    # Each spanned cell is written out, so a small table could otherwise fill the memory.
    text = re.sub(r"""(?i)\b(?:col|row)span\s*=\s*["']?\W?0*[1-9]\d+["']?""", "", text)
    return html_to_markdown.convert(text, options).content or ""
