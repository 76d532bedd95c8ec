"""The policy's answer on one call."""

from typing import Literal

from msgspec import Struct

from vibe.core.needs import Access
from vibe.protocol.callbacks import Choice, PathScope, Permission
from vibe.protocol.effects import ApprovalSource

Verdict = Literal["allow", "ask", "refuse"]


class Ruling(Struct, frozen=True):
    """`reason` is for the person if it asks, and for the model if it refuses. `access` is what the call gets if it runs."""

    verdict: Verdict
    reason: str = ""
    source: ApprovalSource = "config"
    permissions: list[Permission] = []
    choices: tuple[Choice, ...] = ("approve", "deny", "cancel_turn")
    path_scope_choices: tuple[PathScope, ...] = ()
    flag: str | None = None
    access: Access = Access()
    read_only: bool = False
