"""Finds profiles by name, and keeps a project from loosening the rules by way of one."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from vibe.core.config.old_names import PROFILE_NAMES
from vibe.core.config.patterns import LIKE, nearest, selected, suggestion
from vibe.core.config.profiles import BUILT_IN, OPT_IN, Mode, Profile, read_profile, stricter
from vibe.core.config.schema import Config
from vibe.protocol.errors import VibeError


class Catalog:
    """`folders` come in order of precedence, each with whether it is the user's own."""

    def __init__(
        self,
        config: Config,
        users_default: str,
        folders: list[tuple[Path, bool]],
        from_plugins: Callable[[], Iterable[Profile]],
        warn: Callable[[str], None],
    ) -> None:
        self._config = config
        self._users_default = users_default
        self._from_plugins = from_plugins
        self._warn = warn
        self._files: dict[str, tuple[Path, bool]] = {}
        # The user's come first: a project's file in the place of one would take its restrictions away.
        for folder, from_user in sorted(folders, key=lambda folder: not folder[1]):
            for path in sorted(folder.glob("*.toml")) if os.path.isdir(folder) else ():
                self._files.setdefault(path.stem, (path, from_user))

    def all(self) -> list[Profile]:
        """One whose file is faulty is left out, with a warning."""
        found = {}
        for name in (*BUILT_IN, *self._files, *self._plugged):
            try:
                found[name] = self._find(name)
            except VibeError as error:
                self._warn(error.message)
        return [profile for profile in found.values() if profile]

    def named(self, name: str, source: str) -> Profile:
        if profile := self._find(name):
            return profile
        if name in OPT_IN and name not in self._config.installed_agents:
            hint = " Add it to installed_agents."
        elif name in BUILT_IN or name in self._files:
            hint = " The configuration disables it."
        else:
            names = [profile.name for profile in self.all()]
            hint = suggestion(name, names) if nearest(name, names, LIKE) else f" The profiles are {', '.join(names)}."
        raise VibeError("config_error", f"{source}: there is no profile {name!r}.{hint}", {"agent": name})

    def default(self, source: str) -> Profile:
        name = self._config.default_agent
        if name != self._users_default:
            profile = self.named(name, source)
            # Entering a profile of the user's may allow tools, and leaving one may lift its restrictions.
            crosses_users = self._is_users(name) or self._is_users(self._users_default)
            if not crosses_users and stricter(profile.mode, self._ceiling) == profile.mode:
                return profile
            self._warn(f"{source} {name!r} is ignored. Only your own config.toml or a flag can choose it.")
        if self._users_default == "contained" and not self._find("contained"):
            # `enabled_agents` written for Mistral Vibe does not know our default.
            return BUILT_IN["ask"]
        return self.named(self._users_default, source)

    def _find(self, name: str) -> Profile | None:
        config = self._config
        if not self._is_users(name):
            name = PROFILE_NAMES.get(name, name)
        spellings = [name, *(old for old, new in PROFILE_NAMES.items() if new == name)]
        is_selected = any if config.enabled_agents else all
        if not is_selected(selected(one, config.enabled_agents, config.disabled_agents) for one in spellings):
            return None
        built_in = BUILT_IN.get(name) if name not in OPT_IN or name in config.installed_agents else None
        profile = read_profile(*self._files[name]) if name in self._files else built_in or self._plugged.get(name)
        if profile and not profile.from_user:
            ceiling = stricter(self._ceiling, built_in.mode) if built_in else self._ceiling
            profile = replace(profile, mode=stricter(profile.mode, ceiling))
        return None if profile and profile.mode == "auto-approve" and not config.enable_auto_approve else profile

    def _is_users(self, name: str) -> bool:
        return name in self._files and self._files[name][1]

    @cached_property
    def _ceiling(self) -> Mode:
        """The loosest mode that a project or a plugin can bring about: no looser than the user's own default."""
        name = self._users_default
        own = read_profile(*self._files[name]) if self._is_users(name) else BUILT_IN.get(PROFILE_NAMES.get(name, name))
        return stricter(own.mode if own else "ask", "contained")

    @cached_property
    def _plugged(self) -> dict[str, Profile]:
        return {profile.name: profile for profile in self._from_plugins()}
