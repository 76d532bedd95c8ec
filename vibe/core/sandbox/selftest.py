"""Chooses a back end by trying each one. The result is kept until the machine or its bwrap changes."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from vibe.core.config.saving import write_private
from vibe.core.config.settings import Settings
from vibe.core.needs import Access
from vibe.core.sandbox.sandbox import Sandbox
from vibe.core.sandbox.tier import Tier, TierName
from vibe.core.workspace.git import safe_path
from vibe.protocol.errors import VibeError

if TYPE_CHECKING:
    from vibe.core.sandbox.backends.cell import Cell

_CANDIDATES: dict[str, list[TierName]] = {"linux": ["bubblewrap", "landlock"], "darwin": ["seatbelt"]}
_PROBE_TIMEOUT_S = 30
_PROBE = 'echo >"$1/in" || exit 1; (read -r line <"$2") 2>/dev/null && exit 2; (echo >"$2") 2>/dev/null; exit 0'


def cell_class(name: TierName) -> "type[Cell]":
    found: type[Cell] = getattr(import_module(f"vibe.core.sandbox.backends.{name}"), name.capitalize())
    return found


def choose(sandbox: Sandbox) -> Tier:
    settings = sandbox.settings
    key = _circumstances(settings)
    with suppress(OSError, msgspec.DecodeError):
        saved_key, tier = msgspec.json.decode(_memo(settings).read_bytes(), type=tuple[str, Tier])
        if key and saved_key == key:
            return tier
    forced, failures = settings.config.sandbox.backend, {}
    candidates = _CANDIDATES.get(sys.platform, [])
    for name in candidates if forced == "auto" else [forced]:
        if failure := _failure(name, sandbox) if name in candidates else f"it does not run on {sys.platform}":
            failures[str(name)] = failure
            continue
        with suppress(VibeError):
            write_private(_memo(settings), msgspec.json.encode((key, Tier(name, failures))), durable=False)
        return Tier(name, failures)
    return Tier("none", failures)


def forget(settings: Settings) -> None:
    with suppress(OSError):
        _memo(settings).unlink()


def _failure(name: TierName, sandbox: Sandbox) -> str | None:
    from vibe.core.sandbox.rules.plan import Plan
    from vibe.core.sandbox.toolchains import Toolchains

    if name == "bubblewrap" and _is_root_as_guest(sandbox.settings):
        return "in a user namespace, root cannot write a workspace that belongs to someone else"
    kind = cell_class(name)
    network = kind.network_class(sandbox, Access())
    folder, secret = sandbox.scratch / f"self-test-{os.urandom(4).hex()}", sandbox.scratch / "self-test-secret"
    system = Toolchains({}, sandbox.settings.user_home, ())
    ours, theirs = socket.socketpair()
    try:
        folder.mkdir()
        secret.write_text("secret\n")
        network.create()
        cell = kind(sandbox, Plan({"read": system.paths, "write": [folder]}, system.links), network)
        probe = cell.start(["/bin/sh", "-c", _PROBE, "sh", str(folder), str(secret)], theirs.fileno(), [])
        try:
            status = probe.wait(_PROBE_TIMEOUT_S)
        finally:
            probe.kill()
        if status == 0 and (folder / "in").exists() and secret.read_text() == "secret\n":
            return None
        # What the probe left running may hold its end open, so there is always something to read.
        theirs.send(b"\n")
        return ours.recv(500).decode(errors="replace").strip() or "it did not confine a test command"
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)[:500]
    finally:
        ours.close()
        theirs.close()
        network.release()


def _is_root_as_guest(settings: Settings) -> bool:
    status = settings.cwd.stat()
    return os.getuid() == 0 and status.st_uid != 0 and not status.st_mode & 0o002


def _memo(settings: Settings) -> Path:
    return settings.home / "cache" / "sandbox.json"


def _circumstances(settings: Settings) -> str:
    """Empty where a restart cannot be told."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        namespaces = [os.readlink(f"/proc/self/ns/{kind}") for kind in ("user", "mnt")]
    except OSError:
        return ""
    programs = [f"{folder}/bwrap" for folder in safe_path(settings.environ, ()).split(os.pathsep)]
    changed = [(program, os.stat(program).st_ctime_ns) for program in filter(os.path.exists, programs)]
    return repr((boot, namespaces, os.getuid(), _is_root_as_guest(settings), settings.config.sandbox.backend, changed))
