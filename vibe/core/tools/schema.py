"""The JSON Schema of a tool's arguments, cut to what a model needs: no titles, references, defaults or nulls."""

from typing import Any

from msgspec import inspect

SCALARS: dict[type, str] = {
    inspect.StrType: "string",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.BoolType: "boolean",
    inspect.DictType: "object",
}


def schema_of(arguments: type) -> dict[str, Any]:
    return _schema(inspect.type_info(arguments))


def _schema(kind: inspect.Type) -> dict[str, Any]:
    match kind:
        case inspect.StructType():
            properties = {field.encode_name: _schema(field.type) for field in kind.fields}
            required = [field.encode_name for field in kind.fields if field.required]
            return {"type": "object", "properties": properties} | ({"required": required} if required else {})
        case inspect.Metadata():
            return _schema(kind.type) | (kind.extra_json_schema or {})
        case inspect.UnionType():
            choices = [_schema(choice) for choice in kind.types if not isinstance(choice, inspect.NoneType)]
            return choices[0] if len(choices) == 1 else {"anyOf": choices}
        case inspect.CollectionType():
            return {"type": "array", "items": _schema(kind.item_type)}
        case inspect.LiteralType():
            return {"type": "string" if isinstance(kind.values[0], str) else "integer", "enum": list(kind.values)}
    return {"type": SCALARS[type(kind)]} if type(kind) in SCALARS else {}
