"""How a tool call looks: one line, and as much of its result as is worth a glance."""

import re
from functools import partial

import msgspec

from vibe.cli.text.code import diff_counts, diff_lines, highlighted
from vibe.cli.text.figures import count, duration, shortened
from vibe.cli.text.lines import Line, Span, indented, plain
from vibe.cli.text.markdown import Block
from vibe.protocol.effects import EffectDetail, Todo
from vibe.protocol.entries import Effect
from vibe.protocol.terminal import inert

GLANCE = 4
GLANCE_RUNNING = 6
GLANCE_DIFF = 24
GLANCE_ERROR = 400
BLOCK_LINES = 200
QUIET_KINDS = ("file_read", "file_search", "todo", "skill", "web_fetch", "web_search")
ENVELOPE = re.compile(r'<data from="([^"]*)">\n(.*)\n</data>', re.DOTALL)
BAR = Span("  │ ", "rule")
# For a call that has not happened, or did not work.
INTENTS = {"shell": "Run", "file_read": "Read", "file_write": "Write", "file_edit": "Edit", "web_fetch": "Fetch"}
REMARKS = {"failed": "failed", "cancelled": "stopped", "skipped": "not run"}
MARKS = {
    "completed": Span("● ", "good"),
    "failed": Span("✗ ", "bad"),
    "cancelled": Span("○ ", "muted"),
    "skipped": Span("○ ", "warn"),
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
    todos = output_of(effect).get("todos") if effect.detail.kind == "todo" else None
    return None if todos is None else msgspec.convert(todos, list[Todo])


def todo_line(todo: Todo, *, clipped: bool = False) -> Line:
    mark, role = TODO_MARKS[todo.status]
    return Line(Span(todo.content, role), clipped=clipped).behind(mark).behind(Span("  "))


def unwrapped(text: str) -> tuple[str, str]:
    """The source and the content of text that the model is told to take as mere data."""
    found = ENVELOPE.fullmatch(text)
    return (found[1], found[2]) if found else ("", text)


def effect_blocks(effect: Effect, *, opened: bool) -> list[Block]:
    state, kind = effect.state, effect.detail.kind
    text = unwrapped(state.output_text)[1].rstrip()
    blocks = [Block(partial(_heading, effect, opened=opened))]
    if diff := diff_of(effect):
        blocks.append(Block(partial(_diff, diff, opened=opened)))
    elif opened and (todos := todos_of(effect)):
        blocks.append(Block(lambda: [todo_line(todo) for todo in todos]))
    elif state.status == "failed" and not opened:
        blocks += [Block(partial(_problem, shortened(text, GLANCE_ERROR), "muted"))] if text else []
    elif opened or kind not in QUIET_KINDS:
        blocks += output_blocks(text, None if opened else GLANCE if state.settled else GLANCE_RUNNING)
    problem = state.error.message if state.error else state.reason
    if problem and state.settled and problem.strip() not in state.output_text:
        blocks.append(Block(partial(_problem, problem, "bad" if state.error else "muted")))
    return blocks


def output_blocks(text: str, last: int | None) -> list[Block]:
    """The `last` lines of a program's output, or all of them."""
    if not text:
        return []
    if last:
        return [Block(partial(_tail, text, last))]
    lines = text.split("\n")
    return [Block(partial(_output, lines[at : at + BLOCK_LINES])) for at in range(0, len(lines), BLOCK_LINES)]


def _heading(effect: Effect, *, opened: bool) -> list[Line]:
    command, output = command_of(effect.detail), output_of(effect)
    lines = highlighted(command.strip(), "bash") if command else plain(effect.detail.display.message)
    lines = lines if opened else folded(lines, GLANCE)
    lines[0] = Line(Span(f"{_verb(effect)} ", "bold"), *lines[0].spans)
    lines[-1] = Line(*lines[-1].spans, *_summary(effect))
    status = "failed" if output.get("exitCode") or output.get("timedOut") else effect.state.status
    return indented(lines, MARKS.get(status, Span("○ ", "accent")))


def _verb(effect: Effect) -> str:
    state, kind, display = effect.state, effect.detail.kind, effect.detail.display
    if state.status == "completed" or (kind == "shell" and state.settled and state.decision == "execute"):
        return display.settled_verb
    return display.verb if state.status == "running" else INTENTS.get(kind, display.verb)


def _summary(effect: Effect) -> list[Span]:
    state = effect.state
    if diff := diff_of(effect):
        added, removed = diff_counts(diff)
        return [Span(f"  +{added}", "good"), Span(f" -{removed}", "bad")]
    seconds = (state.duration_ms or 0) / 1000
    remarks = REMARKS.get("skipped" if state.decision == "skip" else state.status), seconds >= 2 and duration(seconds)
    return [Span(f"  · {remark}", "muted") for remark in remarks if remark]


def folded(lines: list[Line], size: int) -> list[Line]:
    return [*lines[: size - 1], _more(len(lines) - size + 1)] if len(lines) > size else lines


def _more(hidden: int) -> Line:
    return Line(Span(f"… {count(hidden, 'more line')} (ctrl+o)", "muted"))


def _problem(text: str, role: str) -> list[Line]:
    return indented(plain(inert(text), role), BAR, BAR)


def _diff(diff: str, *, opened: bool) -> list[Line]:
    lines = diff_lines(diff)
    return indented(lines if opened else folded(lines, GLANCE_DIFF), Span("  "))


def _output(texts: list[str], *, clipped: bool = False) -> list[Line]:
    # A progress bar redraws its line after a carriage return, and only its last state was ever meant to stay.
    shown = (inert(text.rstrip("\r").rpartition("\r")[2]) for text in texts)
    return indented([Line(Span(text, "muted"), verbatim=True, clipped=clipped) for text in shown], BAR, BAR)


def _tail(text: str, size: int) -> list[Line]:
    hidden = text.count("\n") + 1 - size
    if hidden <= 1:
        return _output(text.split("\n"), clipped=True)
    return [_more(hidden).behind(BAR), *_output(text.rsplit("\n", size)[1:], clipped=True)]
