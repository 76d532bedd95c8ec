"""Commands that only tell."""

from vibe.cli.app import VibeApp
from vibe.cli.commands.table import COMMANDS
from vibe.cli.screens.dialog import Pager
from vibe.cli.text.figures import short_path, tokens
from vibe.cli.text.lines import Line, Span, facts, indented
from vibe.protocol.methods.session import CONTEXT

BAR_CELLS = 20


def show_section(app: VibeApp, title: str, lines: list[Line]) -> None:
    app.show(indented([Line(Span(title, "heading")), *lines], Span("  ")))


async def show_help(app: VibeApp, _: str) -> None:
    typing = [
        ("@path", "Attach a file or an image"),
        ("!command", "Run a command unconfined; the model sees the output"),
        ("up down", "Earlier messages"),
    ]
    keys = [(keys.split()[0], summary) for keys, summary, _ in app.keys.table]
    commands = [(f"/{', /'.join(command.names)} {command.usage}", command.summary) for command in COMMANDS]
    skills = [(f"/{skill.name}", skill.description) for skill in app.chat.runtime.skills]
    lines = []
    for title, rows in (("Keys", typing + keys), ("Commands", commands), ("Skills", skills)):
        lines += [Line(), Line(Span(title, "heading")), *facts(rows, "code")] if rows else []
    await app.ask(Pager("Help", lines[1:]))


async def show_status(app: VibeApp, _: str) -> None:
    await app.chat.read_runtime()
    runtime, session, stats = app.chat.runtime, app.chat.info, app.chat.runtime.stats
    sent, cached, received = stats.session_prompt_tokens, stats.session_cached_tokens, stats.session_completion_tokens
    rows = [
        ("Conversation", f"{session.id[:8]} {session.title or ''}"),
        ("Folder", short_path(session.cwd)),
        ("Model", f"{runtime.active_model}, thinking {runtime.thinking}"),
        ("Profile", runtime.active_agent.name + (", approving every call" if runtime.bypass_tool_permissions else "")),
        ("Sandbox", runtime.sandbox),
        ("Context", f"{stats.context_tokens:,} of {runtime.context_window:,} tokens"),
        ("Tokens", f"{sent:,} sent, of which {cached:,} cached; {received:,} received"),
        ("Model calls", f"{stats.steps:,}"),
        ("Cost", f"${app.chat.cost:.4f}{', subagents included' * bool(app.chat.children)}"),
    ]
    show_section(app, "Status", facts(rows))


async def show_context(app: VibeApp, _: str) -> None:
    report = await app.chat.client.call(CONTEXT, app.chat.params)
    total = sum(part.tokens for part in report.parts)
    lines = []
    for part in sorted(report.parts, key=lambda part: -part.tokens):
        filled = round(BAR_CELLS * part.tokens / max(total, 1))
        bar = Span("━" * filled, "accent"), Span("─" * (BAR_CELLS - filled), "rule")
        lines.append(Line(*bar, Span(f"{tokens(part.tokens):>6}  ", "muted"), part.label, clipped=True))
    show_section(app, f"Context: about {total:,} of {report.context_window:,} tokens", lines)
