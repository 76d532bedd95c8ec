"""A hook as it was declared, and what one run of it gave."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from vibe.core.config.schema import Grants
from vibe.core.hooks.events import Verdict

Seconds = Annotated[float, Meta(gt=0, le=86_400)]


class Origin(Struct, frozen=True):
    """Where a hook or a skill comes from, which decides what it may reach.

    `variables` are exported and stand for `${NAME}`; `options` stand for `${user_config.KEY}`.
    """

    from_user: bool = False
    plugin: str = ""
    variables: dict[str, str] = {}
    options: dict[str, str] = {}
    data: Path | None = None
    sandbox: bool | Grants = True

    @property
    def holder(self) -> str:
        """Who asks for a host, and under which name the answer is kept."""
        if self.plugin:
            return f"plugin:{self.plugin}" if self.from_user else f"project-plugin:{self.plugin}"
        return "hooks:user" if self.from_user else "hooks:project"

    @property
    def placeholders(self) -> dict[str, str]:
        options = {f"user_config.{key}": value for key, value in self.options.items()}
        return {f"${{{name}}}": value for name, value in (self.variables | options).items()}


class Handler(Struct, rename="camel", kw_only=True):
    """What to run. The keys are Claude Code's; an entry of hooks.toml is a command."""

    type: Literal["command", "http", "mcp_tool", "prompt", "agent"]
    timeout: Seconds | None = None
    on_failure: str = ""
    condition: str = field(default="", name="if")
    once: bool = False
    command: str = ""
    args: list[str] | None = None
    shell: Literal["sh", "bash"] = "sh"
    background: bool = field(default=False, name="async")
    async_rewake: bool = False
    url: str = ""
    headers: dict[str, str] = {}
    allowed_env_vars: list[str] = []
    server: str = ""
    tool: str = ""
    input: dict[str, Any] = {}
    prompt: str = ""

    @property
    def target(self) -> str:
        mcp_tool = f"{self.server} {self.tool}" if self.server and self.tool else ""
        command = " ".join([self.command, *(self.args or ())])
        return {"command": command, "http": self.url, "mcp_tool": mcp_tool}.get(self.type, self.prompt).strip()


class Hook(Struct, eq=False):
    """`event` is spelt in the hook's own dialect. `unavailable` says why it must not run, and a `once` is spent."""

    name: str
    dialect: Literal["vibe", "claude"]
    event: str
    matcher: str
    handler: Handler
    origin: Origin
    cwd: Path | None = None
    unavailable: str = ""
    is_spent: bool = False

    @property
    def strict(self) -> bool:
        return self.handler.on_failure == "block"


class Run(Struct):
    """`code` is None if the hook could not start or was stopped, and `stderr` then says which."""

    code: int | None
    stdout: str = ""
    stderr: str = ""
    # What the sandbox kept from a run that failed.
    denied: str = ""


class Answer(Struct):
    """One hook's part of an outcome. `message` is for the person."""

    verdict: Verdict | Literal["hold"] = "proceed"
    reason: str = ""
    arguments: dict[str, Any] | None = None
    context: str = ""
    output: str | None = None
    message: str = ""


class HookError(Exception):
    """A hook ran, but gave no usable answer."""
