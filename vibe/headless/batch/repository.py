"""Checkouts and patches. A source repository is only read, and a task's git settings never are."""

import asyncio
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

from msgspec import Struct

from vibe.headless.batch.tasks import without_login
from vibe.protocol.errors import VibeError

DEPTH = 100
TIMEOUT_S = 3600
_REMOTE = re.compile(r"(https?|ssh|git|file)://.+|\w[\w.-]*@[\w.-]+:.+")
# Without settings from anywhere, a .gitattributes file has no filter or diff program to name.
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


class Source(Struct, frozen=True):
    """`revision` is a commit, or a name at a URL. `prefix` is the folder to work in, within the repository."""

    url: str
    revision: str
    prefix: str = ""

    @property
    def is_local(self) -> bool:
        return os.path.isabs(self.url)


async def locate(repo: str, ref: str) -> Source:
    if ref.startswith(("-", "+", "^")) or re.search(r"[:*\s]", ref):
        raise VibeError("invalid_params", f"the ref {ref!r} names no branch, tag or commit")
    if _REMOTE.fullmatch(repo):
        return Source(repo, ref)
    folder, settings = os.path.expanduser(repo), _users_settings()
    try:
        found = await _git(
            folder, "rev-parse", "--absolute-git-dir", "--show-prefix", f"{ref}^{{commit}}", env=settings
        )
    except VibeError as error:
        cause = error.message.splitlines()[0]
        raise VibeError("not_found", f"no commit {ref!r} in the repo {without_login(repo)!r} ({cause})") from None
    git_dir, prefix, commit = found.split("\n")
    return Source(git_dir, commit, prefix)


async def fetch(source: Source, snapshot: Path) -> None:
    """Makes a git folder that holds the commit and its recent ancestors: no later work, no remote and no login."""
    await _git(snapshot.parent, "init", "-q", "--template=", "--bare", str(snapshot))
    fetching = ["fetch", "-q", "--keep", "--no-tags", "--no-recurse-submodules", "--no-auto-gc", f"--depth={DEPTH}"]
    settings = _users_settings() | {"GIT_DIR": str(snapshot), "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file"}
    await _git(snapshot, *fetching, "--", source.url, source.revision, env=settings)
    commit = await _git(snapshot, "rev-parse", "FETCH_HEAD^{commit}")
    await _git(snapshot, "config", "core.bare", "false")
    (snapshot / "FETCH_HEAD").unlink()
    (snapshot / "HEAD").write_text("ref: refs/heads/task\n")
    (snapshot / "refs/heads/task").write_text(commit)


async def check_out(snapshot: Path, checkout: Path) -> str:
    """Returns the commit."""
    await asyncio.to_thread(shutil.copytree, snapshot, checkout / ".git", copy_function=shutil.copyfile)
    await _git(checkout, "read-tree", "-u", "--reset", "HEAD")
    return (snapshot / "refs/heads/task").read_text()


async def write_patch(checkout: Path, commit: str, patch: Path) -> None:
    """From `commit` to the files as they are now, committed or not. Nothing may be running in the checkout."""
    theirs, ours = checkout / ".git", checkout.with_name("git")
    await asyncio.to_thread(_set_apart, checkout, ours)
    places = {"GIT_DIR": ours, "GIT_WORK_TREE": checkout, "GIT_ALTERNATE_OBJECT_DIRECTORIES": theirs / "objects"}
    env = _NO_SETTINGS | {name: str(path) for name, path in places.items()}
    await _git(checkout, "-c", "core.safecrlf=false", "add", "--all", env=env)
    await _git(checkout, "diff-index", "--cached", "--binary", "--find-renames", f"--output={patch}", commit, env=env)


def remove(folder: Path) -> None:
    """Go's cache, for one, is made of read-only folders."""
    for parent, folders, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders):
            with suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _set_apart(checkout: Path, git_dir: Path) -> None:
    """A git folder of our own, with the task's index: that knows which ignored files were added on purpose."""
    for name in ("objects", "refs", "info", "nested"):
        (git_dir / name).mkdir(parents=True)
    (git_dir / "HEAD").write_text("ref: refs/heads/patch\n")
    (git_dir / "info/exclude").write_text("__pycache__/\nnode_modules/\n.DS_Store\n")
    shutil.copy2(checkout / ".git/index", git_dir)
    # Git would run `git status` in a nested repository, under that one's settings, and leave its files out.
    for number, (parent, folders, files) in enumerate(os.walk(checkout)):
        if number and ".git" in map(str.lower, folders + files):
            with suppress(FileNotFoundError):
                os.rename(f"{parent}/.git", git_dir / "nested" / str(number))
        folders[:] = [name for name in folders if name != ".git"]


def _users_settings() -> dict[str, str]:
    """Private repositories and proxies need them. A git hook that started us has named its own repository."""
    return {name: value for name, value in os.environ.items() if not re.fullmatch(r"GIT_\w*(DIR\w*|TREE|FILE)", name)}


async def _git(folder: Path | str, *arguments: str, env: Mapping[str, str] = _NO_SETTINGS) -> str:
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    env = {**env, "PATH": path, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    command = ["git", "-C", str(folder), "-c", f"core.hooksPath={os.devnull}", *arguments]
    process = await asyncio.create_subprocess_exec(*command, env=env, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
    try:
        output, said = await asyncio.wait_for(process.communicate(), TIMEOUT_S)
    except TimeoutError:
        output, said = b"", b"no answer in time"
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode != 0:
        raise VibeError("storage_error", f"git: {without_login(said.decode(errors='replace')).strip()[-500:]}")
    return os.fsdecode(output).removesuffix("\n")
