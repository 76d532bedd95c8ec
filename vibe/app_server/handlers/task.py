"""A batch's work before and after a conversation."""

import asyncio
from contextlib import suppress

from vibe.app_server.handlers import handles
from vibe.app_server.handlers.sandbox import standing_alone
from vibe.app_server.server import Server
from vibe.core.needs import Access
from vibe.core.redaction import Redactor
from vibe.core.tools.command import Command
from vibe.core.tools.text import SECRET_MARGIN
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.sandbox import ReadParams
from vibe.protocol.methods.task import CHECK, PROBE, Checked, CheckParams
from vibe.protocol.wire import Empty

KEPT_OUTPUT = 20_000


@handles(PROBE)
async def probe(server: Server, params: ReadParams) -> Empty:
    await server.settings_to_run(params.agent_config)
    return Empty()


@handles(CHECK)
async def check(server: Server, params: CheckParams) -> Checked:
    notes: list[str] = []
    status = None
    async with standing_alone(server, params, notes) as (sandbox, _):
        tier = await sandbox.tier()
        if not (tier.confines or params.agent_config.no_sandbox or sandbox.settings.auto_approve):
            # A check runs what the model wrote.
            raise VibeError("config_error", f"{tier.summary}, so the check was not run. See `vibe doctor`.")
        redactor = Redactor(sandbox.settings)
        await redactor.learn_files(await sandbox.workspace.secret_files())
        access = Access(confined=tier.confines, git_writable=True)
        command = Command(await sandbox.shell(params.command, access=access, merge_stderr=True))
        with suppress(TimeoutError):
            status = await asyncio.wait_for(command.wait(), params.timeout)
        await command.stop()
        tail = command.capture.last(KEPT_OUTPUT + SECRET_MARGIN).decode(errors="replace")
        notes += await command.process.notes(tail)
    # The cut comes after redaction, or it could leave half a secret.
    output = redactor.text(tail)[SECRET_MARGIN * (command.capture.total > KEPT_OUTPUT + SECRET_MARGIN) :]
    return Checked(status, output + redactor.text("".join(f"\n[{note}]" for note in notes)))
