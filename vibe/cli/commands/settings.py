"""Choosing and saving settings."""

from collections.abc import Callable, Sequence

import msgspec

from vibe.cli.app import VibeApp
from vibe.cli.palette import THEMES
from vibe.cli.screens.dialog import Blank, Form
from vibe.cli.screens.menu import Menu, confirm
from vibe.cli.text.figures import short_path
from vibe.cli.text.lines import Line, Span, plain
from vibe.cli.text.options import Option
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import config, session


async def pick(
    app: VibeApp,
    title: str,
    options: Sequence[Option],
    current: str,
    typed: str = "",
    preview: Callable[[int], None] | None = None,
) -> str | None:
    """The label that was typed after the command, or else the one chosen from a menu."""
    labels = [option.label for option in options]
    if typed and typed not in labels:
        raise VibeError("invalid_params", f"{title}: there is no {typed!r}. Choose from {', '.join(labels)}.")
    if typed:
        return typed
    chosen = await app.ask(Menu(title, options, labels.index(current) if current in labels else 0, preview=preview))
    return None if chosen is None else labels[chosen]


async def save(app: VibeApp, key: str | list[str], value: object) -> config.ConfigResult:
    result = await app.chat.client.call(config.WRITE_CONFIG, config.WriteParams(key, value, session_id=app.chat.id))
    await app.chat.read_runtime()
    return result


async def choose_model(app: VibeApp, typed: str) -> None:
    chat = app.chat
    options = [Option(model.alias, f"{model.name} · {model.provider}") for model in chat.runtime.models]
    if alias := await pick(app, "Model", options, chat.runtime.active_model, typed):
        await chat.client.call(session.SET_MODEL, session.SettingsParams(chat.id, model=alias))
        await save(app, "active_model", alias)
        app.say(f"The model is now {alias}")


async def choose_thinking(app: VibeApp, typed: str) -> None:
    chat = app.chat
    model = next(model for model in chat.runtime.models if model.alias == chat.runtime.active_model)
    if level := await pick(app, "Thinking", [*map(Option, model.thinking_levels)], chat.runtime.thinking, typed):
        await chat.client.call(session.SET_MODEL, session.SettingsParams(chat.id, thinking=level))
        # A model that only the command line names has no table to save the level in.
        if not chat.config.base_url:
            await save(app, ["models", model.alias, "thinking"], level)
        app.say(f"Thinking is now {level}")


async def choose_profile(app: VibeApp, typed: str) -> None:
    chat = app.chat
    modes = {agent.name: agent.mode for agent in chat.runtime.agents}
    options = [Option(agent.name, agent.description) for agent in chat.runtime.agents]
    name = await pick(app, "Profile", options, chat.runtime.active_agent.name, typed)
    if name and (modes[name] != "auto-approve" or await confirm(app, "Let the agent act without asking?", "Yes")):
        await chat.use_profile(name)


async def choose_theme(app: VibeApp, typed: str) -> None:
    names, before = list(THEMES), app.theme
    options = [Option(name, "the terminal's own colours" if name == "auto" else "") for name in names]
    name = await pick(app, "Theme", options, before, typed, lambda index: app.use_theme(names[index]))
    app.use_theme(name or before)
    if name:
        await save(app, "theme", name)


async def reload(app: VibeApp, _: str) -> None:
    await app.chat.client.call(config.RELOAD_CONFIG, app.chat.params)
    await app.chat.read_runtime()
    app.say("Reloaded settings, instructions and skills")


def _spelt(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else msgspec.json.encode(value).decode()


async def edit_config(app: VibeApp, _: str) -> None:
    result = await app.chat.client.call(config.READ_CONFIG, config.ConfigParams(session_id=app.chat.id))
    chosen: int | None = 0
    while True:
        options = [Option(setting.key, _spelt(setting.value)) for setting in result.settings]
        if (chosen := await app.ask(Menu(f"Settings in {short_path(result.path)}", options, chosen or 0))) is None:
            return
        setting = result.settings[chosen]
        if (typed := await _new_value(app, setting)) is None:
            continue
        try:
            value = None if not typed else typed if setting.type == "string" else msgspec.json.decode(typed)
            result = await save(app, setting.key, value)
        except (VibeError, msgspec.DecodeError) as error:
            reason = error.message if isinstance(error, VibeError) else f"it takes a JSON {setting.type}"
            app.say(f"{setting.key} was not saved: {reason}", "error")
            continue
        after = next((other for other in result.settings if other.key == setting.key), setting)
        if value is not None and after.value != value and after.source != result.path:
            app.say(f"Saved {setting.key}, but {after.source} overrides it.", "warning")
        else:
            app.status.flash(f"Saved {setting.key}", "good")


async def _new_value(app: VibeApp, setting: config.Setting) -> str | None:
    choices = ["true", "false"] if setting.type == "boolean" else setting.choices
    if choices:
        return await pick(app, setting.key, [*map(Option, choices)], _spelt(setting.value))
    typed = await app.ask(Form(setting.key, [Blank("", _spelt(setting.value), "Leave empty for the default")]))
    return None if typed is None or typed[0] == _spelt(setting.value) else typed[0]


async def edit_proxy(app: VibeApp, _: str) -> None:
    chat = app.chat
    variables = (await chat.client.call(config.READ_PROXY, config.ConfigParams(session_id=chat.id))).variables
    overridden = [Line(Span(f"The environment overrides {item.name}", "warn")) for item in variables if item.overridden]
    blanks, notes = [Blank(item.name, item.value, item.description) for item in variables], overridden
    while values := await app.ask(Form("Proxy and certificates", blanks, notes)):
        changed = {item.name: value for item, value in zip(variables, values, strict=True) if value != item.value}
        try:
            await chat.client.call(config.WRITE_PROXY, config.ProxyParams(changed, session_id=chat.id))
        except VibeError as error:
            blanks = [blank._replace(value=value) for blank, value in zip(blanks, values, strict=True)]
            notes = overridden + plain(error.message, "bad")
        else:
            app.say("Saved the proxy settings. They apply from the next request.")
            return
