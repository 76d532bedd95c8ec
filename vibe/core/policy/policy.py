"""Rules on what a call needs. Confined work that can be undone never asks; crossing the boundary always does."""

import os
from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from vibe.core.needs import Calls, Connects, Need, Reads, Runs, Spawns, Writes
from vibe.core.policy.grants import Grant, SavedGrants
from vibe.core.policy.ruling import Findings, Ruling
from vibe.protocol.callbacks import Decision

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings
    from vibe.core.policy.review import Review
    from vibe.core.sandbox.sandbox import Sandbox
    from vibe.core.workspace.workspace import Workspace


class Memory(Struct):
    """What a conversation and its subagents share."""

    grants: list[Grant] = []
    saw_untrusted: bool = False
    typed_urls: set[str] = set()


class Policy:
    def __init__(self, settings: "Settings", workspace: "Workspace", sandbox: "Sandbox") -> None:
        self.settings = settings
        self.memory = Memory()
        self._workspace = workspace
        self._sandbox = sandbox
        self._saved = SavedGrants(settings.home)
        self._ancestors: tuple[Policy, ...] = ()

    def warm(self) -> None:
        """Loads what the first ruling on a command needs. Call it while the model thinks."""
        from vibe.core.policy import commands

        commands.warm()

    async def rule(self, tool_name: str, needs: Sequence[Need], *, holder: str = "") -> Ruling:
        """`holder` names a hook or MCP server that has the needs itself. What it is given is its own, and is kept."""
        from vibe.core.policy.review import Review

        findings, grants = Findings(), self._held_by(holder)
        for policy in (*self._ancestors, self):
            review = partial(Review, policy.settings, self._workspace, self._sandbox, grants=grants, findings=findings)
            for need in needs:
                # Whichever tool carries a command, the rules are those of bash.
                await self._rule_on(review("bash" if isinstance(need, Runs) else tool_name), need)
            if not needs or (tool_name != "bash" and any(isinstance(need, Runs) for need in needs)):
                review(tool_name).rule_on_tool()
        return findings.ruling(holder)

    def remember(self, ruling: Ruling, decision: Decision) -> None:
        """Call it with every answer. It keeps what the answer says to keep."""
        grants = ruling.grants
        if not grants or not decision.type.startswith("approve"):
            return
        if decision.path_scope == "directory_recursive" and ruling.path_scope_choices:
            grants = [replace(grant, value=os.path.join(os.path.dirname(grant.value), "")) for grant in grants]
        if decision.type == "approve_permanently":
            self._saved.add(grants)
        elif decision.type == "approve_for_project" or grants[0].holder:
            self._saved.add(replace(grant, project=str(self.settings.cwd)) for grant in grants)
        elif decision.type == "approve_for_session":
            self.memory.grants += [grant for grant in grants if grant not in self.memory.grants]

    def saw_untrusted(self) -> None:
        """Web or MCP content has entered the conversation."""
        self.memory.saw_untrusted = True

    def user_wrote(self, text: str) -> None:
        """A URL that the user gave is not one that the model composed."""
        if "://" in text:
            self.memory.typed_urls |= {_bare_url(word) for word in text.split() if "://" in word}

    def narrowed(self, child_settings: "Settings") -> "Policy":
        """A subagent's calls must pass its own rules and those of every agent above it."""
        child = copy(self)
        child.settings, child._ancestors = child_settings, (*self._ancestors, self)
        return child

    def _held_by(self, holder: str) -> list[Grant]:
        projects = ("", str(self.settings.cwd))
        grants = (*self._saved.all(), *self.memory.grants)
        return [grant for grant in grants if grant.holder == holder and grant.project in projects]

    async def _rule_on(self, review: "Review", need: Need) -> None:
        review.findings.read_only &= not isinstance(need, Writes | Calls | Spawns)
        match need:
            case Reads(path) | Writes(path):
                from vibe.core.policy.paths import rule_on_file

                await rule_on_file(review, path, isinstance(need, Writes))
            case Runs():
                from vibe.core.policy.commands import CommandReview

                await CommandReview(review, need).rule()
            case Connects(url=url):
                from vibe.core.policy.hosts import rule_on_host

                composed = url is not None and _bare_url(url) not in self.memory.typed_urls
                rule_on_host(review, need, composed and self.memory.saw_untrusted)
            case Calls(tool):
                review.rule_on_call(tool)
            case Spawns(agent):
                review.rule_on_subagent(agent)


def _bare_url(word: str) -> str:
    return word[word.find("http") :].partition("#")[0].rstrip(".,;:!?)>\"'`/")
