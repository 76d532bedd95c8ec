"""Getting a plugin's files from a folder, a git repository or a marketplace. None of its code runs."""

import os
import re
import subprocess
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from vibe.core.config.patterns import suggestion
from vibe.core.config.settings import Settings
from vibe.core.plugins.manifest import read_json
from vibe.core.workspace.git import safe_path
from vibe.protocol.errors import VibeError

MARKETPLACES = (".claude-plugin/marketplace.json", ".agents/plugins/marketplace.json")
FETCH_SECONDS = 600
_REMOTE = r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+"


class Location(Struct):
    source: str
    repo: str = ""
    url: str = ""
    path: str = "."
    ref: str = ""
    sha: str = ""


class Listing(Struct):
    name: str
    source: str | Location


def absolute(place: str, settings: Settings) -> str:
    """A folder's full path, or a git URL with any `#ref`."""
    if re.fullmatch(_REMOTE, place):
        return place
    if (folder := settings.expand(place)).is_dir():
        return str(folder)
    if re.fullmatch(r"\w[\w-]*/[\w.-]+(#.+)?", place):
        return f"https://github.com/{place}"
    raise VibeError("not_found", f"{place!r} is not a folder, a git URL, a GitHub owner/repo or an installed plugin.")


def fetch(place: str, name: str | None, scratch: Path, settings: Settings) -> tuple[Path, dict[str, Any] | None]:
    """The plugin's folder, and its entry if the place is a marketplace."""
    url, _, ref = place.partition("#")
    root = Path(place) if place.startswith("/") else _clone(url, ref, scratch / "source", settings, "file")
    market = next(filter(None, (read_json(root / file) for file in MARKETPLACES)), None)
    if market is None:
        if name:
            raise VibeError("not_found", f"{place} is not a marketplace, so it has no plugin to pick by name.")
        return root, None
    entry = _entry(market, name, place)
    try:
        source = msgspec.convert(entry, Listing).source
    except msgspec.ValidationError as error:
        raise VibeError("config_error", f"The marketplace's entry for {entry['name']} is not valid: {error}.") from None
    if isinstance(source, str):
        metadata = market.get("metadata")
        base = metadata.get("pluginRoot", ".") if isinstance(metadata, dict) and not source.startswith(".") else "."
        source = Location("local", path=f"{base}/{source}")
    if source.url.startswith("."):
        source = Location("local", path=f"{source.url}/{source.path}")
    if source.source in ("github", "url", "git-subdir"):
        remote = source.url or source.repo
        remote = remote if re.fullmatch(_REMOTE, remote) else f"https://github.com/{remote}"
        # A stranger's marketplace may not point at repositories on this machine.
        local = "file" if place.startswith(("/", "file:")) else ""
        root = _clone(remote, source.sha or source.ref, scratch / "listed", settings, local)
    elif source.source != "local":
        raise VibeError("invalid_params", f"Sources of type {source.source!r} are not supported. Unpack it by hand.")
    folder = Path(os.path.realpath(root / source.path))
    if not folder.is_relative_to(os.path.realpath(root)) or not folder.is_dir():
        raise VibeError("config_error", f"The marketplace names {source.path!r}, which is not a folder inside it.")
    return folder, entry


def _entry(market: dict[str, Any], name: str | None, place: str) -> dict[str, Any]:
    listed = market.get("plugins")
    entries = {str(one.get("name")): one for one in listed if isinstance(one, dict)} if isinstance(listed, list) else {}
    if name is None and len(entries) != 1:
        raise VibeError("invalid_params", f"{place} offers {len(entries)} plugins. Name one: {', '.join(entries)}")
    name = next(iter(entries)) if name is None else name.partition("@")[0]
    if name not in entries:
        raise VibeError("not_found", f"{place} offers no plugin {name!r}.{suggestion(name, entries)}")
    return entries[name] | {"name": name}


def _clone(url: str, ref: str, folder: Path, settings: Settings, more_protocols: str) -> Path:
    """With the user's own git settings, so that private repositories and proxies work."""
    environ = {name: value for name, value in settings.environ.items() if not re.fullmatch(r"GIT_\w*(DIR|TREE)", name)}
    environ |= {
        "PATH": safe_path(
            settings.environ, [root for root in settings.roots if not settings.home.is_relative_to(root)]
        ),
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ALLOW_PROTOCOL": f"https:http:ssh:git:{more_protocols}",
    }
    git = ["git", "-C", str(folder), "-c", "core.hooksPath=/dev/null", "-c", "core.autocrlf=false"]
    folder.mkdir()
    for step in (["init"], ["fetch", "--depth=1", "--", url, ref or "HEAD"], ["checkout", "FETCH_HEAD"]):
        try:
            subprocess.run(
                git + step,
                env=environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=FETCH_SECONDS,
                check=True,
            )
        except subprocess.SubprocessError as error:
            said = (getattr(error, "stderr", None) or b"it took too long").decode(errors="replace").strip()
            raise VibeError("not_found", f"Cannot fetch {re.sub('//[^/]*@', '//', url)}: {said[-500:]}") from None
    return folder
