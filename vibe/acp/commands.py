"""What a prompt sets off: the question of trust, then a slash command or a turn."""

from collections.abc import Awaitable, Callable
from functools import partial

from acp import schema
from msgspec.structs import asdict

from vibe.acp.calls import paragraph
from vibe.acp.chat import Chat
from vibe.acp.content import fenced, listed_command, literal
from vibe.acp.questions import Options, choose
from vibe.protocol.content import Block, Text, text_of
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import session, turn, undo, workspace
from vibe.protocol.methods.config import RELOAD_CONFIG

TRUST: Options = {
    "trust": ("Trust this folder", "allow_always"),
    "later": ("Work without these files for now", "reject_once"),
    "distrust": ("Never trust it", "reject_always"),
}


async def carry_out(chat: Chat, message: list[Block]) -> schema.StopReason:
    if not chat.trust_settled and not await _settle_trust(chat):
        return "cancelled"
    name, *rest = text_of(message).split(None, 1) or [""]
    if name == "/retry":
        await chat.call(turn.RETRY, [Text(text) for text in rest])
        return await chat.finish()
    if name not in _COMMANDS:
        return await chat.say(message)
    try:
        told = await _COMMANDS[name][0](chat, "".join(rest).strip())
    except VibeError as error:
        told = literal(error.message)
    if told:
        chat.updates.say(told)
    return "end_turn"


async def _settle_trust(chat: Chat) -> bool:
    """Asked with the first prompt, as an editor takes no question about a session that it has not been told of."""
    report = await chat.client.call(workspace.READ_TRUST, workspace.TrustParams(agent_config=chat.config))
    if report.should_ask:
        lead = "changed since you trusted them" if report.status == "changed" else "would steer the agent"
        content = [f"These files {lead}. Trust them only if you trust their authors."]
        content += [fenced("\n  ".join([file.path, *file.effects]) + f"\n{file.diff}") for file in report.files]
        chosen = await choose(chat.updates, TRUST, list(map(paragraph, content)), title=f"Trust {report.folder}?")
        if chosen is None:
            return False
        if chosen != "later":
            decision = workspace.DecideParams(chosen == "trust", report.digest, agent_config=chat.config)
            await chat.client.call(workspace.DECIDE_TRUST, decision)
            await chat.call(RELOAD_CONFIG)
    chat.trust_settled = True
    return True


async def _compact(chat: Chat, focus: str) -> None:
    await chat.call(session.COMPACT, focus or None)


async def _reverse(direction: undo.Direction, chat: Chat, rest: str) -> str:
    if await chat.running():
        raise VibeError("conflict", "A turn is running. Wait for it, or cancel it.")
    asked = undo.PreviewParams(agent_config=chat.config, direction=direction, background=rest == "--background")
    preview = await chat.client.call(undo.PREVIEW, asked)
    options: Options = {"yes": (direction.capitalize(), "allow_once"), "no": ("Leave the files", "reject_once")}
    title = f"{direction.capitalize()} these changes?"
    if await choose(chat.updates, options, [paragraph(_listed(preview))], title=title, kind="edit") != "yes":
        return "Nothing was changed."
    done = await chat.client.call(undo.APPLY, undo.ApplyParams(preview.id, **asdict(asked)))
    return literal("\n".join([*(f"{file.path}: {_fate(file) or 'restored'}" for file in done.files), *done.notes]))


async def _diff(chat: Chat, _: str) -> str:
    changes = await chat.call(undo.DIFF)
    return _listed(changes) if changes.files else "This conversation has changed no file."


async def _status(chat: Chat, _: str) -> str:
    info, report = (await chat.state()).session, await chat.call(session.CONTEXT)
    lines = [
        f"Conversation {info.id}",
        f"Model {info.model}, profile {info.agent}, sandbox {chat.updates.runtime.sandbox}",
        f"{info.steps} steps, {info.token_usage.total_tokens:,} tokens, ${info.cost:.2f}",
        f"The next request, of a window of {report.context_window:,} tokens:",
    ]
    return fenced("\n".join([*lines, *(f"{part.tokens:>10,}  {part.label}" for part in report.parts)]))


async def _rename(chat: Chat, title: str) -> str:
    return literal(f"The conversation is now called {(await chat.call(session.RENAME, title)).title}.")


async def _reload(chat: Chat, _: str) -> str:
    await chat.call(RELOAD_CONFIG)
    chat.trust_settled = False
    return "The configuration, hooks, skills and plugins were read again."


def _fate(file: undo.FileChange) -> str:
    return f"left as it is: {file.conflict}" if file.conflict else ""


def _listed(changes: undo.Changes) -> str:
    files = [fenced(f"{file.path}: {_fate(file) or file.action}\n{file.diff}", "diff") for file in changes.files]
    return "\n\n".join([*map(literal, changes.notes), *files])


# Each with what carries it out, its description, and a hint at what may follow it.
_COMMANDS: dict[str, tuple[Callable[[Chat, str], Awaitable[str | None]], str, str]] = {
    "/compact": (_compact, "Summarise the conversation to make room", "what to keep"),
    "/undo": (partial(_reverse, "undo"), "Take back what the last turn did to files", "--background"),
    "/redo": (partial(_reverse, "redo"), "Reverse the last undo", ""),
    "/diff": (_diff, "Show what this conversation has changed", ""),
    "/status": (_status, "Show the model, sandbox, cost and context", ""),
    "/rename": (_rename, "Set the conversation's title", "the title"),
    "/reload": (_reload, "Read the configuration, hooks, skills and plugins again", ""),
}
LISTED = [listed_command(name[1:], description, hint) for name, (_, description, hint) in _COMMANDS.items()]
LISTED.append(listed_command("retry", "Carry on after a failed or cancelled turn", "anything to add"))
