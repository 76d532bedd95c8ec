"""The editor's menus for profile, model and thinking level."""

from typing import Any

from acp import schema

from vibe.protocol.errors import VibeError
from vibe.protocol.objects import Named, Runtime


def of(runtime: Runtime) -> dict[str, Any]:
    """The profile is offered twice: older editors know only `modes`."""
    menus = _menus(runtime)
    *_, profile, profiles = menus["mode"]
    modes = [schema.SessionMode(id=one.name, **_labels(one)) for one in profiles]
    options = [
        schema.SessionConfigOptionSelect(
            id=key,
            name=name,
            category=category,
            current_value=current,
            options=[schema.SessionConfigSelectOption(value=one.name, **_labels(one)) for one in choices],
        )
        for key, (name, category, current, choices) in menus.items()
        if choices
    ]
    return {"modes": schema.SessionModeState(current_mode_id=profile, available_modes=modes), "config_options": options}


def check(runtime: Runtime, key: str, value: str | bool) -> None:
    if key not in (menus := _menus(runtime)):
        raise VibeError("invalid_params", f"There is no option {key!r}. The options are: {', '.join(menus)}")
    if value not in (names := [one.name for one in menus[key][-1]]):
        raise VibeError("invalid_params", f"{value!r} is not a choice of {key}. The choices are: {', '.join(names)}")


def _menus(runtime: Runtime) -> dict[str, tuple[str, str, str, list[Named]]]:
    profile = runtime.active_agent
    if runtime.bypass_tool_permissions and profile.mode != "auto-approve":  # By the flag, which a choice here ends.
        profile = next((one for one in runtime.agents if one.name == "auto-approve"), profile)
    models = [Named(model.alias, f"{model.name} at {model.provider}") for model in runtime.models]
    levels = [level for one in runtime.models if one.alias == runtime.active_model for level in one.thinking_levels]
    return {
        "mode": ("Profile", "mode", profile.name, list(runtime.agents)),
        "model": ("Model", "model", runtime.active_model, models),
        "thinking": ("Thinking", "thought_level", runtime.thinking, [Named(level) for level in levels]),
    }


def _labels(choice: Named) -> dict[str, Any]:
    return {"name": choice.display_name or choice.name, "description": choice.description or None}
