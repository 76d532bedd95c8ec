"""What a plugin brings to a session: skills, subagents, hooks and MCP servers."""

import os
import re
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from vibe.core.config.files import read_text, read_toml
from vibe.core.config.patterns import matches
from vibe.core.config.profiles import Profile
from vibe.core.config.schema import Grants
from vibe.core.config.settings import Settings
from vibe.core.hooks import claude_dialect, vibe_dialect
from vibe.core.hooks.calls import OUR_TOOLS
from vibe.core.hooks.hook import Hook, Origin
from vibe.core.plugins.manifest import CLAUDE, CODEX, Package
from vibe.core.skills.catalog import SkillFile, skill_files
from vibe.core.skills.document import Document
from vibe.protocol.errors import VibeError

VIBE_FOLDER = "ai.mistral.vibe"
_CREDENTIAL = r"KEY|TOKEN|SECRET|PASS|PWD?\b|PIN\b|AUTH|CREDENTIAL|COOKIE"


class Choices(Struct, forbid_unknown_fields=True):
    """A plugin's table in the user's plugins.toml."""

    enabled: bool = True
    sandbox: bool | Grants = True
    options: dict[str, str | int | float | bool] = {}


class Server(Struct):
    type: Literal["stdio", "http", "streamable-http", "sse", ""] = ""
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = {}


class Option(Struct):
    default: Any = None
    required: bool = False
    sensitive: bool = False


class VibeAgent(Struct):
    description: str = ""
    instructions: str = ""
    enabled_tools: list[str] = []
    disabled_tools: list[str] = []


class Plugin(Package):
    """`state` is the private folder of its pin and its data. Only the user's own plugins take `choices`."""

    def __init__(
        self, folder: Path, settings: Settings, state: Path, choices: dict[str, Choices] | None, name: str = ""
    ) -> None:
        super().__init__(folder, name)
        self.folder, self.state, self.from_user = folder, state, choices is not None
        self._settings = settings
        # Why nothing of it may run.
        self.held = ""
        self.choices = (choices or {}).get(self.name, Choices())
        places = {"PLUGIN_ROOT": str(self.root), "PLUGIN_DATA": str(state / "data")}
        places |= {f"CLAUDE_{name}": path for name, path in places.items()} | {"CLAUDE_PROJECT_DIR": str(settings.cwd)}
        variables = self._switches() | places
        self._declared_options = self._declare_options()
        self.origin = Origin(
            self.from_user, self.name, variables, self._options(), state / "data", self.choices.sandbox
        )

    def skills(self) -> list[SkillFile]:
        folders = self.paths(self.declared("skills"), "skills")
        files = [file for folder in folders for file in skill_files(folder, self.origin, self.root)]
        if not files and self.path("SKILL.md"):
            files = [replace(file, name=self.name) for file in skill_files(self.root, self.origin, self.root)]
        return files + [SkillFile(str(path), name, self.origin, self.root) for name, path in self._markdown("commands")]

    def profiles(self) -> list[Profile]:
        folder = self.path(f"{VIBE_FOLDER}/agents")
        own = [(path.stem, path) for path in sorted(folder.glob("*.toml"))] if folder else []
        profiles: dict[str, Profile] = {}
        for name, path in [*own, *self._markdown("agents")]:
            try:
                if real := self.path(str(path)):
                    profile = self._profile(name, real)
                    profiles.setdefault(profile.name, profile)
            except (VibeError, ValueError) as error:
                self.issues.append(f"The agent {name} is skipped: {error}")
        return list(profiles.values())

    def hooks(self) -> list[Hook]:
        """One set only, or every gate would run twice: Claude's, else Codex's, else Vibe's."""
        report = self.issues.append
        for kind in (CLAUDE, CODEX):
            declared = self.declared("hooks", kind)
            codex_only = declared if kind == CODEX else self.declared("hooks", CODEX) and CLAUDE not in self.manifests
            if tables := self.tables(declared, None if codex_only else "hooks/hooks.json", "hooks"):
                return [hook for where, one in tables for hook in claude_dialect.load(one, where, self.origin, report)]
        path = self.path(f"{VIBE_FOLDER}/hooks.toml")
        return vibe_dialect.load(path, self.origin, report, self.root) if path else []

    def mcp_servers(self, masked: bool = False) -> list[dict[str, Any]]:
        """`masked` leaves the variables unexpanded, for showing."""
        portable = self.tables([], "mcp.json", "mcpServers")
        vendors = self.tables(self.declared("mcpServers"), ".mcp.json", "mcpServers")
        servers: dict[str, dict[str, Any]] = {}
        for where, table in [*portable, *vendors]:
            for name, fields in table.items() if isinstance(table, dict) else [("mcpServers", table)]:
                try:
                    if name not in servers and name != "$schema":
                        servers[name] = self._server(name, msgspec.convert(fields, Server), where == "mcp.json", masked)
                except ValueError as error:
                    self.issues.append(f"{where}: the server {name!r} is skipped: {error}")
        return list(servers.values())

    def secret_options(self) -> dict[str, str]:
        sensitive = [key for key, option in self._declared_options.items() if option.sensitive]
        chosen = self.choices.options.items()
        return {key: str(value) for key, value in chosen if key in sensitive or re.search(_CREDENTIAL, key.upper())}

    def _markdown(self, key: str) -> list[tuple[str, Path]]:
        declared = self.declared(key)
        found = []
        for place in self.paths(declared, None if declared else key):
            base, files = (place, sorted(place.rglob("*.md"))) if place.is_dir() else (place.parent, [place])
            found += [(":".join(file.relative_to(base).with_suffix("").parts), file) for file in files]
        return found

    def _profile(self, name: str, path: Path) -> Profile:
        """Nothing is taken that could widen what the subagent may do."""
        if path.suffix == ".toml":
            agent = msgspec.convert(read_toml(path), VibeAgent)
        else:
            document = Document(read_text(path) or "")
            name, lists = document.word("name") or name, map(document.names, ("tools", "disallowedTools"))
            enabled, disabled = ([_our_tool(tool) for tool in tools] for tools in lists)
            agent = VibeAgent(document.text("description"), document.body, enabled, disabled)
        instructions = agent.instructions
        for placeholder, value in self.origin.variables.items():
            instructions = instructions.replace(f"${{{placeholder}}}", value)
        overrides = {"enabled_tools": agent.enabled_tools, "disabled_tools": agent.disabled_tools}
        return Profile(
            f"{self.name}:{name}",
            agent.description[:300],
            agent_type="subagent",
            instructions=instructions,
            overrides={key: list(dict.fromkeys(tools)) for key, tools in overrides.items() if tools},
            source=str(path),
        )

    def _server(self, name: str, server: Server, portable: bool, masked: bool) -> dict[str, Any]:
        grants = self.origin.sandbox if isinstance(self.origin.sandbox, Grants) else Grants()

        def value(found: re.Match[str]) -> str:
            known = self.origin.placeholders.get(f"${{{found[1]}}}")
            if portable:
                return known if known and found[1] in ("PLUGIN_ROOT", "PLUGIN_DATA") else found[0]
            granted = self._settings.variables.get(found[1]) if matches(found[1], grants.env) else None
            if (chosen := known or granted or found[2]) is None:
                raise ValueError(f"it needs {found[1]}, which is not set or not granted in plugins.toml.")
            return found[0] if masked and chosen != found[2] else chosen

        def expanded(text: str) -> str:
            return re.sub(r"\$\{([\w.]+)(?::-([^}]*))?\}", value, text)

        table: dict[str, Any] = {
            "name": f"plugin_{self.name}_{name}",
            "origin": "user" if self.from_user else "project",
        }
        if bool(server.url) == bool(server.command):
            raise ValueError("it needs either a `command` or a `url`.")
        if server.url:
            url = expanded(server.url)
            if not re.match(r"\$|https://|http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?(/|$)", url):
                raise ValueError("its `url` must use HTTPS, or be on this machine.")
            headers = {key: filled for key, text in server.headers.items() if (filled := expanded(text))}
            auth = {"type": "static", "headers": headers} if headers else {"type": "oauth"}
            return table | {"transport": "sse" if server.type == "sse" else "streamable-http", "url": url, "auth": auth}
        command, cwd = expanded(server.command), server.cwd or ("." if portable else None)
        wider = replace(grants, read=[*grants.read, str(self.root)], write=[*grants.write, str(self.origin.data)])
        return table | {
            "transport": "stdio",
            "command": [os.path.normpath(self.root / command) if command.startswith("./") else command],
            "args": list(map(expanded, server.args)),
            "env": {key: expanded(text) for key, text in server.env.items()} | self.origin.variables,
            "cwd": cwd and os.path.normpath(self.root / expanded(cwd)),
            "sandbox": self.origin.sandbox is not False and msgspec.to_builtins(wider),
        }

    def _switches(self) -> dict[str, str]:
        """The user's variables that are named after the plugin and cannot be credentials, such as NAME_DEBUG=1."""
        prefix = re.sub(r"\W", "_", self.name.upper()) + "_"
        return {
            name: value
            for name, value in self._settings.environ.items()
            if name.startswith(prefix) and re.fullmatch(r"[\w.,-]{0,15}", value) and not re.search(_CREDENTIAL, name)
        }

    def _declare_options(self) -> dict[str, Option]:
        try:
            return msgspec.convert(next(iter(self.declared("userConfig")), {}), dict[str, Option])
        except msgspec.ValidationError as error:
            self.issues.append(f"`userConfig` is ignored: {error}.")
            return {}

    def _options(self) -> dict[str, str]:
        options = {key: one.default for key, one in self._declared_options.items() if one.default is not None}
        options |= self.choices.options
        for key in (key for key, one in self._declared_options.items() if one.required and key not in options):
            self.issues.append(f"The option {key!r} is not set. Give it under [{self.name}.options] in plugins.toml.")
        return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in options.items()}


def _our_tool(name: str) -> str:
    if not name.startswith("mcp__"):
        return OUR_TOOLS.get(name, name)
    server, _, tool = name[5:].partition("__")
    return f"{server}_{tool or '*'}"
