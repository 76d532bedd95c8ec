"""What well-known programs do with their arguments."""

import re
from collections.abc import Container, Iterator, Sequence
from itertools import pairwise

from vibe.core.policy.paths import Use
from vibe.core.policy.words import Word, literal

_NO_FILES = {":", "basename", "date", "dirname", "echo", "false", "id", "nproc", "printenv", "printf", "pwd", "seq"}
_NO_FILES |= {"sleep", "tr", "true", "type", "uname", "which", "whoami", "command", "exit", "set"}
_LISTERS = {"cd", "df", "du", "find", "ls", "readlink", "realpath", "stat", "test", "tree"}
_SEARCHERS = {"egrep", "fgrep", "grep", "jq", "rg", "sed"}
_READERS = {"cat", "cksum", "cmp", "column", "comm", "cut", "diff", "file", "fmt", "fold", "head", "hexdump", "join"}
_READERS |= {"md5sum", "nl", "od", "paste", "rev", "sha1sum", "sha256sum", "sha512sum", "shasum", "sort", "strings"}
_READERS |= {"sum", "tac", "tail", "uniq", "wc"}
_WRITERS = {"chmod", "chown", "mkdir", "tee", "touch", "truncate"}
_REMOVERS = {"mv", "rm", "rmdir", "shred", "unlink"}
_COPIERS = {"cp", "install", "ln", "rsync"}
INSPECTORS = _NO_FILES | _LISTERS | _SEARCHERS | _READERS

# The options with which an inspecting program writes a file, runs a program or sets a variable.
_ACTIVE_OPTIONS = {
    "diff": "-l --paginate",
    "file": "-C -z -Z -p --compile --uncompress --uncompress-noreport --preserve-date",
    "rg": "-z --pre --hostname-bin --search-zip",
    "sort": "-o -T --output --compress-program --temporary-directory",
    "tree": "-o -R",
    "test": "-v -R",
}
_FIND_ACTIONS = ("-exec", "-ok", "-delete", "-fprint", "-fls")
_SED_ADDRESS = r"(\d+|\$|/[^/\\\[\n]*/)"
_SED_SCRIPT = rf"(({_SED_ADDRESS}(,{_SED_ADDRESS})?)?([pdq=]|s/[^/\\\[\n]*/[^/\\\n]*/[gIp\d]*)(; ?|\Z))+"
# Programs that are read-only in these forms alone. Each pattern matches all arguments, each preceded by a NUL.
_PASSIVE_FORMS = {
    "command": r"\0-[vV]\0.*",
    "date": r"(\0(-[uR]|-I\w*|\+[^\0]*))*",
    "printf": r"\0[^-\0][^\0]*(\0.*)?",
    "set": r"(\0(-[eux]+|-[eux]*o\0pipefail))*",
    "uniq": r"(\0-[cdiu]+)*(\0[^-\0][^\0]*)?",
}
_VALUED_OPTIONS = {"-A", "-B", "-C", "-m", "-g", "-t", "--glob", "--include", "--exclude", "--exclude-dir", "--type"}


def has_option(arguments: Sequence[Word], options: str) -> bool:
    """Whether any could be given. Short options are found in a cluster, and long ones abbreviated."""
    if not options:
        return False
    listed = options.split()
    letters = {option[1] for option in listed if len(option) == 2}
    for word in arguments:
        name = word.text.partition("=")[0]
        if word.may_be_option:
            return True
        if name.startswith("--"):
            if name != "--" and any(option.startswith(name) for option in listed):
                return True
        elif name.startswith("-") and letters.intersection(word.text):
            return True
    return False


def operands(arguments: Sequence[Word], valued: Container[str] = ()) -> list[Word]:
    """Without the options, and without the value that follows each of those in `valued`."""
    pairs = pairwise([literal(""), *arguments])
    return [word for before, word in pairs if not word.text.startswith("-") and before.text not in valued]


def only_inspects(name: str, arguments: Sequence[Word]) -> bool:
    """Whether it is certain that this writes nothing and starts nothing."""
    if name in _PASSIVE_FORMS:
        fixed = arguments[:1] if name == "printf" else arguments
        given = "".join(f"\0{word.text}" for word in arguments)
        assigns = name == "printf" and re.search(r"%[^a-zA-Z%\0]*[hjlLtz]*n", given)
        return (
            all(word.known for word in fixed) and not assigns and bool(re.fullmatch(_PASSIVE_FORMS[name], given, re.S))
        )
    if name == "find":
        return not any(word.may_be_option or word.text.startswith(_FIND_ACTIONS) for word in arguments)
    if name == "sed":
        scripts = operands(arguments)[:1]
        passive = all(re.fullmatch(r"-[nEr]+|[^-].*", word.text) and not word.may_be_option for word in arguments)
        return passive and any(script.known and re.fullmatch(_SED_SCRIPT, script.text) for script in scripts)
    if name == "test" and len(arguments) == 2 and arguments[0].known and not arguments[1].splits:
        return arguments[0].text not in ("-v", "-R")
    return name in INSPECTORS and not has_option(arguments, _ACTIVE_OPTIONS.get(name, ""))


def takes_files(name: str) -> bool:
    return name not in _NO_FILES


def possible_paths(arguments: Sequence[Word], valued: Container[str] = ()) -> Iterator[Word]:
    """Every operand, and every value that is joined to an option."""
    yield from operands(arguments, valued)
    for word in arguments:
        joined = re.fullmatch(r"[\w-]+=(.+)|-[a-zA-Z]+([/.].+)", word.text) if word.known else None
        if joined and not word.text.startswith(("--exclude", "--ignore", "--include", "--glob")):
            yield literal(joined[1] or joined[2])


def named_files(name: str, arguments: Sequence[Word]) -> Iterator[tuple[Word, Use]]:
    """The arguments that seem to be paths. Only the sandbox can tell what a program really opens."""
    skipped = {"--exclude"} if name in ("rsync", "tar", "zip") else ()
    given = operands(arguments, skipped)
    if name in _SEARCHERS:
        files = operands(arguments, _VALUED_OPTIONS)
        in_place = name == "sed" and any(re.match(r"-[a-zA-Z]*i|--in-place", word.text) for word in arguments)
        has_pattern = not any(word.text in ("-f", "--files") for word in arguments)
        yield from ((word, "replace" if in_place else "read") for word in files[has_pattern:])
    elif name == "find":
        for word in arguments:
            if word.text.startswith("-") and word.text not in ("-L", "-H", "-P"):
                break
            yield word, "write" if any(word.text == "-delete" for word in arguments) else "list"
    elif name in _COPIERS or name == "mv":
        yield from ((word, "replace" if name == "mv" else "read") for word in given[:-1])
        yield from ((word, "write") for word in given[-1:])
    elif name in _WRITERS | _REMOVERS:
        yield from ((word, "write" if name in _WRITERS else "replace") for word in given)
    elif takes_files(name):
        use: Use = "list" if name in _LISTERS else "read" if name in _READERS else "any"
        yield from ((word, use) for word in possible_paths(arguments, skipped))


_SUBCOMMAND_PROGRAMS = "apt brew bun bundle cargo deno docker dotnet git go helm just kubectl make mvn npm npx pip pip3"
_SUBCOMMAND_PROGRAMS += " pnpm podman poetry ssh systemctl terraform uv uvx yarn"
_INTERPRETERS = r"(python|pypy)[\d.]*|node|ruby|perl|php|(ba|z|da)?sh|source|\."
_OPEN_ENDED = {"awk", "env", "eval", "exec", "find", "nohup", "rm", "sed", "setsid", "su", "sudo", "watch", "xargs"}


def prefix(words: Sequence[Word]) -> list[str] | None:
    """The leading words that say what a command does. None if a yes to those would be a yes to anything."""
    texts = [word.text for word in words]
    name = texts[0].rpartition("/")[2]
    length = 1
    if re.fullmatch(_INTERPRETERS, name):
        length = 3 if texts[1:2] == ["-m"] else 2
    elif name in ("gh", "glab", "aws", "az", "gcloud"):
        length = 3
    elif name in _SUBCOMMAND_PROGRAMS.split():
        length = 3 if texts[1:2] in (["run"], ["exec"], ["compose"], ["pip"], ["tool"], ["stash"]) else 2
    last = texts[length - 1] if len(texts) >= length else "-"
    plain = all(word.known and re.fullmatch(r"[\w./:@+-]+", word.text) for word in words[:length])
    if not plain or last.startswith("-") or last in _OPEN_ENDED or (length > 1 and re.fullmatch(_INTERPRETERS, last)):
        return None
    return None if name in _OPEN_ENDED or (length == 3 and texts[1] != "-m" and texts[1][0] == "-") else texts[:length]
