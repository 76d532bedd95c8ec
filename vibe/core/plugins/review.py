"""A plugin as a person needs to see it before saying yes: what it runs, and what will not work here."""

import os
import re
from collections.abc import Iterator

from vibe.core.hooks import claude_dialect
from vibe.core.hooks.hook import Hook
from vibe.core.plugins.pins import Pin
from vibe.core.plugins.plugin import VIBE_FOLDER, Plugin
from vibe.core.skills.catalog import Skill, read_document, read_skills
from vibe.core.skills.expansion import INLINE_COMMAND
from vibe.protocol.methods.plugin import PluginInfo

_UNUSED_KEYS = ("lspServers", "outputStyles", "monitors", "dependencies", "apps", "channels")
_UNUSED_FILES = (".lsp.json", "output-styles", "monitors", "settings.json", ".app.json", f"{VIBE_FOLDER}/knowledge")


def describe(plugin: Plugin, current: Pin, pinned: Pin | None) -> PluginInfo:
    skills = read_skills(plugin.skills(), plugin.issues.append)
    runs = list(map(_hook_line, plugin.hooks()))
    for server in plugin.mcp_servers(masked=True):
        runs.append(f"MCP server {server['name']}: {server.get('url') or ' '.join(server['command'] + server['args'])}")
    runs += [line for skill in skills.values() for line in _skill_runs(skill, plugin.issues)]
    runs += [f"On the PATH of commands: {name}" for name in sorted(current.files) if name.startswith("bin/")]
    agents = [profile.name for profile in plugin.profiles()]
    unused = [*filter(plugin.declared, _UNUSED_KEYS), *filter(plugin.path, _UNUSED_FILES)]
    plugin.issues += [f"{name} is not supported." for name in unused]
    for name, (_, mark) in current.files.items():
        if mark.startswith("link") and not os.path.realpath(plugin.root / name).startswith(f"{plugin.root}/"):
            plugin.issues.append(f"{name} is a link that leads out of the plugin.")
    changes = current.changes(pinned) if pinned else []
    return PluginInfo(
        plugin.name,
        plugin.identity.version,
        plugin.identity.description,
        str(plugin.folder),
        re.sub("//[^/]*@", "//", current.source.place) if current.source else "",
        "user" if plugin.from_user else "project",
        "disabled" if not plugin.choices.enabled else "changed" if changes else "loaded",
        current.digest,
        list(plugin.manifests),
        list(skills),
        agents,
        runs,
        list(dict.fromkeys(plugin.issues)),
        changes,
    )


def _hook_line(hook: Hook) -> str:
    when = hook.event if hook.matcher in ("", "*") else f"{hook.event} ({hook.matcher})"
    return f"{when}: {'' if hook.handler.type == 'command' else f'[{hook.handler.type}] '}{hook.handler.target}"


def _skill_runs(skill: Skill, issues: list[str]) -> Iterator[str]:
    document = read_document(skill.file)
    for inline in INLINE_COMMAND.finditer(document.body):
        yield f"/{skill.name}: {inline['line'] or inline['block']}"
    if document.word("context") == "fork":
        issues.append(f"/{skill.name} runs in the conversation itself: `context: fork` is not supported.")
    if ignored := [key for key in ("disallowed-tools", "model", "paths") if key in document]:
        issues.append(f"/{skill.name}: its {' and '.join(f'`{key}`' for key in ignored)} will be ignored.")
    try:
        table = document.value("hooks") if "hooks" in document else {}
        for hook in claude_dialect.load(table, f"/{skill.name}", skill.file.origin, issues.append):
            yield f"After /{skill.name}, {_hook_line(hook)}"
    except ValueError as error:
        issues.append(f"/{skill.name} cannot be used: {error}")
