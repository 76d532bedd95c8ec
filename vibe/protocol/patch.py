"""JSON Patch over objects, plus `append`, which extends a string and so streams text."""

from typing import Any, Literal, TypeVar

import msgspec

from vibe.protocol.wire import Wire

W = TypeVar("W", bound=Wire)


class Operation(Wire):
    op: Literal["replace", "append"]
    path: str
    value: Any


def changes(before: W, after: W) -> list[Operation]:
    """Replace each top-level field that differs."""
    names = zip(after.__struct_fields__, after.__struct_encode_fields__, strict=True)
    return [
        Operation("replace", f"/{key}", getattr(after, name))
        for name, key in names
        if getattr(after, name) != getattr(before, name)
    ]


def patched(target: W, patch: list[Operation]) -> W:
    document = msgspec.to_builtins(target)
    for operation in patch:
        *parents, key = operation.path.split("/")[1:]
        node = document
        for parent in parents:
            node = node[int(parent) if isinstance(node, list) else parent]
        node[key] = node.get(key, "") + operation.value if operation.op == "append" else operation.value
    return msgspec.convert(document, type(target))
