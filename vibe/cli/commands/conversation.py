"""Starting, finding, shortening and rewinding conversations."""

from msgspec.structs import replace

from vibe.cli.app import VibeApp
from vibe.cli.chat import SUMMARISING
from vibe.cli.commands.loops import end_loops
from vibe.cli.commands.table import run_line
from vibe.cli.screens.menu import Choice, Menu, confirm
from vibe.cli.screens.search import Search
from vibe.cli.text.figures import count, duration, shortened
from vibe.cli.text.lines import plain
from vibe.cli.text.options import WIDEST_LABEL, Option
from vibe.cli.transcript.items import is_typed, typed_text
from vibe.protocol.content import Text
from vibe.protocol.entries import Message
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import SessionParams, session
from vibe.protocol.methods.turn import RETRY, RetryParams
from vibe.protocol.objects import SessionInfo
from vibe.protocol.wire import now_ms

MOST_LISTED = 2000
REWINDS = (
    (Option("The conversation and the files"), True, True),
    (Option("The conversation only"), True, False),
    (Option("The files only"), False, True),
)


def _headline(text: str) -> str:
    return shortened(" ".join(text[:200].split()), WIDEST_LABEL)


def _ago(moment_ms: int) -> str:
    return f"{duration((now_ms() - moment_ms) / 1000).split()[0]} ago"


async def leave(app: VibeApp, _: str) -> None:
    app.exit()


async def clear(app: VibeApp, prompt: str) -> None:
    app.chat.require_idle()
    await app.chat.adopt(await app.chat.client.call(session.CLEAR, app.chat.params))
    end_loops(app)
    if prompt:
        await run_line(app, prompt)


async def resume(app: VibeApp, session_id: str) -> None:
    app.chat.require_idle()
    if (session_id := session_id or await _pick_saved(app)) and not app.chat.id.startswith(session_id):
        await app.chat.switch_to(session_id)
        end_loops(app)


async def _list_saved(app: VibeApp) -> list[SessionInfo]:
    params = session.ListParams(app.chat.info.cwd, limit=500)
    saved: list[SessionInfo] = []
    while len(saved) < MOST_LISTED:
        page = await app.chat.client.call(session.LIST, params)
        saved += (info for info in page.items if info.id != app.chat.id)
        if not page.next_cursor:
            break
        params = replace(params, cursor=page.next_cursor)
    return saved


def _saved_option(info: SessionInfo) -> Option:
    """The first prompt ends the detail, where a search finds it even if it is out of sight."""
    label = _headline(info.title or info.preview) or "Untitled"
    preview = "" if label == info.preview else f" · {info.preview}"
    return Option(label, f"{_ago(info.updated_at):>7} · {info.id[:8]}{preview}")


async def _pick_saved(app: VibeApp) -> str:
    saved = await _list_saved(app)
    while saved:
        options = [_saved_option(info) for info in saved]
        menu = Menu("Resume a conversation", options, removable=True)
        if (chosen := await app.ask(menu)) is None:
            return ""
        if not menu.remove_asked:
            return saved[chosen].id
        if await confirm(app, f"Delete “{options[chosen].label}”?", "Delete it for good"):
            await app.chat.client.call(session.DELETE, SessionParams(saved.pop(chosen).id))
    app.say("This folder has no other saved conversation.")
    return ""


async def compact(app: VibeApp, focus: str) -> None:
    app.chat.require_idle()
    with app.chat.waiting_for(SUMMARISING):
        await app.chat.client.call(session.COMPACT, session.CompactParams(app.chat.id, focus or None))
    await app.chat.read_runtime()


async def rewind(app: VibeApp, _: str) -> None:
    app.chat.require_idle()
    await app.transcript.load_older(everything=True)
    typed = [entry for entry in reversed(app.chat.history.values()) if isinstance(entry, Message) and is_typed(entry)]
    if not typed:
        raise VibeError("not_found", "There is no message to go back to.")
    options = [Option(_headline(typed_text(message)), _ago(message.created_at)) for message in typed]
    if (chosen := await app.ask(Menu("Go back to before", options))) is None:
        return
    message = typed[chosen]
    ways = [option for option, _, _ in REWINDS]
    how = await app.ask(Choice("What should go back?", ways, plain(options[chosen].label, "muted")))
    if how is None:
        return
    conversation, files = REWINDS[how[0]][1:]
    params = session.RewindParams(app.chat.id, message.id, files, conversation, inplace=True)
    rewound = await app.chat.client.call(session.REWIND, params)
    if conversation:
        await app.chat.adopt(rewound)
        app.composer.fill(app.composer.text or typed_text(message))
    if files:
        app.say(f"Restored {count(len(rewound.restored_paths), 'file')}")
    for error in rewound.restore_errors:
        app.say(error, "warning")


async def branch(app: VibeApp, _: str) -> None:
    forked = await app.chat.client.call(session.FORK, session.ForkParams(app.chat.id, attach=False))
    app.say(f"Saved a copy. Open it with /resume, or: vibe --resume {forked.state.session.id[:8]}")


async def rename(app: VibeApp, title: str) -> None:
    renamed = await app.chat.client.call(session.RENAME, session.RenameParams(app.chat.id, title))
    app.say(f"Renamed to “{renamed.title}”")


async def retry(app: VibeApp, text: str) -> None:
    await app.chat.client.call(RETRY, RetryParams(app.chat.id, [Text(text)] if text else []))


async def search(app: VibeApp, query: str) -> None:
    await app.ask(Search(app.transcript, query))
