"""What a name says about a file. Case is ignored, as some file systems ignore it."""

import os
from collections.abc import Collection, Iterable, Iterator

# Instructions to agents, and settings that run code later.
PROTECTED: tuple[str, ...] = (".git", ".vibe", ".agents", "AGENTS.md", "CLAUDE.md", ".vscode", ".envrc")
PROTECTED += (".mcp.json", ".pre-commit-config.yaml")
_PROTECTED = {name.lower() for name in PROTECTED}

_KEY_FILES = {"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".netrc", ".pgpass", ".pypirc", ".git-credentials"}
_KEY_SUFFIXES = (".key", ".p12", ".pfx", ".jks", ".keystore", ".ppk")
# These are more often certificates or plain settings, which builds need, so their content decides.
_SECRET_IF_HOLDING = {".pem": b"PRIVATE KEY", ".npmrc": b"_auth"}
_SECRET_SUFFIXES = (*_KEY_SUFFIXES, *_SECRET_IF_HOLDING)
_TEMPLATE_SUFFIXES = (".example", ".sample", ".template", ".dist")

# Folders that a tool fills and can fill again. They are neither indexed nor stored.
CACHE_FOLDERS = {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".turbo", ".gradle"}
DEPENDENCY_FOLDERS = CACHE_FOLDERS | {"node_modules", "site-packages", ".venv", ".tox", ".nox", ".next", ".pnpm-store"}
_DEPENDENCY_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")
# Usually built, but sometimes source: stored while there is room, and writable even when there is none.
BUILD_FOLDERS = {"build", "dist", "target", "out", "obj", "vendor", "_build", ".build", ".cache", ".terraform", "Pods"}


def is_protected_name(folder: str, name: str) -> bool:
    name = name.lower()
    if name.startswith("settings") and name.endswith(".json"):
        return folder.lower().endswith("/.claude")
    return name in _PROTECTED


def is_secret_name(name: str) -> bool:
    name = name.lower()
    return name.startswith(".env") or name in _KEY_FILES or name.endswith(_SECRET_SUFFIXES)


def is_template(path: str) -> bool:
    return path.lower().endswith(_TEMPLATE_SUFFIXES)


def holds_secret(path: str) -> bool:
    if not is_secret_name(os.path.basename(path)) or not os.path.isfile(path):
        return False
    for suffix, sign in _SECRET_IF_HOLDING.items():
        if path.lower().endswith(suffix):
            try:
                with open(path, "rb") as file:
                    return sign in file.read(1 << 20)
            except OSError:
                break
    return True


def is_dependency_folder(path: str) -> bool:
    marks = (f"{path}/{mark}" for mark in _DEPENDENCY_MARKS)
    return os.path.basename(path) in DEPENDENCY_FOLDERS or any(map(os.path.lexists, marks))


def is_opaque(folder: str) -> bool:
    """Whether the index and undo stay out of it."""
    return folder.endswith("/.git") or is_dependency_folder(folder)


def lineage(path: str) -> Iterator[str]:
    """The path and each folder above it, nearest first."""
    while len(path) > 1:
        yield path
        path = path.rpartition("/")[0]
    yield "/"


def is_under(path: str, folders: Collection[str]) -> bool:
    return bool(folders) and any(above in folders for above in lineage(path))


def outermost(paths: Iterable[str]) -> set[str]:
    given = set(paths)
    return {path for path in given if path == "/" or not is_under(os.path.dirname(path), given)}
