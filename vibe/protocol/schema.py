"""The JSON Schema of the whole protocol, from the method table and the events."""

from typing import Any

import msgspec

from vibe.protocol.errors import ERROR_CODES
from vibe.protocol.events import EVENTS
from vibe.protocol.methods import method_table


def json_schema() -> dict[str, Any]:
    methods = method_table()
    kinds = [*EVENTS.values(), *(kind for method in methods for kind in (method.params, method.result))]
    references, definitions = msgspec.json.schema_components(kinds, ref_template="#/$defs/{name}")
    schema_of = dict(zip(kinds, references, strict=True))
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The SafeVibe app-server protocol",
        "methods": {
            method.name: {
                "description": method.summary,
                "sentBy": "server" if method.to_client else "client",
                "params": schema_of[method.params],
                "result": schema_of[method.result],
            }
            for method in methods
        },
        "notifications": {name: schema_of[event] for name, event in EVENTS.items()},
        "errors": ERROR_CODES,
        "$defs": definitions,
    }
