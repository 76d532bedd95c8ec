"""Print docs/protocol-reference.md from the protocol's schema."""

from vibe.protocol.schema import json_schema


def name_of(definition):
    return definition.replace("vibe.protocol.methods.", "").replace("vibe.protocol.", "")


def type_of(schema):
    if "$ref" in schema:
        name = name_of(schema["$ref"].rpartition("/")[2])
        return f"[{name}](#{name.lower().replace('.', '')})"
    if "anyOf" in schema:
        return " or ".join(map(type_of, schema["anyOf"]))
    if "enum" in schema:
        return " or ".join(f"`{value}`" for value in schema["enum"])
    if schema.get("type") == "array":
        return f"list of ({type_of(schema.get('items', {}))})"
    return schema.get("type", "any")


def table(heading, *rows):
    return "\n".join("| " + " | ".join(row) + " |" for row in (heading, ["---"] * len(heading), *rows))


def sections(schema):
    yield "# Protocol reference"
    yield "Made by `python scripts/protocol_reference.py`. [Programs](programs.md) explains how the parts fit."
    for sender in ("client", "server"):
        yield f"## Requests from the {sender}"
        rows = [
            (f"`{name}`", type_of(method["params"]), type_of(method["result"]), method["description"])
            for name, method in schema["methods"].items()
            if method["sentBy"] == sender
        ]
        yield table(("Method", "Params", "Result", "What it does"), *rows)
    yield "## Notifications"
    yield table(("Method", "Params"), *((f"`{name}`", type_of(kind)) for name, kind in schema["notifications"].items()))
    yield "## Errors"
    yield table(("`data.code`", "`code`"), *((f"`{name}`", str(code)) for name, code in schema["errors"].items()))
    yield "## Objects"
    yield "A field marked `?` may be left out."
    for name, definition in sorted(schema["$defs"].items(), key=lambda item: name_of(item[0])):
        yield f"### {name_of(name)}"
        yield " ".join(definition.get("description", "").split())
        fields = definition["properties"].items()
        yield "\n".join(f"- `{key}{'?' * (key not in definition['required'])}`: {type_of(of)}" for key, of in fields)


if __name__ == "__main__":
    print("\n\n".join(filter(None, sections(json_schema()))))
