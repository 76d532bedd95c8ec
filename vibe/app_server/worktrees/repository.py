"""A repository's managed worktrees: making them, and removing those that hold no work. Every call blocks."""

import fcntl
import itertools
import os
from contextlib import suppress
from pathlib import Path

from vibe.core.config.settings import Settings
from vibe.core.workspace.git import Git, find_checkout, git_dirs, split
from vibe.protocol.errors import VibeError

# A file in the git folder of each worktree made here. It names the branch made with it, and its date is the last use.
MARK = "safevibe"


class Repository:
    def __init__(self, settings: Settings) -> None:
        checkout = find_checkout(settings.cwd)
        if checkout is None or not (folders := git_dirs(checkout)):
            raise VibeError("invalid_params", f"--worktree needs a git repository, and {settings.cwd} is in none.")
        self.checkout, self._common = checkout, folders[-1]
        project = self._common.parent if self._common.name == ".git" else self._common
        self.home = settings.worktrees / settings.state_of(project).name
        self._git = Git(settings.environ, [project, *settings.roots, self.home])

    def folder_of(self, name: str) -> Path:
        if name.startswith("-") or name in ("HEAD", "@") or not self._succeeds("check-ref-format", _ref(name)):
            raise VibeError("invalid_params", f"{name!r} cannot name a worktree, as it is no valid name for a branch.")
        return self.home / folder_name(name)

    def unused(self, slug: str) -> str:
        names = itertools.chain([slug], (f"{slug}-{number}" for number in itertools.count(2)))
        return next(name for name in names if not os.path.lexists(self.home / name) and not self._has(f"vibe/{name}"))

    def is_worktree(self, folder: Path) -> bool:
        return git_dirs(folder)[1:] == [self._common]

    def create(self, folder: Path, branch: str) -> None:
        is_new = not self._has(branch)
        target = ["-b", branch, str(folder), "HEAD"] if is_new else [str(folder), branch]
        if obstacle := self._obstacle(folder, branch):
            raise VibeError("conflict", f"Cannot make the worktree: {obstacle}")
        # The files come in a second step, from inside, as the repository's settings can name other filters there.
        if not self._succeeds("worktree", "add", "--no-checkout", *target):
            raise VibeError("conflict", f"git cannot make a worktree on {branch}. Does it clash with another branch?")
        if self._git.run(folder, "reset", "--hard") is None:
            self._git.run(self.checkout, "worktree", "remove", "--force", str(folder))
            if is_new:
                self._git.run(self.checkout, "branch", "-D", branch)
            raise VibeError("storage_error", f"git could not check {branch} out within a minute, with no network.")
        _mark(folder).write_bytes(os.fsencode(branch if is_new else ""))

    def has_filtered_files(self, folder: Path) -> bool:
        return bool(self._git.run(folder, "ls-files", "--", ".", ":(exclude,attr:!filter)"))

    def prune(self, limit: int) -> None:
        """Removes the least recently used of those that can go, until `limit` are left."""
        ours = sorted(filter(self._is_ours, self.home.iterdir()), key=lambda folder: _mark(folder).stat().st_mtime)
        excess = len(ours) - limit
        for folder in ours:
            if excess > 0 and self.remove(folder):
                excess -= 1

    def remove(self, folder: Path) -> bool:
        """Only one that was made here, that no run uses, and that holds nothing which would be lost."""
        with suppress(OSError):
            claim = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if self._is_ours(folder) and self._is_clean(folder) and (branch := self._merged_branch(folder)):
                    made_with_it = os.fsdecode(_mark(folder).read_bytes())
                    if self._git.run(folder, "worktree", "remove", str(folder)) is not None and branch == made_with_it:
                        self._git.run(self._common, "branch", "-D", branch)
            finally:
                os.close(claim)
        return not folder.exists()

    def _obstacle(self, folder: Path, branch: str) -> str | None:
        if os.path.lexists(folder):
            return f"{folder} exists, and is no worktree of this repository."
        if not self._has(branch) and not self._succeeds("rev-parse", "--verify", "HEAD"):
            return "git finds no commit to start from."
        listed = os.fsdecode(self._git.run(self.checkout, "worktree", "list", "--porcelain") or b"")
        for lines in map(str.splitlines, listed.split("\n\n")):
            if f"worktree {folder}" in lines:
                return f"{folder} was moved or deleted. `git worktree prune` makes git forget it."
            if f"branch {_ref(branch)}" in lines:
                return f"the branch {branch} is checked out in {lines[0].removeprefix('worktree ')}."
        return None

    def _is_ours(self, folder: Path) -> bool:
        return self.is_worktree(folder) and _mark(folder).is_file()

    def _is_clean(self, folder: Path) -> bool:
        """By the disk too: `git status` passes over ignored and assume-unchanged files, and those in submodules."""
        watched = {line[2:] for line in split(self._git.run(folder, "ls-files", "-vz")) if line[0] == "H"} | {".git"}
        files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
        is_watched = all(str(path.relative_to(folder)) in watched for path in files)
        return is_watched and self._git.run(folder, "status", "--porcelain") == b""

    def _merged_branch(self, folder: Path) -> str | None:
        """Its branch, if every commit that it has ever been on is also on another branch or in the main checkout."""
        branch = os.fsdecode(self._git.run(folder, "branch", "--show-current") or b"").strip()
        visited = self._git.run(folder, "rev-list", "--walk-reflogs", "HEAD", "--") or b""
        elsewhere = ["--not", f"--exclude={branch}", "--branches", "main-worktree/HEAD", "--"]
        unmerged = self._git.run(folder, "rev-list", "-1", "HEAD", "--stdin", *elsewhere, feed=visited)
        return branch if unmerged == b"" else None

    def _has(self, branch: str) -> bool:
        return self._succeeds("show-ref", "--verify", _ref(branch))

    def _succeeds(self, verb: str, *arguments: str) -> bool:
        return self._git.run(self.checkout, verb, *arguments) is not None


def folder_name(name: str) -> str:
    return name.replace("/", "+")


def require_checked_out(folder: Path) -> None:
    """To git, all that a killed checkout did not get to looks deleted."""
    if not (git_dirs(folder)[0] / "index").exists():
        raise VibeError("conflict", f"{folder} was never checked out. `git worktree remove --force` clears it away.")


def hold(folder: Path) -> int:
    """Marks a worktree as in use until the descriptor is closed, which a crash does too."""
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    with suppress(OSError, IndexError):
        os.utime(_mark(folder))
    return descriptor


def _mark(folder: Path) -> Path:
    return git_dirs(folder)[0] / MARK


def _ref(branch: str) -> str:
    return f"refs/heads/{branch}"
