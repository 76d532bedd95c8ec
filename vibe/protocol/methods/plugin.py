"""Plugins: what is there, what it would run, and installing it."""

from typing import Literal

from vibe.protocol.methods import Method, Params, SessionParams
from vibe.protocol.wire import Empty, Wire


class PluginInfo(Wire):
    """`runs` has a line for each hook, server and program; `issues` one for each thing that will not work.

    A plugin that has `changed` since it was pinned is not loaded until it is approved again.
    """

    name: str
    version: str
    description: str
    path: str
    source: str
    scope: Literal["user", "project"]
    status: Literal["loaded", "changed", "disabled", "broken", "staged"]
    digest: str
    formats: list[str] = []
    skills: list[str] = []
    agents: list[str] = []
    runs: list[str] = []
    issues: list[str] = []
    changed_files: list[str] = []


class Where(Params, kw_only=True):
    """Project plugins are those of a session, or else of the folder `cwd`."""

    session_id: str | None = None
    cwd: str | None = None


class Plugins(Wire):
    plugins: list[PluginInfo]


class StageParams(Where):
    """`source` is a folder, a git URL, `owner/repo`, a marketplace at any of those, or an installed plugin's name.

    `name` picks one of a marketplace's plugins.
    """

    source: str
    name: str | None = None


class Staged(Wire):
    plugin: PluginInfo
    stage_id: str


class SettleParams(Where):
    stage_id: str
    install: bool


class NameParams(Where):
    name: str


class ApproveParams(NameParams):
    digest: str


LIST_PLUGINS = Method("plugin/list", Where, Plugins, "List plugins, with what each runs and what will not work.")
STAGE_PLUGIN = Method("plugin/stage", StageParams, Staged, "Fetch a plugin or its update for review. Nothing runs.")
SETTLE_PLUGIN = Method("plugin/settle", SettleParams, Empty, "Install and pin a staged plugin, or discard it.")
APPROVE_PLUGIN = Method("plugin/approve", ApproveParams, Empty, "Pin a changed plugin at the digest that was shown.")
REMOVE_PLUGIN = Method("plugin/remove", NameParams, Empty, "Delete one of the user's plugins, with its data.")
RELOAD_PLUGINS = Method("plugin/reload", SessionParams, Plugins, "Look for hooks, skills and plugins again.")
