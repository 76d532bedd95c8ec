"""Taking back what turns did to files. Undo and redo go by folder and need no session."""

from typing import Literal

from msgspec import field

from vibe.protocol.methods import Method, Params, SessionParams
from vibe.protocol.objects import AgentConfig
from vibe.protocol.wire import Wire

Direction = Literal["undo", "redo"]


class FileChange(Wire):
    """`path` is relative to the working folder if it is inside, and ends in / for a folder.

    `diff` is unified and redacted, and empty for a binary, large or secret file. With a `conflict`, which says why,
    the path is left as it is, and `diff` is the change that could not be made.
    """

    path: str
    action: Literal["create", "modify", "delete"]
    diff: str = ""
    conflict: str | None = None


class Changes(Wire):
    """`notes` say, a line each, what undo does not cover here."""

    files: list[FileChange]
    notes: list[str]


class Reversal(Changes):
    """`changed_at` is when the turn last changed a file or, for redo, when it was undone.

    It is not `complete` if there is a conflict, or a change to the project's own files was not recorded.
    """

    id: str
    session_id: str
    changed_at: int
    complete: bool = True


class PreviewParams(Params, kw_only=True):
    """`background` adds what changed between calls while the turn's jobs ran, which may be the user's own work."""

    agent_config: AgentConfig = field(default_factory=AgentConfig)
    direction: Direction = "undo"
    background: bool = False


class ApplyParams(PreviewParams):
    """With the `id` of a preview, fails with `conflict` if that is no longer the next thing to take back."""

    id: str | None = None


PREVIEW = Method("undo/preview", PreviewParams, Reversal, "Show what undo or redo would do; `not_found` if nothing.")
APPLY = Method("undo/apply", ApplyParams, Reversal, "Undo the folder's last turn that changed files, or redo it.")
DIFF = Method("undo/diff", SessionParams, Changes, "Show all that a conversation has changed and not undone.")
