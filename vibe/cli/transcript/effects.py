"""How a tool call looks: one line, and as much of its result as is worth a glance."""

from contextlib import suppress
from functools import partial

import msgspec

from vibe.cli.text.code import diff_counts, diff_lines, highlighted
from vibe.cli.text.figures import count, duration
from vibe.cli.text.lines import Line, Span, indented, plain
from vibe.cli.text.markdown import Block
from vibe.protocol.effects import EffectDetail, Todo
from vibe.protocol.entries import Effect
from vibe.protocol.terminal import inert

GLANCE = 4
GLANCE_RUNNING = 6
GLANCE_DIFF = 24
BLOCK_LINES = 200
QUIET_KINDS = ("file_read", "file_search", "todo", "skill", "web_fetch", "web_search")
BAR = Span("  │ ", "rule")
MARKS = {
    "completed": Span("● ", "good"),
    "failed": Span("✗ ", "bad"),
    "cancelled": Span("○ ", "muted"),
    "skipped": Span("○ ", "warn"),
    "blocked": Span("○ ", "warn"),
}
TODO_MARKS = {
    "pending": (Span("○ ", "muted"), ""),
    "in_progress": (Span("◐ ", "accent"), "bold"),
    "completed": (Span("✓ ", "good"), "muted"),
    "cancelled": (Span("✗ ", "muted"), "muted strike"),
}


def command_of(detail: EffectDetail) -> str | None:
    command = detail.input.get("command") if detail.kind == "shell" and isinstance(detail.input, dict) else None
    return command if isinstance(command, str) else None


def output_of(effect: Effect) -> dict[str, object]:
    return effect.state.output if isinstance(effect.state.output, dict) else {}


def diff_of(effect: Effect) -> str:
    return str(output_of(effect).get("diff") or "") if effect.detail.kind in ("file_edit", "file_write") else ""


def todos_of(effect: Effect) -> list[Todo] | None:
    with suppress(msgspec.ValidationError):
        return msgspec.convert(output_of(effect).get("todos"), list[Todo]) if effect.detail.kind == "todo" else None
    return None


def todo_line(todo: Todo) -> Line:
    mark, role = TODO_MARKS[todo.status]
    return Line(Span(todo.content, role)).behind(mark)


def effect_blocks(effect: Effect, *, opened: bool) -> list[Block]:
    state = effect.state
    blocks = [Block(partial(_heading, effect, opened=opened))]
    if diff := diff_of(effect):
        blocks.append(Block(partial(_diff, diff, opened=opened)))
    elif opened and (todos := todos_of(effect)):
        blocks.append(Block(lambda: indented([todo_line(todo) for todo in todos], Span("  "))))
    elif (text := state.output_text.rstrip()) and opened:
        lines = text.split("\n")
        blocks += (Block(partial(_output, lines[at : at + BLOCK_LINES])) for at in range(0, len(lines), BLOCK_LINES))
    elif text and (effect.detail.kind not in QUIET_KINDS or state.status == "failed"):
        blocks.append(Block(partial(_tail, text, GLANCE if state.settled else GLANCE_RUNNING)))
    problem = state.error.message if state.error else state.reason
    if problem and state.settled and problem.strip() not in state.output_text:
        blocks.append(Block(lambda: indented(plain(inert(problem), "bad" if state.error else "muted"), BAR, BAR)))
    return blocks


def _heading(effect: Effect, *, opened: bool) -> list[Line]:
    state, display = effect.state, effect.detail.display
    command = command_of(effect.detail)
    lines = highlighted(command.strip(), "bash") if command else plain(display.message)
    if len(lines) > GLANCE and not opened:
        lines[GLANCE - 1 :] = [_folded(len(lines) - GLANCE + 1)]
    lines[0] = Line(Span(f"{_verb(effect)} ", "bold"), *lines[0].spans)
    lines[-1] = Line(*lines[-1].spans, *_summary(effect))
    return indented(lines, MARKS.get(state.status, Span("○ ", "accent")))


def _verb(effect: Effect) -> str:
    """A call that has not happened, or did not work, goes by its tool's name."""
    state, detail = effect.state, effect.detail
    if state.status == "running":
        return detail.display.verb
    ran = state.status == "completed" or (detail.kind == "shell" and state.settled and state.decision == "execute")
    return detail.display.settled_verb if ran else detail.tool_name.rpartition(".")[2]


def _summary(effect: Effect) -> list[Span]:
    state = effect.state
    if diff := diff_of(effect):
        added, removed = diff_counts(diff)
        return [Span(f"  +{added}", "good"), Span(f" -{removed}", "bad")]
    words = {"failed": "failed", "cancelled": "stopped", "skipped": "not run", "blocked": "needs your answer"}
    remarks = [words[state.status]] if state.status in words else []
    if state.decision == "skip":
        remarks = ["not run"]
    if (state.duration_ms or 0) >= 2000:
        remarks.append(duration((state.duration_ms or 0) / 1000))
    return [Span(f"  · {remark}", "muted") for remark in remarks]


def _folded(hidden: int) -> Line:
    return Line(Span(f"… {count(hidden, 'more line')} (ctrl+o)", "muted"))


def _diff(diff: str, *, opened: bool) -> list[Line]:
    lines = diff_lines(diff)
    if len(lines) > GLANCE_DIFF and not opened:
        lines[GLANCE_DIFF - 1 :] = [_folded(len(lines) - GLANCE_DIFF + 1).behind(Span(" " * 7))]
    return indented(lines, Span("  "))


def _output(texts: list[str], *, clipped: bool = False) -> list[Line]:
    # A progress bar redraws its line after a carriage return, and only its last state was ever meant to stay.
    shown = (inert(text.rstrip("\r").rpartition("\r")[2]) for text in texts)
    return indented([Line(Span(text, "muted"), verbatim=True, clipped=clipped) for text in shown], BAR, BAR)


def _tail(text: str, size: int) -> list[Line]:
    hidden = text.count("\n") + 1 - size
    if hidden <= 1:
        return _output(text.split("\n"), clipped=True)
    return [_folded(hidden).behind(BAR), *_output(text.rsplit("\n", size)[1:], clipped=True)]
