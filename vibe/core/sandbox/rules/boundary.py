"""The boundary of one conversation: from settings, the workspace and a call's access to a plan and an environment."""

import os
from functools import cached_property
from pathlib import Path

from vibe.core.config.saving import make_private_dir
from vibe.core.needs import Access
from vibe.core.sandbox import environment
from vibe.core.sandbox.rules import repository
from vibe.core.sandbox.rules.plan import Plan, Wish
from vibe.core.sandbox.sandbox import COMMANDS, Sandbox
from vibe.core.sandbox.toolchains import HOME_SECRETS, ROOT_SECRETS, Toolchains
from vibe.core.workspace.git import git_dirs
from vibe.core.workspace.workspace import Guarded


class Boundary:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        settings = sandbox.settings
        self._workspace = sandbox.workspace
        self._inherited = environment.inherited(settings.environ, self._workspace.covered_roots, confined=True)
        self._toolchains = Toolchains(self._inherited, settings.user_home, settings.roots)
        options = settings.options
        self._toolchains.keep_spellings([settings.environ.get("PWD", ""), options.cwd or "", *options.workspace_roots])
        self._caches = settings.project_state / "caches"

    def outside(self) -> Plan:
        """What holds outside the workspace with no grant. Working it out starts nothing."""
        return Plan(self._defaults(self._caches / COMMANDS))

    def plan(self, access: Access, cache: str, guarded: Guarded) -> Plan:
        """May run git, so it belongs in a thread."""
        workspace, own_cache = self._workspace, self._caches / cache
        make_private_dir(own_cache)
        wishes = self._defaults(own_cache)
        checkouts, untracked = self._checkouts
        shown_git_dirs = [folder for checkout in checkouts for folder in git_dirs(checkout)]
        self._git_settings.hide(guarded.masked | untracked)
        wishes["read"] += [*checkouts, *shown_git_dirs]
        wishes["protected"], wishes["uncovered"] = [*guarded.protected, *shown_git_dirs], [*guarded.uncovered]
        # A read-only workspace stays so within a granted folder.
        wishes.setdefault("write" if access.workspace_writable else "uncovered", []).extend(workspace.covered_roots)
        wishes["hidden"] += [*guarded.masked, *untracked]
        wishes["granted read"] += [*workspace.roots, *workspace.shared, *access.read, self._git_settings.folder]
        wishes["granted write"] += [*access.write, self._sandbox.tmp]
        if access.git_writable:
            repositories = [*shown_git_dirs, *filter(repository.is_git_dir, guarded.protected)]
            wishes["granted write"] += [*repositories, *repository.tracked(workspace.git, guarded.protected)]
            wishes["protected"] += [file for folder in repositories for file in repository.control_files(folder)]
        # A hook or a server is given its own program, which may be a link or need its installation.
        toolchains = self._toolchains if cache == COMMANDS else self._toolchains.including(access.read)
        wishes["granted read"] += toolchains.paths - self._toolchains.paths
        return Plan(wishes, toolchains.links)

    def variables(self, cache: str) -> dict[str, str]:
        variables = self._inherited | environment.cache_variables(self._caches / cache)
        return variables | {"GIT_CONFIG_GLOBAL": str(self._git_settings.folder / "config")}

    def _defaults(self, cache: Path) -> dict[Wish, list[Path | str]]:
        settings, config = self._sandbox.settings, self._sandbox.settings.config.sandbox
        secrets = [
            *(os.path.realpath(settings.user_home / name) for name in HOME_SECRETS),
            *(ROOT_SECRETS if os.getuid() == 0 else ()),
        ]
        return {
            "read": [*self._toolchains.paths],
            "hidden": [settings.home, os.path.realpath(settings.sessions_dir), "/run", *secrets],
            "granted read": [*map(settings.expand, config.read)],
            "granted write": [*map(settings.expand, config.write), cache],
        }

    @cached_property
    def _checkouts(self) -> tuple[list[Path], frozenset[Path]]:
        roots, home = self._workspace.roots, self._sandbox.settings.user_home
        found = list(filter(None, (repository.surroundings(self._workspace.git, root, home) for root in roots)))
        untracked = frozenset(path for _, paths in found for path in paths if not self._workspace.contains(path))
        return [checkout for checkout, _ in found], untracked

    @cached_property
    def _git_settings(self) -> repository.GitSettings:
        settings, folder = self._sandbox.settings, self._sandbox.scratch / "git"
        return repository.GitSettings(self._workspace.git, settings.cwd, settings.user_home, folder)
