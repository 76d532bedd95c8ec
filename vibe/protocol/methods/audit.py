"""Checking a folder's journals, and reading who allowed what."""

from vibe.protocol.methods import Method, Params
from vibe.protocol.wire import Wire


class AuditParams(Params):
    cwd: str


class Verification(Wire):
    journals: int
    records: int
    faults: list[str]


class AuditLine(Wire):
    """`source` is who or what decided: the user, a saved grant, the config, a hook, or the sandbox's rules."""

    at: int
    session_id: str
    verdict: str
    source: str
    subject: str


class AuditTrail(Wire):
    lines: list[AuditLine]


VERIFY = Method("audit/verify", AuditParams, Verification, "Check the hash chains of a folder's journals.")
TRAIL = Method("audit/list", AuditParams, AuditTrail, "List approvals, denials and changes of settings, oldest first.")
