"""Profiles: an approval mode, instructions and overrides of the configuration, under one name."""

from pathlib import Path
from typing import Any, Literal, get_args

from msgspec import Struct

from vibe.core.config.checks import Checker
from vibe.core.config.files import read_toml

Mode = Literal["plan", "ask", "accept-edits", "contained", "auto-approve"]

MODES: tuple[Mode, ...] = get_args(Mode)
"""Strictest first."""


class Profile(Struct, frozen=True):
    """`overrides` has the form of config.toml. Unless `from_user`, it can tighten rules and not loosen them."""

    name: str
    description: str = ""
    display_name: str = ""
    mode: Mode = "contained"
    agent_type: Literal["agent", "subagent"] = "agent"
    instructions: str = ""
    overrides: dict[str, Any] = {}
    source: str = ""
    from_user: bool = False


def _built_in(name: str, mode: Mode, description: str, **more: Any) -> Profile:
    return Profile(name, description, name.replace("-", " ").capitalize(), mode, from_user=True, **more)


_LEANSTRAL = {
    "name": "labs-leanstral-1-5",
    "alias": "leanstral",
    "provider": "mistral",
    "temperature": 1.0,
    "thinking": "high",
    "auto_compact_threshold": 200_000,
}

BUILT_IN = {
    profile.name: profile
    for profile in (
        _built_in("contained", "contained", "Edits and runs inside the sandbox; asks to go beyond it"),
        _built_in("plan", "plan", "Reads and plans; changes nothing"),
        _built_in("ask", "ask", "Asks before every edit and every command that is not read-only"),
        _built_in("accept-edits", "accept-edits", "Edits freely; asks before commands"),
        _built_in("auto-approve", "auto-approve", "Also reaches hosts and MCP servers unasked; the sandbox stays on"),
        _built_in(
            "lean",
            "contained",
            "Proves theorems in Lean 4",
            overrides={"system_prompt_id": "lean", "active_model": "leanstral", "models": [_LEANSTRAL]},
        ),
        _built_in(
            "explore",
            "plan",
            "Searches and reads the code to answer a question",
            agent_type="subagent",
            overrides={"system_prompt_id": "explore", "enabled_tools": ["grep", "read_file", "skill"]},
        ),
    )
}
OPT_IN = ("lean",)

_OWN_KEYS = ("description", "display_name", "mode", "agent_type", "instructions")


def read_profile(path: Path, from_user: bool) -> Profile:
    overrides = read_toml(path)
    overrides.pop("safety", None)
    checker = Checker(str(path), [])
    own = {
        key: checker.checked(overrides.pop(key), Profile.__annotations__[key], key)
        for key in _OWN_KEYS
        if key in overrides
    }
    if "mode" not in own and own.get("agent_type") != "subagent":
        # Written for Mistral Vibe, a profile asks about all that it does not allow.
        own["mode"] = BUILT_IN.get(path.stem, BUILT_IN["ask"]).mode
    own.setdefault("display_name", path.stem)
    return Profile(path.stem, **own, overrides=overrides, source=str(path), from_user=from_user)


def stricter(one: Mode, other: Mode) -> Mode:
    return min(one, other, key=MODES.index)
