"""`ask_user_question`: multiple-choice questions, offered only when a person is there to answer."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from vibe.core.tools.base import Invocation, Tool, ToolError, ToolResult
from vibe.protocol.callbacks import Answers, Questions

Ask = Callable[[Questions], Awaitable[Answers]]
SPELLINGS = {"multi_select": "multiSelect", "hide_other": "hideOther", "footer_note": "footerNote"}
MAX_QUESTIONS = 10
MAX_OPTIONS = 20


class AskUserQuestion(Tool[Questions]):
    name = "ask_user_question"
    description = "Ask the user to choose, when you cannot go on without their decision."
    arguments = Questions
    kind = "user_question"
    verbs = ("Asking", "Asked")

    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    def parse(self, given: dict[str, Any]) -> Questions:
        return super().parse(_respelled(given))

    def subject(self, arguments: Questions) -> str:
        return " ".join(each.question for each in arguments.questions)

    async def run(self, arguments: Questions, call: Invocation) -> ToolResult:
        questions = arguments.questions
        if not 1 <= len(questions) <= MAX_QUESTIONS or not all(2 <= len(it.options) <= MAX_OPTIONS for it in questions):
            raise ToolError(f"Ask 1 to {MAX_QUESTIONS} questions, each with 2 to {MAX_OPTIONS} options.")
        reply = await self._ask(arguments)
        text = "\n".join(f"{each.question}\nAnswer: {each.answer}" for each in reply.answers)
        return ToolResult("The user did not answer." if reply.cancelled else text, msgspec.to_builtins(reply))


def _respelled(value: Any) -> Any:
    if isinstance(value, dict):
        return {SPELLINGS.get(key, key): _respelled(item) for key, item in value.items() if item is not None}
    return [_respelled(item) for item in value] if isinstance(value, list) else value
