"""What a scripted model can be told to do with a request."""

import json
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

# After its last event a stream ends properly, loses its socket, stays open in silence, or stays open with pings.
Ending = Literal["end", "drop", "hang", "ping"]


@dataclass(frozen=True)
class Call:
    """`arguments` is text, sent as it is even if it is no JSON. The server makes up a missing id."""

    name: str
    arguments: str
    id: str = ""


def call(name, /, **arguments):
    return Call(name, json.dumps(arguments))


def bash(command, **arguments):
    return call("bash", command=command, **arguments)


@dataclass(frozen=True)
class Answer:
    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    pieces: Sequence[str] = ()  # in place of `text`: one event each
    finish: Literal["stop", "length", "refusal"] = "stop"
    usage: tuple[int, ...] = ()  # input, output, cache-read and cache-write tokens; by default bytes / 4, 10, 0, 0
    delay: float = 0  # seconds before the first byte
    pace: float = 0  # seconds between events
    hold: threading.Event | None = None  # the stream waits for this, after `hold_after` pieces
    hold_after: int = 0
    cut_after: int | None = None  # the stream stops short, after this many pieces (a call's arguments are two)
    then: Ending = "end"


@dataclass(frozen=True)
class HttpError:
    """A string is wrapped as the dialect wraps errors; a dict is the JSON body; bytes are the body."""

    status: int
    body: str | dict | bytes = "Scripted failure"
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Raw:
    """A stream given event by event: a dict is JSON data, a string is data such as "[DONE]", bytes go as they are."""

    events: Sequence[dict | str | bytes]
    then: Ending = "end"
    content_type: str = "text/event-stream"


def chunk(finish=None, **delta):
    """One chat-completions event, for `Raw`."""
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
