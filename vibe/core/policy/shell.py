"""Reads a shell command as the simple commands it would run.

tree-sitter finds the structure, but its grammar is looser than Bash's: it can join two lines, or miss a substitution.
So every byte must be accounted for by a construct known here, or the script is not `understood`.
"""

import os
import re
import time
from collections.abc import Iterator
from functools import cache

import tree_sitter_bash
from msgspec import Struct
from tree_sitter import Language, Node, Parser

from vibe.core.policy.words import Word, bare_word, literal, quoted_text, unknown
from vibe.core.policy.wrappers import unwrap

MOST_SECONDS = 0.2

# The grammar's scanner hands any code point to isdigit(), and can crash. It is shown a stand-in instead.
_ASCII_ONLY = bytes(range(128)) + b"%" * 128
_GROUPS = {"program", "list", "pipeline", "negated_command", "compound_statement", "do_group", "variable_assignments"}
_BRANCHES = {"if_statement", "elif_clause", "else_clause"}
_LOOPS = {"for_statement", "while_statement"}
_SUBSHELLS = {"subshell", "command_substitution", "process_substitution"}
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_VARIABLE = re.compile(r"\$(\w+|[?$#!@*]|\{\w+(:?-[\w./-]*)?\})", re.ASCII)
_QUOTED_HEREDOC = re.compile(r"""\$\(\s*cat <<\s?(['"])(\w+)\1\n(.*)\n\2\n\s*\)""", re.DOTALL)


class Command(Struct):
    """`folder` is where it runs, from the start, or None if that is unknown. A `wrapper` only starts the next one."""

    words: list[Word]
    folder: str | None
    wrapper: bool = False
    inputs: list[Word] = []
    outputs: list[Word] = []

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


class Script(Struct):
    """If it is not `understood`, the commands are those that could be made out, and there may be more.

    `inherited` are the variables that it expands without having set them.
    """

    commands: list[Command] = []
    assigned: set[str] = set()
    inherited: set[str] = set()
    understood: bool = True


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def parse(command: str, home: str = "~") -> Script:
    script = Script()
    try:
        _Reader(script, home, ".", time.thread_time() + MOST_SECONDS).read(command)
    except (RecursionError, TimeoutError, UnicodeError):
        script.understood = False
    return script


class _Reader:
    def __init__(self, script: Script, home: str, folder: str | None, deadline: float) -> None:
        self.deadline = deadline
        self.script = script
        self.home = home
        self.folder = folder

    def read(self, command: str) -> None:
        self.source = command.encode()
        plain = self.source.translate(_ASCII_ONLY)
        # Some inputs take the grammar quadratic time, so the input ends when the time is up.
        root = Parser(_language()).parse(lambda at, _: plain[at : at + 1024] if self.in_time() else b"").root_node
        edges = self.source[: root.start_byte] + self.source[root.end_byte :]
        self.expect(not root.has_error and "\0" not in command and not edges.strip(b" \t\n"))
        self.statement(root)

    def expect(self, holds: object) -> None:
        if not holds:
            self.script.understood = False

    def in_time(self) -> bool:
        return time.thread_time() < self.deadline

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode()

    def spaced(self, node: Node) -> Iterator[tuple[bytes, Node]]:
        """Each child, with what stands between it and the one before."""
        end = node.start_byte
        for child in node.children:
            yield self.source[end : child.start_byte].replace(b"\\\n", b""), child
            end = child.end_byte
        self.expect(not self.source[end : node.end_byte].strip(b" \t\n"))

    def statement(self, node: Node) -> None:
        if not self.in_time():
            raise TimeoutError
        folder = self.folder
        if node.type in ("command", "redirected_statement"):
            self.simple(node)
        elif node.type == "variable_assignment":
            self.assignment(node)
        elif node.type == "test_command" and self.text(node).startswith("[ "):
            # To Bash this is a plain command, in which `>` redirects. The grammar reads a comparison.
            _Reader(self.script, self.home, folder, self.deadline).read("test" + self.text(node)[1:-1])
        elif node.type in _GROUPS | _BRANCHES | _LOOPS | _SUBSHELLS:
            self.group(node)
            if node.type in _SUBSHELLS:
                self.folder = folder
            self.expect(node.type not in _LOOPS or self.folder == folder)
        else:
            self.search(node)

    def search(self, node: Node) -> None:
        """Finds what commands it can in a construct that is not known here."""
        self.expect(False)
        self.note_variable(node)
        for child in node.named_children:
            self.statement(child)

    def note_variable(self, node: Node) -> None:
        name = re.match(r"\$\{?(\w+)", self.text(node)) if node.type in ("simple_expansion", "expansion") else None
        if name and name[1] not in self.script.assigned:
            self.script.inherited.add(name[1])

    def group(self, node: Node) -> None:
        after_statement = False
        for index, (gap, child) in enumerate(self.spaced(node)):
            self.expect(not gap.strip(b" \t\n"))
            field = node.field_name_for_child(index)
            if child.type == "comment":
                self.expect(gap or index == 0)
            elif not child.is_named:
                self.expect(child.type not in ("`", "$`", "((", "select"))
                self.expect(child.type != "(" or not self.source.startswith(b"((", child.start_byte))
            elif field == "variable":
                self.script.assigned.add(self.text(child))
            elif field == "value":
                self.word(child)
            else:
                self.expect(not after_statement or b"\n" in gap)
                self.statement(child)
            after_statement = child.is_named

    def assignment(self, node: Node) -> None:
        name, value = self.text(node).partition("=")[0], node.child_by_field_name("value")
        self.expect(name.isidentifier() and self.text(node) == f"{name}={self.text(value) if value else ''}")
        word = self.word(value) if value else literal("")
        if not (name.endswith(("PAGER", "EDITOR")) and word.known and word.text in ("cat", "true", ":", "")):
            self.script.assigned.add(name)

    def simple(self, node: Node) -> None:
        command = Command([], self.folder)
        following: list[Node] = []
        self.collect(node, command, following)
        if command.words or command.inputs or command.outputs:
            self.add(command)
        for statement in following:
            self.statement(statement)

    def collect(self, node: Node, command: Command, following: list[Node]) -> None:
        for index, (gap, child) in enumerate(self.spaced(node)):
            if gap.strip(b" \t") == b"-" and gap.startswith(b" ") and child.type == "heredoc_redirect":
                command.words.append(literal("-"))  # The grammar drops it.
            else:
                self.expect(not gap.strip(b" \t") and (gap or index == 0 or child.type in _REDIRECTS))
            if child.type in _REDIRECTS:
                self.expect(gap or index == 0 or self.text(child).startswith(("<", ">", "&")))
                self.redirect(child, command, following)
            elif child.type == "variable_assignment":
                self.assignment(child)
            elif node.type == "command":
                command.words.append(self.word(child))
            elif child.type == "command":
                self.collect(child, command, following)
            else:
                self.statement(child)
                command.folder = self.folder

    def redirect(self, node: Node, command: Command, following: list[Node]) -> None:
        if node.type == "heredoc_redirect":
            self.heredoc(node, command, following)
            return
        operator = ""
        targets: list[Word] = []
        for gap, child in self.spaced(node):
            self.expect(not gap.strip(b" \t"))
            if child.type == "file_descriptor":
                self.expect(self.text(child).isdigit())
            elif operator:
                targets.append(self.word(child))
            else:
                operator = child.type
        self.expect(len(targets) == (0 if operator.endswith("-") else 1))
        for target in targets[:1]:
            if operator in (">&", "<&") and target.text.isdigit():
                continue
            if operator == "<":
                command.inputs.append(target)
            elif operator != "<<<" and target.text not in ("/dev/null", "/dev/stdout", "/dev/stderr"):
                command.outputs.append(target)

    def heredoc(self, node: Node, command: Command, following: list[Node]) -> None:
        line_end, start = node.start_byte, ""
        for index, child in enumerate(node.children):
            if child.type in ("heredoc_body", "heredoc_end"):
                following.extend(part for part in child.named_children if part.type in _SUBSHELLS)
                for part in child.named_children:
                    self.note_variable(part)
                continue
            self.expect(not self.source[line_end : child.start_byte].strip(b" \t"))
            line_end = child.end_byte
            if child.type == "heredoc_start":
                start = self.text(child)
            elif child.type in _REDIRECTS:
                self.redirect(child, command, following)
            elif child.type == "pipeline" or node.field_name_for_child(index) == "right":
                following.append(child)
            else:
                self.expect(child.type in ("<<", "<<-", "&&", "||"))
        first, *lines = self.source[line_end : node.end_byte].decode().split("\n")
        if self.source.startswith(b"<<-", node.start_byte):
            lines = [line.lstrip("\t") for line in lines]
        name = start.strip("'\"")
        self.expect(
            re.fullmatch(r"""(['"]?)\w+\1""", start)
            and b"\n" not in self.source[node.start_byte : line_end]
            and not first.strip(" \t")
            and name in lines
            and lines.index(name) == len(lines) - 1
            and self.source[node.end_byte : node.end_byte + 1] in (b"", b"\n")
            and (start != name or not re.search(r"`|\$[({\[]|\\\n", "\n".join(lines)))
        )

    def add(self, command: Command) -> None:
        self.script.commands.append(command)
        texts = [word.text for word in command.words]
        if self.in_time() and (inner := unwrap(command.words)):
            command.wrapper = inner.transparent
            self.script.assigned.update(inner.assigned)
            folder = self.folder
            if inner.script is not None:
                _Reader(self.script, self.home, folder, self.deadline).read(inner.script)
            else:
                self.add(Command(inner.words, folder))
            self.expect(self.folder == folder)
        elif texts[:1] in (["cd"], ["pushd"], ["popd"]):
            plain = len(texts) == 2 and command.words[1].known and not texts[1].startswith("-")
            self.folder = os.path.normpath(os.path.join(self.folder, texts[1])) if plain and self.folder else None

    def word(self, node: Node) -> Word:
        kind, text = node.type, self.text(node)
        self.note_variable(node)
        if kind in ("command_name", "concatenation"):
            return self.joined(node)
        if kind == "string":
            return self.string(node)
        if kind == "raw_string":
            self.expect(text.count("'") == 2)
            return literal(text[1:-1])
        if text in ("$HOME", "${HOME}") and self.home.isprintable() and " " not in self.home:
            return literal(self.home)
        if kind in _SUBSHELLS:
            self.expect(not text.startswith("$(("))
            self.statement(node)
            return unknown(text)
        if _VARIABLE.fullmatch(text) or (kind == "ansi_c_string" and text.count("'") == 2 and "\\'" not in text):
            return unknown(text)
        if word := bare_word(text, self.home):
            return word
        self.search(node)
        return unknown(text)

    def joined(self, node: Node) -> Word:
        """A word made of adjacent pieces. Braces and tildes mean something only in the whole."""
        text = self.text(node)
        if word := bare_word(text, self.home):
            return word
        pieces = []
        for index, (gap, child) in enumerate(self.spaced(node)):
            self.expect(not gap)
            piece = self.text(child)
            odd = "{" in piece or (piece.startswith("~") and (index > 0 or "/" not in piece))
            word = self.word(child)
            pieces.append(unknown(piece) if odd and child.type in ("word", "brace_expression") else word)
        return Word.join(pieces)

    def string(self, node: Node) -> Word:
        pieces = []
        end = node.start_byte + 1
        for child in node.named_children:
            text = self.text(child)
            if child.type == "string_content" or (child.type == "simple_expansion" and not _VARIABLE.fullmatch(text)):
                continue
            pieces.append(self.between_quotes(end, child.start_byte))
            end = child.end_byte
            word = self.word(child)
            # The usual way to give a commit its message: the value is there to read.
            if (message := _QUOTED_HEREDOC.fullmatch(text)) and message[2] not in message[3].split("\n"):
                self.script.commands.pop()
                word = literal(message[3].rstrip("\n"))
            pieces.append(word if word.known else unknown(text, splits="@" in text))
        pieces.append(self.between_quotes(end, node.end_byte - 1))
        self.expect(self.text(node)[:1] == self.text(node)[1:][-1:] == '"')
        return Word.join(pieces)

    def between_quotes(self, start: int, end: int) -> Word:
        text = self.source[start:end].decode()
        word = quoted_text(text)
        self.expect(word)
        return word or unknown(text)
