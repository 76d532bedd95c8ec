"""The one place where a need meets the policy and, if it must, a person."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from vibe.core.agent import Agent
from vibe.core.hooks.events import Notification
from vibe.core.needs import Need
from vibe.core.policy.ruling import Ruling
from vibe.core.tools.base import ToolError
from vibe.protocol.callbacks import Approval, ApprovalRequest
from vibe.protocol.effects import ApprovalSource, EffectDetail


class Denied(ToolError):
    def __init__(self, reason: str, source: ApprovalSource, asked: bool = False) -> None:
        super().__init__(reason)
        self.source: ApprovalSource = source
        self.asked = asked


async def approve(
    agent: Agent,
    tool_name: str,
    needs: Sequence[Need],
    *,
    ruling: Ruling | None = None,
    holder: str = "",
    effect: EffectDetail | None = None,
    entry_id: str | None = None,
    preview: Callable[[], Awaitable[str | None]] | None = None,
) -> Ruling:
    """The ruling under which the needs may go ahead. Raises Denied."""
    first = await agent.policy.rule(tool_name, needs, holder=holder) if ruling is None else ruling
    if first.verdict == "refuse":
        raise Denied(first.reason, first.source)
    if first.verdict == "allow":
        return first
    had_to_wait = agent.asking.locked()
    async with agent.asking:
        # The answer to the question before this one may have settled it.
        if had_to_wait and first.source != "hook":
            now = await agent.policy.rule(tool_name, needs, holder=holder)
            if now.verdict == "refuse":
                raise Denied(now.reason, now.source)
            if now.verdict == "allow":
                return now
        question = ApprovalRequest(
            first.reason,
            effect,
            await preview() if preview else None,
            first.permissions,
            first.choices,
            first.path_scope_choices,
            first.flag,
        )
        await agent.extensions.hooks.fire(Notification("permission_prompt", first.reason))
        answer = await agent.ask(question, entry_id)
    if not isinstance(answer, Approval):
        raise Denied(f"Denied: this needs the user's approval, and nobody is there. {first.reason}", "never", True)
    agent.policy.remember(first, answer.decision)
    if not answer.approved:
        raise Denied(f"The user denied this. {answer.feedback or 'Do not try it another way.'}", "user", True)
    return replace(first, source="user")


async def is_approved(agent: Agent, tool_name: str, need: Need, holder: str = "") -> bool:
    """For a need that arises outside any call's own arguments, such as a connection from inside the sandbox."""
    try:
        ruling = await approve(agent, tool_name, [need], holder=holder)
    except Denied as denial:
        agent.conversation.audit("denied", need=repr(need), source=denial.source, holder=holder or tool_name)
        return False
    agent.conversation.audit("allowed", need=repr(need), source=ruling.source, holder=holder or tool_name)
    return True
