"""Asks whether to load a project's own files, showing what they would run."""

from textual.app import ComposeResult

from vibe.cli.chat import Chat
from vibe.cli.screens.menu import Choice
from vibe.cli.surface import Surface
from vibe.cli.text.code import diff_lines
from vibe.cli.text.figures import short_path
from vibe.cli.text.lines import Line, Span, indented, plain
from vibe.cli.text.options import Option
from vibe.protocol.methods.config import READ_CONFIG, ConfigParams
from vibe.protocol.methods.workspace import DECIDE_TRUST, DecideParams, TrustReport

OPTIONS = (
    Option("Trust this folder", "asks again if what runs changes"),
    Option("Trust it for this run", "asks again next time"),
    Option("Do not trust it", "work here without these files"),
)


class TrustChoice(Choice):
    ROWS_AROUND = 2
    ESCAPE = "quit"


class TrustApp(Surface):
    def __init__(self, choice: Choice, theme: str) -> None:
        super().__init__(theme)
        self.dialog = self._choice = choice
        choice.result.add_done_callback(lambda _: self.exit())

    def compose(self) -> ComposeResult:
        yield self._choice


def _files(report: TrustReport) -> list[Line]:
    lead = "These changed since you trusted them" if report.status == "changed" else "These files would steer the agent"
    lines = [*plain(f"{lead}. Do you trust their authors?", "muted"), Line()]
    for file in report.files:
        lines.append(Line(Span(file.path, "code")))
        lines += (line for effect in file.effects for line in indented(plain(effect, "warn"), Span("  ")))
        lines += diff_lines(file.diff)
    return lines


async def settle_trust(chat: Chat, report: TrustReport) -> bool:
    """False if the user would rather leave."""
    config = (await chat.client.call(READ_CONFIG, ConfigParams())).config
    choice = TrustChoice(f"Trust {short_path(report.folder)}?", OPTIONS, _files(report))
    await TrustApp(choice, config["theme"]).serve(mouse=config["enable_mouse_capture"])
    chosen = choice.result.result() if choice.result.done() else None
    if chosen == [1]:
        chat.config.trust_workspace = True
    elif chosen:
        await chat.client.call(DECIDE_TRUST, DecideParams(chosen == [0], report.digest, agent_config=chat.config))
    return chosen is not None
