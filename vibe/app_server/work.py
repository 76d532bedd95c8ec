"""What a turn does around the loop: it briefs the model, and takes in the person's message."""

import asyncio
from typing import Literal

from msgspec.structs import replace

from vibe.app_server.outside import further_tools, offer_tools
from vibe.app_server.store import write_summary
from vibe.core.agent import Agent, Halted
from vibe.core.hooks.events import Prompt, SessionStart
from vibe.core.journal import Prefix
from vibe.core.loop import run_turn
from vibe.core.prompts.system import system_prompt
from vibe.protocol.content import Text, text_of
from vibe.protocol.entries import Message

JOB_GRACE_SECONDS = 3
JOBS_END = "Background jobs are still running, and will be stopped when you finish. Wait for any that matter."
MODES = {
    "plan": "Profile plan: read and research, but change nothing. End with a plan for the user to approve.",
    "ask": "Profile ask: the user is asked before each edit and command.",
}


async def answer(agent: Agent, message: Message | None) -> Literal["stop", "length", "refusal"]:
    await begin(agent, message)
    if message:
        agent.request()
        write_summary(agent.conversation)
    finish = await run_turn(agent)
    if finish == "stop" and agent.builtins.busy and agent.settings.options.headless:
        # No later turn could hear of these jobs, yet a dev server must not keep the run alive.
        for _ in range(JOB_GRACE_SECONDS * 20):
            await asyncio.sleep(0.05 * agent.builtins.busy)
        agent.tell(*[JOBS_END] * agent.builtins.busy)
        finish = await run_turn(agent) if agent.inbox else finish
    return finish


async def begin(agent: Agent, message: Message | None = None) -> None:
    """The message is taken in before any server is waited for, so that an interrupt of that wait keeps it."""
    if agent.source:
        outcome = await agent.extensions.hooks.fire(SessionStart(agent.source))
        agent.source = None
        agent.tell(*outcome.context)
    if message:
        await take_in(agent, message)
    if not agent.has_awaited_tools:
        agent.has_awaited_tools = True
        for source in agent.toolbox.outside:
            await source.ready()
    tools, system = offer_tools(agent), brief(agent)
    if (system, tools) != (agent.conversation.system, agent.conversation.tools):
        agent.conversation.record(Prefix(system, tools))


def brief(agent: Agent) -> str:
    """The system prompt, which is written once. Its parts that can change are worked out again for each turn."""
    settings = agent.settings
    mode = "auto-approve" if settings.auto_approve else settings.profile.mode
    profile = MODES.get(mode, f"Profile {mode}: you may edit files and run commands.")
    if settings.profile.agent_type == "subagent":
        profile = "You are a subagent. Your last message is all that the main agent reads."
    sections = {
        "your permissions": profile,
        "skills": agent.extensions.prompt_section(),
        "further tools": further_tools(agent.toolbox),
        "AGENTS.md": agent.instructions.text(),
    }
    system = agent.conversation.system or agent.redactor.text(system_prompt(settings, list(sections.values())))
    sections["your role"] = "\n\n".join(filter(None, (settings.profile.instructions, settings.options.instructions)))
    if settings.config.include_project_context:
        sections["the working folder"] = f"Working folder: {settings.cwd}"
    agent.briefing = {topic: agent.redactor.text(text).strip() for topic, text in sections.items()}
    return system


async def take_in(agent: Agent, message: Message) -> None:
    """Put what a person typed into the inbox, past the hooks and with its skill and mentions expanded."""
    typed = text_of(message.content)
    outcome = await agent.extensions.hooks.fire(Prompt(typed))
    if outcome.verdict in ("deny", "halt"):
        raise Halted(outcome.reason)
    if (expanded := await agent.extensions.expand(typed)) is not None:
        others = [block for block in message.content if not isinstance(block, Text)]
        message = replace(message, content=[Text(expanded), *others], user_display_content=typed)
    if "@" in typed:
        from vibe.app_server.attachments import mentioned

        message = replace(message, content=[*message.content, *await mentioned(agent, typed)])
    if not agent.conversation.info.spawn_entry_id:
        agent.policy.user_wrote(typed)
    agent.inbox.append(message)
    agent.tell(*outcome.context)
