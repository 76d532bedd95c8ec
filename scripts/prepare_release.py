#!/usr/bin/env python3
"""Builds the branch release/vX.Y.Z from the previous public tag and the private commits since. It never pushes."""

import argparse
import json
import os
import re
import subprocess
import sys
import tomllib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import tomlkit

PYPROJECT = Path("pyproject.toml")
VERSION = r"\d+\.\d+\.\d+"
EXPORT = "uv export --locked --no-emit-project --no-default-groups --no-hashes --no-header --no-annotate --color never"


class Stop(Exception):
    """Why the release cannot go on."""


@dataclass
class Release:
    """Saved in the git folder, for --continue. `picked_onto` is HEAD as it was before trying `commits[0]`."""

    version: str
    previous: str | None
    squash: bool
    started_on: str
    commits: list[str]
    picked_onto: str = ""
    is_frozen: bool = False

    @property
    def branch(self) -> str:
        return f"release/v{self.version}"

    @property
    def start(self) -> str:
        """The first release has no public tag to start from, and starts from its own private one."""
        return f"refs/tags/v{self.previous}" if self.previous else f"refs/tags/{private(self.version)}"

    def save(self) -> None:
        state_file().write_text(json.dumps(asdict(self)))


def run(*command: str, check: bool = True) -> str:
    environ = os.environ | {"GIT_EDITOR": "true", "LANGUAGE": "en"}
    done = subprocess.run(command, env=environ, capture_output=True, encoding="utf-8", errors="replace")
    if check and done.returncode:
        raise Stop(f"`{' '.join(command)}` failed:\n{(done.stdout + done.stderr).strip()}")
    return done.stdout.strip()


def git(*arguments: str, check: bool = True) -> str:
    return run("git", *arguments, check=check)


def exists(revision: str) -> bool:
    return bool(git("rev-parse", "--quiet", "--verify", revision, check=False))


def state_file() -> Path:
    return Path(git("rev-parse", "--git-path", "prepare-release.json"))


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def private(version: str) -> str:
    return f"v{version}-private"


def require_clean_tree() -> None:
    if changes := git("status", "--porcelain", "--untracked-files=normal"):
        raise Stop(f"The work tree has uncommitted changes:\n{changes}")


def declared_version(tag: str) -> str | None:
    settings = tomllib.loads(git("show", f"{tag}:{PYPROJECT}"))
    if path := settings.get("tool", {}).get("hatch", {}).get("version", {}).get("path"):
        return next(iter(re.findall(r"""__version__ = ["'](.+?)["']""", git("show", f"{tag}:{path}"))), None)
    return str(settings["project"].get("version"))


def plan(version: str, squash: bool) -> Release:
    """Makes every check that can be made before anything changes."""
    if not re.fullmatch(VERSION, version):
        raise Stop(f"{version!r} is no version of the form X.Y.Z.")
    require_clean_tree()
    previous = previous_version(version)
    for tag in map(private, filter(None, [previous, version])):
        if not exists(f"refs/tags/{tag}"):
            raise Stop(f"The tag {tag} is missing.")
    if (declared := declared_version(private(version))) != version:
        raise Stop(f"{private(version)} declares the version {declared}.")
    started_on = git("branch", "--show-current") or git("rev-parse", "HEAD")
    return Release(version, previous, squash, started_on, commits_between(previous, version) if previous else [])


def tagged(suffix: str) -> list[str]:
    return re.findall(rf"(?m)^v({VERSION}){suffix}$", git("tag", "--list"))


def previous_version(version: str) -> str | None:
    """None for the first release. A private tag below it means that the public ones have not been fetched."""
    released = tagged("")
    if version in released:
        raise Stop(f"v{version} is released already.")
    previous = max((one for one in released if numbers(one) < numbers(version)), key=numbers, default=None)
    if not previous and (released or any(numbers(one) < numbers(version) for one in tagged("-private"))):
        raise Stop(f"No public tag precedes v{version}, yet it is not the first release. Are the tags fetched?")
    return previous


def commits_between(previous: str, version: str) -> list[str]:
    if git("rev-list", "-1", f"{private(version)}..{private(previous)}"):
        raise Stop(f"{private(version)} does not descend from {private(previous)}.")
    # A merge is picked as one change, which keeps the way that its conflicts were resolved.
    return git("rev-list", "--reverse", "--first-parent", f"{private(previous)}..{private(version)}").split()


def set_requirements(project: dict[str, Any], message: str) -> None:
    """Commits pyproject.toml with the dependencies and extras of `project`, and all else as it is."""
    document: Any = tomlkit.parse(PYPROJECT.read_bytes())
    own, extras = document["project"], project.get("optional-dependencies", {})
    if "dependencies" in own and "dependencies" in project:
        own["dependencies"] = project["dependencies"]
    for name in own.get("optional-dependencies", {}).keys() & extras.keys():
        own["optional-dependencies"][name] = extras[name]
    PYPROJECT.write_bytes(tomlkit.dumps(document).encode())
    if git("status", "--porcelain", "--", str(PYPROJECT)):
        git("commit", "--no-verify", "--message", message, "--", str(PYPROJECT))


def unfreeze(previous: str) -> None:
    """The private commits were written against ranges, and would conflict with the last release's pins."""
    before: Any = tomlkit.parse(git("show", f"{private(previous)}:{PYPROJECT}") + "\n")
    set_requirements(before["project"], f"Unfreeze the dependencies of v{previous}")


def locked_requirements(*options: str) -> list[str]:
    lines = run(*EXPORT.split(), *options).splitlines()
    if local := [line for line in lines if not re.match(r"[\w.-]+(==| @ (?!file:))", line)]:
        raise Stop(f"These dependencies cannot be installed from a published package: {', '.join(local)}")
    return lines


def freeze(release: Release) -> None:
    base = locked_requirements()
    names = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"].get("optional-dependencies", {})
    extras = {name: [line for line in locked_requirements("--extra", name) if line not in base] for name in names}
    frozen = {"dependencies": listed(base), "optional-dependencies": {name: listed(extras[name]) for name in names}}
    set_requirements(frozen, f"Freeze the dependencies of v{release.version}")


def listed(lines: list[str]) -> Any:
    return tomlkit.item(lines).multiline(True)


def pick(release: Release) -> None:
    """A pick that was stopped may since have been resolved, committed by hand, or called off."""
    if exists("CHERRY_PICK_HEAD"):
        if "conflict marker" in git("diff", "--cached", "--check", check=False):
            raise Stop("Conflict markers are left in the staged files.")
        git("commit", "--no-verify", "--allow-empty", "--no-edit", "--cleanup=strip")
    require_clean_tree()
    while release.commits:
        if release.picked_onto in ("", head := git("rev-parse", "HEAD")):
            release.picked_onto = head
            release.save()
            git("cherry-pick", "--mainline=1", "--keep-redundant-commits", release.commits[0])
        release.commits, release.picked_onto = release.commits[1:], ""
        release.save()


def squash(release: Release) -> None:
    """The private messages stay private. Their authors are credited."""
    credits = "--format=%aN <%aE>%n%(trailers:key=Co-authored-by,valueonly,unfold)"
    since = [f"^{private(release.previous)}"] if release.previous else []
    authors = git("log", credits, private(release.version), *since).splitlines()
    own = f"<{git('config', 'user.email', check=False)}>"
    trailers = sorted({f"Co-authored-by: {author}" for author in authors if author and own not in author})
    message = "\n".join([f"Release v{release.version}", "", *trailers])
    parent = ["-p", f"{release.start}^{{commit}}"] if release.previous else []
    git("reset", "--soft", git("commit-tree", "HEAD^{tree}", *parent, "-m", message))


def build(release: Release) -> None:
    try:
        if release.previous and not release.picked_onto and not git("rev-list", "-1", f"{release.start}..HEAD"):
            unfreeze(release.previous)
        pick(release)
        if not release.is_frozen:
            freeze(release)
            release.is_frozen = True
            release.save()
        if release.squash:
            squash(release)
    except (Stop, OSError) as cause:
        raise Stop(f"{cause}\n\nPut that right, then run this with --continue. --abort gives up.") from None
    state_file().unlink()
    print(f"{release.branch} is ready. Nothing was pushed or tagged.")


def prepare(flags: argparse.Namespace) -> None:
    os.chdir(git("rev-parse", "--show-toplevel"))
    if flags.version:
        if state_file().exists():
            raise Stop("A release is under way. Use --continue or --abort.")
        release = plan(flags.version.removeprefix("v"), not flags.no_squash)
        git("switch", "--create", release.branch, release.start)
        release.save()
        return build(release)
    if not state_file().exists():
        raise Stop("No release is under way.")
    release = Release(**json.loads(state_file().read_text()))
    is_on_branch = git("branch", "--show-current") == release.branch
    if flags.abort:
        if is_on_branch:
            git("checkout", "--force", release.started_on, "--")
        git("branch", "-D", release.branch, check=exists(release.branch))
        return state_file().unlink()
    if not is_on_branch:
        raise Stop(f"Switch to {release.branch} first.")
    release.squash &= not flags.no_squash
    return build(release)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    action = parser.add_mutually_exclusive_group(required=True).add_argument
    action("version", nargs="?", help="X.Y.Z, which the tag vX.Y.Z-private declares")
    action("--continue", action="store_true", help="go on after a stop")
    action("--abort", action="store_true", help="delete the unfinished branch, and go back to where you were")
    parser.add_argument("--no-squash", action="store_true", help="keep each commit, with its message")
    try:
        prepare(parser.parse_args())
    except (Stop, OSError, tomllib.TOMLDecodeError) as cause:
        sys.exit(f"Error: {cause}")


if __name__ == "__main__":
    main()
