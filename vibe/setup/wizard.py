"""`vibe --setup`: choose a provider, check its key, choose a model."""

import os
import re
import sys

from msgspec.structs import asdict
from textual import on, work
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Input, OptionList, Static

from vibe.app_server.client import Client, connect
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.config import READ_CONFIG, ConfigParams
from vibe.protocol.methods.setup import CHECK_KEY, SAVE_PROVIDER, CheckParams, Saved, SaveParams
from vibe.protocol.terminal import inert
from vibe.setup.providers import CHOICES, Choice, choices_for


async def run_setup() -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise VibeError("invalid_request", "--setup needs a terminal. In a script, set the key's variable instead.")
    async with connect("vibe-setup") as client:
        config = (await client.call(READ_CONFIG, ConfigParams())).config
        saved = await Wizard(client, config["theme"], choices_for(config)).run_async()
    print(inert(summary(saved)) if saved else "Set-up cancelled. Nothing was changed.")
    return 0 if saved else 1


def summary(saved: Saved) -> str:
    lines = [f"Ready. The model is {saved.active_model}."]
    if saved.stored_in == "keyring":
        lines.append("The key is in the system keyring.")
    elif saved.stored_in:
        lines.append(f"No keyring is available, so the key is in {saved.home}/.env, which only you can read.")
    if saved.shadowed:
        lines.append(f"{saved.variable} in your environment holds another key, and wins until you unset it.")
    return "\n".join(lines)


class Wizard(App[Saved]):
    CSS = """
    Screen { align: center middle; }
    #card { width: 76; max-width: 100%; height: auto; max-height: 100%; padding: 1 2; border: round $primary; }
    #title { text-style: bold; color: $text-primary; }
    #about, #keys { color: $text-muted; }
    #about { margin-bottom: 1; }
    #status { height: auto; max-height: 3; }
    #status.failed { color: $text-error; }
    Input, Input:focus { border: round $foreground 35%; background: transparent; background-tint: transparent; }
    Input { border-title-color: $text-muted; }
    Input:focus { border: round $primary; border-title-color: $text-primary; }
    OptionList, OptionList:focus { height: auto; max-height: 9; border: none; padding: 0; }
    OptionList, OptionList:focus { background: transparent; background-tint: transparent; }
    OptionList { text-wrap: nowrap; text-overflow: ellipsis; scrollbar-size-vertical: 1; }
    OptionList > .option-list--option-highlighted { color: $block-cursor-foreground; }
    OptionList > .option-list--option-highlighted { background: $block-cursor-background; }
    """
    BINDINGS = [Binding("ctrl+c", "quit", priority=True)]
    ENABLE_COMMAND_PALETTE = False
    TITLE = "SafeVibe"

    def __init__(self, client: Client, theme: str = "auto", choices: tuple[Choice, ...] = CHOICES) -> None:
        # Without colours, Textual would otherwise paint the terminal's default ones black on black.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self._client, self._choices = client, choices
        # The terminal's own colours suit it whether it is light or dark.
        wanted = () if self.no_color else (theme, f"textual-{theme}")
        self.theme = next((name for name in wanted if name in self.available_themes), "ansi-dark")

    def on_mount(self) -> None:
        self.push_screen(ProviderStep(self._client, self._choices))


class Step(Screen[None]):
    """A titled card. Esc goes back."""

    BINDINGS = [Binding("escape", "back")]

    def __init__(self, client: Client, title: str, about: str, keys: str) -> None:
        super().__init__()
        self._client = client
        self._texts = title, about, keys

    def compose(self) -> ComposeResult:
        title, about, keys = self._texts
        with Vertical(id="card"):
            yield Static(title, id="title", markup=False)
            yield Static(about, id="about", markup=False)
            yield from self.fields()
            yield Static(id="status", markup=False)
            yield Static(keys, id="keys", markup=False)

    def fields(self) -> ComposeResult:
        raise NotImplementedError

    def action_back(self) -> None:
        self.app.pop_screen()

    def tell(self, message: str, *, failed: bool = False) -> None:
        status = self.query_one("#status", Static)
        status.update(inert(message))
        status.set_class(failed, "failed")

    async def save(self, params: CheckParams, model: str | None) -> None:
        self.tell("Saving...")
        try:
            self.app.exit(await self._client.call(SAVE_PROVIDER, SaveParams(**asdict(params), model=model)))
        except VibeError as error:
            self.tell(error.message, failed=True)


class ProviderStep(Step):
    def __init__(self, client: Client, choices: tuple[Choice, ...]) -> None:
        about = "Where should the model run?\nWith no key and no server, quit and run: vibe --local"
        super().__init__(client, "Welcome to SafeVibe", about, "↑↓ move · Enter choose · Esc quit")
        self._choices = choices

    def fields(self) -> ComposeResult:
        yield OptionList(*(Content(f" {one.title:<18} {one.summary}") for one in self._choices))

    def action_back(self) -> None:
        self.app.exit()

    @on(OptionList.OptionSelected)
    def _chosen(self, event: OptionList.OptionSelected) -> None:
        self.app.push_screen(KeyStep(self._client, self._choices[event.option_index]))


class KeyStep(Step):
    BINDINGS = [Binding("ctrl+s", "skip_check")]

    def __init__(self, client: Client, choice: Choice) -> None:
        super().__init__(client, choice.title, choice.hint, "Enter check · Ctrl+S go on unchecked · Esc back")
        self._choice = choice

    def fields(self) -> ComposeResult:
        choice = self._choice
        if not choice.needs_key:
            yield _field("Address", Input(choice.api_base, "https://example.com/v1", id="address"))
        hint = "Paste it here" if choice.needs_key else "Leave empty if the server takes none"
        yield _field("API key", Input(placeholder=hint, password=True, id="key"))

    def _params(self) -> CheckParams:
        choice, key = self._choice, self.query_one("#key", Input).value
        address = choice.api_base if choice.needs_key else self.query_one("#address", Input).value
        return CheckParams(choice.name or _name_for(address or ""), address, choice.api_style, key)

    @on(Input.Submitted)
    def _submitted(self, event: Input.Submitted) -> None:
        if event.input.id == "address" and not self._choice.api_base:
            self.focus_next()
        else:
            self._go_on(check=True)

    def action_skip_check(self) -> None:
        self._go_on(check=False)

    @work(exclusive=True)
    async def _go_on(self, check: bool) -> None:
        params = self._params()
        if self._choice.needs_key and not params.key.strip():
            self.tell("Paste the key first.", failed=True)
            return
        self.tell("Checking...")
        try:
            models = (await self._client.call(CHECK_KEY, params)).models if check else []
        except VibeError as error:
            refused = f"{self._choice.title} refused this key." if params.key else "This server wants a key."
            self.tell(refused if error.name == "unauthorized" else error.message, failed=True)
            return
        self.tell("")
        if params.api_base is None:
            await self.save(params, None)
        else:
            self.app.push_screen(ModelStep(self._client, params, models))


class ModelStep(Step):
    BINDINGS = [Binding("up", "move(-1)"), Binding("down", "move(1)")]

    def __init__(self, client: Client, params: CheckParams, models: list[str]) -> None:
        about = "Choose one that can call tools." if models else "Type its name as the server knows it."
        super().__init__(client, "Model", about, "↑↓ move · Enter save · Esc back")
        self._params = params
        self._models = self._shown = sorted(models)

    def fields(self) -> ComposeResult:
        yield _field("Name", Input(placeholder="Type to filter" if self._models else ""))
        options = OptionList()
        options.can_focus = False
        yield options

    def on_mount(self) -> None:
        self._show("")

    def action_move(self, step: int) -> None:
        options = self.query_one(OptionList)
        if self._shown:
            options.highlighted = ((options.highlighted or 0) + step) % len(self._shown)

    @on(Input.Changed)
    def _typed(self, event: Input.Changed) -> None:
        self._show(event.value.strip())

    def _show(self, typed: str) -> None:
        fitting = (name for name in self._models if typed.lower() in name.lower())
        self._shown = sorted(fitting, key=lambda name: name != typed)
        options = self.query_one(OptionList).set_options(Content(f" {inert(name)}") for name in self._shown)
        options.highlighted = 0 if self._shown else None

    @on(Input.Submitted)
    @on(OptionList.OptionSelected)
    @work(exclusive=True)
    async def _chosen(self) -> None:
        index = self.query_one(OptionList).highlighted
        if name := self.query_one(Input).value.strip() if index is None else self._shown[index]:
            await self.save(self._params, name)


def _field(title: str, field: Input) -> Input:
    field.border_title = title
    return field


def _name_for(address: str) -> str:
    host = re.match(r"\s*\w+://(?:api\.)?([a-z][\w.-]*)(?:[:/][^@]*)?$", address)
    return host[1] if host else "custom"
