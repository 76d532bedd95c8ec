"""`--output-dir`: export.json and the journals, however the run ended."""

import contextlib
import errno
import io
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from vibe import __version__
from vibe.app_server.client import Client
from vibe.headless.run import STOPPED, Run
from vibe.protocol.errors import VibeError
from vibe.protocol.methods import SessionParams
from vibe.protocol.methods.runtime import READ_RUNTIME
from vibe.protocol.methods.session import READ, Page, ReadParams
from vibe.protocol.objects import SessionInfo
from vibe.protocol.wire import now_ms

SCHEMA_VERSION = 1
_USAGE_KEYS = ("input_tokens", "output_tokens", "total_tokens", "cached_input_tokens")
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


async def write_export(client: Client, run: Run, directory: str | Path) -> dict[str, Any]:
    """`directory` was resolved before the run. export.json appears last and whole, so it marks a complete folder."""
    folder, config = Path(directory), run.config
    stop_reason = {"terminated": "interrupted", "length": "length", "refusal": None}.get(run.outcome, "limit")
    export: dict[str, Any] = {
        "outcome": run.outcome,
        "stop_reason": stop_reason if run.exit_code == STOPPED else None,
        "error": run.error and {"message": run.error.message, "code": run.error.code},
        "session_id": run.session_id,
        "usage": dict.fromkeys(_USAGE_KEYS, 0),
        "cost_usd": 0.0,
        "steps": 0,
        "config": None,
        "schema_version": SCHEMA_VERSION,
        "vibe_version": __version__,
        "journal_dir": None,
        "started_at": _timestamp(run.started_at),
        "ended_at": _timestamp(now_ms()),
        "limits": {
            "max_turns": config.max_turns,
            "max_price": config.max_price,
            "max_tokens": config.max_session_tokens,
            "time_limit_s": config.time_limit,
        },
        "exit_code": run.exit_code,
    }
    if run.opened:
        export |= await _of_session(client, run.opened.state.session, folder)
    if run.warnings:
        export["warnings"] = [{"message": message, "source": "runtime"} for message in run.warnings]
    _put(io.BytesIO(msgspec.json.format(msgspec.json.encode(export)) + b"\n"), folder / "export.json", 0o666)
    return export


async def _of_session(client: Client, before: SessionInfo, folder: Path) -> dict[str, Any]:
    now = await client.call(READ, ReadParams(before.id, Page(limit=1)))
    runtime = (await client.call(READ_RUNTIME, SessionParams(before.id))).runtime
    journal = Path(now.session_log.path)
    facts = {"config": runtime.config, **_spent(now.state.session, before)}
    if journal.is_dir():
        _copy_files(journal, folder / "session")
        facts["journal_dir"] = "session"
    for child in now.state.child_sessions:
        if child.created_at >= before.updated_at:
            _copy_files(journal / "subagents" / child.id, folder / "subagents" / child.id)
            facts.setdefault("subagents", []).append(_subagent(child))
    return facts


def _copy_files(source: Path, target: Path) -> None:
    for path in filter(Path.is_file, source.glob("*")):
        with path.open("rb") as file:
            _put(file, target / path.name, 0o600)


def _put(content: BinaryIO, path: Path, mode: int) -> None:
    """Follows no link: the folder may lie in the workspace, where a command could have left one that leads out."""
    draft = f"{path.name}.{os.urandom(4).hex()}.new"
    try:
        with contextlib.ExitStack() as opened:
            folder = None
            for name in path.parent.parts:
                with contextlib.suppress(OSError):  # It exists, or opening it fails too.
                    os.mkdir(name, dir_fd=folder)
                folder = os.open(name, _FOLDER, dir_fd=folder)
                opened.callback(os.close, folder)
            try:
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
                    shutil.copyfileobj(content, file)
                os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)
    except OSError as error:
        aside = ", following no link" if error.errno in (errno.ENOTDIR, errno.ELOOP) else ""
        raise VibeError("storage_error", f"Cannot write {path}{aside}: {error.strerror}") from None


def _spent(now: SessionInfo, before: SessionInfo) -> dict[str, Any]:
    usage = {name: getattr(now.token_usage, name) - getattr(before.token_usage, name) for name in _USAGE_KEYS}
    return {"usage": usage, "cost_usd": round(now.cost - before.cost, 10), "steps": now.steps - before.steps}


def _subagent(child: SessionInfo) -> dict[str, Any]:
    return {
        "session_id": child.id,
        "parent_session_id": child.parent_session_id,
        "root_session_id": child.root_session_id,
        "agent_name": child.agent,
        "agent_type": child.agent,
        "spawn_action_id": child.spawn_entry_id,
        "spawn_call_id": child.spawn_entry_id,
        "status": "completed" if child.status.type == "idle" else "failed",
        "model": child.model,
        "pricing_model": child.model,
        "pricing_fallback": False,
        "journal_dir": f"subagents/{child.id}",
        **_spent(child, SessionInfo("", "", 0, 0)),
    }


def _timestamp(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
