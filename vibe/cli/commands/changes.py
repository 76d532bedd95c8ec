"""What the agent did to files: seeing it, and taking it back."""

from msgspec.structs import asdict, replace

from vibe.cli.app import VibeApp
from vibe.cli.screens.dialog import Pager
from vibe.cli.screens.menu import Choice
from vibe.cli.text.code import diff_lines
from vibe.cli.text.figures import count
from vibe.cli.text.lines import Line, Span, plain
from vibe.cli.text.options import Option
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.undo import APPLY, DIFF, PREVIEW, ApplyParams, Changes, Direction, PreviewParams


def _change_lines(changes: Changes) -> list[Line]:
    lines = [line for note in changes.notes for line in plain(note, "warn")]
    for file in changes.files:
        lines += [Line(), Line(Span(file.path, "code"), Span(f"  {file.action}", "muted"))]
        lines += plain(f"Left as it is: {file.conflict}", "warn") if file.conflict else []
        lines += diff_lines(file.diff)
    return lines if changes.notes else lines[1:]


async def show_diff(app: VibeApp, _: str) -> None:
    changes = await app.chat.client.call(DIFF, app.chat.params)
    if changes.files:
        await app.ask(Pager(f"{count(len(changes.files), 'file')} changed", _change_lines(changes)))
    else:
        app.say("\n".join(["This conversation has changed no file.", *changes.notes]))


async def undo(app: VibeApp, flag: str) -> None:
    if flag not in ("", "--background"):
        raise VibeError("invalid_params", "Usage: /undo [--background]")
    await _reverse(app, "undo", background=bool(flag))


async def redo(app: VibeApp, _: str) -> None:
    await _reverse(app, "redo")


async def _reverse(app: VibeApp, direction: Direction, *, background: bool = False) -> None:
    chat = app.chat
    chat.require_idle()
    config = replace(chat.config, cwd=chat.info.cwd)
    asked = PreviewParams(agent_config=config, direction=direction, background=background)
    preview = await chat.client.call(PREVIEW, asked)
    options = [Option(f"Yes, {direction}"), Option("No")]
    if direction == "undo" and not background:
        wider = await chat.client.call(PREVIEW, replace(asked, background=True))
        options += [Option("Also show what changed while its jobs ran")] if wider.files != preview.files else []
    title = f"{direction.capitalize()} the changes to {count(len(preview.files), 'file')}?"
    chosen = await app.ask(Choice(title, options, _change_lines(preview)))
    if chosen == [2]:
        await _reverse(app, direction, background=True)
    elif chosen == [0]:
        done = await chat.client.call(APPLY, ApplyParams(id=preview.id, **asdict(asked)))
        restored = [file.path for file in done.files if not file.conflict]
        app.say(f"{direction.capitalize()}: restored {count(len(restored), 'file')}. {', '.join(restored[:10])}")
        for file in done.files:
            if file.conflict:
                app.say(f"{file.path} was left as it is: {file.conflict}", "warning")
