"""Listing and revoking grants. It needs no session, and works when the configuration is broken."""

from vibe.app_server.handlers import handles
from vibe.app_server.server import Server
from vibe.core.config.places import Places
from vibe.core.policy.grants import Grant, SavedGrants
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.permissions import (
    LIST_PERMISSIONS,
    REVOKE_PERMISSIONS,
    Grants,
    Lasting,
    ListParams,
    RevokeParams,
    SavedGrant,
)
from vibe.protocol.objects import AgentConfig


@handles(LIST_PERMISSIONS)
async def list_permissions(server: Server, params: ListParams) -> Grants:
    shown = [_shown(grant, saved=False) for grant in _of_conversation(server, params)]
    return Grants(shown + [_shown(grant, saved=True) for grant in _saved(server).all()])


@handles(REVOKE_PERMISSIONS)
async def revoke_permissions(server: Server, params: RevokeParams) -> Grants:
    revoked = [grant for grant in (await list_permissions(server, params)).grants if grant.id in params.ids]
    if unknown := set(params.ids) - {grant.id for grant in revoked}:
        raise VibeError("not_found", f"There is no grant {min(unknown)!r}. `vibe permissions` lists them.")
    saved, passing = _saved(server), _of_conversation(server, params)
    if chosen := [grant for grant in saved.all() if grant.id in params.ids]:
        saved.remove(chosen)
    passing[:] = [grant for grant in passing if grant.id not in params.ids]
    return Grants(revoked)


def _saved(server: Server) -> SavedGrants:
    return SavedGrants(Places(AgentConfig(), server.environ).home)


def _of_conversation(server: Server, params: ListParams) -> list[Grant]:
    return server.session(params.session_id).policy.memory.grants if params.session_id else []


def _shown(grant: Grant, saved: bool) -> SavedGrant:
    lasting: Lasting = "project" if grant.project else "everywhere"
    return SavedGrant(
        grant.id, grant.label, lasting if saved else "conversation", grant.project or None, grant.holder or None
    )
