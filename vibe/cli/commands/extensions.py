"""What has been let in: kept answers, ports and plugins."""

from vibe.cli.app import VibeApp
from vibe.cli.screens.dialog import Pager
from vibe.cli.screens.menu import Menu, confirm
from vibe.cli.text.figures import count, dotted, short_path
from vibe.cli.text.lines import Line, facts
from vibe.cli.text.options import Option
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import permissions, plugin, sandbox


async def manage_permissions(app: VibeApp, _: str) -> None:
    call, session_id = app.chat.client.call, app.chat.id
    while grants := (await call(permissions.LIST_PERMISSIONS, permissions.ListParams(session_id))).grants:
        options = [Option(it.label, dotted(it.scope, short_path(it.project or ""), it.holder)) for it in grants]
        if (chosen := await app.ask(Menu("Kept answers: choose one to revoke", options))) is None:
            return
        if await confirm(app, f"Revoke {grants[chosen].label}?", "Yes, ask me again next time"):
            await call(permissions.REVOKE_PERMISSIONS, permissions.RevokeParams(session_id, [grants[chosen].id]))
            app.say(f"Revoked {grants[chosen].label}")
    app.say("No answer is kept.")


async def open_port(app: VibeApp, typed: str) -> None:
    if not (typed.isdecimal() and 0 < int(typed) < 2**16):
        raise VibeError("invalid_params", "Usage: /port NUMBER, from 1 to 65535")
    await app.chat.client.call(sandbox.OPEN_PORT, sandbox.PortParams(app.chat.id, int(typed)))
    app.say(f"http://localhost:{typed} now reaches the sandbox")


def _plugin_lines(info: plugin.PluginInfo) -> list[Line]:
    groups = {
        "About": [info.description],
        "Folder": [short_path(info.path)],
        "Changed": info.changed_files,
        "Runs": info.runs,
        "Skills": info.skills,
        "Agents": info.agents,
        "Problems": info.issues,
    }
    return facts(
        ("" if row else name, text) for name, texts in groups.items() for row, text in enumerate(texts) if text
    )


async def manage_plugins(app: VibeApp, _: str) -> None:
    call, session_id = app.chat.client.call, app.chat.id
    while plugins := (await call(plugin.LIST_PLUGINS, plugin.Where(session_id=session_id))).plugins:
        options = [Option(f"{info.name} {info.version}", dotted(info.status, info.description)) for info in plugins]
        if (chosen := await app.ask(Menu("Plugins", options))) is None:
            return
        info = plugins[chosen]
        lines = _plugin_lines(info)
        if info.status != "changed":
            await app.ask(Pager(options[chosen].label, lines))
        elif await confirm(app, f"{info.name} has changed. Load it as it is now?", "Yes, load it", lines):
            await call(plugin.APPROVE_PLUGIN, plugin.ApproveParams(info.name, info.digest, session_id=session_id))
            await reload_plugins(app, "")
    app.say("No plugin is installed. Add one with: vibe plugin install SOURCE")


async def reload_plugins(app: VibeApp, _: str) -> None:
    plugins = (await app.chat.client.call(plugin.RELOAD_PLUGINS, app.chat.params)).plugins
    await app.chat.read_runtime()
    loaded = count(sum(info.status == "loaded" for info in plugins), "plugin")
    runtime = app.chat.runtime
    app.say(f"Loaded {loaded}, {count(len(runtime.skills), 'skill')} and {count(runtime.hooks_count, 'hook')}")
