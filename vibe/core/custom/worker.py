"""Runs in the sandbox: loads the tool files that it is given, and serves them over stdio, one call at a time.

It stands in for the modules of Mistral Vibe 2 that such files import, so it imports nothing of this package.
"""

import asyncio
import enum
import importlib.util
import inspect
import json
import os
import re
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, Generic, TypeVar, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict

A = TypeVar("A")
R = TypeVar("R")
C = TypeVar("C")
S = TypeVar("S")
SUPPLIED = ("vibe.core.types", "vibe.core.tools.base", "vibe.core.tools.ui", "vibe.core.tools.permissions")


class ToolError(Exception):
    pass


class ToolPermission(enum.StrEnum):
    ALWAYS = "always"
    NEVER = "never"
    ASK = "ask"


class PermissionScope(enum.StrEnum):
    COMMAND_PATTERN = "command_pattern"
    OUTSIDE_DIRECTORY = "outside_directory"
    FILE_PATTERN = "file_pattern"
    URL_PATTERN = "url_pattern"


class Record(BaseModel):
    """Holds whatever it is given."""

    model_config = ConfigDict(extra="allow", arbitrary_types_allowed=True)


class BaseToolConfig(Record):
    permission: ToolPermission = ToolPermission.ASK
    allowlist: list[str] = []
    denylist: list[str] = []
    sensitive_patterns: list[str] = []


class ToolStreamEvent(Record):
    message: str


class InvokeContext(SimpleNamespace):
    def __getattr__(self, name: str) -> None:
        """The agent's own objects and callbacks are out of reach."""


class ToolUIData(Generic[A, R]):
    pass


class BaseTool(Generic[A, R, C, S]):
    description = ""
    prompt_path: Path | None = None
    run: Callable[..., AsyncIterator[Any]]

    def __init__(self, config_getter: Callable[[], C], state: S) -> None:
        self._config_getter, self.state = config_getter, state

    @property
    def config(self) -> C:
        return self._config_getter()

    @classmethod
    def get_name(cls) -> str:
        return re.sub(r"(?<=.)([A-Z])", r"_\1", cls.__name__).lower()

    @classmethod
    def get_parameters(cls) -> dict[str, Any]:
        schema: dict[str, Any] = _models(cls)[0].model_json_schema()
        return schema

    @classmethod
    def get_tool_prompt(cls) -> str | None:
        file = Path(inspect.getfile(cls))
        with suppress(OSError):
            return Path(cls.prompt_path or file.parent / "prompts" / f"{file.stem}.md").read_text("utf-8-sig")
        return None

    @classmethod
    def is_available(cls, config: Any = None) -> bool:
        return True

    def resolve_permission(self, args: A) -> Any:
        return None

    def get_result_extra(self, result: R) -> str | None:
        return None


BaseToolState = CancellableToolResult = PermissionContext = RequiredPermission = Record
ToolCallEvent = ToolResultEvent = ToolCallDisplay = ToolResultDisplay = Record
ToolPermissionError = ToolError


def _models(kind: type[BaseTool[Any, Any, Any, Any]]) -> tuple[Any, Any, Any]:
    """A tool's classes for its arguments, configuration and state."""
    bases = (get_args(base) for parent in kind.__mro__ for base in vars(parent).get("__orig_bases__", ()))
    named = next((given for given in bases if len(given) == 4 and isinstance(given[2], type)), None)
    arguments, _, config, state = named or (None, None, BaseToolConfig, Record)
    with suppress(NameError):
        arguments = get_type_hints(kind.run).get("args", arguments)
    return arguments, config, state


class Worker:
    def __init__(self, send: Callable[[dict[str, Any]], None]) -> None:
        self._send = send
        self._kinds: dict[str, type[BaseTool[Any, Any, Any, Any]]] = {}
        self._tools: dict[str, BaseTool[Any, Any, Any, Any]] = {}
        self._configs: dict[str, Any] = {}
        self._definitions: list[dict[str, Any]] = []
        self._problems: list[str] = []

    def load(self, file: Path) -> None:
        try:
            sys.path.append(str(file.parent))
            if b"httpx" in file.read_bytes() and not importlib.util.find_spec("httpx"):
                importlib.import_module("httpx2").alias_httpx()  # Mistral Vibe brings it along.
            spec = importlib.util.spec_from_file_location(f"custom_tool_{len(sys.path)}", file)
            assert spec and spec.loader
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            for kind in list(vars(module).values()):
                if inspect.isclass(kind) and issubclass(kind, BaseTool) and hasattr(kind, "run"):
                    self._add(kind)
        except (Exception, SystemExit) as error:
            self._problems.append(f"The custom tool {file} did not load: {error!r}")

    async def answer(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if method == "initialize":
            about = {"serverInfo": {"name": "tools", "version": "1"}, "instructions": "\n".join(self._problems)}
            return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, **about}
        if method == "tools/list":
            return {"tools": self._definitions}
        try:
            return await self._call(params["name"], params.get("arguments") or {}, params["_meta"])
        except Exception as error:
            text = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
            return {"content": [{"type": "text", "text": text}], "isError": True}

    def _add(self, kind: type[BaseTool[Any, Any, Any, Any]]) -> None:
        is_available = kind.is_available(*[None][: len(inspect.signature(kind.is_available).parameters)])
        if is_available and not getattr(kind.run, "__isabstractmethod__", False) and kind.get_name() not in self._kinds:
            name, description = kind.get_name(), f"{kind.description}\n\n{kind.get_tool_prompt() or ''}".strip()
            self._definitions.append({"name": name, "description": description, "inputSchema": kind.get_parameters()})
            self._kinds[name] = kind

    async def _call(self, name: str, given: dict[str, Any], meta: dict[str, Any]) -> dict[str, Any]:
        arguments_class, config_class, state_class = _models(self._kinds[name])
        self._configs[name] = config_class(**meta["config"])
        if name not in self._tools:
            self._tools[name] = self._kinds[name](config_getter=lambda: self._configs[name], state=state_class())
        tool, arguments = self._tools[name], arguments_class.model_validate(given)
        ruling = tool.resolve_permission(arguments) or tool.config
        if getattr(ruling, "permission", ruling) == ToolPermission.NEVER:
            raise ToolError(getattr(ruling, "reason", None) or f"{name} does not permit this call.")
        context = InvokeContext(
            tool_call_id=meta["call"], session_id=meta["session"], scratchpad_dir=Path(meta["scratchpad"])
        )
        result = None
        async for item in tool.run(arguments, context):
            if isinstance(item, ToolStreamEvent):
                progress = {"progressToken": meta["progressToken"], "progress": 0, "message": item.message}
                self._send({"method": "notifications/progress", "params": progress})
            else:
                result = item
        if result is None:
            raise ToolError(f"{name} gave no result.")
        fields = result.model_dump(mode="json")
        lines = [*(f"{key}: {value}" for key, value in fields.items()), *filter(None, [tool.get_result_extra(result)])]
        return {"content": [{"type": "text", "text": "\n".join(lines)}], "structuredContent": fields}


def main() -> None:
    # What a tool prints or reads must not mix with the messages.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for name in ("vibe", "vibe.core", "vibe.core.tools", *SUPPLIED):
        module = sys.modules[name] = ModuleType(name)
        vars(module).update({key: value for key, value in globals().items() if key[0].isupper()}, __path__=[])
        if "." in name:
            setattr(sys.modules[name.rpartition(".")[0]], name.rpartition(".")[2], module)

    def send(message: dict[str, Any]) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=replies, flush=True)

    worker = Worker(send)
    for file in sys.argv[1:]:
        worker.load(Path(file))
    with asyncio.Runner() as runner:
        for request in map(json.loads, requests):
            if "id" in request:
                result = runner.run(worker.answer(request["method"], request.get("params") or {}))
                send({"id": request["id"], "result": result})


if __name__ == "__main__":
    main()
