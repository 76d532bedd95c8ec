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
    """`holder` is who asks for hosts, and keeps the answers.

    Beside a script only logs are writable, since code that was put there would run later.
    """

    def __init__(self, settings: Settings, sandbox: bool | Grants, holder: str) -> None:
        self.grants = sandbox if isinstance(sandbox, Grants) else Grants()
        self._settings, self._confined, self._holder = settings, sandbox is not False, holder
        self._read, self._write = (set(map(settings.expand, paths)) for paths in (self.grants.read, self.grants.write))
        self._log_folders: set[Path] = set()

    def add_users(self, paths: Iterable[Path], line: str = "") -> None:
        """Opens what the user's own entry names outside the workspace, and the logs in the home that those name."""
        texts = [line]
        for path in (path for path in paths if not self._in_workspace(path)):
            real = Path(os.path.realpath(path))
            around = _around(real, self._settings)
            self._read.update(around, [path] * os.path.isfile(path))
            if around and around != [real]:
                self._open_logs_beside(real)
            with suppress(OSError):
                if real.is_file() and real.stat().st_size < _MAX_SCRIPT_BYTES:
                    texts.append(real.read_text(errors="replace"))
        # In the sandbox the home is a scratch folder, so these would be lost without a word.
        for names in re.findall(_NAMED_LOG, "\n".join(texts)):
            log = self._settings.user_home / "".join(names)
            if not self._in_workspace(log):
                self._open_log(Path(os.path.realpath(log)))

    def add_projects(self, scripts: Iterable[Path]) -> None:
        """A script under .vibe/hooks lies in a folder that is otherwise read-only."""
        for script in scripts:
            if script.parent.parts[-2:] == (".vibe", "hooks") and self._in_workspace(script):
                self._open_logs_beside(script)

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

    def _in_workspace(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._settings.roots))

    def _open_logs_beside(self, script: Path) -> None:
        for folder in (script.parent, script.parent / "logs"):
            self._log_folders.add(folder)
            self._write.update(log for log in folder.glob("*") if re.fullmatch(_LOG_NAME, log.name) and log.is_file())

    def _open_log(self, log: Path) -> None:
        """Only a file that exists can be granted."""
        if self._confined and not log.is_relative_to(self._settings.sessions_dir):
            with suppress(OSError):
                log.parent.mkdir(parents=True, exist_ok=True)
                os.close(os.open(log, os.O_CREAT | os.O_NONBLOCK | os.O_NOFOLLOW, 0o600))
                self._write.add(log)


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
