"""Markdown with front matter: a skill, a command or an agent.

Published front matter is often not valid YAML (a description holds `: `), and loading a YAML parser would slow every
start. So each top-level key is taken on its own, and the parser gets only the values that need it.
"""

import contextlib
import re
from typing import Any


class Document:
    """Raises ValueError, as do the methods that read a value."""

    def __init__(self, text: str) -> None:
        self._raw: dict[str, str] = {}
        self.body = text.strip()
        if not (opening := re.match(r"---[ \t]*(?=\n)", self.body)):
            return
        if not (closing := re.search(r"\n---[ \t]*(\n|$)", self.body)):
            raise ValueError("its front matter has no closing ---")
        head, self.body = self.body[opening.end() : closing.start()], self.body[closing.end() :].strip()
        _, *pieces = re.split(r"""\n["']?([A-Za-z_][\w-]*)["']?[ \t]*:""", re.sub(r"\n#.*", "", head))
        self._raw = dict(zip(pieces[::2], pieces[1::2], strict=True))

    def __contains__(self, key: str) -> bool:
        return key in self._raw

    def value(self, key: str) -> Any:
        import yaml

        try:
            return yaml.safe_load(f"value:{self._raw.get(key, '')}")["value"]
        except (yaml.YAMLError, TypeError, RecursionError) as error:
            raise ValueError(f"`{key}` is not valid YAML: {' '.join(str(error).split())}") from None

    def text(self, key: str) -> str:
        """The value as one line."""
        text = self._raw.get(key, "").strip()
        if text.startswith(("|", ">")):
            text = text.partition("\n")[2]
        elif quoted := re.fullmatch(r"""(["'])([^"'\\]*)\1|"([^"\\]*)["]""", text):
            text = quoted[2] or quoted[3] or ""
        elif re.fullmatch(r"""(["']).*\1(\s+#.*)?""", text, re.DOTALL):
            with contextlib.suppress(ValueError):
                text = str(self.value(key))
        return " ".join(text.split())

    def word(self, key: str) -> str:
        return self.text(key).partition(" #")[0]

    def flag(self, key: str, default: bool) -> bool:
        word = self.word(key).lower() or str(default).lower()
        if word not in ("true", "yes", "on", "false", "no", "off"):
            raise ValueError(f"`{key}` is {word!r}, but must be true or false")
        return word in ("true", "yes", "on")

    def names(self, key: str) -> list[str]:
        """A list of names in any of its spellings. What follows a name in brackets is left out."""
        return re.findall(r"\w[\w*.:-]*", re.sub(r"\([^()]*\)|#.*", "", self._raw.get(key, "")))
