"""Opens the conversation and sends the first prompt, and only then loads the screen."""

import asyncio
from importlib import import_module

from vibe.app_server.client import connect
from vibe.arguments import Launch
from vibe.cli.chat import Chat
from vibe.protocol.content import Text
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.workspace import READ_TRUST, TrustParams


async def run(launch: Launch) -> int:
    launch.config.worktree_topic = launch.prompt or ""
    chat = Chat(launch.config)
    async with connect("vibe", on_event=chat.on_event, answer=chat.answer) as chat.client:
        if not await _settle_trust(chat):
            return 0
        try:
            await chat.open(launch.resume, latest=launch.continue_)
        except VibeError as error:
            if error.name != "unauthorized":
                raise
            from vibe.setup.wizard import run_setup

            if status := await run_setup():
                return status
            await chat.open(launch.resume, latest=launch.continue_)

        prompt, pick = launch.prompt or "", launch.resume == ""
        if prompt.strip() and not pick and not prompt.startswith(("/", "!")):
            await chat.send([Text(prompt)])
            prompt = ""
        # In a thread, so that the request goes out and its answer comes in meanwhile.
        await asyncio.to_thread(import_module, "vibe.cli.app")
        from vibe.cli.app import VibeApp

        await chat.read_runtime()
        status = await VibeApp(chat, prompt, pick=pick).serve(mouse=chat.enabled("enable_mouse_capture"))
    if chat.history and chat.log.enabled:
        print(f"Resume this conversation with: vibe --resume {chat.id[:8]}{' --worktree' * bool(chat.info.worktree)}")
    return status


async def _settle_trust(chat: Chat) -> bool:
    """False if the user would rather leave."""
    if chat.config.trust_workspace:
        return True
    report = await chat.client.call(READ_TRUST, TrustParams(agent_config=chat.config))
    if not report.should_ask:
        return True
    from vibe.cli.screens.trust import settle_trust

    return await settle_trust(chat, report)
