"""Answers that were kept."""

from typing import Literal

from vibe.protocol.methods import Method, Params
from vibe.protocol.wire import Wire

Lasting = Literal["conversation", "project", "everywhere"]


class SavedGrant(Wire):
    """`project` is the folder of a grant for one project. `holder` is the hook or MCP server that it was given to."""

    id: str
    label: str
    scope: Lasting
    project: str | None = None
    holder: str | None = None


class ListParams(Params):
    """With a session, its conversation's grants are included."""

    session_id: str | None = None


class RevokeParams(ListParams):
    ids: list[str] = []


class Grants(Wire):
    grants: list[SavedGrant]


LIST_PERMISSIONS = Method("permissions/list", ListParams, Grants, "List the saved grants.")
REVOKE_PERMISSIONS = Method("permissions/revoke", RevokeParams, Grants, "Revoke grants, and return those revoked.")
