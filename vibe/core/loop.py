"""Ask the model, run its calls, repeat."""

import asyncio
from typing import Literal

from vibe.core.agent import Agent
from vibe.core.draft import Draft
from vibe.core.gate import run_calls
from vibe.core.hooks.events import TurnEnd
from vibe.core.limits import DESCRIPTIONS, LimitReached, RepeatBreaker
from vibe.core.messages import Reply, Request
from vibe.core.models.errors import ContextOverflow, ImageRejected
from vibe.protocol.callbacks import Approval, ApprovalRequest
from vibe.protocol.entries import Checkpoint
from vibe.protocol.events import Waiting
from vibe.protocol.objects import Limit

RECOVERIES = 6
GO_ON = "Your reply was cut off at the output limit. Go on from where it stopped, in smaller parts."


async def run_turn(agent: Agent) -> Literal["stop", "length", "refusal"]:
    """Work until the model answers without a call. Every limit leaves by LimitReached."""
    repeats, cut_offs, draft = RepeatBreaker(), 0, None
    while True:
        if agent.budget.reached():
            async with agent.asking:  # One answer serves every subagent that waits here.
                while limit := agent.budget.reached():
                    await _go_on_past(agent, limit)
                    agent.budget.renew(limit)
        draft = Draft(agent, continues=draft if cut_offs else None)
        reply = await _ask_model(agent, draft)
        cut_offs = cut_offs + 1 if reply.finish == "length" and not reply.message.calls else 0
        if reply.message.calls:
            repeats.note(await run_calls(agent, reply.message.calls, draft.reply_id))
            if repeats.streak == repeats.WARN_AT:
                agent.tell(repeats.WARNING)
            elif repeats.streak == repeats.STOP_AT:
                async with agent.asking:
                    await _go_on_past(agent, "repeat_limit")
                repeats = RepeatBreaker()
        elif 0 < cut_offs <= agent.settings.config.output_limit_retries:
            agent.tell(GO_ON)
        elif reply.finish != "stop" or await _may_end(agent, reply.message.text):
            return reply.finish


async def _may_end(agent: Agent, answer: str) -> bool:
    if agent.inbox:
        return False
    outcome = await agent.extensions.hooks.fire(TurnEnd(answer))
    steered = bool(agent.inbox)
    agent.tell(*outcome.context)
    if outcome.verdict == "deny":
        agent.tell(outcome.reason)
    return outcome.verdict != "deny" and not steered


async def _go_on_past(agent: Agent, limit: Limit) -> None:
    if not agent.settings.options.headless:
        answer = await agent.ask(ApprovalRequest(f"{DESCRIPTIONS[limit]} Go on?", choices=("approve", "deny")), None)
        if isinstance(answer, Approval) and answer.approved:
            return
    raise LimitReached(limit)


async def _ask_model(agent: Agent, draft: Draft) -> Reply:
    """One reply. A history that the provider refuses is mended and sent again."""
    overflow: ContextOverflow | None = None
    images_removed = False
    for _ in range(RECOVERIES):
        request = await _next_request(agent, overflow)
        agent.conversation.emit(Waiting("the model"))
        # Late enough for the request to have left. The first one has a connection to make.
        delay = 0.002 if agent.conversation.info.steps else 0.02
        set_up = asyncio.get_running_loop().call_later(delay, agent.while_thinking)
        try:
            with draft:
                reply = await agent.reply(agent.model, request, draft)
                draft.commit(reply)
                return reply
        except ContextOverflow as error:
            overflow = error
        except ImageRejected as error:
            if images_removed:
                raise
            images_removed, overflow = True, None
            agent.conversation.add(Checkpoint("images_removed", f"Going on without images. {error.message}"))
        finally:
            set_up.cancel()
    raise ContextOverflow(f"Even with the history summarised, this does not fit the model's window. {overflow}")


async def _next_request(agent: Agent, overflow: ContextOverflow | None) -> Request:
    await agent.model.prepare()
    request = agent.request()
    if overflow or agent.context.tokens > agent.compaction_threshold:
        from vibe.core.compaction import make_room

        await make_room(agent, overflow)
        request = agent.request()
    return request
