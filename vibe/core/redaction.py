"""Keeps secrets out of what reaches the model, the journal and the logs."""

import asyncio
import os
import re
from binascii import crc32
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vibe.core.policy import credentials
from vibe.core.policy.credentials import FORMATS, KEY_HEADER, LONGEST_KEY, PLACEHOLDER
from vibe.core.workspace.names import is_secret_name, is_template
from vibe.protocol.errors import VibeError

if TYPE_CHECKING:
    from vibe.core.config.settings import Settings

LARGEST_SECRET_FILE = 1_000_000
LONGEST_TOKEN = 5000
_CONTEXT = 40
_TOKEN_CHARACTERS = "".join(map(chr, range(33, 127)))

Span = tuple[int, int, str]


class Redactor:
    """A secret becomes `[redacted:NAME:check]`, the same every time, so that `restore` can tell which it was."""

    def __init__(self, settings: "Settings") -> None:
        # Each text to look for, with the span of the secret in it. Replaced whole, since threads read it.
        self._known: dict[str, Span] = {}
        self._key_lines: set[str] = set()
        self._files: dict[Path, object] = {}
        self._issued: set[str] = set()
        self.phrases: tuple[str, ...] = ()
        self.learn_settings(settings)

    def learn_settings(self, settings: "Settings") -> None:
        """Learns the keys found so far, the secret-looking variables, and the configured headers."""
        providers, servers = settings.config.providers.values(), settings.config.mcp_servers.values()
        keys = {provider.api_key_env_var for provider in providers}
        keys |= {server.auth.api_key_env for server in servers if server.auth}
        keys |= set(settings.found_keys)
        for name, value in {**settings.variables, **settings.found_keys}.items():
            saved = value != settings.environ.get(name) and _is_random_setting(name, value)
            self._learn_setting(name, value, certain=name in keys or saved)
        tables = [provider.extra_headers for provider in providers] + [server.env for server in servers]
        for table in (*tables, *(server.auth.headers for server in servers if server.auth)):
            for name, value in table.items():
                self._learn_setting(name, value.removeprefix("Bearer ").removeprefix("Basic "))

    def learn(self, secret: str, name: str = "secret", before: str = "", after: str = "") -> None:
        """A value that ordinary text could hold too is redacted only between `before` and `after`."""
        if KEY_HEADER in secret:
            self._key_lines.update(credentials.key_lines(secret))
        elif "\n" in (secret := secret.strip()):
            for line in filter(credentials.looks_random, secret.splitlines()):
                self.learn(line, name)
        elif credentials.is_distinctive(secret):
            self._look_for(secret, (0, len(secret), name))
        elif before:
            self._learn_beside(secret, name, before, after)

    async def learn_files(self, paths: Iterable[Path]) -> None:
        """Learns the values in .env and key files. Other files, and unchanged ones, cost at most a `stat`."""
        for path in paths:
            if is_secret_name(path.name):
                with suppress(OSError):
                    status = os.stat(path)
                    stamp = status.st_ino, status.st_ctime_ns, status.st_size
                    if self._files.get(path) != stamp and os.path.isfile(path):
                        self._learn_file(path, *await asyncio.to_thread(_read_settings, path))
                        self._files[path] = stamp

    def text(self, text: str) -> str:
        spans = self.find(text) if len(text) > 5 else None
        return self.replaced(text, spans) if spans else text

    def value(self, value: Any) -> Any:
        """Redacts every string of a JSON value."""
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def stream(self) -> "Stream":
        return Stream(self)

    def restore(self, new_text: str, existing_text: str, replaced_text: str | None = None) -> str:
        """Puts back the secrets of `existing_text` whose placeholders are in `new_text`, or raises VibeError.

        `replaced_text` is the part that `new_text` takes the place of, if not all.
        """
        if "[redacted" not in new_text.lower():
            return new_text
        secrets: dict[str, set[str]] = {}
        for start, end, name in self.find(existing_text):
            secrets.setdefault(_placeholder(name, existing_text[start:end]), set()).add(existing_text[start:end])
        at_stake = existing_text if replaced_text is None else replaced_text
        dropped = any(at_stake.count(min(found)) > new_text.count(mark) for mark, found in secrets.items())

        def secret_for(match: re.Match[str]) -> str:
            found = secrets.get(match[0], set())
            if len(found) == 1 and match[0] not in existing_text:
                return min(found)
            if not found and (match[0] in existing_text or not (dropped or match[0] in self._issued)):
                return match[0]
            raise VibeError(
                "forbidden",
                f"{match[0]} stands for a secret, and this file does not tell which. Nothing was written. Keep each "
                "placeholder as you read it, in the file where you read it, or ask the user to fill in the value.",
            )

        return re.sub(rf"{PLACEHOLDER}|(?i:\[redacted)[\w:]*\]?", secret_for, new_text)

    def find(self, text: str) -> list[Span]:
        """Where the secrets are, in order. Those that overlap count as one."""
        merged: list[Span] = []
        for start, end, name in sorted(self._spans(text), key=lambda span: span[0]):
            if merged and start < merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1]), merged[-1][2]
            else:
                merged.append((start, end, name))
        return merged

    def replaced(self, text: str, spans: list[Span], position: int = 0) -> str:
        """The text from `position` on, with a placeholder for each span."""
        pieces = []
        for start, end, name in spans:
            if end > position:
                self._issued.add(placeholder := _placeholder(name, text[start:end]))
                pieces += [text[position:start], placeholder]
                position = end
        return "".join(pieces) + text[position:]

    def _spans(self, text: str) -> Iterator[Span]:
        for needle, (start, end, name) in self._known.items():
            position = text.find(needle)
            while position >= 0:
                yield position + start, position + end, name
                position = text.find(needle, position + len(needle))
        for fixed in [fixed for fixed in FORMATS if fixed in text]:
            for match in credentials.pattern_of(fixed).finditer(text):
                yield *match.span(match.lastindex or 0), FORMATS[fixed][0]
        if KEY_HEADER in text:
            self._key_lines.update(credentials.key_lines(text))
        if self._key_lines:
            for match in re.finditer(credentials.KEY_LINE, text):
                # A diff's plus sign, or the letter of an escaped newline, runs into the line.
                if match[0] in self._key_lines or match[0][1:] in self._key_lines:
                    yield match.start() + (match[0] not in self._key_lines), match.end(), "private_key"

    def _learn_beside(self, secret: str, name: str, before: str, after: str = "") -> None:
        if len(secret) > 3 and secret.lower() not in ("true", "false", "none", "null"):
            self._look_for(before + secret + after, (len(before), len(before) + len(secret), name))

    def _look_for(self, needle: str, span: Span) -> None:
        if needle not in self._known:
            self._known = self._known | {needle: span}
            if needle.strip(_TOKEN_CHARACTERS):
                self.phrases += (needle,)

    def _learn_setting(self, name: str, value: str, certain: bool = False, written: str = "") -> None:
        """`written` is the setting as a file has it."""
        is_path = value.startswith(("/", "~/", "./", "${")) and not credentials.looks_random(value)
        if value and (certain or (credentials.names_secret(name) and not is_path)):
            before = written.rpartition(value)[0] or f"{name}="
            if not certain and credentials.may_be_a_name(name, value):
                self._learn_beside(value, name, before)
            else:
                self.learn(value, name, before)
        elif "@" in value and (login := re.search(r"(://[^/:@\s]*:)([^/\s]+)@", value)):
            self.learn(login[2], name, login[1], "@")

    def _learn_file(self, path: Path, text: str, settings: list[tuple[str, str, str]]) -> None:
        self._key_lines.update(credentials.key_lines(text))
        for name, value, written in settings:
            random = _is_random_setting(name, value)
            if random or not is_template(path.name):
                self._learn_setting(name, value, random, written)
                # With escapes in it, the file spells it differently.
                if value not in written:
                    self._learn_setting(name, written.partition("=")[2].strip().strip("\"'"), random)


class Stream:
    """Redacts text that arrives in pieces, holding back what could be the start of a secret."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._sent = ""
        self._held = ""

    def feed(self, chunk: str) -> str:
        held = self._held = self._held + chunk
        ready = len(held.rstrip(_TOKEN_CHARACTERS))
        if len(held) - ready > 2 * LONGEST_TOKEN:
            ready = len(held) - LONGEST_TOKEN
        for phrase in self._redactor.phrases:
            start = held.find(phrase[0], max(0, len(held) - len(phrase)))
            while start >= 0 and not phrase.startswith(held[start:]):
                start = held.find(phrase[0], start + 1)
            if 0 <= start < ready:
                ready = len(held[:start].rstrip(_TOKEN_CHARACTERS))
        return self._release(ready) if ready else ""

    def flush(self) -> str:
        return self._release(len(self._held))

    def _release(self, ready: int) -> str:
        """What was sent last is searched again, since it may say that a secret comes next."""
        text, offset = self._sent + self._held, len(self._sent)
        cut = offset + ready
        spans = self._redactor.find(text)
        cut = next((max(start, offset) for start, end, _ in spans if start < cut < end), cut)
        header = text.rfind(KEY_HEADER, max(0, cut - LONGEST_KEY), cut)
        kept = max(0, cut - _CONTEXT)
        self._sent, self._held = text[min(header, kept) if header >= 0 else kept : cut], text[cut:]
        return self._redactor.replaced(text[:cut], [span for span in spans if span[1] <= cut], offset)


def _is_random_setting(name: str, value: str) -> bool:
    return credentials.looks_random(value) and "://" not in value and not credentials.names_no_secret(name)


def _placeholder(name: str, secret: str) -> str:
    # A longer check would let the model test its guesses at a short password.
    check = f"{crc32(secret.encode(errors='surrogatepass')):08x}"[: 2 if len(secret) < 20 else 6]
    return f"[redacted:{re.sub(r'[^A-Za-z0-9]+', '_', name)[-40:]}:{check}]"


def _read_settings(path: Path) -> tuple[str, list[tuple[str, str, str]]]:
    """The file's text, and each name and value in it with the line as written."""
    from io import StringIO

    from dotenv.parser import parse_stream

    with open(path, encoding="utf-8-sig", errors="replace") as file:
        text = file.read(LARGEST_SECRET_FILE)
    name = path.name.lower()
    if name == ".netrc":
        return text, [("password", match[1], match[0]) for match in re.finditer(r"password\s+(\S+)", text)]
    if name == ".pgpass":
        return text, [("password", line.split(":", 4)[4], line) for line in text.splitlines() if line.count(":") > 3]
    if name == ".git-credentials" or (name.endswith(".key") and len(text.split()) == 1):
        return text, [("url" if "://" in word else "key", word, word) for word in text.split()]
    if not name.startswith("."):
        return text, []
    lines = (line for line in parse_stream(StringIO(text)) if line.key and line.value)
    return text, [
        (line.key or "", line.value or "", line.original.string.strip().removeprefix("export ")) for line in lines
    ]
