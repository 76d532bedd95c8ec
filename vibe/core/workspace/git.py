"""Our own git calls. They run unconfined, so nothing that a repository names may run with them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

_SETTINGS = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "core.trustctime": "true",
    "core.checkStat": "default",
    "log.showSignature": "false",
    "protocol.allow": "never",
    "submodule.recurse": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C"}
_INHERITED = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "SUDO_UID")
# These read no working file and start no hook, so they may see the repository's settings as they are.
_INERT = {"config", "rev-parse"}
_UNFILTERED = {"ls-files", "cat-file", "log", "branch", "symbolic-ref", "for-each-ref", "rev-list"}
_OPTIONS = {
    "status": ["--ignore-submodules=dirty"],
    "diff": ["--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty"],
    "diff-files": ["--ignore-submodules"],
    "log": ["--no-ext-diff", "--no-textconv"],
    "show": ["--no-ext-diff", "--no-textconv"],
}
TIMEOUT_S = 60


class Git:
    def __init__(self, environ: Mapping[str, str], writable: Sequence[Path]) -> None:
        self._environ = environ
        self._writable = writable

    def run(self, cwd: Path | str | bytes, verb: str, *arguments: str, feed: bytes = b"") -> bytes | None:
        """What git printed; None if it failed or is not installed."""
        import subprocess

        settings = {} if verb in _INERT else dict(_SETTINGS)
        if verb not in _INERT | _UNFILTERED:
            filters = self.run(cwd, "config", "-z", "--name-only", "--get-regexp", r"^filter\.")
            settings |= dict.fromkeys(split(filters), "")
        env = {name: self._environ[name] for name in _INHERITED if name in self._environ} | _VARIABLES
        env |= {"PATH": safe_path(self._environ, self._writable), "GIT_CONFIG_COUNT": str(len(settings))}
        for number, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        # A git older than 2.31 does not read settings from variables.
        flags = [] if verb in _INERT else ["-c", "core.fsmonitor="]
        argv = ["git", *flags, verb, *_OPTIONS.get(verb, ()), *arguments]
        try:
            done = subprocess.run(argv, cwd=cwd, env=env, input=feed, capture_output=True, timeout=TIMEOUT_S)
        except (OSError, subprocess.TimeoutExpired):
            return None
        return None if done.returncode else done.stdout


def split(output: bytes | None) -> list[str]:
    """The fields of output asked for with -z."""
    return os.fsdecode(output or b"").split("\0")[:-1]


def safe_path(environ: Mapping[str, str], writable: Sequence[Path]) -> str:
    """PATH without the folders that the agent can write to."""
    folders = [Path(os.path.realpath(part)) for part in os.get_exec_path(environ) if os.path.isabs(part)]
    kept = [str(folder) for folder in folders if not any(map(folder.is_relative_to, writable))]
    return os.pathsep.join(kept) or os.defpath


def find_checkout(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), None)


def git_dirs(checkout: Path) -> list[Path]:
    """Its git folder and, for a linked worktree, the common one. A `.git` file cannot claim another checkout's."""
    entry = checkout / ".git"
    if entry.is_dir():
        return [entry.resolve()]
    own = _pointer(entry, "gitdir: ")
    if own is None or own.name == ".git" or not os.path.isfile(own / "HEAD"):
        return []
    common = _pointer(own / "commondir")
    if common is None:
        return [own]
    return [own, common] if _pointer(own / "gitdir") == entry and own.parent.parent == common else []


def hook_paths(git: Git, checkout: Path) -> set[str]:
    """The folder that `core.hooksPath` names, and the scripts that hooks are links to."""
    named = os.fsdecode(git.run(checkout, "config", "--path", "core.hooksPath") or b"").strip()
    folders = [checkout / named] if named else [folder / "hooks" for folder in git_dirs(checkout)]
    # Husky's hooks lie in `_`, and run the scripts beside it.
    found = [folder.parent if folder.name == "_" else folder for folder in folders]
    found += [hook for folder in folders for hook in folder.glob("*") if hook.is_symlink()]
    return set(map(os.path.realpath, found))


def _pointer(file: Path, prefix: str = "") -> Path | None:
    try:
        target = os.fsdecode(file.read_bytes()).strip().removeprefix(prefix) if file.is_file() else ""
        return Path(os.path.realpath(file.parent / target)) if target else None
    except (OSError, ValueError):
        return None
