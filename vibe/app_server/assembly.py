"""Putting an agent together, for a session or one of its subagents."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from vibe.app_server.outside import call_for_hook
from vibe.core.agent import Agent
from vibe.core.approval import is_approved
from vibe.core.config.settings import Settings
from vibe.core.context import Context, as_data
from vibe.core.conversation import Conversation
from vibe.core.draft import Silent
from vibe.core.execution import UNTRUSTED
from vibe.core.gate import run_calls
from vibe.core.history_search import SearchHistory
from vibe.core.hooks.events import Notification
from vibe.core.hooks.services import Services
from vibe.core.host import Host
from vibe.core.messages import Request, UserMessage
from vibe.core.models.model import Model
from vibe.core.plugins.extensions import Extensions
from vibe.core.policy.policy import Policy
from vibe.core.prompts.instructions import Instructions
from vibe.core.toolbox import Toolbox
from vibe.core.tools.base import Tool, ToolError
from vibe.core.tools.builtin import Builtins
from vibe.protocol.callbacks import Answers, CallbackDetail, CallbackOutput, InputRequest, Questions, UserInput
from vibe.protocol.content import Text, text_of
from vibe.protocol.effects import Todo, ToolCall
from vibe.protocol.entries import Effect, Message
from vibe.protocol.wire import new_id

if TYPE_CHECKING:
    from vibe.app_server.session import Session


def assemble(
    session: Session, settings: Settings, conversation: Conversation, host: Host, policy: Policy, own: list[Tool[Any]]
) -> Agent:
    """`own` holds the tools that only the session's main agent has."""
    spawned_by = conversation.info.spawn_entry_id

    async def ask(detail: CallbackDetail, entry_id: str | None) -> CallbackOutput | None:
        return await session.questions.ask(detail, spawned_by or entry_id)

    async def ask_questions(questions: Questions) -> Answers:
        await extensions.hooks.fire(Notification("elicitation_dialog", "The agent has a question for you."))
        async with session.asking:
            output = await ask(InputRequest(questions), None)
        return output.result if isinstance(output, UserInput) else Answers(cancelled=True)

    def wake(news: str) -> None:
        (agent.tell if spawned_by else session.turns.wake)(news)

    todos: list[Todo] = []
    may_ask = session.questions.can_ask("user_input") and not spawned_by
    builtins = Builtins(
        settings,
        host,
        ask=ask_questions if may_ask else None,
        wake=lambda text: wake(as_data(text, "job")),
        todos=todos,
    )
    extensions = Extensions(_services(session, settings, conversation, lambda: agent, wake))
    agent = Agent(
        settings=settings,
        conversation=conversation,
        context=Context(conversation),
        model=Model(settings, conversation.info.id),
        toolbox=Toolbox(
            lambda: [*builtins.tools, *own, *extensions.tools, history],
            session.outside,
            lambda name: agent.settings.offers(name) and session.settings.offers(name),
        ),
        policy=policy,
        extensions=extensions,
        instructions=Instructions(settings),
        redactor=session.redactor,
        undo=session.undo,
        workspace=session.workspace,
        host=host,
        builtins=builtins,
        budget=session.budget,
        ask=ask,
        asking=session.asking,
        while_thinking=session.prepare,
        undo_turn=lambda: turn.id if (turn := session.turns.active) else "",
        todos=todos,
        reply=Model.reply,
    )
    history = SearchHistory(agent)
    conversation.redact = session.redactor.text
    recall(agent)
    return agent


def recall(agent: Agent) -> None:
    """Bring all that an agent derives from its history in line with it, after a resume or a rewind."""
    agent.context = Context(agent.conversation)
    agent.instructions.forget_nested()
    todos: object = []
    for entry in agent.conversation.entries:
        if isinstance(entry, Message) and entry.source != "harness":
            agent.policy.user_wrote(entry.user_display_content or text_of(entry.content))
        if isinstance(entry, Effect) and entry.state.status == "completed":
            agent.builtins.recall(entry.state.output)
            todos = entry.state.output["todos"] if entry.detail.kind == "todo" else todos
    agent.todos[:] = msgspec.convert(todos, list[Todo], from_attributes=True)
    if UNTRUSTED in agent.conversation.audited:
        agent.policy.saw_untrusted()


async def dismantle(agent: Agent) -> None:
    await asyncio.gather(agent.extensions.close(), agent.builtins.close())
    agent.model.close()
    agent.conversation.journal.close()


def _services(
    session: Session,
    settings: Settings,
    conversation: Conversation,
    get: Callable[[], Agent],
    wake: Callable[[str], None],
) -> Services:
    async def ask_model(prompt: str) -> str:
        agent = get()
        message = UserMessage((Text(agent.redactor.text(prompt)),))
        reply = await agent.reply(agent.model, Request("Answer as you are asked.", [message]), Silent(agent))
        agent.count(agent.model, reply)
        return reply.message.text

    async def run_agent(prompt: str) -> str:
        from vibe.app_server.subagents import delegate

        return (await delegate(session, "explore", prompt, new_id("hook"), hooks=False)).text

    async def run_command(command: str) -> str:
        call = ToolCall(new_id("call"), "bash", msgspec.json.encode({"command": command}).decode())
        (effect,) = await run_calls(get(), [call], None)
        if effect.state.status != "completed":
            raise ToolError(effect.state.output_text)
        return effect.state.output_text

    return Services(
        settings=settings,
        workspace=session.workspace,
        sandbox=session.sandbox,
        redactor=session.redactor,
        conversation=conversation,
        parent=session.extensions.services if conversation.info.spawn_entry_id else None,
        wake=wake,
        ask_model=ask_model,
        run_agent=run_agent,
        run_command=run_command,
        call_mcp_tool=partial(call_for_hook, session),
        may_connect=lambda need, holder: is_approved(get(), "hook", need, holder),
    )
