"""`vibe export`: a conversation as one HTML page."""

import sys
import time
from pathlib import Path

from vibe.app_server.client import connect
from vibe.arguments import Parser
from vibe.headless.page.blocks import Blocks
from vibe.headless.page.document import write_page
from vibe.protocol.methods.session import READ, Page, ReadParams

LARGEST_BLOCK = 1_000_000


async def run(argv: list[str]) -> int:
    parser = Parser(prog="vibe export", description="Write a saved conversation as one self-contained HTML page.")
    parser.add_argument("id", metavar="ID", help="the conversation's id, or the start of it")
    parser.add_argument("-o", "--output", metavar="FILE", help="where to write; - for stdout (default: vibe-ID.html)")
    flags = parser.parse_args(argv)
    async with connect("vibe export") as client:
        info = (await client.call(READ, ReadParams(flags.id, Page(limit=1)))).state.session
        entries = await client.whole_history(info.id)
    title = " ".join((info.title or info.preview or info.id).split())[:100]
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(info.created_at / 1000))
    facts = f"{when} · {info.model} · {info.cwd} · {info.token_usage.total_tokens:,} tokens · ${info.cost:.4f}"
    body = map(Blocks(LARGEST_BLOCK).entry, entries)
    if flags.output == "-":
        write_page(sys.stdout.fileno(), title, facts, body)
    else:
        write_page(path := Path(flags.output or f"vibe-{info.id[:8]}.html").absolute(), title, facts, body)
        print(path)
    return 0
