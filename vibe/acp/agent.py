"""ACP's methods. The SDK finds them by name, and passes each field of a request as a keyword."""

import asyncio
import contextlib
import os
import sys
from datetime import UTC, datetime
from typing import Any

from acp import PROTOCOL_VERSION, schema
from msgspec.structs import replace

from vibe import __version__
from vibe.acp import commands, questions, selectors
from vibe.acp.chat import Chat
from vibe.acp.content import blocks_of, mcp_table
from vibe.acp.editor import Editor
from vibe.acp.updates import Updates
from vibe.app_server.client import Client, Served, connect
from vibe.protocol.content import text_of
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import SessionParams, client_tool, session
from vibe.protocol.methods.runtime import READ_RUNTIME
from vibe.protocol.methods.setup import KEY_STATUS, KeyStatus, StatusParams
from vibe.protocol.objects import AgentConfig, SessionInfo

CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": True},
    "sessionCapabilities": {
        name: {} for name in ("list", "resume", "close", "delete", "title", "additionalDirectories", "systemPrompt")
    },
    "auth": {"status": {}},
}


class Agent:
    def __init__(self, options: AgentConfig, closing: contextlib.AsyncExitStack) -> None:
        self.editor = Editor()
        self._options, self._closing = options, closing
        self._connecting: asyncio.Task[Client] | None = None
        self._chats: dict[str, Chat] = {}
        self._updates: dict[str, Updates] = {}

    def announced(self, session_id: str) -> None:
        """The editor has been told this id, so it can make sense of the updates that waited."""
        self._updates_of(session_id).release()

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None, client_info: schema.Implementation | None, **_: Any
    ) -> dict[str, Any]:
        self.editor.learn(client_capabilities)
        offer = self.editor.signs_in
        if offer and client_info and "jetbrains" in client_info.name.lower():
            with contextlib.suppress(VibeError):  # It asks to sign in whenever there is a way to.
                offer = not (await self._key()).ready
        label = "Choose a provider and store its key"
        # Editors from before `auth.terminal` read the whole command from `_meta`.
        older = {"terminal-auth": {"command": os.path.abspath(sys.argv[0]), "args": ["--setup"], "label": label}}
        sign_in = {"type": "terminal", "id": "setup", "name": label, "args": ["--setup"], "_meta": older}
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "agentInfo": {"name": "safevibe", "title": "SafeVibe", "version": __version__},
            "agentCapabilities": CAPABILITIES,
            "authMethods": [sign_in] if offer else [],
        }

    async def authenticate(self, **_: Any) -> None:
        if not (key := await self._key()).ready:
            raise VibeError("unauthorized", f"Run `vibe-acp --setup` in a terminal, or set {key.variable}.")

    async def auth_status(self, **_: Any) -> schema.AuthStatusResponse:
        key = await self._key()
        state = "not_required" if not key.variable else "authenticated" if key.ready else "unauthenticated"
        return schema.AuthStatusResponse(state=state)

    async def new_session(self, **request: Any) -> schema.NewSessionResponse:
        chat = await self._open(None, **request)
        return schema.NewSessionResponse(session_id=chat.id, **selectors.of(chat.updates.runtime))

    async def resume_session(self, session_id: str, **request: Any) -> schema.ResumeSessionResponse:
        chat = self._chats.get(session_id) or await self._open((await self._saved(session_id)).id, **request)
        chat.updates.release()
        return schema.ResumeSessionResponse(**selectors.of(chat.updates.runtime))

    async def load_session(self, session_id: str, **request: Any) -> schema.ResumeSessionResponse:
        response, chat = await self.resume_session(session_id, **request), self._chat(session_id)
        chat.updates.replay(await chat.client.whole_history(session_id))
        await chat.updates.flush()
        return response

    async def list_sessions(self, cwd: str | None, cursor: str | None, **_: Any) -> schema.ListSessionsResponse:
        page = await (await self._client()).call(session.LIST, session.ListParams(cwd, cursor))
        listed = [
            schema.SessionInfo(
                session_id=info.id,
                cwd=cwd or info.cwd,
                additional_directories=info.workspace_roots[1:],
                title=info.title or info.preview,
                updated_at=datetime.fromtimestamp(info.updated_at / 1000, UTC).isoformat(),
            )
            for info in page.items
        ]
        return schema.ListSessionsResponse(sessions=listed, next_cursor=page.next_cursor)

    async def close_session(self, session_id: str, **_: Any) -> None:
        chat = self._chat(session_id)
        del self._chats[session_id]
        await chat.cancel()
        await chat.call(session.STOP)
        await self._updates.pop(session_id).flush()

    async def delete_session(self, session_id: str, **_: Any) -> None:
        if session_id in self._chats:
            await self.close_session(session_id)
        try:
            await (await self._client()).call(session.DELETE, SessionParams((await self._saved(session_id)).id))
        except VibeError as error:
            if error.name != "not_found":
                raise

    async def set_session_title(self, session_id: str, title: str, **_: Any) -> schema.SetSessionTitleResponse:
        async with contextlib.AsyncExitStack() as borrowed:
            if session_id not in self._chats:
                await self._open(session_id, (await self._saved(session_id)).cwd)
                borrowed.push_async_callback(self.close_session, session_id)
            renamed = await self._chat(session_id).call(session.RENAME, title)
        return schema.SetSessionTitleResponse(title=renamed.title)

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        await self.set_config_option(session_id, "mode", mode_id)

    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        chat = self._chat(session_id)
        selectors.check(chat.updates.runtime, config_id, value)
        if config_id == "mode":
            runtime = (await chat.call(session.SET_AGENT, value)).runtime
        else:
            runtime = (await chat.call(session.SET_MODEL, **{config_id: value})).runtime
        return schema.SetSessionConfigOptionResponse(config_options=selectors.of(runtime)["config_options"])

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        chat, message = self._chat(session_id), blocks_of(prompt)
        return schema.PromptResponse(stop_reason=await chat.cancellable(commands.carry_out(chat, message)))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if chat := self._chats.get(session_id):
            await chat.cancel()

    async def _open(
        self,
        resume: str | None,
        /,
        cwd: str,
        additional_directories: list[str] | None = None,
        mcp_servers: list[Any] | None = None,
        system_prompt: schema.SystemPrompt | None = None,
        **_: Any,
    ) -> Chat:
        for folder in (cwd, *(additional_directories or ())):
            if not os.path.isabs(folder):
                raise VibeError("invalid_params", f"{folder!r} is not an absolute path")
        if system_prompt and system_prompt.mode != "append":
            raise VibeError("invalid_params", "The system prompt can only be appended to")
        config = replace(
            self._options,
            cwd=cwd,
            workspace_roots=[*self._options.workspace_roots, *(additional_directories or ())],
            mcp_servers=[mcp_table(server) for server in mcp_servers or ()],
            instructions=text_of(blocks_of(system_prompt.content)) if system_prompt else None,
        )
        client = await self._client()
        info = (await client.open(config, resume, history_limit=0)).state.session
        updates = self._updates_of(info.id)
        updates.begin(info, (await client.call(READ_RUNTIME, SessionParams(info.id))).runtime, commands.LISTED)
        return self._chats.setdefault(info.id, Chat(client, config, updates))

    def _chat(self, session_id: str) -> Chat:
        if session_id not in self._chats:
            raise VibeError("not_found", f"No conversation {session_id!r} is open")
        return self._chats[session_id]

    def _updates_of(self, session_id: str) -> Updates:
        """Events can come before the answer that names their session."""
        if session_id not in self._updates:
            self._updates[session_id] = Updates(self.editor, session_id)
        return self._updates[session_id]

    async def _saved(self, session_id: str) -> SessionInfo:
        """The app server would take the start of an id, which in ACP names nothing."""
        found = await (await self._client()).call(session.READ, session.ReadParams(session_id, session.Page(limit=1)))
        if found.state.session.id != session_id:
            raise VibeError("not_found", f"No saved conversation has the id {session_id!r}")
        return found.state.session

    async def _key(self) -> KeyStatus:
        return await (await self._client()).call(KEY_STATUS, StatusParams(agent_config=self._options))

    async def _client(self) -> Client:
        if self._connecting is None:
            files: Served = {client_tool.READ_FILE: self.editor.read, client_tool.WRITE_FILE: self.editor.write}
            connecting = connect(
                "vibe-acp",
                on_event=lambda event: self._updates_of(event.session_id).on_event(event),
                on_entry=lambda entry: self._updates_of(entry.session_id).on_entry(entry),
                answer=lambda callback: questions.answer(self._updates_of(callback.session_id), callback),
                serves=files,
                client_tools=self.editor.client_tools,
            )
            self._connecting = asyncio.create_task(self._closing.enter_async_context(connecting))
        return await asyncio.shield(self._connecting)
