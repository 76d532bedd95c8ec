"""Rules on what a call needs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from vibe.core.needs import Access, Need, Reads
from vibe.core.policy.ruling import Ruling
from vibe.protocol.callbacks import Decision

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings
    from vibe.core.sandbox.sandbox import Sandbox
    from vibe.core.workspace.workspace import Workspace


class Policy:
    def __init__(self, settings: "Settings", workspace: "Workspace", sandbox: "Sandbox") -> None:
        self.settings = settings
        self._workspace = workspace
        self._sandbox = sandbox

    def warm(self) -> None:
        """Loads what the first ruling on a command needs. Call it while the model thinks."""

    async def rule(self, tool_name: str, needs: Sequence[Need], *, holder: str = "") -> Ruling:
        """`holder` names a hook or MCP server that has the needs itself. What it is given is its own, and is kept."""
        read_only = all(isinstance(need, Reads) for need in needs)
        if all(isinstance(need, Reads) and self._workspace.contains(need.path) for need in needs):
            return Ruling("allow", read_only=True)
        if self.settings.auto_approve:
            return Ruling("allow", source="bypass", read_only=read_only)
        return Ruling("ask", f"{tool_name} needs approval.", "user", flag="--auto-approve", read_only=read_only)

    def remember(self, ruling: Ruling, decision: Decision) -> None:
        """Call it with every answer. It keeps what the answer says to keep."""

    def granted(self, holder: str) -> Access:
        """What a hook or MCP server was given earlier."""
        return Access()

    def saw_untrusted(self) -> None:
        """Web or MCP content has entered the conversation."""

    def narrowed(self, child_settings: "Settings") -> "Policy":
        return self
