"""Questions that the server puts to a person, and their answers."""

from typing import Literal

from vibe.protocol.effects import EffectDetail
from vibe.protocol.wire import FrozenWire, Wire

Choice = Literal["approve", "approve_for_session", "approve_for_project", "approve_permanently", "deny", "cancel_turn"]
PathScope = Literal["exact", "directory_recursive"]


class Permission(FrozenWire, frozen=True):
    """What a yes allows: `invocation_pattern` once, or `session_pattern` (shown as `label`) when it is kept."""

    scope: str
    invocation_pattern: str
    session_pattern: str
    label: str
    path_scope_root: str | None = None


class ApprovalRequest(Wire, tag_field="kind", tag="approval"):
    """`effect` is null for a question that no call raised. `flag` is what would allow this in a headless run."""

    reason: str
    effect: EffectDetail | None = None
    diff: str | None = None
    required_permissions: list[Permission] = []
    choices: tuple[Choice, ...] = ("approve", "deny", "cancel_turn")
    path_scope_choices: tuple[PathScope, ...] = ()
    flag: str | None = None


class Decision(Wire):
    type: Choice
    path_scope: PathScope | None = None


class Approval(Wire, tag="approval"):
    decision: Decision
    feedback: str | None = None

    @property
    def approved(self) -> bool:
        return self.decision.type.startswith("approve")


class Option(Wire):
    label: str
    description: str = ""


class Question(Wire):
    question: str
    options: list[Option]
    header: str = ""
    multi_select: bool = False
    hide_other: bool = False


class Questions(Wire):
    questions: list[Question]
    footer_note: str | None = None


class InputRequest(Wire, tag_field="kind", tag="user_input"):
    request: Questions


class Answer(Wire):
    question: str
    answer: str
    is_other: bool = False


class Answers(Wire):
    answers: list[Answer] = []
    cancelled: bool = False


class UserInput(Wire, tag="user_input"):
    result: Answers


CallbackDetail = ApprovalRequest | InputRequest
CallbackOutput = Approval | UserInput


class CallbackState(Wire, omit_defaults=True):
    status: Literal["open", "answered", "cancelled", "expired"]
    output: CallbackOutput | None = None
