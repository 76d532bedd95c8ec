"""Running one hook's handler inside the boundary."""

import asyncio
import os
import re
import shlex
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from vibe.core.config.patterns import matches
from vibe.core.config.saving import make_private_dir
from vibe.core.hooks.hook import Hook, Run
from vibe.core.hooks.reach import Reach
from vibe.core.hooks.services import Services
from vibe.core.hooks.shell_text import VARIABLE, fill, fill_command, named_scripts
from vibe.core.hooks.shells import MAX_OUTPUT_BYTES, Shells
from vibe.core.needs import Access, Connects
from vibe.core.tools.base import ToolError
from vibe.protocol.errors import VibeError

_DEFAULT_SECONDS = {"prompt": 30, "agent": 60, "UserPromptSubmit": 30, "SessionEnd": 1.5}
_PYTHON_SITE = Path(__file__).resolve().with_name("python_site")
_JUDGE = 'Answer with one JSON object and nothing else: {"ok": true}, or {"ok": false, "reason": "why not"}.'


class Judgement(msgspec.Struct):
    ok: bool
    reason: str = ""


class Runner:
    """One hook, ready to run. Making it protects the scripts that the hook names."""

    def __init__(self, hook: Hook, services: Services) -> None:
        self.hook = hook
        self._services = services
        handler, origin, settings = hook.handler, hook.origin, services.settings
        self._seconds = handler.timeout or _DEFAULT_SECONDS.get(handler.type) or _DEFAULT_SECONDS.get(hook.event, 600)
        if handler.args is None:
            variables = {f"${{{name}}}": value for name, value in origin.variables.items()}
            line = fill_command(handler.command, VARIABLE, variables, {})
            self._argv = [handler.shell, "-c", line]
        else:
            self._argv = [fill(word, origin.placeholders) for word in (handler.command, *handler.args)]
            line = shlex.join(self._argv)
        self._cwd = hook.cwd or settings.cwd
        self._scripts = named_scripts(line, {**settings.environ, **origin.variables}, self._cwd)
        services.workspace.protect(self._scripts)

    @cached_property
    def _reach(self) -> Reach:
        origin = self.hook.origin
        reach = Reach(self._services.settings, origin.sandbox, origin.holder)
        if origin.from_user and not origin.plugin:
            reach.add_users(self._scripts, self.hook.handler.target)
        if not origin.plugin:
            reach.add_projects(self._scripts)
        return reach

    async def run(self, payload: dict[str, Any], shells: Shells, lent: Access, env: Mapping[str, str]) -> Run:
        """`lent` has the files that the payload and `env` name."""
        kind = self.hook.handler.type
        if self.hook.unavailable:
            return Run(None, stderr=self.hook.unavailable)
        try:
            if kind == "command":
                return await self._command(msgspec.json.encode(payload), shells, lent, env)
            async with asyncio.timeout(self._seconds):
                return await {"http": self._post, "mcp_tool": self._call_tool}.get(kind, self._judge)(payload)
        except TimeoutError:
            return Run(None, stderr=f"no answer after {self._seconds:g} seconds")
        except (VibeError, ToolError, OSError, ValueError) as error:
            return Run(None, stderr=str(error))

    async def _command(self, payload: bytes, shells: Shells, lent: Access, env: Mapping[str, str]) -> Run:
        origin = self.hook.origin
        if origin.data:
            make_private_dir(origin.data)
        options = {f"CLAUDE_PLUGIN_OPTION_{key.upper()}": value for key, value in origin.options.items()}
        env = {name: value for name, value in {**origin.variables, **options, **env}.items() if name.isidentifier()}
        inherited = self._services.settings.environ.get("PYTHONPATH", "")
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (str(_PYTHON_SITE), inherited)))
        write = [*lent.write, *filter(None, [origin.data])]

        async def attempt() -> Run:
            shell = shells.get(self._reach.access([*lent.read, _PYTHON_SITE], write))
            return await shell.run(self._argv, self._cwd, env, payload + b"\n", self._seconds)

        run = await attempt()
        if self._reach.make_logs(run.stderr):
            run = await attempt()
        # A gate that the sandbox kept from deciding has not run, whatever its exit code says.
        hindered = run.denied and not run.stdout.lstrip().startswith("{")
        if run.code and (hindered or run.code >= 126 or not all(map(os.path.exists, self._scripts))):
            return Run(None, stderr=f"{run.stderr.strip() or f'exit code {run.code}'}\n{run.denied}".strip())
        return run

    async def _post(self, payload: dict[str, Any]) -> Run:
        from vibe.core.tools.guarded_http import guarded_request

        handler, settings = self.hook.handler, self._services.settings

        async def require(need: Connects) -> None:
            granted = not need.private and matches(need.host, self._reach.grants.hosts)
            if not granted and not await self._services.may_connect(replace(need, url=None), self.hook.origin.holder):
                raise ToolError(f"it may not connect to {need.host}:{need.port}")

        def variable(found: re.Match[str]) -> str:
            allowed = found[1] in handler.allowed_env_vars and matches(found[1], self._reach.grants.env)
            return settings.variables.get(found[1], "") if allowed else ""

        headers = {name: re.sub(r"\$\{?(\w+)\}?", variable, value) for name, value in handler.headers.items()}
        headers["content-type"] = "application/json"
        body = msgspec.json.encode(payload)
        page = await guarded_request(
            settings, "POST", handler.url, require, headers=headers, body=body, limit=MAX_OUTPUT_BYTES
        )
        if page.status // 100 != 2:
            return Run(None, stderr=f"{handler.url} answered {page.status}")
        return Run(0, page.body.decode(errors="replace"))

    async def _call_tool(self, payload: dict[str, Any]) -> Run:
        handler, call = self.hook.handler, self._services.call_mcp_tool
        return Run(0, await call(self.hook.origin, handler.server, handler.tool, _with_fields(handler.input, payload)))

    async def _judge(self, payload: dict[str, Any]) -> Run:
        handler, event = self.hook.handler, msgspec.json.encode(payload).decode()
        prompt = handler.prompt if "$ARGUMENTS" in handler.prompt else f"{handler.prompt}\n\n$ARGUMENTS"
        ask = self._services.run_agent if handler.type == "agent" else self._services.ask_model
        text = await ask(f"{prompt.replace('$ARGUMENTS', event)}\n\n{_JUDGE}")
        try:
            judgement = msgspec.json.decode(text[text.find("{") : text.rfind("}") + 1], type=Judgement)
        except ValueError:
            return Run(None, stderr=f"the model gave no verdict: {text[:200]}")
        return Run(0) if judgement.ok else Run(2, stderr=judgement.reason)


def _with_fields(template: Any, payload: dict[str, Any]) -> Any:
    """Fills in `${tool_input.file_path}` and its like."""

    def field(found: re.Match[str]) -> str:
        value: Any = payload
        for key in found[0][2:-1].split("."):
            value = value.get(key, "") if isinstance(value, dict) else ""
        return value if isinstance(value, str) else msgspec.json.encode(value).decode()

    if isinstance(template, dict):
        return {key: _with_fields(value, payload) for key, value in template.items()}
    if isinstance(template, list):
        return [_with_fields(value, payload) for value in template]
    return VARIABLE.sub(field, template) if isinstance(template, str) else template
