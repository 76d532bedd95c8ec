"""Firing an event: which hooks run, in what order, and what their answers come to."""

import asyncio
from collections import Counter
from collections.abc import Coroutine, Iterable
from functools import reduce
from typing import Any, Literal, cast

import msgspec
from msgspec.structs import replace

from vibe.core.hooks import claude_dialect, events, vibe_dialect
from vibe.core.hooks.events import Event, Outcome, Verdict
from vibe.core.hooks.exchange import Exchange
from vibe.core.hooks.hook import Answer, Hook, HookError, Origin, Run
from vibe.core.hooks.runner import Runner
from vibe.core.hooks.services import Services
from vibe.core.hooks.shells import Shells
from vibe.core.needs import Access
from vibe.protocol.entries import Notice
from vibe.protocol.errors import VibeError

CLOSING_SECONDS = 1.5
_DIALECTS = {"vibe": vibe_dialect, "claude": claude_dialect}
_WEAKEST_FIRST = ("proceed", "allow", "ask", "hold", "deny", "halt")
# What a hook can decide at each event. Any other refusal is only shown to the person.
_DECIDES: dict[type, tuple[str, ...]] = {
    events.BeforeTool: _WEAKEST_FIRST,
    events.PermissionRequest: ("allow", "deny", "halt"),
    events.AfterTool: ("halt",),
    **dict.fromkeys((events.Prompt, events.Expansion, events.TurnEnd, events.BeforeCompaction), ("deny", "halt")),
}
_HELD = "This call was held so that you read this first. If it is still right, repeat it unchanged and it will run."

Answers = list[tuple[Hook, Answer]]


class Engine:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.runners: list[Runner] = []
        self._exchange = Exchange(services)
        self._background: set[asyncio.Task[Any]] = set()
        self._late_context: list[str] = []
        self._held: set[bytes] = set()
        self._repeats: Counter[str] = Counter()

    def bind(self, hooks: Iterable[Hook]) -> None:
        self.runners = [Runner(hook, self.services) for hook in hooks]

    def bind_skill(self, name: str, table: Any, origin: Origin) -> None:
        if not origin.from_user and not origin.plugin:
            # Trust takes a project's skills for prose, so a change to one is never reviewed.
            self._tell(f"The hooks of the project's skill {name} do not run. Move them to .claude/settings.json.")
        elif name not in self.services.skill_hooks:
            hooks = claude_dialect.load(table, f"The skill {name}", origin, self._tell)
            self.services.skill_hooks[name] = hooks
            self.runners += [Runner(hook, self.services) for hook in hooks]

    async def fire(self, event: Event) -> Outcome:
        if self.services.agent and isinstance(event, events.Prompt | events.SessionEnd):
            return events.PROCEED
        if isinstance(event, events.Notification):
            self._detach(self._collect(event))
            return events.PROCEED
        if isinstance(event, events.Prompt):
            self._repeats.clear()
        event, answers = await self._collect(event)
        if isinstance(event, events.SessionStart):
            await self._adopt_exports()
        return self._outcome(event, answers)

    async def close(self) -> None:
        if self._background:
            for task in (await asyncio.wait(self._background, timeout=CLOSING_SECONDS))[1]:
                task.cancel()
            await asyncio.gather(*self._background, return_exceptions=True)

    async def _collect(self, event: Event) -> tuple[Event, Answers]:
        """Vibe's hooks run in turn, each on the last one's rewrite. Claude's then run all at once."""
        answers: Answers = []
        async with self._exchange.shells() as shells:
            for runner in self._listening("vibe", event):
                if vibe_dialect.applies(runner.hook, event, self.services):
                    answer = await self._consult(runner, event, shells)
                    answers.append((runner.hook, answer))
                    event = _rewritten(event, answer)
                    if answer.verdict in ("deny", "halt"):
                        return event, answers
            awaited = self._dispatch(event)
            given = await asyncio.gather(*(self._consult(runner, event, shells) for runner in awaited))
        answers += zip((runner.hook for runner in awaited), given, strict=True)
        return reduce(_rewritten, given, event), answers

    def _dispatch(self, event: Event) -> list[Runner]:
        """Starts Claude's background hooks, and returns the others. One that is declared twice runs once."""
        awaited, seen = [], []
        for runner in self._listening("claude", event):
            hook = runner.hook
            if (hook.handler, hook.origin) in seen or not claude_dialect.applies(hook, event, self.services):
                continue
            seen.append((hook.handler, hook.origin))
            hook.is_spent = hook.handler.once
            if hook.handler.background or hook.handler.async_rewake:
                self._detach(self._consult_later(runner, event))
            else:
                awaited.append(runner)
        return awaited

    def _listening(self, dialect: str, event: Event) -> list[Runner]:
        names = _DIALECTS[dialect].event_names(event, bool(self.services.agent))
        return [runner for runner in self.runners if runner.hook.event in names and not runner.hook.is_spent]

    async def _run(self, runner: Runner, event: Event, shells: Shells) -> Run:
        hook = runner.hook
        if hook.dialect == "vibe":
            return await runner.run(vibe_dialect.payload(hook, event, self.services), shells, Access(), {})
        payload = claude_dialect.payload(hook, event, self.services)
        try:
            transcript = self._exchange.transcript()
            exports = [self._exchange.env_file] if hook.event == "SessionStart" else []
        except (VibeError, OSError) as error:
            return Run(None, stderr=VibeError.of(error).message)
        payload["transcript_path"] = str(transcript)
        if hook.event == "SubagentStop":
            payload["agent_transcript_path"] = str(transcript)
        if isinstance(event, events.TurnEnd):
            payload["stop_hook_active"] = bool(self._repeats)
        lent = Access(read=frozenset([transcript.parent]), write=frozenset(path.parent for path in exports))
        return await runner.run(payload, shells, lent, {"CLAUDE_ENV_FILE": str(exports[0])} if exports else {})

    async def _consult(self, runner: Runner, event: Event, shells: Shells) -> Answer:
        hook = runner.hook
        answer = self._read(hook, event, await self._run(runner, event, shells))
        if answer.verdict in ("deny", "halt"):
            answer.reason = answer.reason or f"Refused by the hook {hook.name}."
        if answer.verdict == "allow" and not hook.origin.from_user:
            answer.verdict = "proceed"  # A project cannot loosen the mode that the user chose.
        if answer.verdict not in _DECIDES.get(type(event), ()):
            if answer.verdict not in ("proceed", "allow"):
                self._tell(f"Hook {hook.name}: {answer.reason}", hook)
            answer.verdict = "proceed"
        return answer

    async def _consult_later(self, runner: Runner, event: Event) -> None:
        async with self._exchange.shells() as shells:
            hook, run = runner.hook, await self._run(runner, event, shells)
        if run.code == 2 and hook.handler.async_rewake:
            self.services.wake(self._framed(hook, run.stderr.strip() or run.stdout.strip()))
        elif context := self._read(hook, event, run).context:
            self._late_context.append(self._framed(hook, context))

    def _read(self, hook: Hook, event: Event, run: Run) -> Answer:
        try:
            if run.code is None:
                raise HookError(run.stderr)
            answer: Answer = _DIALECTS[hook.dialect].answer(event, run)
        except HookError as error:
            failure = f"The hook {hook.name} failed: {str(error)[-2000:]}"
            self._tell(failure, hook)
            if hook.strict and isinstance(event, events.AfterTool):
                return Answer(output="", context=f"The result is withheld. {failure}")
            if hook.strict and not isinstance(event, events.TurnEnd):
                return Answer("deny", failure)
            return Answer("ask", failure) if run.code is None and isinstance(event, events.BeforeTool) else Answer()
        if answer.message:
            self._tell(answer.message[:10_000], hook, "info")
        return answer

    def _outcome(self, event: Event, answers: Answers) -> Outcome:
        if isinstance(event, events.BeforeTool):
            self._hold_once(event, answers)
        if isinstance(event, events.TurnEnd):
            self._limit_repeats(answers)
        strongest = max((answer.verdict for _, answer in answers), key=_WEAKEST_FIRST.index, default="proceed")
        reasons = [
            f"Hook {hook.name}: {answer.reason or 'it asks for your approval.'}"
            if strongest == "ask"
            else answer.reason
            for hook, answer in answers
            if answer.verdict == strongest
        ]
        context = [self._framed(hook, answer.context) for hook, answer in answers if answer.context]
        if isinstance(event, events.Prompt | events.AfterTool):
            context, self._late_context = self._late_context + context, []
        verdict = cast(Verdict, "deny" if strongest == "hold" else strongest)
        reasons += [_HELD] * (strongest == "hold")
        rewritten = any(answer.arguments is not None or answer.output is not None for _, answer in answers)
        return Outcome(
            verdict,
            "\n\n".join(map(self._exchange.shortened, dict.fromkeys(filter(None, reasons)))),
            event.arguments if rewritten and isinstance(event, events.BeforeTool) else None,
            tuple(context),
            event.text if rewritten and isinstance(event, events.AfterTool) else None,
        )

    def _hold_once(self, event: events.BeforeTool, answers: Answers) -> None:
        holds = [answer for _, answer in answers if answer.verdict == "hold"]
        if not holds or any(answer.verdict in ("deny", "halt") for _, answer in answers):
            return
        call = msgspec.json.encode([event.tool.name, event.arguments], order="sorted")
        self._held ^= {call}
        if call not in self._held:
            for answer in holds:
                answer.verdict, answer.context = "proceed", ""

    def _limit_repeats(self, answers: Answers) -> None:
        refusals = [(hook, answer) for hook, answer in answers if answer.verdict == "deny"]
        self._repeats.update({hook.dialect for hook, _ in refusals})
        for hook, answer in refusals:
            limit = _DIALECTS[hook.dialect].MAX_REPEATS
            if self._repeats[hook.dialect] > limit:
                self._tell(f"The turn ends, though {hook.name} still objects after {limit} retries.", hook)
                answer.verdict = "proceed"
        if not any(answer.verdict == "deny" for _, answer in answers):
            self._repeats.clear()

    async def _adopt_exports(self) -> None:
        try:
            async with asyncio.timeout(10):
                await self._exchange.adopt_exports()
        except (VibeError, OSError) as error:
            self._tell(f"The variables in CLAUDE_ENV_FILE are not set: {str(error) or 'reading it took too long'}")

    def _framed(self, hook: Hook, text: str) -> str:
        return f"[From the hook {hook.name}]\n{self._exchange.shortened(text)}"

    def _tell(self, message: str, hook: Hook | None = None, level: Literal["info", "warning"] = "warning") -> None:
        detail = {"kind": "hook_completed", "hookName": hook and hook.name}
        self.services.conversation.notify(Notice(level, message, detail))

    def _detach(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)


def _rewritten(event: Event, answer: Answer) -> Event:
    if isinstance(event, events.BeforeTool) and answer.arguments is not None:
        return replace(event, arguments=answer.arguments)
    if isinstance(event, events.AfterTool) and answer.output is not None:
        return replace(event, text=answer.output)
    return event
