"""The tool that reaches what masking and summaries took out of the model's sight."""

from msgspec import Struct

from vibe.core.agent import Agent
from vibe.core.context import result_text
from vibe.core.tools.base import Invocation, Tool, ToolError, ToolResult
from vibe.protocol.content import text_of
from vibe.protocol.entries import Effect, Message

MATCHES = 8
AROUND = 200


class Search(Struct):
    text: str


class SearchHistory(Tool[Search]):
    name = "search_history"
    description = "Find exact text in this whole conversation, including what was removed to save room."
    arguments = Search
    verbs = ("Searching the history for", "Searched the history for")

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    @property
    def hidden(self) -> bool:  # type: ignore[override]
        """Listed from the first checkpoint on, when the provider's cache is lost anyway."""
        return not self._agent.context.shortened

    def subject(self, arguments: Search) -> str:
        return arguments.text

    async def run(self, arguments: Search, call: Invocation) -> ToolResult:
        if not (wanted := arguments.text.lower()):
            raise ToolError("Give some text to look for.")
        found = []
        label: str
        for entry in reversed(self._agent.conversation.history()):
            if isinstance(entry, Message):
                label, text = entry.role, text_of(entry.content)
            elif isinstance(entry, Effect) and not (entry.call and entry.call.name == self.name):
                label, text = entry.detail.display.summary[:100], f"{entry.detail.input}\n{result_text(entry)}"
            else:
                continue
            if (place := text.lower().find(wanted)) >= 0:
                found.append(f"[{label}]\n{text[max(place - AROUND, 0) : place + len(wanted) + 2 * AROUND]}")
        more = [f"{len(found) - MATCHES} older matches are left out; try longer text."] if len(found) > MATCHES else []
        return ToolResult("\n\n".join([*found[:MATCHES], *more]) or "Nothing found.")
