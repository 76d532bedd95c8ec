"""One client's connection, and the sessions that it has open."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

import msgspec

from vibe.app_server.faults import Faults
from vibe.app_server.handlers import find_handler
from vibe.core.config.settings import Settings, load_settings
from vibe.core.plugins.extensions import plugin_profiles
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.initialize import INITIALIZE, Capabilities
from vibe.protocol.objects import AgentConfig
from vibe.protocol.peer import Peer, decode_params
from vibe.protocol.wire import Wire

if TYPE_CHECKING:
    from vibe.app_server.session import Session
    from vibe.app_server.worktrees.visits import Visits


class Server(Peer):
    def __init__(self, send: Callable[[bytes], None], environ: Mapping[str, str] | None = None) -> None:
        super().__init__(send)
        self.environ: Mapping[str, str] = dict(os.environ) if environ is None else environ
        self.capabilities = Capabilities()
        self.sessions: dict[str, Session] = {}
        self.faults = Faults()
        self._visits: Visits | None = None
        self._greeted = False
        self._ready = False

    def serve(self, method: str, params: msgspec.Raw) -> Awaitable[Wire]:
        if method != INITIALIZE.name and not self._ready:
            raise VibeError("not_initialized", "Send `initialize`, then the notification `initialized`")
        if method == INITIALIZE.name and self._greeted:
            raise VibeError("invalid_request", "This connection is already initialized")
        declared, handler = find_handler(method)
        decoded = decode_params(params, declared.params)
        self._greeted = True
        return handler(self, decoded)

    def take(self, method: str, params: msgspec.Raw) -> None:
        self._ready |= self._greeted and method == "initialized"

    def settings_for(self, options: AgentConfig) -> Settings:
        return load_settings(options, self.environ, plugin_profiles)

    async def settings_to_run(self, options: AgentConfig) -> Settings:
        """Settings that a conversation can run with: a main agent's profile, and a key if the provider takes one."""
        settings = self.settings_for(options)
        if settings.profile.agent_type == "subagent":
            raise VibeError(
                "config_error", f"{settings.profile.name!r} is a subagent's profile", {"agent": options.agent}
            )
        variable = settings.provider.api_key_env_var
        if variable and not self.environ.get(variable):
            # The keyring, or a password manager behind .env, may wait for the person.
            await asyncio.to_thread(settings.api_key, settings.provider)
        if options.worktree is not None or settings.managed_worktree:
            from vibe.app_server.worktrees.visits import Visits

            self._visits = self._visits or Visits()
            return await self._visits.enter(settings, self.settings_for)
        return settings

    def session(self, session_id: str) -> Session:
        if session_id not in self.sessions:
            raise VibeError("not_found", f"No conversation {session_id!r} is open")
        return self.sessions[session_id]

    async def close(self) -> None:
        await super().close()
        await asyncio.gather(*(session.close() for session in list(self.sessions.values())))
        if self._visits:
            await self._visits.close()
