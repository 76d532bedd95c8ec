"""The files that a session's hooks are lent. They lie where the model's commands cannot change them."""

import os
from functools import cached_property
from pathlib import Path

from vibe.core.config.saving import make_private_dir
from vibe.core.conversation import Conversation
from vibe.core.hooks.services import Services
from vibe.core.hooks.shells import Shells
from vibe.core.hooks.transcript import Transcript
from vibe.core.journal import Journal
from vibe.core.needs import Access
from vibe.protocol.entries import Entry

MAX_CONTEXT = 10_000
_SHELLS_OWN = ("_", "PWD", "OLDPWD", "SHLVL")


class Exchange:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._spare_folders: dict[Access, list[Path]] = {}

    @cached_property
    def _folder(self) -> Path:
        folder = self._services.settings.home / "cache" / "hooks" / os.urandom(8).hex()
        self._services.sandbox.janitor.also_remove(folder)
        return folder

    def shells(self) -> Shells:
        return Shells(self._services.sandbox, lambda: self._folder / os.urandom(6).hex(), self._spare_folders)

    @cached_property
    def _transcript(self) -> Transcript:
        make_private_dir(self._folder / "transcript")
        return Transcript(self._folder / "transcript" / f"{self._services.session_id}.jsonl")

    def transcript(self) -> Path:
        conversation = self._services.conversation
        self._transcript.update(conversation.entries, lambda: _whole_history(conversation))
        return self._transcript.path

    @cached_property
    def env_file(self) -> Path:
        make_private_dir(self._folder / "environment")
        (path := self._folder / "environment" / "exports.sh").touch()
        return path

    async def adopt_exports(self) -> None:
        """Hands later commands what hooks exported. The file is shell code, so only a confined shell reads it."""
        if "env_file" not in self.__dict__ or not (os.path.isfile(self.env_file) and self.env_file.stat().st_size):
            return
        sandbox = self._services.sandbox
        script = 'env -0; printf "\\0"; . "$1" >/dev/null; env -0'
        access = Access(read=frozenset([self.env_file.parent]))
        process = await sandbox.spawn(["bash", "-c", script, "bash", str(self.env_file)], access=access)
        try:
            before, _, after = os.fsdecode(await process.stdout.read()).partition("\0\0")
        finally:
            process.kill()
        changed = (line.partition("=") for line in set(after.split("\0")) - set(before.split("\0")))
        sandbox.export({name: value for name, _, value in changed if name.isidentifier() and name not in _SHELLS_OWN})

    def shortened(self, text: str) -> str:
        """Text that is too long for the conversation goes into a file that the model can read."""
        if len(text) <= MAX_CONTEXT:
            return text
        path = self._services.sandbox.tmp / f"hook-{os.urandom(6).hex()}.txt"
        with open(path, "x", encoding="utf-8", errors="replace") as file:
            file.write(text)
        # Half a secret would get past redaction, so no word is cut.
        start = "".join(text[:MAX_CONTEXT].rsplit(maxsplit=1)[:-1])
        return f"{start}\n[Cut short. Read all {len(text):,} characters in {path}]"


def _whole_history(conversation: Conversation) -> list[Entry]:
    """Read apart, so that the conversation does not take back what it has shed."""
    earlier = Conversation.read(Journal(conversation.journal.folder)).entries if conversation.shed_count else []
    return list({entry.id: entry for entry in (*earlier, *conversation.entries)}.values())
