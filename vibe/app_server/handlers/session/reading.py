"""Looking at conversations, open or saved."""

import os

from msgspec.structs import asdict

from vibe.app_server.handlers import handles
from vibe.app_server.handlers.session.opening import any_settings, find_conversation
from vibe.app_server.saved import saved_sessions
from vibe.app_server.server import Server
from vibe.app_server.views import page_of, view_of
from vibe.app_server.work import brief
from vibe.core.context import text_tokens, tokens_of
from vibe.core.messages import AssistantMessage, ToolMessage
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import SessionParams
from vibe.protocol.methods import session as api


@handles(api.READ)
async def read(server: Server, params: api.ReadParams) -> api.Reading:
    conversation = find_conversation(server, params.session_id)
    view = view_of(conversation, params.history or api.Page(), server.sessions.get(conversation.info.id))
    if params.turns:
        view.state.turns = page_of(list(conversation.turns.values()), params.turns)[0]
    return api.Reading(**asdict(view))


@handles(api.HISTORY)
async def history(server: Server, params: api.HistoryParams) -> api.HistoryPage:
    entries = find_conversation(server, params.session_id).history()
    chosen = [entry for entry in entries if params.turn_id in (None, entry.turn_id)]
    return api.HistoryPage(*page_of(chosen, params.page))


@handles(api.LIST)
async def list_sessions(server: Server, params: api.ListParams) -> api.SessionPage:
    found = saved_sessions(any_settings(server), params.cwd and os.path.realpath(params.cwd))
    if params.cursor is not None and not params.cursor.isdecimal():
        raise VibeError("stale_cursor", "That is no cursor of this list")
    start = int(params.cursor or 0)
    end = start + params.limit
    items = [
        server.sessions[one.id].conversation.info if one.id in server.sessions else one for one in found[start:end]
    ]
    return api.SessionPage(
        items,
        next_cursor=str(end) if end < len(found) else None,
        previous_cursor=str(max(start - params.limit, 0)) if start else None,
        continue_session_id=found[0].id if found else None,
    )


@handles(api.CONTEXT)
async def context(server: Server, params: SessionParams) -> api.ContextReport:
    session = server.session(params.session_id)
    agent = session.agent
    if not session.turns.active:
        agent.context.catch_up()
    agent.toolbox.specs()
    system = brief(agent)
    instructions = text_tokens(agent.briefing.get("AGENTS.md", ""))
    sizes = {"System prompt": max(text_tokens(system) - instructions, 0), "AGENTS.md": instructions}
    sizes["Tool definitions"] = agent.toolbox.tokens
    for message in agent.context.messages:
        label = "The model's messages and calls" if isinstance(message, AssistantMessage) else "Your messages"
        label = f"Results of {message.name}" if isinstance(message, ToolMessage) else label
        sizes[label] = sizes.get(label, 0) + tokens_of([message])
    return api.ContextReport([api.ContextPart(*part) for part in sizes.items() if part[1]], agent.window)
