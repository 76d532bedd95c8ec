"""Everything that a session runs with, resolved from files, variables and options."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import msgspec

from vibe.core.config.catalog import Catalog
from vibe.core.config.files import read_toml
from vibe.core.config.keys import read_dotenv, read_keyring
from vibe.core.config.layers import NAMED_ARRAYS, Layers
from vibe.core.config.old_names import TOOL_NAMES
from vibe.core.config.patterns import matches
from vibe.core.config.places import Places
from vibe.core.config.profiles import Profile
from vibe.core.config.schema import Config, ModelConfig, ProviderConfig, ToolConfig
from vibe.core.config.selection import with_active_model
from vibe.core.config.trust import Trust
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import AgentConfig

MoreProfiles = Callable[["Settings"], Iterable[Profile]]

_HIDDEN = "[redacted]"


def load_settings(
    options: AgentConfig, environ: Mapping[str, str], more_profiles: MoreProfiles | None = None
) -> "Settings":
    """`more_profiles` gives the plugins' profiles. It is called only when one is needed, and sees no profile."""
    return Settings(options, environ, more_profiles)


class Settings(Places):
    """`draft` stands in for the content of the user's file, to try a change before saving it."""

    def __init__(
        self,
        options: AgentConfig,
        environ: Mapping[str, str],
        more_profiles: MoreProfiles | None = None,
        draft: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(options, environ)
        self.found_keys: dict[str, str] = {}
        self._layers = layers = Layers()
        self.warnings = layers.warnings
        self.trust = Trust(self)
        self.project_dirs = self.trust.project_dirs(self.warnings)

        layers.add(str(self.config_file), read_toml(self.config_file) if draft is None else draft)
        self.user_config: Config = layers.own
        if project_file := self._project_file():
            layers.add(str(project_file), _anchored(read_toml(project_file), project_file.parents[1]), "project")
        # Reading a pipe may wake a password manager, so that waits until a key is needed.
        layers.add_environment(self.environ if (self.home / ".env").is_fifo() else self.variables)
        flags = {"enabled_tools": options.enabled_tools, "mcp_servers": options.mcp_servers}
        layers.add("the options", {key: value for key, value in flags.items() if value})

        self.config = layers.config
        self.profile = profile = self._choose_profile(more_profiles)
        layers.add(profile.source or profile.name, profile.overrides, "user" if profile.from_user else "project")
        self.config = with_active_model(layers, options, self.variables if options.base_url else {})
        self.model: ModelConfig = self.config.models[self.config.active_model]
        self.provider = self.provider_of(self.model)
        self.auto_approve = self.config.enable_auto_approve and (options.auto_approve or profile.mode == "auto-approve")
        if options.auto_approve and not self.auto_approve:
            self.warn(f"{self.source_of('enable_auto_approve')}: enable_auto_approve = false voids --auto-approve.")
        if options.max_price and self.provider.api_key_env_var and not any(self.model.prices):
            self.warn(f"--max-price cannot hold: {self.model.alias!r} has no input_price and output_price.")

    @cached_property
    def variables(self) -> Mapping[str, str]:
        """The process's variables, with the unset and empty ones filled from the home's .env file."""
        saved = read_dotenv(self.home / ".env", self.warn)
        return {**self.environ, **{name: value for name, value in saved.items() if not self.environ.get(name)}}

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def provider_of(self, model: ModelConfig) -> ProviderConfig:
        return self.config.providers[model.provider]

    def secret(self, variable: str) -> str | None:
        """From the environment, the .env file or the keyring, in that order."""
        if variable not in self.found_keys:
            found = self.environ.get(variable) or self.variables.get(variable) or read_keyring(variable)
            if not found or not found.strip():
                return None
            self.found_keys[variable] = found.strip()
        return self.found_keys[variable]

    def source_of_secret(self, variable: str) -> Literal["environment", "dotenv", "keyring"] | None:
        if not self.secret(variable):
            return None
        return "environment" if self.environ.get(variable) else "dotenv" if self.variables.get(variable) else "keyring"

    def api_key(self, provider: ProviderConfig) -> str | None:
        """None for a provider that takes no key. Raises `unauthorized` where one is named and cannot be found."""
        variable = provider.api_key_env_var
        if variable and not self.secret(variable):
            # No conversation will open to show the warnings, and a misspelt key or a faulty line may be the cause.
            causes = "".join(f"\nWarning: {warning}" for warning in self.warnings if provider == self.provider)
            raise VibeError(
                "unauthorized",
                f"No API key for the provider {provider.name!r}. Run `vibe --setup`, or set {variable} in the "
                f"environment or in {self.home / '.env'}. `vibe --local` needs no key.{causes}",
                {"provider": provider.name, "variable": variable},
            )
        return self.found_keys.get(variable)

    def tool(self, name: str) -> ToolConfig:
        return self.config.tools.get(name) or ToolConfig()

    def offers(self, tool_name: str) -> bool:
        """The options bind every profile, whatever lists it brings."""
        names = [tool_name, *(old for old, new in TOOL_NAMES.items() if new == tool_name)]

        def listed(patterns: list[str]) -> bool:
            return any(matches(name, patterns) for name in names)

        return all(
            (not lists.enabled_tools or listed(lists.enabled_tools)) and not listed(lists.disabled_tools)
            for lists in (self.config, self.options)
        )

    @property
    def sessions_dir(self) -> Path:
        if self.options.state_dir:
            return self.project_state / "sessions"
        chosen = self.config.session_logging.save_dir
        return self.expand(chosen) if chosen else self.home / "logs" / "session"

    def profiles(self) -> list[Profile]:
        """Those that can be chosen, subagents included."""
        return self._catalog.all()

    def source_of(self, key: str) -> str:
        return self._layers.source_of(key)

    def search_paths(self, paths: list[str], users_paths: list[str]) -> list[tuple[Path, bool]]:
        """Resolves `agent_paths` or the like, each with whether it is the user's own.

        Any other counts only inside a trusted project. So does a relative one, whoever wrote it.
        """
        found = []
        for text in paths:
            path, from_user = self.expand(text), text in users_paths and text.startswith(("/", "~"))
            if from_user or any(path.is_relative_to(folder) for folder in self.project_dirs):
                found.append((path, from_user))
            else:
                self.warn(f"{text} is skipped: it is in no trusted project, nor an absolute path in your config.toml.")
        return found

    def public(self) -> dict[str, Any]:
        """Every effective key in the form of config.toml, with header and variable values hidden."""
        table: dict[str, Any] = _without_secrets(msgspec.to_builtins(self.config))
        return table | {key: list(table[key].values()) for key in ("providers", "mcp_servers")}

    def _project_file(self) -> Path | None:
        nearest_first = (folder for folder in self.project_dirs if self.cwd.is_relative_to(folder))
        return next(filter(os.path.isfile, (folder / ".vibe" / "config.toml" for folder in nearest_first)), None)

    def _choose_profile(self, more_profiles: MoreProfiles | None) -> Profile:
        folders = [
            *self.search_paths(self.config.agent_paths, self.user_config.agent_paths),
            *((folder / ".vibe" / "agents", False) for folder in self.project_dirs),
            (self.home / "agents", True),
        ]
        plugged = partial(more_profiles, self) if more_profiles else list
        self._catalog = Catalog(self.config, self.user_config.default_agent, folders, plugged, self.warn)
        if self.options.agent:
            return self._catalog.named(self.options.agent, "--agent")
        return self._catalog.default(f"{self.source_of('default_agent')}: default_agent")


def _anchored(table: dict[str, Any], project: Path) -> dict[str, Any]:
    """A project's search paths start at its own folder, from whichever subfolder it is used."""
    for key in ("agent_paths", "skill_paths", "tool_paths"):
        if isinstance(table.get(key), list):
            table[key] = [os.path.join(project, path) if isinstance(path, str) else path for path in table[key]]
    return table


def _without_secrets(value: Any, key: str = "") -> Any:
    if isinstance(value, str) and key in ("api_base", "url", "otel_endpoint"):
        return re.sub(r"(?<=://)[^/]*(?=@)|(?<=\?).*", _HIDDEN, value)
    if not isinstance(value, dict):
        return value
    if key in ("extra_headers", "headers", "env", "extra"):
        return dict.fromkeys(value, _HIDDEN)
    # The keys of these tables are names that the user chose.
    are_names = key in (*NAMED_ARRAYS, "tools")
    return {name: _without_secrets(item, "" if are_names else name) for name, item in value.items()}
