"""Entries and diffs as HTML. All text from outside goes through `element`, or through Markdown without HTML."""

import re
from collections.abc import Iterable, Iterator
from html import escape

from markdown_it import MarkdownIt

from vibe.protocol.content import Block, Image, Resource, text_of
from vibe.protocol.entries import Checkpoint, Effect, Entry, Message, Notice, Reasoning
from vibe.protocol.terminal import inert, visible

_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_DIFF_ROLES = {"+": "added", "-": "removed", "@": "hunk"}
_OUTCOMES = {"failed": "failed", "cancelled": "stopped", "skipped": "not run"}


def element(tag: str, text: str, role: str = "") -> str:
    attribute = f' class="{role}"' if role else ""
    return f"<{tag}{attribute}>{escape(visible(text))}</{tag}>"


class Blocks:
    """No block shows more than `limit` characters."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        # A link or an image would let a model's text reach another site.
        self._markdown = MarkdownIt("js-default").disable(["link", "image", "autolink", "reference"])

    def text(self, tag: str, text: str, role: str = "") -> str:
        return element(tag, inert(self._cut(text)), role)

    def entry(self, entry: Entry) -> str:
        match entry:
            case Message(role="user", source="harness"):
                return _folded("Note to the model", self.text("pre", text_of(entry.content), "output"))
            case Message(role="user"):
                typed = self.text("p", entry.user_display_content or text_of(entry.content))
                return f'<div class="user">{typed}{"".join(map(_attachment, entry.content))}</div>'
            case Message() | Reasoning() if entry.outcome and entry.outcome.type == "discarded":
                return ""
            case Message():
                return f'<div class="assistant">{self._markdown.render(inert(self._cut(text_of(entry.content))))}</div>'
            case Reasoning():
                return _folded("Reasoning", self.text("pre", entry.text, "output"))
            case Effect():
                return self._effect(entry)
            case Notice():
                return self.text("p", entry.message, f"notice {entry.level}")
            case Checkpoint():
                return self.text("p", entry.message, "notice")
        return ""

    def patch(self, lines: Iterable[str]) -> str:
        """Reads no further than it shows."""
        rows, room = [], self._limit
        for role, line in _diff_rows(lines):
            rows.append(element("span", line[:room].rstrip("\r\n"), role))
            if (room := room - len(line)) < 0:
                rows.append(element("span", "[The rest is left out.]", "hunk"))
                break
        return f'<pre class="diff">{"".join(rows)}</pre>' if rows else ""

    def _effect(self, effect: Effect) -> str:
        state, detail = effect.state, effect.detail
        output = state.output if isinstance(state.output, dict) else {}
        command = detail.input.get("command") if detail.kind == "shell" and isinstance(detail.input, dict) else None
        verb = effect.call.name if effect.call and state.status != "completed" else detail.display.settled_verb
        # Folded, a command takes one line.
        subject = element("code", self._cut(str(command or detail.display.message)).strip().replace("\n", " ↵\n"))
        remark = f"exit {output['exitCode']}" if output.get("exitCode") else _OUTCOMES.get(state.status, "")
        heading = f"{element('b', verb)} {subject} {element('i', remark)}"
        if diff := detail.kind in ("file_edit", "file_write") and output.get("diff"):
            body = self.patch(str(diff).split("\n")[2:-1])
        else:
            body = self.text("pre", state.output_text.strip("\n") or state.reason or "", "output")
        return f'<details class="call"><summary>{heading}</summary>{body}</details>'

    def _cut(self, text: str) -> str:
        half, over = self._limit // 2, len(text) - self._limit
        return f"{text[:half]}\n[{over:,} characters left out]\n{text[-half:]}" if over > 0 else text


def _diff_rows(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each line worth showing, with its role. A file's header shrinks to its name and what happened to it."""
    in_hunks = True
    for line in lines:
        if line.startswith("diff --git "):
            in_hunks = False
            yield "file", re.sub(r'^diff --git .*? "?b/(.*?)"?$', r"\1", line)
        elif in_hunks := in_hunks or line.startswith("@@"):
            yield _DIFF_ROLES.get(line[:1], ""), line
        elif line.startswith(("new ", "deleted ", "rename from ", "GIT binary ")):
            yield "hunk", line.replace("GIT binary patch", "binary content")


def _folded(heading: str, body: str) -> str:
    return f'<details class="call">{element("summary", heading)}{body}</details>'


def _attachment(block: Block) -> str:
    if isinstance(block, Image) and (picture := block.attachment).mime_type in _PICTURES:
        return (
            f'<img alt="{escape(picture.alias)}" src="data:{picture.mime_type};base64,{escape(picture.source.data)}">'
        )
    return element("p", f"Attached: {block.resource.uri}", "notice") if isinstance(block, Resource) else ""
