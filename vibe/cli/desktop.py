"""The world around the app: the clipboard, the browser, the user's editor and the terminal's own scrollback."""

import asyncio
import base64
import contextlib
import os
import shlex
import sys
import tempfile
import webbrowser
from asyncio.subprocess import DEVNULL, PIPE
from pathlib import Path
from typing import TYPE_CHECKING

from vibe.cli.palette import palette
from vibe.cli.text.figures import count
from vibe.protocol.content import Attachment, ImageSource, text_of
from vibe.protocol.entries import Message
from vibe.protocol.errors import VibeError

if TYPE_CHECKING:
    from vibe.cli.app import VibeApp

COPIERS = ("pbcopy", "wl-copy", "xclip -selection clipboard", "xsel --clipboard --input")
IMAGE_READERS = ("wl-paste --type image/png", "xclip -selection clipboard -target image/png -out", "pngpaste -")
PATIENCE = 3


async def _run(command: str, data: bytes | None = None) -> bytes | None:
    """Feeds `data` to a program or, without any, reads it. None if it is missing, slow or fails."""
    # A copier stays behind to serve the clipboard, and would hold a pipe open.
    stdin, stdout = (DEVNULL, PIPE) if data is None else (PIPE, DEVNULL)
    try:
        process = await asyncio.create_subprocess_exec(*command.split(), stdin=stdin, stdout=stdout, stderr=DEVNULL)
    except OSError:
        return None
    try:
        output, _ = await asyncio.wait_for(process.communicate(data), PATIENCE)
    except TimeoutError:
        process.kill()
        return None
    return None if process.returncode else output or b""


async def copy(app: "VibeApp", text: str) -> None:
    """Says "Copied" only when a program confirms it. A terminal never says whether it took the text."""
    app.copy_to_clipboard(text)
    size = count(len(text), "character")
    for copier in () if "SSH_CONNECTION" in os.environ else COPIERS:
        if await _run(copier, text.encode()) is not None:
            app.status.flash(f"Copied {size}", "good")
            return
    if "TMUX" in os.environ:
        await _run("tmux load-buffer -w -", text.encode())
    app.status.flash(f"Sent {size} to the terminal. If pasting fails, try ctrl+s")


async def copy_answer(app: "VibeApp", _: str) -> None:
    for entry in reversed(app.chat.history.values()):
        if isinstance(entry, Message) and entry.role == "assistant" and (text := text_of(entry.content).strip()):
            await copy(app, text)
            return
    app.status.flash("There is no answer to copy yet")


async def paste_image(app: "VibeApp", _: str) -> None:
    for reader in IMAGE_READERS:
        if (image := await _run(reader)) and image.startswith(b"\x89PNG"):
            source = ImageSource("inline", data=base64.b64encode(image).decode())
            app.composer.attach(Attachment(source, "image/png", "clipboard.png"))
            return
    app.status.flash("No image found. Reading one takes wl-paste, xclip or pngpaste; or use @path", "warn")


async def open_link(url: str) -> None:
    """Only on a desktop: elsewhere a text browser would take over the terminal."""
    on_desktop = sys.platform == "darwin" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    if on_desktop and "SSH_CONNECTION" not in os.environ and url.startswith(("https://", "http://")):
        await asyncio.to_thread(webbrowser.open, url)


async def edit_draft(app: "VibeApp", _: str) -> None:
    editor = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "prompt.md")
        path.write_text(app.composer.whole_text, encoding="utf-8")
        status = None
        with app.suspend(), contextlib.suppress(OSError):
            status = await (await asyncio.create_subprocess_exec(*editor, path)).wait()
        if status is None:
            raise VibeError("not_found", f"The editor {editor[0]!r} could not be started. Set $VISUAL or $EDITOR.")
        if status == 0:
            app.composer.fill(path.read_text(encoding="utf-8-sig", errors="replace").rstrip())


async def print_scrollback(app: "VibeApp", _: str) -> None:
    await app.transcript.load_older(everything=True)
    text = "".join(f"{palette('auto').printable(line)}\n" for line in app.transcript.unprinted())
    loop, entered = asyncio.get_running_loop(), asyncio.Event()
    with app.suspend():
        print(f"{text}\nScroll and copy as usual. Press Enter to go back.", end="", flush=True)
        loop.add_reader(sys.stdin, entered.set)
        await entered.wait()
        loop.remove_reader(sys.stdin)
        os.read(sys.stdin.fileno(), 4096)
        print("\x1b[A\x1b[2K", end="", flush=True)
