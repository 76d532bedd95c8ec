"""The policy's answer on one call, and the findings that add up to it."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from vibe.core.needs import Access
from vibe.core.policy.grants import Grant, Kind
from vibe.protocol.callbacks import Choice, PathScope, Permission
from vibe.protocol.effects import ApprovalSource

Verdict = Literal["allow", "ask", "refuse"]

_KEEPING: tuple[Choice, ...] = ("approve_for_session", "approve_for_project", "approve_permanently")
_SCOPES: dict[Kind, str] = {
    "read": "outside_directory",
    "write": "outside_directory",
    "edit": "file_pattern",
    "host": "url_pattern",
    "private": "url_pattern",
}


class Ruling(Struct, frozen=True):
    """`reason` is for the person if it asks, for the model if it refuses. `access` is what the call gets if it runs.

    `hook_may_allow` marks a question that only the profile raises: the call crosses no boundary. `grants` are what a
    yes can keep.
    """

    verdict: Verdict
    reason: str = ""
    source: ApprovalSource = "config"
    permissions: list[Permission] = []
    choices: tuple[Choice, ...] = ("approve", "deny", "cancel_turn")
    path_scope_choices: tuple[PathScope, ...] = ()
    flag: str | None = None
    access: Access = Access()
    read_only: bool = False
    hook_may_allow: bool = False
    grants: list[Grant] = []


class Question(Struct, frozen=True):
    """Without a `grant`, the answer cannot be kept. One that `widens` may be kept for its file's whole folder."""

    reason: str
    subject: str
    grant: Grant | None = None
    flag: str | None = None
    routine: bool = False
    widens: bool = False


class Findings(Struct):
    """Rules only ever add to this, so a second set of them, a subagent's, can only make the ruling stricter."""

    refusals: list[str] = []
    questions: list[Question] = []
    source: ApprovalSource = "config"
    read_only: bool = True
    planning: bool = False
    access: Access = Access()

    def ruling(self, holder: str) -> Ruling:
        if self.refusals:
            return Ruling("refuse", self.refusals[0], "never")
        if self.planning:
            self.access = replace(self.access, write=frozenset())
        if not self.questions:
            return Ruling("allow", source=self.source, access=self.access, read_only=self.read_only)
        questions = list(dict.fromkeys(self.questions))
        grants = list(dict.fromkeys(replace(question.grant, holder=holder) for question in questions if question.grant))
        keeping = _KEEPING if all(question.grant for question in questions) else ()
        # A hook or a server would otherwise ask at every start.
        yes = keeping[1:] if holder and keeping else ("approve", *keeping)
        flags = dict.fromkeys(question.flag for question in questions)
        reason = " ".join(dict.fromkeys(question.reason for question in questions))
        return Ruling(
            "ask",
            f"{holder} asks: {reason}" if holder else reason,
            "user",
            list(dict.fromkeys(map(_permission, questions))),
            (*yes, "deny", "cancel_turn"),
            ("exact", "directory_recursive") if all(question.widens for question in questions) else (),
            None if None in flags else " ".join(filter(None, flags)),
            self.access,
            self.read_only,
            all(question.routine for question in questions),
            grants if keeping else [],
        )


def _permission(question: Question) -> Permission:
    grant = question.grant
    if grant is None:
        return Permission("once", question.subject, question.subject, question.subject)
    pattern = f"{grant.value} *" if grant.kind in ("prefix", "unconfined") else grant.value
    folder = (grant.value.rpartition("/")[0] or "/") if question.widens else None
    return Permission(_SCOPES.get(grant.kind, "command_pattern"), question.subject, pattern, grant.label, folder)
