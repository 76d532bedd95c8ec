"""The built-in tools of one conversation, and the state that they share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vibe.core.config.settings import Settings
from vibe.core.host import Host
from vibe.core.tools.base import Tool
from vibe.core.tools.bash import Bash
from vibe.core.tools.fetch import WebFetch
from vibe.core.tools.grep import Grep
from vibe.core.tools.jobs import Jobs, JobTool
from vibe.core.tools.output import Logs
from vibe.core.tools.read import ReadFile
from vibe.core.tools.search import WebSearch, search_is_configured
from vibe.core.tools.seen import Seen
from vibe.core.tools.todo import TodoTool
from vibe.core.tools.write import Edit, WriteFile
from vibe.protocol.effects import Todo

if TYPE_CHECKING:
    from vibe.core.tools.ask import Ask


class Builtins:
    """`todos` is changed in place. `wake` is given a redacted report when a job ends unwatched."""

    def __init__(
        self, settings: Settings, host: Host, *, ask: "Ask | None", wake: Callable[[str], None], todos: list[Todo]
    ) -> None:
        logs = Logs(host)
        self._seen = Seen()
        self.jobs = Jobs(host, logs, wake)
        self.tools: list[Tool[Any]] = [
            Bash(host, logs, self.jobs),
            ReadFile(host, self._seen),
            WriteFile(host, self._seen),
            Edit(host, self._seen),
            Grep(host),
            TodoTool(host, todos),
            WebFetch(host),
        ]
        if search_is_configured(settings):
            self.tools.append(WebSearch(host))
        if settings.offers("bash"):
            self.tools.append(JobTool(self.jobs))
        if ask:
            from vibe.core.tools.ask import AskUserQuestion

            self.tools.append(AskUserQuestion(ask))

    @property
    def busy(self) -> bool:
        return self.jobs.busy

    def recall(self, output: Any) -> None:
        """Takes a past file effect's `output`, so that a resumed conversation still notices a changed file."""
        if isinstance(output, dict) and output.get("fingerprint") and output.get("filePath"):
            self._seen.note(Path(output["filePath"]), output["fingerprint"])

    def stop_jobs(self) -> None:
        self.jobs.stop_all()

    async def close(self) -> None:
        self.stop_jobs()
