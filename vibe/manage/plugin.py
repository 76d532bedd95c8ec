"""`vibe plugin`: install, list, inspect, update and remove plugins."""

import argparse
import sys

from vibe.app_server.client import Client, connect
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import plugin as methods
from vibe.protocol.methods.plugin import PluginInfo
from vibe.protocol.terminal import visible


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vibe plugin", description="Manage plugins.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list", help="list the plugins of the user and of this project")
    install = commands.add_parser("install", help="show what a plugin runs, then install and pin it")
    inspect = commands.add_parser("inspect", help="show what a plugin runs, and what will not work")
    update = commands.add_parser("update", help="review and pin a plugin's changes, or fetch its newest version")
    remove = commands.add_parser("remove", help="delete a plugin and its data")
    for command in (install, inspect):
        command.add_argument(
            "source", help="a folder, a git URL[#ref] or a GitHub owner/repo; each may be a marketplace"
        )
        command.add_argument("name", nargs="?", help="which of a marketplace's plugins")
    update.add_argument("name", nargs="?", help="all, if left out")
    remove.add_argument("name")
    for command in (install, update, remove):
        command.add_argument("-y", "--yes", action="store_true", help="do not ask")
    return parser


async def run(argv: list[str]) -> int:
    arguments = _parser().parse_args(argv)
    async with connect("vibe-plugin") as client:
        plugins = (await client.call(methods.LIST_PLUGINS, methods.Where())).plugins
        wanted = getattr(arguments, "source", None) or getattr(arguments, "name", None)
        named = [plugin for plugin in plugins if wanted in (None, plugin.name)]
        match arguments.command:
            case "list":
                print("\n".join(map(_summary, plugins)) or "No plugins. Add one with `vibe plugin install SOURCE`.")
            case "inspect" if named:
                print("\n\n".join(map(_details, named)))
            case "inspect":
                staged = await client.call(methods.STAGE_PLUGIN, methods.StageParams(arguments.source, arguments.name))
                await client.call(methods.SETTLE_PLUGIN, methods.SettleParams(staged.stage_id, False))
                print(_details(staged.plugin))
            case "install":
                return int(not await _install(client, arguments.source, arguments.name, arguments.yes))
            case _ if wanted and not named:
                raise VibeError("not_found", f"There is no plugin {wanted!r}. See `vibe plugin list`.")
            case "update":
                return int(not all([await _update(client, plugin, arguments.yes) for plugin in named]))
            case _:
                if not agreed(f"Delete {visible(named[0].path)} and the plugin's data?", arguments.yes):
                    return 1
                await client.call(methods.REMOVE_PLUGIN, methods.NameParams(arguments.name))
                print(f"Removed {visible(arguments.name)}.")
    return 0


async def _install(client: Client, source: str, name: str | None, yes: bool, installed_digest: str = "") -> bool:
    staged = await client.call(methods.STAGE_PLUGIN, methods.StageParams(source, name))
    plugin, accepted = staged.plugin, False
    try:
        if plugin.digest == installed_digest:
            print(f"{plugin.name} is up to date.")
            return True
        print(_details(plugin))
        accepted = agreed(f"Install {plugin.name}?", yes)
    finally:
        await client.call(methods.SETTLE_PLUGIN, methods.SettleParams(staged.stage_id, accepted))
    print(f"Installed {plugin.name}." if accepted else "Nothing was installed.")
    return accepted


async def _update(client: Client, plugin: PluginInfo, yes: bool) -> bool:
    if plugin.status == "changed":
        print(_details(plugin))
        if not agreed(f"Load {plugin.name} with these changes?", yes):
            return False
        await client.call(methods.APPROVE_PLUGIN, methods.ApproveParams(plugin.name, plugin.digest))
        print(f"Approved {plugin.name}.")
    elif plugin.source:
        return await _install(client, plugin.name, None, yes, plugin.digest)
    else:
        print(f"{visible(plugin.name)} was placed or changed by hand, so it is not fetched.")
    return True


def agreed(question: str, yes: bool) -> bool:
    if not yes and not sys.stdin.isatty():
        raise VibeError("invalid_params", f"{question} There is no terminal to answer on. Pass --yes.")
    if not yes:
        print(f"{question} [y/N] ", end="", flush=True)
    return yes or sys.stdin.readline().strip().lower() in ("y", "yes")


def _summary(plugin: PluginInfo) -> str:
    counts = f"skills: {len(plugin.skills)}, agents: {len(plugin.agents)}, issues: {len(plugin.issues)}"
    return _line(f"{plugin.name} {plugin.version}".rstrip() + f" ({plugin.scope}, {plugin.status}) {counts}")


def _details(plugin: PluginInfo) -> str:
    facts = {
        "About": plugin.description,
        "Source": plugin.source,
        "Folder": plugin.path,
        "Manifests": ", ".join(plugin.formats),
        "SHA-256": plugin.digest,
        "Skills": ", ".join(plugin.skills),
        "Agents": ", ".join(plugin.agents),
    }
    lines = [_summary(plugin), *(f"{label}: {_line(value)}" for label, value in facts.items() if value)]
    lists = {"Runs": plugin.runs or ["nothing"], "Will not work": plugin.issues, "Changed": plugin.changed_files}
    for label, items in lists.items():
        lines += [f"{label}:", *(f"  {_line(item)}" for item in items)] if items else []
    return "\n".join(lines)


def _line(text: str) -> str:
    """A plugin's own words can neither drive the terminal nor pass for another line of the review."""
    return visible(text).replace("\n", "\\n")
