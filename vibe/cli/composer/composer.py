"""The draft: its text, what is attached to it, and its keys."""

import os
import shlex
from contextlib import suppress

from textual import events

from vibe.cli.chat import Chat
from vibe.cli.composer.completion import Completer
from vibe.cli.composer.history import History
from vibe.cli.text.figures import count
from vibe.cli.widgets import Field, clean_paste
from vibe.protocol.content import Attachment, Block, Image, ImageSource, Text
from vibe.protocol.errors import VibeError

PLACEHOLDER = "Ask anything"
EDITABLE_LINES = 1000
EDITABLE_CHARACTERS = 50_000
LARGEST_PASTE = 4_000_000
IMAGE_TYPES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}


class Composer(Field):
    """An image or a huge paste stands in the text as a label, and is sent only if its label is still there."""

    DEFAULT_CLASSES = "empty"

    def __init__(self, chat: Chat) -> None:
        super().__init__(placeholder=PLACEHOLDER)
        self.completer = Completer(chat, self)
        self.prompts = History(chat)
        self._pastes: dict[str, str] = {}
        self._images: dict[str, Image] = {}

    def on_text_area_changed(self) -> None:
        self.set_class(self.document.get_line(0).startswith("!"), "shell")
        if self.has_class("empty") == bool(self.text):
            self.toggle_class("empty")
            self.focus()

    def fill(self, text: str) -> None:
        super().fill(self._labelled(clean_paste(text)))
        self.completer.follow()
        self.completer.dismiss()

    def paste(self, text: str) -> None:
        if len(text) > LARGEST_PASTE:
            raise VibeError("invalid_params", "That paste is over 4 million characters. Save it and name it with @.")
        if attachment := _dropped_image(text):
            self.attach(attachment)
        else:
            self.type(self._labelled(clean_paste(text)))
        self.completer.follow()

    def _labelled(self, text: str) -> str:
        lines = text.count("\n") + 1
        if lines <= EDITABLE_LINES and len(text) <= EDITABLE_CHARACTERS:
            return text
        label = f"[Paste {len(self._pastes) + 1}: {count(lines, 'line')}]"
        self._pastes[label] = text
        return label

    def attach(self, attachment: Attachment) -> None:
        label = clean_paste(f"[Image {len(self._images) + 1}: {attachment.alias}]")
        self._images[label] = Image(attachment)
        self.type(f"{label} ")

    @property
    def whole_text(self) -> str:
        text = self.text
        for label, pasted in self._pastes.items():
            text = text.replace(label, pasted)
        return text

    def content(self, text: str) -> list[Block]:
        return [Text(text), *(image for label, image in self._images.items() if label in text)]

    def complete(self, key: str) -> bool:
        """Whether the open list of completions used the key up."""
        if not self.completer.options:
            return False
        if key in ("up", "down"):
            self.completer.move(1 if key == "down" else -1)
        elif key == "escape":
            self.completer.dismiss()
        elif key not in ("tab", "enter") or self.completer.accept(entered=key == "enter"):
            return False
        self.completer.follow()
        return True

    async def press(self, key: events.Key) -> None:
        at_top = key.key == "up" and self.navigator.is_first_wrapped_line(self.cursor_location)
        at_bottom = key.key == "down" and self.navigator.is_last_wrapped_line(self.cursor_location)
        if (at_top or at_bottom) and (text := await self.prompts.step(1 if at_top else -1, self.text)) is not None:
            self.fill(text)
        else:
            await super().press(key)
        self.completer.follow()


def _dropped_image(text: str) -> Attachment | None:
    """A terminal pastes the path of a file that is dropped on it, quoted for a shell."""
    if len(text) > 4096:
        return None
    paths = [text.strip()]
    with suppress(ValueError):
        paths += words if len(words := shlex.split(text)) == 1 else []
    for path in map(os.path.expanduser, paths):
        kind = IMAGE_TYPES.get(os.path.splitext(path)[1].lower())
        if kind and os.path.isabs(path) and os.path.isfile(path):
            return Attachment(ImageSource("file", path), f"image/{kind}", os.path.basename(path))
    return None
