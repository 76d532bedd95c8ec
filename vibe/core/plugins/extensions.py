"""All that a session takes from hooks, skills and plugins. Nothing is imported for what is not there."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vibe.core.hooks.events import PROCEED, Event, Expansion, Outcome
from vibe.core.hooks.services import Services
from vibe.core.tools.base import Tool, ToolError
from vibe.protocol.entries import Notice
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import Named

if TYPE_CHECKING:
    from vibe.core.config.profiles import Profile
    from vibe.core.config.settings import Settings
    from vibe.core.hooks.engine import Engine
    from vibe.core.hooks.hook import Hook
    from vibe.core.plugins.plugin import Plugin
    from vibe.core.skills.catalog import Catalog, Skill

_HOOK_FILES = (".vibe/hooks.toml", ".claude/settings.json", ".claude/settings.local.json")


def plugin_folders(settings: Settings) -> list[Path]:
    """The user's come first, so that a project cannot put its own in the place of one of them."""
    places = dict.fromkeys([settings.home / "plugins", *(root / ".vibe" / "plugins" for root in settings.project_dirs)])
    found = (path for place in places if os.access(place, os.R_OK | os.X_OK) for path in sorted(place.glob("[!.]*")))
    return list(filter(os.path.isdir, found))


def plugin_profiles(settings: Settings) -> list[Profile]:
    """The plugins' subagents, as `load_settings` takes them."""
    if not (folders := plugin_folders(settings)):
        return []
    from vibe.core.plugins.discovery import load_plugins

    return [profile for plugin in load_plugins(folders, settings, lambda _: None)[0] for profile in plugin.profiles()]


class Hooks:
    """Stands in front of the engine, which is made only once there is a hook or a skill is used."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._engine: Engine | None = None

    @property
    def engine(self) -> Engine:
        from vibe.core.hooks.engine import Engine

        self._engine = self._engine or Engine(self._services)
        return self._engine

    @property
    def count(self) -> int:
        return len(self._engine.runners) if self._engine else 0

    def bind(self, hooks: list[Hook]) -> None:
        if hooks or self._engine:
            self.engine.bind(hooks)

    async def fire(self, event: Event) -> Outcome:
        """A hook's failure is not raised: it is a notice, and part of the outcome."""
        return await self._engine.fire(event) if self._engine else PROCEED

    async def close(self) -> None:
        if self._engine:
            await self._engine.close()


class Extensions:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.hooks = Hooks(services)
        self.reload()

    def reload(self) -> None:
        """Looks for hooks, skills and plugins again."""
        self.issues: list[str] = []
        self.tools: list[Tool[Any]] = []
        # In the form of config.toml's tables, with variables expanded and `origin` set.
        self.mcp_servers: list[dict[str, Any]] = []
        self._catalog: Catalog | None = None
        self._section = ""
        self._loading = True
        plugins = self._load_plugins_and_hooks()
        self._load_skills(plugins)
        self.issues += [f"The plugin {plugin.name}: {issue}" for plugin in plugins for issue in plugin.issues[:5]]
        self._loading = False

    def prompt_section(self) -> str:
        """For the system prompt. Empty without skills."""
        return self._section if self.services.settings.offers("skill") else ""

    def commands(self) -> list[Named]:
        """The skills that run as `/name`. This reads every skill's file."""
        skills = self._catalog.skills.values() if self._catalog else ()
        return [Named(skill.name, skill.description) for skill in skills if skill.for_user]

    async def expand(self, typed: str) -> str | None:
        """What the model gets for a `/skill` line, or None for any other text. Raises VibeError."""
        if not typed.startswith("/") or not self._catalog:
            return None
        name, *rest = typed.split(maxsplit=1)
        if not (skill := self._catalog.command(name[1:])):
            return None
        arguments = "".join(rest).strip()
        outcome = await self.hooks.fire(Expansion(skill.name, arguments, typed))
        try:
            if outcome.verdict in ("deny", "halt"):
                raise ToolError(outcome.reason)
            return "\n\n".join([await self._text_of(skill, arguments), *outcome.context])
        except ToolError as error:
            raise VibeError("forbidden", f"/{skill.name} did not run: {error}") from None

    async def close(self) -> None:
        """Ends the hooks that still run."""
        await self.hooks.close()

    def _load_plugins_and_hooks(self) -> list[Plugin]:
        settings = self.services.settings
        places = [
            *(root / name for root in settings.project_dirs for name in _HOOK_FILES),
            settings.home / "hooks.toml",
        ]
        files, folders = list(filter(os.path.isfile, dict.fromkeys(places))), plugin_folders(settings)
        if not files and not folders:
            self.hooks.bind(self._hooks_of_skills([]))
            return []
        from vibe.core.plugins.discovery import file_hooks, is_translator, load_plugins

        plugins, held = load_plugins(folders, settings, self._report) if folders else ([], [])
        hooks = file_hooks(files, settings, self._report)
        for plugin in plugins:
            for name, secret in plugin.secret_options().items():
                self.services.redactor.learn(secret, name)
            own = plugin.hooks()
            for hook in [hook for hook in hooks if own and is_translator(hook, plugin)]:
                hooks.remove(hook)
                self._report(f"The hook {hook.name!r} is skipped: the plugin {plugin.name} runs its own hooks here.")
            hooks += own
            self.mcp_servers += plugin.mcp_servers() if settings.config.enable_mcp else []
        self.hooks.bind(hooks + held + self._hooks_of_skills(plugins))
        self._share(plugin.root for plugin in plugins)
        self.services.workspace.protect(folders)
        if programs := list(filter(None, (plugin.path("bin") for plugin in plugins))):
            self.services.sandbox.export({}, programs)
        return plugins

    def _hooks_of_skills(self, plugins: list[Plugin]) -> list[Hook]:
        """A used skill's hooks outlast a reload and hold in subagents, for as long as its plugin loads."""
        loaded = ["", *(plugin.name for plugin in plugins)]
        used = (self.services.parent or self.services).skill_hooks.values()
        return [hook for hooks in used for hook in hooks if hook.origin.plugin in loaded]

    def _load_skills(self, plugins: list[Plugin]) -> None:
        settings = self.services.settings
        places = [
            *settings.search_paths(settings.config.skill_paths, settings.user_config.skill_paths),
            *((root / name / "skills", False) for root in settings.project_dirs for name in (".vibe", ".agents")),
            (settings.home / "skills", True),
            (settings.user_home / ".agents" / "skills", True),
        ]
        folders = {folder: own for folder, own in places if os.path.isdir(folder)}
        if not folders and not plugins:
            return
        from vibe.core.skills.catalog import Catalog, folder_skills
        from vibe.core.skills.tool import SkillTool

        files = [file for folder, own in folders.items() for file in folder_skills(folder, own, settings)]
        files += [file for plugin in plugins for file in plugin.skills()]
        self._share(Path(os.path.realpath(folder)) for folder, own in folders.items() if own)
        self._catalog = Catalog(files, settings.config, self._report)
        self._section = self._catalog.prompt_section()
        self.tools = [SkillTool(self._catalog, self._text_of)] if self._section else []

    async def _text_of(self, skill: Skill, arguments: str) -> str:
        from vibe.core.skills.expansion import expand_skill

        if not skill.file.boundary:
            self._share([Path(os.path.realpath(os.path.dirname(skill.file.path)))])
        return await expand_skill(skill, arguments, self.hooks.engine)

    def _share(self, folders: Iterable[Path]) -> None:
        """Lets the model read folders, unless they are readable already or hold a whole home."""
        settings, workspace = self.services.settings, self.services.workspace
        for folder in folders:
            readable = workspace.contains(folder) or any(map(folder.is_relative_to, workspace.shared))
            if not readable and not any(home.is_relative_to(folder) for home in (settings.user_home, settings.home)):
                workspace.share([folder])

    def _report(self, issue: str) -> None:
        self.issues.append(issue)
        if not self._loading:
            self.services.conversation.notify(Notice("warning", issue, {"kind": "warning"}))
