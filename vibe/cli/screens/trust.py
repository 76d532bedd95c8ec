"""Asks whether to load a project's own files, showing what they would run."""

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


class TrustApp(Surface):
    def __init__(self, report: TrustReport, theme: str) -> None:
        super().__init__(theme)
        self.chosen: list[int] | None = None
        self._report = report

    def on_mount(self) -> None:
        self.run_worker(self._decide())

    async def _decide(self) -> None:
        changed = self._report.status == "changed"
        lead = "These changed since you trusted them" if changed else "These files would steer the agent"
        body = [*plain(f"{lead}. Do you trust their authors?", "muted"), Line()]
        for file in self._report.files:
            body.append(Line(Span(file.path, "code")))
            for effect in file.effects:
                body += indented(plain(effect, "warn"), Span("  "))
            body += diff_lines(file.diff) if file.diff else []
        title = f"Trust {short_path(self._report.folder)}?"
        self.chosen = await self.ask(Choice(title, OPTIONS, body, notes=[Line()], escape="quit"))
        self.exit()


async def settle_trust(chat: Chat, report: TrustReport) -> bool:
    """False if the user would rather leave."""
    config = (await chat.client.call(READ_CONFIG, ConfigParams())).config
    app = TrustApp(report, config["theme"])
    await app.serve(mouse=config["enable_mouse_capture"])
    if app.chosen == [1]:
        chat.config.trust_workspace = True
    elif app.chosen:
        await chat.client.call(DECIDE_TRUST, DecideParams(app.chosen == [0], report.digest, agent_config=chat.config))
    return app.chosen is not None
