"""What git needs inside the sandbox, and which of its files could make the user's own git run something."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from vibe.core.workspace.git import Git, find_checkout, git_dirs, split
from vibe.core.workspace.names import DEPENDENCY_FOLDERS, lineage
from vibe.core.workspace.workspace import Workspace

_CONTROL = ("config", "hooks", "commondir", "gitdir", "config.worktree", "objects/info/alternates")
_PASSED_IN = r"^(user\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol)|pull\.(rebase|ff)|filter\.lfs\..*)$"
_HARMLESS = (
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf)"
    r"|user\.(name|email)|extensions\.(objectformat|refstorage)|branch\..*\.(remote|merge)"
    r"|remote\..*\.(url|fetch|promisor|partialclonefilter|tagopt)"
)
_MAX_HIDDEN = 200


def control_files(git_dir: Path) -> list[Path]:
    """Whether or not they exist, with those of its linked worktrees and submodules."""
    found = [git_dir / name for name in _CONTROL]
    pending = [git_dir / "worktrees", git_dir / "modules"]
    while pending:
        if (folder := pending.pop()).is_symlink():
            found.append(folder)
        elif os.path.lexists(folder / "HEAD"):
            found += control_files(folder)
        elif folder.is_dir():
            pending += folder.iterdir()
    return found


def tracked(git: Git, paths: Iterable[Path]) -> set[Path]:
    """Those of the files that git tracks, and of the folders that hold such a file."""
    by_checkout = defaultdict(list)
    for path in paths:
        if path.name != ".git" and (checkout := find_checkout(path.parent)):
            by_checkout[checkout].append(path)
    found: set[Path] = set()
    for checkout, asked in by_checkout.items():
        listed = split(git.run(checkout, "ls-files", "-z", "--", *(f":(literal){path}" for path in asked)))
        with_folders = {above for name in listed for above in lineage(f"{checkout}/{name}")}
        found |= {path for path in asked if str(path) in with_folders}
    return found


def disarm(workspace: Workspace, entry: Path, set_aside: Callable[[Path], None]) -> None:
    """A new `.git` may stay, without what would make the user's own git run something."""
    if not is_git_dir(entry):
        folders, known = git_dirs(entry.parent), workspace.git_dirs
        if entry.is_symlink() or not (folders and all(any(map(folder.is_relative_to, known)) for folder in folders)):
            set_aside(entry)
        return
    for file in filter(os.path.lexists, control_files(entry)):
        if file.is_symlink() or file.name not in ("hooks", "config"):
            set_aside(file)
        elif file.is_dir():
            for hook in [hook for hook in file.iterdir() if hook.suffix != ".sample"]:
                set_aside(hook)
        else:
            configure = partial(workspace.git.run, "/", "config", "--file", str(file))
            keys = set(split(configure("-z", "--name-only", "--list")))
            if risky := [key for key in keys if not re.fullmatch(_HARMLESS, key)]:
                content = file.read_bytes()
                set_aside(file)
                file.write_bytes(content)
                for key in risky:
                    configure("--unset-all", key)


def is_git_dir(path: Path) -> bool:
    return path.name == ".git" and path.is_dir() and not path.is_symlink()


def surroundings(git: Git, root: Path, home: Path) -> tuple[Path, list[Path]] | None:
    """The checkout around a root, and its untracked entries outside that root. None if it should not be shown.

    Git would take all that it cannot see for deleted, and a commit would record that.
    """
    checkout = find_checkout(root)
    if checkout is None or checkout == root:
        return (root, []) if checkout else None
    if home.is_relative_to(checkout):
        return None
    listed = git.run(checkout, "ls-files", "-z", "--others", "--directory")
    entries = (checkout / name for name in split(listed))
    hidden = [entry for entry in entries if entry.name not in DEPENDENCY_FOLDERS and not entry.is_relative_to(root)]
    return None if listed is None or len(hidden) > _MAX_HIDDEN else (checkout, hidden)


class GitSettings:
    """Stands in for the user's global settings: who they are and what they ignore, but no helper and no token."""

    def __init__(self, git: Git, cwd: Path, home: Path, folder: Path) -> None:
        self.folder = folder
        self._ignored = ""
        self._hidden: frozenset[Path] | None = None
        named = os.fsdecode(git.run(cwd, "config", "--global", "--path", "core.excludesFile") or b"").strip()
        if os.path.isfile(ignore_file := named or home / ".config/git/ignore"):
            self._ignored = os.fsdecode(Path(ignore_file).read_bytes())
        entries = [
            entry.partition("\n")[::2] for entry in split(git.run(cwd, "config", "-z", "--get-regexp", _PASSED_IN))
        ]
        entries += [("core.excludesFile", str(folder / "ignore")), ("safe.directory", "*")]
        folder.mkdir(exist_ok=True)
        (folder / "config").write_bytes(os.fsencode("".join(_setting(key, value) for key, value in entries)))

    def hide(self, paths: frozenset[Path]) -> None:
        """Keeps unreadable files out of `git add -A`, which would fail on them."""
        if paths != self._hidden:
            names = (path.relative_to(checkout) for path in paths if (checkout := find_checkout(path.parent)))
            patterns = ("/" + re.sub(r"[^\w/.-]", r"\\\g<0>", str(name)).replace("\\\n", "?") for name in names)
            (self.folder / "ignore").write_bytes(os.fsencode("\n".join([self._ignored, *patterns, ""])))
            self._hidden = paths


def _setting(key: str, value: str) -> str:
    section, _, name = key.rpartition(".")
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'[{section}]\n{name} = "{escaped}"\n'
