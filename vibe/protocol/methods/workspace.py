"""Trust in a project's files. These methods need no session."""

from typing import Literal

from msgspec import field

from vibe.protocol.methods import Method, Params
from vibe.protocol.objects import AgentConfig
from vibe.protocol.wire import Wire


class TrustParams(Params, kw_only=True):
    agent_config: AgentConfig = field(default_factory=AgentConfig)


class ProjectFile(Wire):
    """`effects` says, a line each, what the file would run or contact. `diff` is against the content last trusted."""

    path: str
    effects: list[str]
    diff: str = ""


class TrustReport(Wire):
    """`folder` is what a decision applies to, and file paths are relative to it. `digest` names the content shown.

    `unknown`: never decided. `changed`: trusted, but files that run code or set endpoints have changed since.
    """

    folder: str
    status: Literal["trusted", "untrusted", "unknown", "changed"]
    should_ask: bool
    files: list[ProjectFile]
    digest: str


class DecideParams(TrustParams):
    """To trust for one run, send no decision and start the session with `trustWorkspace`."""

    trusted: bool
    digest: str


READ_TRUST = Method("workspace/trust/read", TrustParams, TrustReport, "List what the project would load and run.")
DECIDE_TRUST = Method(
    "workspace/trust/decide",
    DecideParams,
    TrustReport,
    "Save a decision. Trusting fails with `conflict` if the files are no longer the ones shown.",
)
