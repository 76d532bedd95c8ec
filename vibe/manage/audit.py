"""`vibe audit`: verify this folder's journals, or show who allowed what."""

import os
import sys
import time

from vibe.app_server.client import connect
from vibe.arguments import Parser
from vibe.protocol.methods.audit import TRAIL, VERIFY, AuditParams
from vibe.protocol.terminal import visible


async def run(argv: list[str]) -> int:
    parser = Parser(prog="vibe audit", description="Check and read the journals of this folder's conversations.")
    parser.add_argument("action", choices=("verify", "show"), help="check every record, or list the decisions")
    action, here = parser.parse_args(argv).action, AuditParams(os.getcwd())
    async with connect("vibe audit") as client:
        if action == "show":
            for line in (await client.call(TRAIL, here)).lines:
                when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(line.at / 1000))
                subject = visible(line.subject).replace("\n", "\\n")
                print(f"{when}  {line.session_id[:8]}  {line.verdict:<10} {line.source:<8} {subject}")
            return 0
        found = await client.call(VERIFY, here)
    for fault in found.faults:
        print(f"Error: {visible(fault)}", file=sys.stderr)
    print(
        f"{found.journals - len(found.faults)} of {found.journals} journals are intact ({found.records} records read)."
    )
    return 1 if found.faults else 0
