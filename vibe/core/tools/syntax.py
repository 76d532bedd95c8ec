"""A syntax check after a write. It parses and runs nothing else, and speaks only of a file that parsed before."""

import json
import re
import sys
import warnings
from collections.abc import Callable

from vibe.core.tools.text import printable

MAX_CHECKED_LENGTH = 500_000
FILE_NAME = "<edited>"
CAVEAT = "unless this is newer syntax than the quick check knows"


def new_error(suffix: str, before: str, after: str) -> str | None:
    check = CHECKS.get(suffix.lower())
    if not check or max(len(before), len(after)) > MAX_CHECKED_LENGTH:
        return None
    error = _error(check, after)
    return error if error and not _error(check, before) else None


def _error(check: Callable[[str], object], text: str) -> str | None:
    try:
        if text.strip():
            check(printable(text))
    except (RecursionError, MemoryError):
        return None
    except ValueError as error:
        return str(error)
    return None


def _python(text: str) -> None:
    warnings.filterwarnings("ignore", module=FILE_NAME)
    try:
        compile(text, FILE_NAME, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise ValueError(
            f"line {error.lineno}: {error.msg} ({CAVEAT}: it reads Python 3.{sys.version_info.minor})"
        ) from None


def _json(text: str) -> None:
    # Comments mark a dialect, as in tsconfig.json.
    if not re.search(r"(?m)(^|[,{] )\s*/[/*]", text):
        json.loads(text)


def _toml(text: str) -> None:
    import tomllib

    tomllib.loads(text)


def _yaml(text: str) -> None:
    import yaml

    try:
        # A Helm or Jinja template is YAML only once it is filled in.
        if not re.search(r"(?<!\$)\{[{%]", text):
            list(yaml.parse(text))
    except yaml.MarkedYAMLError as error:
        raise ValueError(f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None


def _grammar(language: str, function: str = "language") -> Callable[[str], None]:
    def check(text: str) -> None:
        from importlib import import_module

        from tree_sitter import Language, Parser

        grammar = getattr(import_module(f"tree_sitter_{language}"), function)()
        node = Parser(Language(grammar)).parse(text.encode()).root_node
        if node.has_error:
            while faulty := next((child for child in node.children if child.has_error), None):
                node = faulty
            problem = f"missing {node.type}" if node.is_missing else "cannot be parsed"
            raise ValueError(f"near line {node.start_point.row + 1}: {problem} ({CAVEAT})")

    return check


CHECKS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys((".py", ".pyi"), _python),
    **dict.fromkeys((".yaml", ".yml"), _yaml),
    **dict.fromkeys((".sh", ".bash"), _grammar("bash")),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), _grammar("javascript")),
    **dict.fromkeys((".ts", ".mts", ".cts"), _grammar("typescript", "language_typescript")),
    ".tsx": _grammar("typescript", "language_tsx"),
    ".go": _grammar("go"),
    ".rs": _grammar("rust"),
    ".json": _json,
    ".toml": _toml,
}
