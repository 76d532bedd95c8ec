"""Running a call that the gate has let through: live output, undo, and a result whatever happens."""

import contextlib
import time
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from vibe.core.agent import Agent, Halted
from vibe.core.approval import approve
from vibe.core.limits import LimitReached
from vibe.core.needs import Need, Writes
from vibe.core.policy.ruling import Ruling
from vibe.core.tools.base import Invocation, Tool, ToolError
from vibe.protocol.effects import EffectState, Failure
from vibe.protocol.entries import Effect
from vibe.protocol.errors import VibeError

LIVE_OUTPUT_CHARACTERS = 8000
UNTRUSTED = "untrusted_content"


async def execute(
    agent: Agent, effect: Effect, tool: Tool[Any], arguments: Any, needs: Sequence[Need], ruling: Ruling
) -> EffectState:
    live = agent.redactor.stream()

    def progress(chunk: str) -> None:
        if text := live.feed(chunk):
            agent.conversation.stream(effect.id, text, keep=LIVE_OUTPUT_CHARACTERS)

    async def require(need: Need) -> None:
        await approve(agent, tool.name, [need], effect=effect.detail, entry_id=effect.id)

    written = [need.path for need in needs if isinstance(need, Writes)]
    may_write = needs and not ruling.read_only and tool.kind not in ("subagent", "web_fetch", "web_search")
    may_write = may_write and not agent.settings.options.state_dir
    unsaved = await agent.host.unsaved(written)
    undoable = agent.undo.recording(agent.undo_turn(), written or None, unsaved) if may_write else None
    started = time.monotonic()
    try:
        async with undoable or contextlib.nullcontext():
            result = await tool.run(arguments, Invocation(effect.id, ruling.access, progress, require))
            if undoable and not written:
                agent.undo.follow(agent.undo_turn(), agent.builtins)
        if result.untrusted is not None and tool.kind != "subagent":
            note_untrusted(agent, result.untrusted)
        state = replace(effect.state, untrusted=result.untrusted)
        if result.failed:
            state = failed_with(state, ToolError(result.text))
        else:
            state = replace(
                state, status="completed", output=result.output, output_text=result.text, images=result.images
            )
    except (LimitReached, Halted):
        raise
    except Exception as error:  # Even a tool's own bug is only a result.
        state = failed_with(effect.state, error)
    await agent.learn_secrets()
    return replace(state, duration_ms=round((time.monotonic() - started) * 1000, 1))


def failed_with(state: EffectState, error: Exception) -> EffectState:
    message = str(error) if isinstance(error, ToolError) else VibeError.of(error).message
    return replace(state, status="failed", error=Failure(message, "tool_failed"), output_text=f"Error: {message}")


def note_untrusted(agent: Agent, source: str) -> None:
    """Journaled, so that it still counts after a resume."""
    agent.policy.saw_untrusted()
    if UNTRUSTED not in agent.conversation.audited:
        agent.conversation.audit(UNTRUSTED, source=source)
