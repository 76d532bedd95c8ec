"""What commands may read outside the workspace: the system, and the toolchains that PATH leads to."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from pathlib import Path

from vibe.core.workspace.names import is_under

SYSTEM: tuple[str, ...] = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys")
SYSTEM += ("/nix", "/gnu", "/snap", "/var/lib/dpkg", "/var/cache/fontconfig", "/run/current-system")
SYSTEM += ("/System/Library", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Library/Apple")
SYSTEM += ("/Applications/Xcode.app", "/var/select", "/var/db/timezone", "/var/db/dyld", "/System/Cryptexes")
# File permissions keep an ordinary user out of these, but not root.
ROOT_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private")
# Hidden even when the folder above them is the workspace.
HOME_SECRETS: tuple[str, ...] = (".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".config", ".mozilla")
HOME_SECRETS += (".password-store", ".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".codex", ".claude")
HOME_SECRETS += (".local/share/keyrings", ".cargo/credentials.toml", ".bash_history", ".zsh_history", "Library")

# A folder that holds one of these is one installation, and is shown whole.
_INSTALLATION_MARKS = ("pyvenv.cfg", "conda-meta", "go.env", "release", "shims", "include/node")
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec")
# Where launchers in home keep what they launch.
_MANAGED = (".rustup", ".local/share/uv/python", ".volta/tools", ".tool-versions", ".nvm/versions", ".rbenv/versions")
_NAMING_VARIABLES: tuple[str, ...] = ("RUSTUP_HOME", "JAVA_HOME", "GOROOT", "DOTNET_ROOT", "ANDROID_HOME", "GEM_HOME")
_NAMING_VARIABLES += ("UV_PYTHON_INSTALL_DIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")
_NAMING_VARIABLES += ("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO", "NIX_SSL_CERT_FILE")
_MAX_LINKS = 40


class Toolchains:
    """`paths` are resolved, and `links` are the symbolic links met on the way to them."""

    def __init__(self, variables: Mapping[str, str], home: Path, roots: Iterable[Path]) -> None:
        self.paths: set[str] = set()
        self.links: dict[str, str] = {}
        self._home = home
        self._roots = set(map(str, roots))
        for folder in SYSTEM:
            self._add(folder)
        self._follow(variables.get("HOME", "/"))
        for named in (*(f"{home}/{name}" for name in _MANAGED), *filter(None, map(variables.get, _NAMING_VARIABLES))):
            self._add(named)
        for folder in filter(os.path.isabs, variables.get("PATH", "").split(os.pathsep)):
            if self._add_programs(folder):
                for link in _links_in(folder):
                    if os.path.isfile(target := self._follow(link)):
                        self._add_program(target)
        for root in self._roots:
            self._add_interpreters(Path(root))

    def including(self, paths: Iterable[Path]) -> "Toolchains":
        wider = copy(self)
        wider.paths, wider.links = set(self.paths), dict(self.links)
        for path in paths:
            if not self._in_project(str(path)) and path.exists():
                if path.is_file():
                    wider._add_program(str(path))
                    wider._add_program(wider._follow(str(path)))
                wider._add(path)
        return wider

    def keep_spellings(self, names: Iterable[str]) -> None:
        """The user may know a root by a path that leads through links."""
        for name in names:
            if os.path.isabs(name) and os.path.realpath(name) in self._roots:
                self._follow(name)

    def _add_interpreters(self, root: Path) -> None:
        # Commands can write these links, so they reveal nothing but what is plainly a Python installation.
        for link in root.glob("*/bin/python"):
            prefix = Path(os.path.realpath(link)).parent.parent
            if any(prefix.glob("lib/python*/os.py")):
                self._add_program(self._follow(str(link)))

    def _add_program(self, program: str) -> None:
        folder, modules, package = program.partition("/node_modules/")
        if modules:
            self._add(folder + modules + package.partition("/")[0])
        elif os.path.basename(os.path.dirname(program)) == "bin":
            self._add_programs(os.path.dirname(program))
        elif os.access(program, os.X_OK):
            self._add(program)

    def _add_programs(self, folder: str) -> bool:
        if not self._add(folder):
            return False
        prefix = Path(os.path.realpath(folder)).parent
        if any(os.path.exists(prefix / mark) for mark in _INSTALLATION_MARKS) and self._add(prefix):
            if os.path.islink(python := f"{folder}/python"):
                self._add_program(self._follow(python))
        elif os.path.basename(folder) in ("bin", "sbin"):
            for name in _BESIDE_PROGRAMS:
                self._add(prefix / name)
        return True

    def _add(self, path: Path | str) -> bool:
        """Whether the path is new. Home itself never is a toolchain, nor is what commands could have redirected."""
        if not os.path.isabs(path) or not os.path.exists(path) or self._in_project(str(path)):
            return False
        real = self._follow(str(path))
        if real not in SYSTEM and (self._home.is_relative_to(real) or is_under(real, self.paths)):
            return False
        self.paths.add(real)
        return True

    def _in_project(self, path: str) -> bool:
        return is_under(path, {root for root in self._roots if not self._home.is_relative_to(root)})

    def _follow(self, path: str) -> str:
        real, rest = "/", path.split("/")
        for _ in range(_MAX_LINKS):
            while rest and not os.path.islink(step := os.path.normpath(os.path.join(real, rest.pop(0)))):
                real = step
            if real == step:
                break
            self.links[step] = target = os.readlink(step)
            real, rest = "/" if os.path.isabs(target) else real, [*target.split("/"), *rest]
        return real


def _links_in(folder: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from (entry.path for entry in entries if entry.is_symlink())
