"""Python tools written for Mistral Vibe 2 run unchanged, inside the sandbox."""

from tests.support.model import call

TOOL = """
from __future__ import annotations

import subprocess
from collections.abc import AsyncGenerator
from typing import ClassVar

from pydantic import BaseModel, Field

from vibe.core.tools.base import BaseTool, BaseToolConfig, BaseToolState, InvokeContext, ToolError, ToolPermission
from vibe.core.tools.permissions import PermissionContext
from vibe.core.tools.ui import ToolCallDisplay, ToolUIData
from vibe.core.types import ToolStreamEvent


class Args(BaseModel):
    command: str = Field(description="What to run")


class Result(BaseModel):
    output: str
    calls: int


class Config(BaseToolConfig):
    permission: ToolPermission = ToolPermission.ALWAYS
    mark: str = ""


class State(BaseToolState):
    calls: int = 0


class RunIt(BaseTool[Args, Result, Config, State], ToolUIData[Args, Result]):
    description: ClassVar[str] = "Runs it."

    @classmethod
    def format_call_display(cls, args: Args) -> ToolCallDisplay:
        return ToolCallDisplay(summary=args.command)

    def resolve_permission(self, args: Args) -> PermissionContext | None:
        if args.command == "forbidden":
            return PermissionContext(permission=ToolPermission.NEVER, reason="Not that.")

    async def run(self, args: Args, ctx: InvokeContext | None = None) -> AsyncGenerator[ToolStreamEvent | Result, None]:
        print("Noise on stdout")
        if not args.command:
            raise ToolError("Nothing to run.")
        self.state.calls += 1
        yield ToolStreamEvent(tool_name=self.get_name(), message="working", tool_call_id=ctx.tool_call_id)
        yield Result(output=self.config.mark + subprocess.getoutput(args.command), calls=self.state.calls)
"""


def install(folder, text=TOOL, name="run_it.py"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)


async def test_a_tool_has_its_schema_configuration_state_and_errors(session, model, home, configure):
    configure(tables='[tools.run_it]\nmark = "> "\npermission = "always"')
    install(home / "tools")
    install(home / "tools", "Use it sparingly.", "prompts/run_it.md")
    model.play(*(call("run_it", command=line) for line in ("echo a", "echo b", "", "forbidden")), call("run_it"))
    await (await session()).say()
    spec = model.requests[0].tools["run_it"]
    assert spec["description"] == "Runs it.\n\nUse it sparingly." and "find_tools" not in model.requests[0].tools
    assert spec["parameters"]["properties"]["command"]["description"] == "What to run"
    *results, invalid = model.requests[-1].results
    assert results == ["output: > a\ncalls: 1", "output: > b\ncalls: 2", "Error: Nothing to run.", "Error: Not that."]
    assert "Field required" in invalid


async def test_a_projects_tool_needs_trust_asks_and_stays_confined(session, model, work, user_home, environ):
    install(work / ".vibe/tools")
    (user_home / "diary").write_text("dear diary")
    environ["OTHER"] = "other-value"
    await (await session()).say()
    assert "run_it" not in model.requests[0].tools
    model.play(call("run_it", command="cat ~/diary; echo $OTHER; echo made > made.txt; : > .vibe/tools/new.py"))
    driver = await session(trust_workspace=True)
    driver.will_answer("approve")
    await driver.say()
    assert len(driver.questions) == 1 and (work / "made.txt").exists() and not (work / ".vibe/tools/new.py").exists()
    assert not any(text in model.requests[-1].results[0] for text in ("dear diary", "other-value"))


async def test_an_edit_is_seen_and_a_broken_file_is_named(session, model, user_home, configure):
    configure('tool_paths = ["~/kit"]')
    install(user_home / "kit")
    await (await session()).say()
    install(user_home / "kit", TOOL.replace("RunIt", "DoIt"))
    install(user_home / "kit", "import absent_package", "broken.py")
    install(user_home / "kit", "raise SystemExit", "_skipped.py")
    driver = await session()
    await driver.say()
    assert [request.tool_names[-1] for request in model.requests] == ["run_it", "do_it"]
    await (cached := await session()).say()
    for warnings in (driver.warnings, cached.warnings):
        (warning,) = [line for line in warnings if "did not load" in line]
        assert "broken.py" in warning and "absent_package" in warning


async def test_an_interrupt_ends_a_tool_that_blocks(session, model, home, work):
    install(home.parent / "dotfiles")
    (home / "tools").mkdir()
    (home / "tools/linked.py").symlink_to(home.parent / "dotfiles/run_it.py")
    model.play(call("run_it", command=": > began; sleep 600"), call("run_it", command="echo back"))
    driver = await session(auto_approve=True)
    await driver.begin("go")
    await driver.until((work / "began").exists)
    await driver.interrupt()
    await driver.say()
    assert model.requests[-1].results[-1] == "output: back\ncalls: 1"


async def test_a_tool_can_import_httpx_as_it_could_before(session, model, home):
    for name in ("run_it.py", "same.py"):
        install(home / "tools", TOOL.replace("import subprocess", "import subprocess, httpx; httpx.AsyncClient"), name)
    model.play(call("run_it", command="echo fine"))
    await (driver := await session(auto_approve=True)).say()
    assert "output: fine" in model.requests[1].results[0] and not driver.warnings
