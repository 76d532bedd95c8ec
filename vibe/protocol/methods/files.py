"""Finding the workspace's files by name."""

from typing import Annotated

from msgspec import Meta

from vibe.protocol.methods import Method, SessionParams
from vibe.protocol.wire import Wire


class SearchParams(SessionParams):
    query: Annotated[str, Meta(max_length=1024)]
    limit: Annotated[int, Meta(ge=1, le=500)] = 20


class Found(Wire):
    """Best first. A path is relative to the working folder if it is inside, and ends in / for a folder."""

    paths: list[str]


SEARCH = Method("files/search", SearchParams, Found, "Match paths loosely, leaving out ignored and secret files.")
