"""An open conversation, with the workspace, sandbox and undo store that its agents share."""

import asyncio
from typing import Literal

from msgspec.structs import replace

from vibe.app_server.assembly import assemble, dismantle
from vibe.app_server.feed import Feed
from vibe.app_server.outside import outside_sources, reload_outside
from vibe.app_server.own_tools import own_tools
from vibe.app_server.questions import Questions
from vibe.app_server.server import Server
from vibe.app_server.store import write_summary
from vibe.app_server.turns import Turns
from vibe.app_server.views import runtime_of
from vibe.app_server.work import brief
from vibe.core.approval import is_approved
from vibe.core.config.settings import Settings
from vibe.core.conversation import Conversation
from vibe.core.hooks.events import SessionEnd
from vibe.core.host import Host
from vibe.core.journal import Described
from vibe.core.limits import Budget
from vibe.core.models.model import Model
from vibe.core.needs import Connects
from vibe.core.policy.policy import Policy
from vibe.core.prompts.instructions import Instructions
from vibe.core.redaction import Redactor
from vibe.core.sandbox.sandbox import Sandbox
from vibe.core.scrub import scrubbed
from vibe.core.toolbox import ToolSource
from vibe.core.undo.recorder import Undo
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.effects import Failure
from vibe.protocol.errors import VibeError
from vibe.protocol.events import RuntimeUpdated, SessionUpdated, Warned
from vibe.protocol.objects import SessionInfo, Status
from vibe.protocol.patch import changes
from vibe.protocol.wire import now_ms


class Session:
    def __init__(self, server: Server, settings: Settings, conversation: Conversation) -> None:
        self.server, self.settings, self.conversation = server, settings, conversation
        self.id = conversation.info.id
        self.idempotency_key: str | None = None
        # Decided once: turning logging off must not delete what was saved while it was on.
        self.is_kept = settings.config.session_logging.enabled
        self.closing: asyncio.Task[None] | None = None
        self.outside: list[ToolSource] = []
        self.children: dict[str, SessionInfo] = {}
        self.feed = Feed(server, self.id)
        self.questions = Questions(self)
        self.turns = Turns(self)
        self.budget = Budget()
        self.asking = asyncio.Lock()
        self._reconfiguring = asyncio.Lock()
        self._thinking: str | None = None
        self._warned: set[str] = set()

        self.redactor = Redactor(settings)
        self.workspace = Workspace(settings)
        self.sandbox = Sandbox(settings, self.workspace, self.may_connect, self.warn)
        self.undo = Undo(settings, self.workspace, self.id, self.warn)
        self.policy = Policy(settings, self.workspace, self.sandbox)
        self.host = self.host_for(settings)
        self.agent = assemble(self, settings, conversation, self.host, self.policy, own_tools(self))
        self.extensions = self.agent.extensions
        conversation.emit = self.feed.emit
        self.tracing = None
        if settings.config.enable_otel:
            from vibe.app_server.tracing.spans import start_tracing

            self.tracing = start_tracing(self)
        self._describe()
        self._published = replace(conversation.info)
        self.outside += outside_sources(self)
        server.sessions[self.id] = self

    def host_for(self, settings: Settings) -> Host:
        if self.server.capabilities.client_tools:
            from vibe.app_server.editor import EditorHost

            return EditorHost(self, settings)
        return Host(settings, self.workspace, self.sandbox, self.redactor)

    async def may_connect(self, need: Connects, holder: str = "") -> bool:
        return await is_approved(self.agent, holder or "bash", need, holder)

    def prepare(self) -> None:
        self.policy.warm()
        self.sandbox.prepare()
        if not self.settings.options.state_dir:
            self.undo.prepare()

    async def reconfigure(self, thinking: str | None = None, **options: object) -> None:
        """Read the configuration again, with these options changed. If that fails, nothing changes."""
        async with self._reconfiguring:
            self._adopt(await self.server.settings_to_run(replace(self.settings.options, **options)), thinking)
            if not options and not thinking:
                self.extensions.reload()
            await reload_outside(self)
        self._describe()
        brief(self.agent)
        self.publish()
        self.feed.emit(RuntimeUpdated(await runtime_of(self)))

    def _adopt(self, settings: Settings, thinking: str | None) -> None:
        if self.closing:
            raise VibeError("not_found", "The conversation is closing")
        same_model = settings.model.alias == self.settings.model.alias
        chosen = thinking or (self._thinking if same_model else None)
        if level := next((level for level in settings.model.thinking_levels if level == chosen), None):
            settings.model = replace(settings.model, thinking=level)
        elif thinking:
            raise VibeError("invalid_params", f"Thinking can be {', '.join(settings.model.thinking_levels)}")

        agent, self._thinking = self.agent, level
        self.settings = agent.settings = self.policy.settings = self.host.settings = settings
        self.sandbox.settings = self.extensions.services.settings = settings
        self.redactor.learn_settings(settings)
        agent.model, agent.instructions = Model(settings, self.id), Instructions(settings)
        agent.context.ceiling = agent.context.ceiling if same_model else None

    def publish(self) -> None:
        """Tell the client what is new in the session object, and any warning that it has not heard."""
        info, turn = self.conversation.info, self.turns.active
        info.status = Status("running", turn.id) if turn else Status("idle")
        if turn and (question := next(iter(self.questions.open.values()), None)):
            info.status = Status("blocked", turn.id, question.id, question.title)
        if patch := changes(self._published, info):
            self._published = replace(info)
            self.feed.emit(SessionUpdated(patch))
        for warning in (*self.settings.warnings, *self.extensions.issues):
            self.warn(warning)

    def title_of(self, text: str) -> str | None:
        return " ".join(self.redactor.text(text).split())[:200] or None

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.feed.emit(Warned(Failure(scrubbed(message, self.redactor.text), "warning")))

    def log_failure(self, error: Exception) -> None:
        import traceback

        from vibe.core.log import log

        told = error.message if isinstance(error, VibeError) else "".join(traceback.format_exception(error))
        log(self.settings, "error", self.redactor.text(told))

    async def close(self, reason: Literal["clear", "other"] = "other") -> None:
        self.closing = self.closing or asyncio.create_task(self._close(reason))
        await asyncio.shield(self.closing)

    async def _close(self, reason: Literal["clear", "other"]) -> None:
        self.turns.interrupt()
        await self.turns.finished()
        try:
            if self.agent.source is None:
                await self.extensions.hooks.fire(SessionEnd(reason))
            if self.conversation.journal.length:
                write_summary(self.conversation)
            await dismantle(self.agent)
            if self.tracing:
                await self.tracing.close()
        finally:
            await asyncio.gather(*(source.close() for source in self.outside))
            await self.sandbox.close()
            await self.undo.close()
            await self.workspace.close()
            del self.server.sessions[self.id]
            if not self.is_kept:
                import shutil

                shutil.rmtree(self.conversation.journal.folder, ignore_errors=True)

    def _describe(self) -> None:
        settings, conversation = self.settings, self.conversation
        conversation.info = replace(
            conversation.info,
            updated_at=now_ms(),
            cwd=str(settings.cwd),
            workspace_roots=list(map(str, settings.roots)),
            model=settings.model.alias,
            reasoning_effort=settings.model.thinking,
            agent=settings.profile.name,
            worktree=settings.options.worktree,
        )
        if conversation.journal.length:
            conversation.record(Described(conversation.info))
            write_summary(conversation)
