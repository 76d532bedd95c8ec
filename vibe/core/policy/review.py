"""What the rules for paths, commands and hosts have in common while they look at one call."""

from typing import Any

from msgspec.structs import replace

from vibe.core.config.patterns import matches
from vibe.core.config.settings import Settings
from vibe.core.policy.grants import Grant, Kind
from vibe.core.policy.ruling import Findings, Question
from vibe.core.sandbox.sandbox import Sandbox
from vibe.core.workspace.workspace import Workspace


class Review:
    def __init__(
        self,
        settings: Settings,
        workspace: Workspace,
        sandbox: Sandbox,
        tool_name: str,
        grants: list[Grant],
        findings: Findings,
    ) -> None:
        self.settings = settings
        self.workspace = workspace
        self.sandbox = sandbox
        self.tool_name = tool_name
        self.tool = settings.tool(tool_name)
        self.findings = findings
        self.mode = "auto-approve" if settings.auto_approve else settings.profile.mode
        self._grants = grants

    def granted(self, *kinds: Kind) -> list[str]:
        return [grant.value for grant in self._grants if grant.kind in kinds]

    def give(self, **access: Any) -> None:
        self.findings.access = replace(self.findings.access, **access)

    def ask(self, question: Question) -> None:
        # A question that the user's own `permission` demands is no routine for a hook to answer.
        self.findings.questions.append(replace(question, routine=False) if self.tool.permission else question)

    def ask_unless_granted(self, question: Question) -> None:
        if question.grant and question.grant.value in self.granted(question.grant.kind):
            self.findings.source = "grant"
        else:
            self.ask(question)

    def why_it_asks(self, what: str) -> str:
        if self.tool.permission == "ask":
            table = f"tools.{self.tool_name}"
            return f'[{table}] has permission = "ask" in {self.settings.source_of(table)}.'
        return f"{what} ask first in the {self.settings.profile.name} profile."

    def refuse(self, reason: str) -> None:
        self.findings.refusals.append(reason)

    def refuse_by_config(self, key: str, entry: str) -> None:
        self.refuse(f"The configuration forbids this: `{key}` under [tools.{self.tool_name}] has {entry!r}.")

    def refuse_in_plan(self, action: str) -> None:
        self.refuse(f"The {self.settings.profile.name} profile does not allow {action}. Describe the change instead.")

    def runs_unasked(self, *modes: str) -> bool:
        """Whether the tool's `permission`, or else the profile, lets its ordinary work through."""
        if self.mode == "auto-approve":
            self.findings.source = "bypass"
            return True
        return self.tool.permission == "always" or (self.tool.permission is None and self.mode in modes)

    def rule_on_tool(self) -> None:
        """A tool that declares no need of its own asks only if the configuration says so."""
        self._rule_on_use(Grant("tool", self.tool_name), self.why_it_asks("Tools"), self.runs_unasked(self.mode))

    def rule_on_call(self, name: str) -> None:
        self._rule_on_use(Grant("tool", name), f"What {name} does cannot be checked beforehand.", self.runs_unasked())

    def rule_on_subagent(self, agent: str) -> None:
        if entry := next((one for one in self.tool.denylist if matches(agent, [one])), None):
            self.refuse_by_config("denylist", entry)
        unasked = matches(agent, self.tool.allowlist) or self.runs_unasked("plan", "contained")
        self._rule_on_use(Grant("agent", agent), self.why_it_asks("Subagents"), unasked, routine=True)

    def _rule_on_use(self, grant: Grant, reason: str, unasked: bool, routine: bool = False) -> None:
        if self.tool.permission == "never":
            self.refuse_by_config("permission", "never")
        elif not unasked:
            self.ask_unless_granted(Question(reason, grant.value, grant, "--auto-approve", routine))
