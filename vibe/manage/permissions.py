"""`vibe permissions`: list and revoke the answers that were kept."""

import argparse

from vibe.app_server.client import connect
from vibe.protocol.methods.permissions import LIST_PERMISSIONS, REVOKE_PERMISSIONS, ListParams, RevokeParams, SavedGrant
from vibe.protocol.terminal import visible


async def run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="vibe permissions", description="List and revoke saved grants.")
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("list", help="list the grants of all projects (the default)")
    revoke = commands.add_parser("revoke", help="revoke grants, also in running sessions")
    revoke.add_argument("ids", nargs="*", metavar="ID")
    revoke.add_argument("--all", action="store_true", help="revoke every saved grant")
    arguments = parser.parse_args(argv)
    if arguments.command == "revoke" and arguments.all == bool(arguments.ids):
        revoke.error("give either ids or --all")

    async with connect("vibe-permissions") as client:
        grants = (await client.call(LIST_PERMISSIONS, ListParams())).grants
        lines = list(map(_line, grants))
        if arguments.command == "revoke":
            ids = arguments.ids or [grant.id for grant in grants]
            revoked = await client.call(REVOKE_PERMISSIONS, RevokeParams(ids=ids))
            lines = [f"Revoked {_line(grant)}" for grant in revoked.grants]
    print("\n".join(lines) or "No saved grants.")
    return 0


def _line(grant: SavedGrant) -> str:
    holder = f", for {grant.holder}" if grant.holder else ""
    return visible(f"{grant.id}  {grant.label}  (in {grant.project or 'all projects'}{holder})").replace("\n", "\\n")
