"""Shell lines that authors wrote: putting values into them, and finding the scripts that they run."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

VARIABLE = re.compile(r"\$\{[\w.]+\}")
_LAUNCHERS = r"(ba|z|da)?sh|python[\d.]*|node|bun|deno|tsx|npx|ruby|perl|php|uvx?|env|exec|timeout|source|\.|if|then"


def fill(text: str, values: Mapping[str, str]) -> str:
    return VARIABLE.sub(lambda found: values.get(found[0], found[0]), text)


def fill_command(
    command: str, placeholder: re.Pattern[str], values: Mapping[str, str], lists: Mapping[str, Sequence[str]]
) -> str:
    """Each value stays text, whatever quotes stand around it. Outside quotes, one of `lists` is several words."""

    def quoted(found: re.Match[str]) -> str:
        if found[0] not in values:
            return found[0]
        word = shlex.quote(values[found[0]])
        if word == values[found[0]]:
            return word
        if quote := _open_quote(command[: found.start()]):
            return f"{quote}{word}{quote}"
        return shlex.join(lists[found[0]]) if found[0] in lists else word

    return placeholder.sub(quoted, command)


def _open_quote(start: str) -> str:
    """The quote that the start of a command leaves open. Quoting begins afresh inside `$(`."""
    opened = [""]
    for token in re.findall(r"""\\[^']|\$\(|['")]""", start):
        if opened[-1] == "'":
            opened = opened[:-1] if token == "'" else opened
        elif (opened[-1], token) in (('"', '"'), ("$(", ")")):
            opened.pop()
        elif token in ('"', "$(") or (token == "'" and opened[-1] != '"'):
            opened.append(token)
    return opened[-1].removeprefix("$(")


def named_scripts(command: str, variables: Mapping[str, str], cwd: Path) -> list[Path]:
    """The programs that a line names by path and the files that it hands to an interpreter, present or not."""
    scripts = []
    for words in _simple_commands(command):
        launched = False
        for index, word in enumerate(words):
            word = re.sub(r"^~(?=/)", "$HOME", word)
            word = re.sub(r"\$\{?(\w+)(:-[^}]*)?\}?", lambda found: variables.get(found[1], found[0]), word)
            if index == 1 and words[0] == "cd":
                cwd /= word
            elif word == "-c" and words[0].endswith("sh"):
                scripts += named_scripts(" ".join(words[index + 1 : index + 2]), variables, cwd)
                break
            elif re.fullmatch(_LAUNCHERS, os.path.basename(word)):
                launched = True
                scripts += [Path(word)] if word.startswith("/") else []
            elif not re.fullmatch(r"-.*|\w+=.*|[\d.]+|cd|run|\{|!", word):
                is_path = "/" in word or (launched and re.search(r"\.(\w*sh|py|[cm]?[jt]s|rb|pl|php)$", word))
                if (is_path and not re.search(r"[$(;\n]|^@|://", word)) or (launched and os.path.isfile(cwd / word)):
                    scripts.append(Path(os.path.normpath(cwd / word)))
                break
    return scripts


def _simple_commands(command: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(command.replace("\\\n", "").replace("\n", "\n;"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words: list[str] = []
    with contextlib.suppress(ValueError):  # An open quote: the shell will say so.
        for word in lexer:
            if word.strip("();|&"):
                words.append(word)
            else:
                yield words
                words = []
    yield words
