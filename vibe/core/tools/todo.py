"""`todo`: the model's plan, as a list that clients show."""

from typing import Any, Literal

import msgspec

from vibe.core.host import Host
from vibe.core.tools.base import Invocation, ToolError, ToolResult
from vibe.core.tools.hosted import HostedTool
from vibe.protocol.effects import Todo


class TodoArguments(msgspec.Struct):
    action: Literal["read", "write"]
    todos: list[Todo] | None = None


class TodoTool(HostedTool[TodoArguments]):
    name = "todo"
    qualified_name = "vibe.todo"
    description = "Track the steps of a long task. write replaces the whole list."
    arguments = TodoArguments
    kind = "todo"
    verbs = ("Checking", "Checked")

    def __init__(self, host: Host, todos: list[Todo]) -> None:
        super().__init__(host)
        self._todos = todos

    def parse(self, given: dict[str, Any]) -> TodoArguments:
        if isinstance(items := given.get("todos"), list):
            numbered = [
                item | {"id": str(item.get("id", number))} if isinstance(item, dict) else item
                for number, item in enumerate(items, 1)
            ]
            given = {"action": "write"} | given | {"todos": numbered}
        return super().parse(given)

    def subject(self, arguments: TodoArguments) -> str:
        return "the todo list"

    async def run(self, arguments: TodoArguments, call: Invocation) -> ToolResult:
        if arguments.action == "write":
            self._todos[:] = self._checked(arguments.todos)
        left = sum(todo.status in ("pending", "in_progress") for todo in self._todos)
        rows = [f"{todo.id}. [{todo.status}] {todo.content}" for todo in self._todos if arguments.action == "read"]
        text = "\n".join([*rows, f"{left} of {len(self._todos)} left to do."])
        return ToolResult(text, {"todos": msgspec.to_builtins(self._todos)})

    def _checked(self, todos: list[Todo] | None) -> list[Todo]:
        if todos is None:
            raise ToolError("write needs todos: the whole list.")
        if len(todos) > (limit := self.config.max_todos or 100):
            raise ToolError(f"The list can hold at most {limit} items.")
        if len({todo.id for todo in todos}) < len(todos):
            raise ToolError("Each item needs an id of its own.")
        return todos
