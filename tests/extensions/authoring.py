"""Writing hooks, skills and plugins as their authors would."""

import json
import shlex

from vibe.protocol.entries import Notice

SCHEMA = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"


def write(root, files):
    """A value that is not a string is saved as JSON. A file with a shebang is made executable."""
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), newline="")
        if path.read_text().startswith("#!"):
            path.chmod(0o755)
    return root


def says(**answer):
    return f"printf %s {shlex.quote(json.dumps(answer))}"


def specific(**fields):
    return says(hookSpecificOutput=fields)


def logs(name="log"):
    """A command that adds its payload to a file in the working folder."""
    return f"cat >> {name}"


def logged(work, name="log"):
    return [json.loads(line) for line in (work / name).read_text().splitlines()]


def entry(type, command, name=None, extra="", **keys):
    keys = {"name": name or type, "type": type, "command": command} | keys
    return "[[hooks]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()) + f"{extra}\n"


def hooks_toml(folder, *entries):
    write(folder, {"hooks.toml": "".join(entries)})


def group(*handlers, matcher=""):
    handlers = [{"command": one} if isinstance(one, str) else one for one in handlers]
    return {"matcher": matcher, "hooks": [{"type": "command"} | one for one in handlers]}


def plugin(home, name="guard", files=None, **events):
    """A plugin in Claude Code's format. Each event has a group, or a list of them."""
    hooks = {event: groups if isinstance(groups, list) else [groups] for event, groups in events.items()}
    own = {".claude-plugin/plugin.json": {"name": name}} | ({"hooks/hooks.json": {"hooks": hooks}} if hooks else {})
    return write(home / "plugins" / name, own | (files or {}))


def skill(description="Does a thing.", body="Follow these steps.", head=""):
    return f"---\ndescription: {description}\n{head}\n---\n{body}\n"


def notices(driver):
    return "\n".join([*(notice.message for notice in driver.of(Notice)), *map(str, driver.warnings)])
