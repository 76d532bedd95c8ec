"""Recognises replies that look finished and are not."""

import re

from vibe.core.messages import Reply, Request
from vibe.core.models.history import is_object

EMPTY = "Your last reply had no answer and no tool call. Carry on: call a tool, or give your answer."
QUOTED = "Your last reply wrote a tool call as text, so nothing ran. Make a real tool call, or answer in words."
SMALLEST_WINDOW = 2048


def flaw_of(reply: Reply, request: Request) -> tuple[str, str] | None:
    """What to tell the user and what to tell the model, if the reply is neither an answer nor a call."""
    if reply.message.calls or reply.finish != "stop":
        return None
    text = reply.message.text.strip()
    if not text:
        return "The model gave no answer and called no tool.", EMPTY
    if request.tools and text.endswith(("}", "]", ">", "`", ")")) and _is_quoted_call(text, request):
        return f"The model wrote a tool call as text, which was not run: {text[:200]!r}.", QUOTED
    return None


def _is_quoted_call(text: str, request: Request) -> bool:
    """An answer may well show a call, in a code fence or among sentences. A failed call stands bare or in its tags."""
    names = "|".join(re.escape(tool.name) for tool in request.tools)
    tagged = rf'(?:^|\n)\s?(?:<tool_call>|\[TOOL_CALLS\]|<function=)[\s\[{{]*(?:<function=|"name": ?")?(?:{names})\b'
    if re.search(tagged, text) and not text.endswith("`"):
        return True
    text = re.sub(r"(?s)\A```\w*\s*(.*)```\Z", r"\1", text).strip()
    if re.match(rf'\[?{{\s*"name": ?"(?:{names})",\s*"(?:arguments|parameters)"', text):
        return is_object(text.removeprefix("[").removesuffix("]"))
    named = re.search(rf"(?m)^(?:{names})[^{{\n]{{0,20}}\n?(?={{)", text)
    return named is not None and is_object(text[named.end() :].removesuffix(")"))


def is_undercount(sent_bytes: int, counted_tokens: int) -> bool:
    """A token takes about four bytes. A count too small for any window is made up, not cut short."""
    return counted_tokens > SMALLEST_WINDOW * 0.75 and sent_bytes > 6 * counted_tokens


def round_window(counted_tokens: int) -> int | None:
    """A prompt that was cut to fit has a round length."""
    window = round(counted_tokens / 1024) * 1024
    return window if abs(counted_tokens - window) <= 8 else None
