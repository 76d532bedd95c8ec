"""What talking to a model costs in CPU time: `python -m benchmarks.models`."""

import asyncio
import json
import tempfile
import time
from pathlib import Path

from pyqwest import Response

from tests.support.model import DIALECTS, Answer, ScriptedModel
from tests.support.model_streams import PIECE, STREAMS, as_bytes
from tests.support.model_talk import TOOLS, Heard, Talk, user
from vibe.core.messages import AssistantMessage, Request, ToolMessage
from vibe.core.models.stream import read_stream
from vibe.protocol.effects import ToolCall

PIECES, STEPS, CHUNK_BYTES, RUNS = 20_000, 300, 64 << 10, 9


def cpu_ms(action, *arguments):
    start = time.thread_time()
    action(*arguments)
    return (time.thread_time() - start) * 1000


def decoding(adapter, dialect):
    """Ours, and the standard library merely parsing the same events."""
    answer = Answer(pieces=[f"word{number} " for number in range(PIECES)], usage=(1, 1, 0))
    events = [event for event in STREAMS[dialect](answer, dialect) if event is not PIECE]
    data, lines = b"".join(map(as_bytes, events)), [json.dumps(event) for event in events]

    async def content():
        for start in range(0, len(data), CHUNK_BYTES):
            yield data[start : start + CHUNK_BYTES]

    async def read():
        async with asyncio.timeout(None) as deadline:
            await read_stream(Response(status=200, content=content()), adapter.draft(), Heard(), deadline, 60)

    def parse():
        for line in lines:
            json.loads(line)

    return min(cpu_ms(lambda: asyncio.run(read())) for _ in range(RUNS)), min(cpu_ms(parse) for _ in range(RUNS))


def encoding(adapter):
    """The median of the first ten steps, and of the last ten."""
    messages, times = [user("Go")], []
    for step in range(STEPS):
        made = ToolCall(f"{step:09}", "bash", '{"command": "make test"}')
        messages += [AssistantMessage(calls=(made,)), ToolMessage(made.id, made.name, "output line\n" * 150)]
        times.append(cpu_ms(adapter.body, Request("Be brief.", messages, TOOLS)))
    return sorted(times[:10])[5], sorted(times[-10:])[5], len(adapter.body(Request("Be brief.", messages, TOOLS)))


def main():
    print(f"| API | {PIECES:,} pieces | against json.loads | Body at step 1 | at step {STEPS} |\n|---|---|---|---|---|")
    for dialect in DIALECTS:
        with ScriptedModel(dialect) as server, tempfile.TemporaryDirectory() as home:
            adapter = Talk(server, Path(home)).model._adapter
        ours, plain = decoding(adapter, dialect)
        first, last, size = encoding(adapter)
        print(f"| {dialect} | {ours:.0f} ms | {ours / plain:.2f} | {first:.2f} ms | {last:.2f} ms, {size // 1000} KB |")


if __name__ == "__main__":
    main()
