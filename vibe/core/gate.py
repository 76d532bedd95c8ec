"""The gate that every call crosses: validate, hooks, policy, ask, record, run."""

import asyncio
import itertools
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from vibe.core.agent import Agent, Halted
from vibe.core.approval import Denied, approve
from vibe.core.calls import addressed, detail_of, is_addressed, pending_effect, validated
from vibe.core.execution import execute, failed_with
from vibe.core.hooks.events import AfterTool, BeforeTool, Event, Outcome, PermissionRequest
from vibe.core.needs import Access, Need, Reads, Writes
from vibe.core.policy.ruling import Ruling
from vibe.core.tools.base import Tool, ToolError
from vibe.protocol.effects import EffectState, Failure, ToolCall
from vibe.protocol.entries import Effect

USERS_COMMAND_SECONDS = 600


async def run_calls(agent: Agent, calls: Sequence[ToolCall], reply_id: str | None) -> list[Effect]:
    """All calls of a reply are journaled before the first one runs. Neighbours that only read run together."""
    if agent.toolbox.outside and not all(is_addressed(agent.toolbox, call) for call in calls):
        # The tool may belong to a server that is still starting.
        await asyncio.gather(*(source.settled() for source in agent.toolbox.outside))
    crossings = [Crossing(agent, call, reply_id) for call in calls]
    for concurrent, group in itertools.groupby(crossings, lambda crossing: crossing.concurrent):
        if concurrent:
            try:
                async with asyncio.TaskGroup() as tasks:
                    for crossing in group:
                        tasks.create_task(crossing.cross())
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None
        else:
            for crossing in group:
                await crossing.cross()
    return [crossing.effect for crossing in crossings]


async def run_users_command(agent: Agent, command: str) -> None:
    """A command typed after `!` is the person's own: no hook, policy, sandbox or undo has a say in it."""
    tool = next(tool for tool in agent.builtins.tools if tool.name == "bash")
    arguments = validated(tool, {"command": command, "timeout_seconds": USERS_COMMAND_SECONDS})
    detail = detail_of(tool, arguments)
    state = EffectState("running", decision="execute", approval_type="always", approval_source="user")
    await agent.learn_secrets()
    effect = agent.conversation.add(Effect(detail.tool_name, detail, state, generation_status="in_progress"))
    ruling = Ruling("allow", access=Access(confined=False))
    agent.conversation.progress(effect.id, await execute(agent, effect, tool, arguments, (), ruling))


class Crossing:
    """One call on its way through the gate. It ends with exactly one result."""

    def __init__(self, agent: Agent, call: ToolCall, reply_id: str | None) -> None:
        self.agent, self.call = agent, call
        effect, self.concurrent = pending_effect(agent.toolbox, call, reply_id)
        self.effect = agent.conversation.add(effect)
        self._notes: list[str] = []
        self._halt: str | None = None

    async def cross(self) -> None:
        await asyncio.sleep(0)  # An interrupt lands here, even before a call that never waits.
        try:
            state = await self._admit_and_run()
        except Denied as denial:
            state = _refused(denial)
        except (ToolError, OSError) as error:
            state = failed_with(EffectState("failed"), error)
        self.effect = self.agent.conversation.progress(self.effect.id, replace(state, notes=self._notes))
        if self._halt is not None:
            raise Halted(self._halt)

    async def _admit_and_run(self) -> EffectState:
        agent, conversation = self.agent, self.agent.conversation
        tool, given = addressed(agent.toolbox, self.call)
        arguments = validated(tool, given)
        outcome = await self._fire(BeforeTool(self.effect.id, tool, given))
        if outcome.arguments is not None:
            given = outcome.arguments
            arguments = validated(tool, given)
            self.effect = conversation.update(replace(self.effect, detail=detail_of(tool, arguments)))
            self._notes.append(f"A hook rewrote this call. What ran: {self.effect.detail.display.summary}")
        needs = tool.needs(arguments)
        ruling = await self._rule(tool, given, needs, outcome)
        asked = ruling.verdict == "ask"
        ruling = await approve(
            agent,
            tool.name,
            needs,
            ruling=ruling,
            effect=detail_of(tool, arguments) if asked else None,
            entry_id=self.effect.id,
            preview=lambda: tool.preview(arguments),
        )
        state = EffectState(
            "running", decision="execute", approval_type="ask" if asked else "always", approval_source=ruling.source
        )
        await agent.learn_secrets()
        state = await execute(agent, conversation.progress(self.effect.id, state), tool, arguments, needs, ruling)
        return await self._after(tool, given, needs, state)

    async def _fire(self, event: Event) -> Outcome:
        outcome = await self.agent.extensions.hooks.fire(event)
        self._notes += outcome.context
        if outcome.verdict == "halt":
            self._halt = outcome.reason
        if outcome.verdict in ("deny", "halt") and not isinstance(event, AfterTool):
            raise Denied(outcome.reason, "hook")
        return outcome

    async def _rule(self, tool: Tool[Any], given: dict[str, Any], needs: Sequence[Need], hooks: Outcome) -> Ruling:
        """The policy's ruling, as hooks change it. They can add a question, or spare one about confined work."""
        ruling = await self.agent.policy.rule(tool.name, needs)
        if hooks.verdict == "ask" and ruling.verdict != "refuse":
            reason = f"{hooks.reason} {ruling.reason}".strip() if ruling.verdict == "ask" else hooks.reason
            return Ruling("ask", reason, "hook", access=ruling.access, read_only=ruling.read_only)
        if ruling.verdict == "ask":
            request = await self._fire(PermissionRequest(self.effect.id, tool, given))
            if ruling.hook_may_allow and "allow" in (hooks.verdict, request.verdict):
                return replace(ruling, verdict="allow", source="hook")
        return ruling

    async def _after(
        self, tool: Tool[Any], given: dict[str, Any], needs: Sequence[Need], state: EffectState
    ) -> EffectState:
        agent = self.agent
        reached = (agent.instructions.nested_for(need.path) for need in needs if isinstance(need, Reads | Writes))
        state.instructions = "\n\n".join(filter(None, reached))
        if not agent.extensions.hooks.count:
            return state
        text, output = agent.redactor.text(state.output_text), agent.redactor.value(state.output)
        failed, duration = state.status == "failed", state.duration_ms or 0
        outcome = await self._fire(AfterTool(self.effect.id, tool, given, text, output, failed, duration))
        return state if outcome.output is None else replace(state, output_text=outcome.output, images=[])


def _refused(denial: Denied) -> EffectState:
    reason = str(denial)
    state = EffectState(
        "skipped",
        output_text=reason,
        reason=reason,
        decision="skip",
        approval_type="ask" if denial.asked else "never",
        approval_source=denial.source,
    )
    return state if denial.source == "hook" else replace(state, status="failed", error=Failure(reason, "tool_denied"))
