"""What a hook or a server may use beyond the sandbox's defaults: the user's grants, and its own files."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from vibe.core.config.schema import Grants
from vibe.core.config.settings import Settings
from vibe.core.needs import Access
from vibe.core.sandbox.toolchains import HOME_SECRETS

_LOG_NAME = r"[\w.-]+\.(?:log|jsonl)\b"
_IN_HOME = r"""(?:~|\$HOME|\$\{HOME\})"?/"""
_NAMED_LOG = rf"""{_IN_HOME}([\w./-]+\.log)(?![\w./-])|>>\s*"?{_IN_HOME}([\w./-]+\.(?:jsonl|txt))(?![\w./-])"""
_MAX_SCRIPT_BYTES = 200_000
_ADVICE = "The user can grant paths and hosts to it with `sandbox = { read = [], write = [], hosts = [] }`."


class Reach:
    """`holder` is who asks for hosts, and keeps the answers. `own` files and the `line` count if the user named them.

    The folder of a script is readable. Only logs are writable, since code put there would run in every project.
    """

    def __init__(
        self, settings: Settings, sandbox: bool | Grants, holder: str, own: Iterable[Path] = (), line: str = ""
    ) -> None:
        self.grants = sandbox if isinstance(sandbox, Grants) else Grants()
        self._settings, self._confined, self._holder = settings, sandbox is not False, holder
        self._read, self._write = (set(map(settings.expand, paths)) for paths in (self.grants.read, self.grants.write))
        self._log_folders: set[Path] = set()
        self._open_named_logs(line)
        for path in own:
            if not any(map(path.is_relative_to, settings.roots)):
                self._adopt(path)

    def access(self, read: Iterable[Path] = (), write: Iterable[Path] = ()) -> Access:
        return Access(
            confined=self._confined,
            read=frozenset([*self._read, *read]),
            write=frozenset([*self._write, *write]),
            env=frozenset(self.grants.env),
            hosts=frozenset(self.grants.hosts),
            holder=self._holder,
        )

    def make_logs(self, errors: str) -> bool:
        """Creates the logs that a run failed to create beside its script. Whether another run could now do better."""
        known = len(self._write)
        for name in re.findall(rf"/(?:[^\n/:'\"]+/)*{_LOG_NAME}", errors[-4000:]):
            if (folder := Path(os.path.realpath(os.path.dirname(name)))) in self._log_folders:
                self._open_log(folder / os.path.basename(name))
        return len(self._write) > known

    def _adopt(self, path: Path) -> None:
        real = Path(os.path.realpath(path))
        around = _around(real, self._settings)
        self._read.update(around, [path] * os.path.isfile(path))
        # What is granted for reading stays as it is: a plugin's files are pinned.
        if any(real.is_relative_to(self._settings.expand(folder)) for folder in self.grants.read):
            return
        if os.path.isfile(real) and real.stat().st_size < _MAX_SCRIPT_BYTES and os.access(real, os.R_OK):
            self._open_named_logs(real.read_text(errors="replace"))
        for folder in (real.parent, real.parent / "logs") if around and around != [real] else ():
            self._log_folders.add(folder)
            self._write.update(log for log in folder.glob("*") if re.fullmatch(_LOG_NAME, log.name) and log.is_file())

    def _open_named_logs(self, text: str) -> None:
        """The home is a scratch folder in the sandbox, so what is written there would be lost without a word."""
        for names in re.findall(_NAMED_LOG, text):
            self._open_log(self._settings.user_home / "".join(names))

    def _open_log(self, log: Path) -> None:
        # A name in the workspace could be a link that the model has made.
        if self._confined and not any(map(log.is_relative_to, (self._settings.sessions_dir, *self._settings.roots))):
            with suppress(OSError):
                log.parent.mkdir(parents=True, exist_ok=True)
                os.close(os.open(log, os.O_CREAT | os.O_NONBLOCK, 0o600))
                self._write.add(log.resolve())


def denials(notes: Sequence[str]) -> str:
    """The sandbox's notes, with advice that fits a hook or a server in place of the advice for a command."""
    return " ".join([*(f"{note.partition('. ')[0].rstrip('.')}." for note in notes), _ADVICE]) if notes else ""


def _around(path: Path, settings: Settings) -> list[Path]:
    """The Node package that holds a script, or else its folder, but nothing that holds secrets or the workspace."""
    packages = [folder for folder in path.parents[:3] if os.path.isfile(folder / "package.json")]
    modules = [folder for folder in path.parents if folder.name == "node_modules"]
    private = (settings.home, settings.cwd, *(settings.user_home / name for name in HOME_SECRETS))
    # The sandbox itself finds the installation around a program in a `bin`.
    is_whole = os.path.isdir(path) or (path.parent.name == "bin" and not modules)
    choices = [path] if is_whole else [*modules[-1:], *packages[:1], path.parent, path]
    open_ones = [one for one in choices if not any(place.is_relative_to(one) for place in private)]
    return open_ones[:1] if os.path.exists(path) else []
