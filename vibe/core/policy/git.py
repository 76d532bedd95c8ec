"""What a git command does to its repository."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from vibe.core.policy.paths import Use
from vibe.core.policy.programs import has_option, named_files
from vibe.core.policy.words import Word, literal

# `local` changes the repository in a plain way, `unusual` in another. `other` has no need to write to it.
Effect = Literal["reads", "local", "unusual", "pushes", "destroys", "other"]

_READING = "blame cat-file check-attr check-ignore cherry count-objects describe diff diff-files diff-index diff-tree"
_READING += " for-each-ref grep log ls-files ls-tree merge-base name-rev range-diff rev-list rev-parse shortlog show"
_READING += " show-branch show-ref status version"
_READING_BUT = "-O --output --ext-diff --open-files-in-pager --help"
_LISTING = r"(\0(-[arvn]+|--(all|remotes|show-current|verbose|no-color|(sort|format|color)=[^\0]*)))*"
_LISTING += r"(\0(-l|--list|--(no-)?(contains|merged)|--points-at)(\0[^-\0][^\0]*)*)?"
# Verbs that only read in these forms. Each pattern matches all arguments, each preceded by a NUL.
_READING_FORMS = {
    "branch": _LISTING,
    "tag": _LISTING,
    "stash": r"\0(list|show)(\0.*)?",
    "reflog": r"(\0(show|list|HEAD|-\d+|-n|--(oneline|all|(date|format|pretty)=[^\0]*))(\0.*)?)?",
    "bisect": r"\0log",
    "remote": r"(\0-v|\0get-url\0\w+)?",
    "config": r"(\0--(global|local|show-origin))*\0(-l|--list|(--get(-all|-regexp)?\0|get\0)?\w+\.[\w.-]+)",
    "worktree": r"\0list(\0--porcelain)?",
    "submodule": r"(\0status(\0--recursive)?)?",
    "symbolic-ref": r"(\0(--short|-q))*\0HEAD",
}
# The plain local verbs, each with the options that make it run a program or write somewhere else.
_LOCAL = dict.fromkeys(("add", "branch", "checkout", "commit", "mv", "reset", "restore", "rm", "stash", "switch"), "")
_LOCAL |= {"tag": "", "notes": "", "cherry-pick": "--strategy", "revert": "--strategy", "merge": "-s --strategy"}
_LOCAL |= {"rebase": "-x -s --exec --strategy"}
_UNUSUAL = {"am", "bisect", "fetch", "pull", "gc", "repack", "submodule", "update-index", "worktree", "sparse-checkout"}
_DESTROYING = {"filter-branch", "filter-repo", "prune", "reflog", "replace", "update-ref"}
_DESTROYING_OPTIONS = {
    "reset": "--hard",
    "branch": "-D -M -C -f --force",
    "tag": "-d -f --delete --force",
    "checkout": "-B",
    "switch": "-C --force-create",
    "gc": "--prune",
    "push": "-f -d --force --force-with-lease --delete --mirror --prune --receive-pack --exec",
}
_USES_FILES_LIKE = {"add": "cat", "apply": "cat", "diff": "cat", "mv": "mv", "rm": "rm"}


class Git(Struct):
    """`folder` is the value of `-C`. It is `odd` if its options make it do more than its verb says."""

    effect: Effect
    verb: str = ""
    arguments: Sequence[Word] = ()
    folder: str = "."
    odd: bool = True

    @property
    def changes_repository(self) -> bool:
        return self.effect not in ("reads", "other")

    def named_files(self) -> Iterator[tuple[Word, Use]]:
        for word, use in named_files(_USES_FILES_LIKE.get(self.verb, "echo"), self.arguments):
            yield word if word.text.startswith("/") else Word.join([literal(f"{self.folder}/"), word]), use


def read_git(arguments: Sequence[Word]) -> Git:
    rest, folder, plain = list(arguments), ".", True
    while rest and rest[0].text.startswith("-") and rest[0].text != "--version":
        option = rest.pop(0).text
        value = rest.pop(0) if rest and option in ("-C", "-c", "--git-dir", "--work-tree") else None
        if option == "-C" and value and value.known and folder == ".":
            folder = value.text
        elif option not in ("--no-pager", "-P", "--no-optional-locks"):
            plain = False
    if not rest or not rest[0].known:
        return Git("other")
    verb, given = rest[0].text.removeprefix("--"), rest[1:]
    if verb in ("merge", "tag"):
        messages = {index + 1 for index, word in enumerate(given) if word.text == "-m"}
        given = [word for index, word in enumerate(given) if word.splits or index not in messages]
    effect = _effect(verb, given)
    if not plain and effect in ("reads", "local"):
        effect = "other" if effect == "reads" else "unusual"
    usual = "reads" if verb in _READING.split() else "local" if verb in _LOCAL else effect
    return Git(effect, verb, given, folder, not plain or effect == "destroys" or effect not in (usual, "reads"))


def _effect(verb: str, given: Sequence[Word]) -> Effect:
    form = _READING_FORMS.get(verb)
    if verb in _READING.split() or (form and re.fullmatch(form, "".join(f"\0{word.text}" for word in given), re.S)):
        options = given[: next((index for index, word in enumerate(given) if word.text == "--"), len(given))]
        unclear = form and not all(word.known for word in given)
        return "other" if unclear or has_option(options if _ends_options(options) else given, _READING_BUT) else "reads"
    drops = verb == "stash" and any(not word.known or word.text in ("drop", "clear") for word in given[:1])
    forces = verb == "push" and any(word.text.startswith(("+", ":")) for word in given)
    # With no commit to go to, a reset moves no branch, and undo covers the files.
    stays = verb == "reset" and all(word.text in ("--hard", "-q", "HEAD") for word in given)
    if verb in _DESTROYING or drops or forces or (has_option(given, _DESTROYING_OPTIONS.get(verb, "")) and not stays):
        return "destroys"
    if verb == "push":
        return "pushes"
    if verb in _LOCAL:
        return "unusual" if has_option(given, _LOCAL[verb]) else "local"
    stages = verb == "apply" and has_option(given, "-3 --index --cached --3way")
    return "unusual" if verb in _UNUSUAL or stages else "other"


def _ends_options(before: Sequence[Word]) -> bool:
    """After an option such as `-e`, `--` could be its value."""
    return not before or not before[-1].text.startswith("-") or before[-1].text in ("--stat", "--oneline", "--cached")
