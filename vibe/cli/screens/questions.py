"""The agent's questions. They appear above the composer, which goes on taking whatever is being typed."""

from typing import TYPE_CHECKING

import msgspec
from textual import events

from vibe.cli.composer.composer import Composer
from vibe.cli.screens.dialog import Blank, Form
from vibe.cli.screens.menu import Choice
from vibe.cli.text.code import diff_lines, highlighted
from vibe.cli.text.figures import short_path, shortened
from vibe.cli.text.lines import Line, Span, indented, plain
from vibe.cli.text.markdown import markdown_lines
from vibe.cli.text.options import Option
from vibe.cli.transcript.effects import command_of
from vibe.protocol import callbacks
from vibe.protocol.callbacks import Answer, Answers, Approval, ApprovalRequest, Decision, UserInput
from vibe.protocol.entries import Callback

if TYPE_CHECKING:
    from vibe.cli.app import VibeApp

LONGEST_NOTE = 150
TITLES = {
    "shell": "Allow this command?",
    "file_edit": "Make this edit?",
    "file_write": "Write this file?",
    "file_read": "Read this file?",
    "web_fetch": "Fetch this page?",
}
KEPT: dict[callbacks.Choice, str] = {
    "approve_for_session": "Yes, for this conversation",
    "approve_for_project": "Yes, always in this project",
    "approve_permanently": "Yes, always and everywhere",
}


class Question(Choice):
    # The border, the status line, the waiting line and a queued message.
    ROWS_AROUND = 5
    DEFAULT_CLASSES = "urgent"
    ESCAPE = "stop the agent"

    def claims(self, event: events.Key | events.Paste, composer: Composer) -> bool:
        """Takes the keys that answer. While there is a draft only Tab begins an answer, and typing abandons one."""
        key = event if isinstance(event, events.Key) else events.Key("paste", None)
        if key.key in ("pageup", "pagedown") and (self.body.top is None or not self.body.at_end):
            self.turn_page(1 if key.key == "pagedown" else -1)
            return True
        begun = self.chosen is not None or not composer.text or (key.key == "tab" and not composer.completer.options)
        digits = self._digits
        claimed = begun and key.key != "shift+tab" and self.choose(key)
        if not claimed:
            self.chosen, self._digits = None, ""
            # The digits were the start of a sentence after all.
            composer.type(digits if key.is_printable else "")
        self.redraw()
        return claimed

    def room(self) -> int:
        return super().room() - 3 * bool(self.screen.query_one(Composer).text)


async def answer(app: "VibeApp", callback: Callback) -> callbacks.CallbackOutput:
    if isinstance(callback.detail, ApprovalRequest):
        return await _approval(app, callback.detail)
    answers = []
    for question in callback.detail.request.questions:
        if (given := await _question(app, question, callback.detail.request.footer_note)) is None:
            return UserInput(Answers(cancelled=True))
        answers.append(given)
    return UserInput(Answers(answers))


def _subject(request: ApprovalRequest) -> list[Line]:
    """All of what would happen, as it will happen."""
    effect = request.effect
    if request.diff:
        return diff_lines(request.diff, names=True)
    if effect is None:
        return []
    if command := command_of(effect):
        return indented(highlighted(command, "bash"), Span("$ ", "muted"))
    arguments = msgspec.json.format(msgspec.json.encode(effect.input)).decode()
    return [Line(Span(effect.tool_name, "code")), *highlighted(arguments, "json")]


def _decisions(request: ApprovalRequest, cwd: str) -> list[tuple[Option, Decision]]:
    """The narrowest first."""
    scopes = request.path_scope_choices
    decisions = [(Option("Yes, once"), Decision("approve"))] if "approve" in request.choices else []
    for choice, label in KEPT.items():
        if choice in request.choices:
            decisions.append((Option(label), Decision(choice, "exact" if "exact" in scopes else None)))
    folders = {need.path_scope_root for need in request.required_permissions if need.path_scope_root}
    roots = ", ".join("this folder" if folder == cwd else short_path(folder) for folder in sorted(folders))
    if roots and "directory_recursive" in scopes and "approve_for_session" in request.choices:
        wider = Option(f"Yes, for this conversation and all of {roots}")
        decisions.append((wider, Decision("approve_for_session", "directory_recursive")))
    return [*decisions, (Option("No"), Decision("deny")), (Option("No, and say what to do instead"), Decision("deny"))]


async def _approval(app: "VibeApp", request: ApprovalRequest) -> Approval:
    title = TITLES.get(request.effect.kind, "Allow this call?") if request.effect else "Allow this?"
    decisions = _decisions(request, app.chat.info.cwd)
    notes = [Span(request.reason, "warn")]
    if request.required_permissions and KEPT.keys() & request.choices:
        labels = "; ".join(dict.fromkeys(need.label for need in request.required_permissions))
        notes.append(Span(f"A kept yes covers: {labels.replace(f'{app.chat.info.cwd}/', './')}", "muted"))
    # The model writes part of a note. A long one goes below the subject, where it cannot crowd that out.
    long_notes = [line for note in notes if len(note.text) > LONGEST_NOTE for line in (Line(), *plain(*note))]
    foot = [Line(Span(shortened(text, LONGEST_NOTE), role)) for text, role in notes]
    options, body = [option for option, _ in decisions], _subject(request) + long_notes
    while chosen := await app.put(Question(title, options, body, notes=foot)):
        if chosen[0] < len(decisions) - 1:
            return Approval(decisions[chosen[0]][1])
        if said := await app.ask(Form("What should it do instead?", [Blank(placeholder="Your message to the model")])):
            return Approval(Decision("deny"), said[0] or None)
    return Approval(Decision("deny"))


async def _question(app: "VibeApp", question: callbacks.Question, note: str | None) -> Answer | None:
    options = [Option(option.label, option.description) for option in question.options]
    other = len(options)
    if not question.hide_other:
        options.append(Option("Something else…"))
    title, body = question.header or "Question", markdown_lines(question.question)
    notes = plain(shortened(note, LONGEST_NOTE), "muted") if note else []
    while chosen := await app.put(Question(title, options, body, notes=notes, several=question.multi_select)):
        labels = [options[index].label for index in chosen if index != other]
        if other not in chosen:
            return Answer(question.question, ", ".join(labels))
        said = await app.ask(Form(title, [Blank(placeholder="Type your answer")]))
        if said and said[0]:
            return Answer(question.question, ", ".join([*labels, said[0]]), is_other=True)
    return None
