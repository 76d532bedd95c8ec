"""The sandbox on its own: no conversation, no model and no key."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from vibe.app_server.handlers import handles
from vibe.app_server.server import Server
from vibe.core.needs import Connects, Runs
from vibe.core.policy.policy import Policy
from vibe.core.sandbox import advice, selftest
from vibe.core.sandbox.rules.denials import HOW_TO_ASK
from vibe.core.sandbox.sandbox import Sandbox
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.sandbox import (
    OPEN_PORT,
    OUTPUT,
    READ_SANDBOX,
    RUN_IN_SANDBOX,
    Diagnosis,
    Output,
    PortParams,
    Ran,
    ReadParams,
    RunParams,
)
from vibe.protocol.wire import Empty

_TAIL_BYTES = 8000


@handles(READ_SANDBOX)
async def read_sandbox(server: Server, params: ReadParams) -> Diagnosis:
    async with standing_alone(server, params, []) as (sandbox, _):
        selftest.forget(sandbox.settings)
        tier = await sandbox.tier()
    protects, lacks, remedies = advice.protections(tier), advice.gaps(tier), advice.remedies(tier, sandbox.settings)
    return Diagnosis(tier.name, tier.confines, tier.headline, tier.failures, protects, lacks, remedies)


@handles(RUN_IN_SANDBOX)
async def run_in_sandbox(server: Server, params: RunParams) -> Ran:
    notes: list[str] = []
    tail = bytearray()

    async def forward(stream: asyncio.StreamReader, stderr: bool) -> None:
        while data := await stream.read(1 << 16):
            tail[:] = (tail + data)[-_TAIL_BYTES:]
            await server.call(OUTPUT, Output(data, stderr))

    async with standing_alone(server, params, notes) as (sandbox, policy):
        if not (tier := await sandbox.tier()).confines:
            raise VibeError("forbidden", f"{tier.summary}, so nothing was run. `vibe doctor` says how to get one.")
        ruling = await policy.rule("bash", [Runs(params.command)])
        if ruling.verdict != "allow":
            notes.append(f"It ran with no grant. The agent would {ruling.verdict}: {ruling.reason}")
            ruling = await policy.rule("bash", [Runs("true")])
        for port in params.open_ports:
            await sandbox.open_port(port)
        process = await sandbox.shell(params.command, access=ruling.access)
        ended = asyncio.ensure_future(process.wait())
        ended.add_done_callback(lambda _: process.kill())
        status, *_ = await asyncio.gather(ended, forward(process.stdout, False), forward(process.stderr, True))
        told = await process.notes(tail.decode(errors="replace"))
    told = [note.replace(HOW_TO_ASK, "The agent would have to ask you for it.") for note in told]
    return Ran(status, notes + [note for note in told if not note.startswith(tuple(notes))])


@handles(OPEN_PORT)
async def open_port(server: Server, params: PortParams) -> Empty:
    await server.session(params.session_id).sandbox.open_port(params.port)
    return Empty()


@asynccontextmanager
async def standing_alone(server: Server, params: ReadParams, notes: list[str]) -> AsyncIterator[tuple[Sandbox, Policy]]:
    async def may_connect(need: Connects, holder: str) -> bool:
        ruling = await policy.rule(holder or "bash", [need], holder=holder)
        if ruling.verdict != "allow":
            notes.append(ruling.reason + (f" `{ruling.flag}` would allow it." if ruling.flag else ""))
        return ruling.verdict == "allow"

    settings = server.settings_for(params.agent_config)
    workspace = Workspace(settings)
    sandbox = Sandbox(settings, workspace, may_connect, notes.append)
    policy = Policy(settings, workspace, sandbox)
    try:
        yield sandbox, policy
    finally:
        await sandbox.close()
        await workspace.close()
