"""What the agent is doing, what comes next, and what it runs with."""

import time

from vibe.cli.chat import Chat
from vibe.cli.text.figures import count, duration, tokens
from vibe.cli.text.lines import Line, Span, cells
from vibe.cli.transcript.effects import todo_line, todos_of
from vibe.cli.widgets import Panel
from vibe.protocol.content import text_of
from vibe.protocol.effects import Todo
from vibe.protocol.entries import Effect, Entry, Message, Reasoning
from vibe.protocol.events import Retrying

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
SPIN_INTERVAL = 0.125
TODO_ROWS = 5
QUEUE_ROWS = 3
LONGEST_SUBJECT = 400
FLASH_TIME = 4.0
DOT = Span(" · ", "muted")


class Activity(Panel):
    """Above the composer: the todo list, what is being waited for and for how long, and the queue."""

    def __init__(self, chat: Chat) -> None:
        super().__init__()
        self.show_todos = True
        self._todos: list[Todo] = []
        self._chat = chat
        self._subject, self._since = "", 0.0

    def follow(self, *, asking: bool, brief: bool) -> None:
        """A dialog needs the room, so beside one this is `brief`."""
        if asking:
            self.show([self._progress("Waiting for your answer", Span("? ", "warn")), *self._queue_lines()[-2:-1]])
            return
        mark = Span(SPINNER[int(time.time() / SPIN_INTERVAL) % len(SPINNER)] + " ", "accent")
        progress = self._progress(subject := self._doing(), mark)
        lines = [progress] if subject else []
        self.show([Line(), *(lines if brief else [*self._todo_lines(), *lines, *self._queue_lines()])])

    def note(self, replaced: bool, entries: list[Entry]) -> None:
        self._todos = [] if replaced else self._todos
        for entry in entries:
            if isinstance(entry, Effect) and (todos := todos_of(entry)) is not None:
                self._todos = todos

    def _doing(self) -> str:
        chat = self._chat
        if chat.errand or not chat.turn:
            return chat.errand or ""
        if isinstance(chat.waiting, Retrying) and (left := chat.waiting.retry_at / 1000 - time.time()) > 0:
            return f"Retrying in {duration(left + 0.99)}, attempt {chat.waiting.attempt}: {chat.waiting.detail}"
        calls = (entry for entry in chat.unfinished.values() if isinstance(entry, Effect))
        if running := [call.detail.display for call in calls if call.state.status == "running"]:
            return f"Running {len(running)} calls" if running[1:] else f"{running[0].verb} {running[0].message}"
        for entry in reversed(chat.unfinished.values()):
            if isinstance(entry, Message | Reasoning):
                return "Writing" if isinstance(entry, Message) else "Thinking"
        return f"Waiting for {getattr(chat.waiting, 'subject', 'the model')}"

    def _progress(self, subject: str, mark: Span) -> Line:
        if subject != self._subject:
            self._subject, self._since = subject, time.time()
        times = "" if subject.startswith("Retrying") else f" · {duration(time.time() - self._since)}"
        tail = f"{times} · esc to stop" if self._chat.turn else times
        head = Line(subject[:LONGEST_SUBJECT]).cut(max(self.size.width - cells(tail) - 3, 10))
        return Line(*head.spans, Span(tail, "muted"), clipped=True).behind(mark)

    def _todo_lines(self) -> list[Line]:
        left = [index for index, todo in enumerate(self._todos) if todo.status in ("pending", "in_progress")]
        if not left or not self.show_todos:
            return []
        first = max(min(left[0] - 1, len(self._todos) - TODO_ROWS), 0)
        lines = [todo_line(todo, clipped=True) for todo in self._todos[first : first + TODO_ROWS]]
        return [Line(Span(f"Todo {len(self._todos) - len(left)}/{len(self._todos)} · ctrl+t hides", "muted")), *lines]

    def _queue_lines(self) -> list[Line]:
        items = self._chat.queue.items
        lines = [
            Line(text_of(item.content)[:LONGEST_SUBJECT], clipped=True).behind(Span("› ", "muted")) for item in items
        ]
        verb = "enter sends now" if self._chat.turn else "enter resumes"
        hint = Line(Span(f"  {count(len(items), 'message')} queued · {verb} · ctrl+c takes one back", "muted"))
        return [*lines[-QUEUE_ROWS:], hint] if items else []


class StatusLine(Panel):
    def __init__(self, chat: Chat) -> None:
        super().__init__()
        self._chat = chat
        self._flash: Span | None = None

    def flash(self, message: str, role: str = "accent", seconds: float = FLASH_TIME) -> None:
        """Says something that need not be kept."""
        flash = self._flash = Span(message, role)
        self.set_timer(seconds, lambda: self.unflash() if self._flash is flash else None)
        self.follow()

    def unflash(self) -> None:
        self._flash = None
        self.follow()

    def on_resize(self) -> None:
        self.follow()

    def follow(self) -> None:
        runtime, stats = self._chat.runtime, self._chat.runtime.stats
        profile, bypass = runtime.active_agent.name, runtime.bypass_tool_permissions
        if bypass and profile != "auto-approve":
            profile += " + auto-approve"
        confined = runtime.sandbox not in ("none", "off")
        left = [
            Span(profile, "bold bad" if bypass else "accent"),
            Span(runtime.sandbox, "muted") if confined else Span("no sandbox", "bold warn"),
            Span(runtime.active_model, "muted"),
        ]
        share = stats.context_tokens / max(runtime.context_window, 1)
        # A local server tells its window only when it is first used.
        window = f"of {tokens(runtime.context_window)}" if stats.context_tokens else "context"
        cached = stats.session_cached_tokens / max(stats.session_prompt_tokens, 1)
        cost = self._chat.cost
        price = f"${cost:.{4 if 0 < cost < 0.01 else 2}f}" if cost or not stats.steps else "unpriced"
        context = Span(f"{share:.0%} {window}", "warn" if share > 0.8 else "muted")
        right = [context, Span(f"{cached:.0%} cached", "muted"), Span(price, "muted")]
        self.show([Line(self._flash) if self._flash else _spread(left, right, self.size.width)])


def _spread(left: list[Span], right: list[Span], width: int) -> Line:
    """Two groups at the two edges. Where they do not fit, the right one gives way down to its first part."""
    head = _dotted(left)
    while right[1:] and cells(head.text + _dotted(right).text) + 2 > width:
        del right[1]
    tail = _dotted(right)
    room = width - cells(tail.text)
    head = head.cut(room - 2)
    return Line(*head.spans, " " * (room - cells(head.text)), *tail.spans, clipped=True)


def _dotted(spans: list[Span]) -> Line:
    return Line(*[part for span in spans for part in (DOT, span)][1:])
