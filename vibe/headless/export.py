"""`--output-dir`: export.json and the journals, however the run ended."""

import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from vibe import __version__
from vibe.app_server.client import Client
from vibe.headless.run import STOPPED, Run
from vibe.protocol.methods import SessionParams
from vibe.protocol.methods.runtime import READ_RUNTIME
from vibe.protocol.methods.session import READ, Page, ReadParams
from vibe.protocol.objects import SessionInfo, Usage
from vibe.protocol.wire import now_ms

SCHEMA_VERSION = 1


async def write_export(client: Client, run: Run, directory: str | Path, **more: Any) -> dict[str, Any]:
    """`more` adds keys. export.json appears last and whole, so it marks a complete folder."""
    folder, config = Path(directory), run.config
    folder.mkdir(parents=True, exist_ok=True)
    stop_reason = {"terminated": "interrupted", "length": "length", "refusal": None}.get(run.outcome, "limit")
    export: dict[str, Any] = {
        "outcome": run.outcome,
        "stop_reason": stop_reason if run.exit_code == STOPPED else None,
        "error": run.error and {"message": run.error.message, "code": run.error.code},
        "session_id": run.session_id,
        "usage": msgspec.structs.asdict(Usage()),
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
    export |= more
    draft = folder / "export.json.new"
    draft.write_bytes(msgspec.json.format(msgspec.json.encode(export)) + b"\n")
    draft.replace(folder / "export.json")
    return export


async def _of_session(client: Client, before: SessionInfo, folder: Path) -> dict[str, Any]:
    now = await client.call(READ, ReadParams(before.id, Page(limit=1)))
    runtime = (await client.call(READ_RUNTIME, SessionParams(before.id))).runtime
    journal = Path(now.session_log.path)
    facts = {"config": runtime.config, **_spent(now.state.session, before)}
    if journal.is_dir():
        shutil.copytree(journal, folder / "session", ignore=shutil.ignore_patterns("subagents"), dirs_exist_ok=True)
        facts["journal_dir"] = "session"
    for child in now.state.child_sessions:
        if child.created_at >= before.updated_at:
            shutil.copytree(journal / "subagents" / child.id, folder / "subagents" / child.id, dirs_exist_ok=True)
            facts.setdefault("subagents", []).append(_subagent(child))
    return facts


def _spent(now: SessionInfo, before: SessionInfo) -> dict[str, Any]:
    usage = {
        name: getattr(now.token_usage, name) - getattr(before.token_usage, name) for name in Usage.__struct_fields__
    }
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
