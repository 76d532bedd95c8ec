"""Colours. Text names roles, and the palette says what each looks like in the current theme."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.strip import Strip
from textual.theme import BUILTIN_THEMES, Theme

from vibe.cli.text.lines import TAB, Line, Span, cells

# The terminal's own sixteen colours and its background suit it whether it is light or dark.
AUTO = Theme(**{**vars(BUILTIN_THEMES["ansi-dark"]), "name": "auto"})
DARK = Theme(
    "dark",
    primary="#7fb0f0",
    secondary="#6cc7c0",
    accent="#c9a0f0",
    success="#8cc98a",
    warning="#e5b96e",
    error="#ee8585",
    foreground="#dcdfe4",
    background="#17191e",
)
LIGHT = Theme(
    "light",
    primary="#1f5fc0",
    secondary="#0b7077",
    accent="#8241c0",
    success="#22753a",
    warning="#96590a",
    error="#c02d35",
    foreground="#24282f",
    background="#fbfaf8",
    dark=False,
)
THEMES = {theme.name: theme for theme in (AUTO, DARK, LIGHT)} | {
    name: theme for name, theme in BUILTIN_THEMES.items() if not theme.ansi
}

Mark = tuple[int, int, str]


def _roles(theme: Theme) -> dict[str, str]:
    if theme.ansi:
        accent, code, keyword, good, warn, bad = "blue", "cyan", "magenta", "green", "yellow", "red"
        roles = {"base": "default on default", "muted": "dim", "rule": "dim", "selected": "reverse"}
        roles |= {"added": good, "removed": bad, "prompt": "bold"}
    else:
        colours = theme.to_color_system().generate()
        names = ("primary", "secondary", "accent", "success", "warning", "error", "foreground", "background")
        accent, code, keyword, good, warn, bad, ink, paper = (Color.parse(colours[name]).hex6 for name in names)

        def tint(colour: str, amount: float) -> str:
            return Color.parse(paper).blend(Color.parse(colour), amount).hex6

        roles = {"base": f"{ink} on {paper}", "muted": tint(ink, 0.62 if theme.dark else 0.7), "rule": tint(ink, 0.28)}
        roles |= {"added": f"on {tint(good, 0.15)}", "removed": f"on {tint(bad, 0.15)}"}
        roles |= {"prompt": f"on {tint(ink, 0.07)}", "selected": f"{ink} on {tint(accent, 0.35)}"}
    roles |= {"accent": accent, "heading": f"bold {accent}", "link": f"underline {accent}", "name": accent}
    roles |= {"code": code, "keyword": keyword, "string": good, "number": warn, "comment": f"italic {roles['muted']}"}
    return roles | {"good": good, "warn": warn, "bad": bad, "found": f"reverse {warn}"}


class Palette:
    def __init__(self, theme: Theme) -> None:
        self._roles = _roles(theme)
        self._styles: dict[str, Style] = {}
        self.variables = {"rule": self._roles["rule"], "hint": self._roles["muted"]}
        if theme.ansi:
            self.variables = {"rule": "ansi_bright_black", "hint": "ansi_default"}

    def style(self, role: str) -> Style:
        if role not in self._styles:
            names = ["base", *role.split()]
            self._styles[role] = Style.combine(Style.parse(self._roles.get(name, name)) for name in names)
        return self._styles[role]

    def row(self, line: Line, start: int, end: int, width: int, marks: Sequence[Mark] = ()) -> Strip:
        """Paints `line.text[start:end]`. Each mark adds a role to a range of the text."""
        spans = list(line.margin(start))
        shown = line.cut(line.room(0, width)) if line.clipped else line
        end = min(end, len(shown.text))
        edges = sorted({start, end, *(edge for mark in marks for edge in mark[:2] if start < edge < end)})
        for left, right in pairwise(edges):
            extra = " ".join(role for first, last, role in marks if first <= left < last)
            spans += (Span(text, f"{role} {extra}") for text, role in shown.slice(left, right))
        spans.append(Span(" " * (width - sum(cells(span.text) for span in spans))))
        return Strip(
            Segment(text.replace("\t", TAB), self.style(f"{line.fill} {role}")) for text, role in spans if text
        )

    def printable(self, line: Line) -> str:
        """The line for the terminal's own screen, which wraps it. A diff keeps its numbers and signs."""
        spans = [*(line.gutter if line.fill in ("added", "removed") else ()), *line.spans]
        return "".join(self.style(f"{line.fill} {role}").render(text) for text, role in spans)


@cache
def palette(theme: str) -> Palette:
    return Palette(THEMES[theme])
