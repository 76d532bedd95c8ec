"""The tools that act on the session itself, and so belong to its main agent alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from vibe.core.messages import ToolSpec
from vibe.core.needs import Need, Spawns
from vibe.core.tools.base import Invocation, Tool, ToolError, ToolResult
from vibe.protocol.callbacks import InputRequest, Option, Question, Questions, UserInput

if TYPE_CHECKING:
    from vibe.app_server.session import Session


def own_tools(session: Session) -> list[Tool[Any]]:
    tools: list[Tool[Any]] = [Task(session)] if session.settings.config.enable_subagents else []
    if session.questions.can_ask("user_input"):
        tools.append(ExitPlanMode(session))
    if declared := session.settings.options.tools:
        from vibe.app_server.client_tools import ClientTool

        tools += [ClientTool(session, spec) for spec in declared]
    return tools


class Delegation(Struct):
    task: str
    agent: str = "explore"


class Task(Tool[Delegation]):
    name = "task"
    description = "Give a task to a subagent, who sees nothing else. Several run at once."
    arguments = Delegation
    kind = "subagent"
    verbs = ("Delegating", "Delegated")
    concurrent = True

    def __init__(self, session: Session) -> None:
        self._session = session

    def spec(self) -> ToolSpec:
        profiles = self._session.settings.profiles()
        agents = [f"{one.name}: {one.description[:200]}" for one in profiles if one.agent_type == "subagent"]
        return replace(super().spec(), description="\n".join([f"{self.description} Agents:", *agents]))

    def subject(self, arguments: Delegation) -> str:
        return f"to {arguments.agent}: {arguments.task}"

    def needs(self, arguments: Delegation) -> Sequence[Need]:
        return [Spawns(arguments.agent)]

    async def run(self, arguments: Delegation, call: Invocation) -> ToolResult:
        from vibe.app_server.subagents import delegate

        return await delegate(self._session, arguments.agent, arguments.task, call.id, call.progress)


class Plan(Struct):
    plan: str = ""


class ExitPlanMode(Tool[Plan]):
    name = "exit_plan_mode"
    description = "Only under the plan profile: ask the user to approve your plan, so that you can carry it out."
    arguments = Plan
    verbs = ("Proposing", "Proposed")

    def __init__(self, session: Session) -> None:
        self._session = session

    def subject(self, arguments: Plan) -> str:
        return "a plan"

    async def run(self, arguments: Plan, call: Invocation) -> ToolResult:
        session = self._session
        if session.settings.profile.mode != "plan":
            raise ToolError("You are not under the plan profile. Go ahead with the work.")
        known = {profile.name for profile in session.settings.profiles()}
        offers = {"Yes, carry it out": "contained", "Yes, and ask at each step": "ask"}
        offers = {label: profile for label, profile in offers.items() if profile in known}
        options = [
            *(Option(label, f"Switch to {profile}") for label, profile in offers.items()),
            Option("Keep planning"),
        ]
        question = Question(f"{arguments.plan}\n\nCarry out this plan?".strip(), options, "Plan")
        async with session.asking:
            output = await session.questions.ask(InputRequest(Questions([question])), call.id)
        answer = output.result.answers[0].answer if isinstance(output, UserInput) and output.result.answers else ""
        if answer not in offers:
            return ToolResult(f"The user wants you to keep planning. {answer}", {"switched": False})
        await session.reconfigure(agent=offers[answer])
        return ToolResult("The user approved the plan. Carry it out now.", {"switched": True})
