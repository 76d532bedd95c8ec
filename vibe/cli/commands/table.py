"""The one table of slash commands, and what becomes of a line that is entered."""

import re
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from vibe.protocol.errors import VibeError
from vibe.protocol.methods.session import SHELL, ShellParams

if TYPE_CHECKING:
    from vibe.cli.app import VibeApp

BARE_EXITS = ("exit", "quit", ":q", ":quit")


class Command(NamedTuple):
    """`target` is `module:function` in this package, called with the app and the rest of the line.

    `usage` is in capitals if the command needs it, and else in brackets.
    """

    spelling: str
    summary: str
    target: str
    usage: str = ""

    @property
    def names(self) -> list[str]:
        return self.spelling.split()


COMMANDS = (
    Command("help", "List keys and commands", ".reports:show_help"),
    Command("clear new", "Start a new conversation", ".conversation:clear", "[prompt]"),
    Command("resume continue", "Find and open a saved conversation", ".conversation:resume", "[id]"),
    Command("compact", "Summarise the conversation to free context", ".conversation:compact", "[focus]"),
    Command("rewind", "Go back to before one of your messages", ".conversation:rewind"),
    Command("branch", "Save a copy of the conversation to resume later", ".conversation:branch"),
    Command("rename", "Give the conversation a title", ".conversation:rename", "TITLE"),
    Command("retry", "Carry on after an error or a stop", ".conversation:retry", "[text]"),
    Command("diff", "Show what this conversation changed", ".changes:show_diff"),
    Command("undo", "Take back the last turn's changes to files", ".changes:undo", "[--background]"),
    Command("redo", "Reverse the last undo", ".changes:redo"),
    Command("model", "Choose the model", ".settings:choose_model", "[name]"),
    Command("thinking", "Choose how much the model reasons", ".settings:choose_thinking", "[level]"),
    Command("agent", "Choose the profile", ".settings:choose_profile", "[name]"),
    Command("theme", "Choose the colours", ".settings:choose_theme", "[name]"),
    Command("config", "Browse and edit settings", ".settings:edit_config"),
    Command("proxy-setup", "Set the proxy and certificates", ".settings:edit_proxy"),
    Command("reload", "Read settings, instructions and skills again", ".settings:reload"),
    Command("permissions", "List and revoke kept answers", ".extensions:manage_permissions"),
    Command("port", "Reach a server that runs in the sandbox", ".extensions:open_port", "NUMBER"),
    Command("plugins", "List plugins and review changed ones", ".extensions:manage_plugins"),
    Command("reload-plugins", "Look for plugins, hooks and skills again", ".extensions:reload_plugins"),
    Command("mcp", "List MCP servers; or add, login, logout, review, retry", ".mcp:manage_mcp", "[how]"),
    Command("status", "Show the model, tokens and cost", ".reports:show_status"),
    Command("context", "Show what is sent to the model, by size", ".reports:show_context"),
    Command("search", "Search the conversation", ".conversation:search", "[text]"),
    Command("copy", "Copy the last answer", "..desktop:copy_answer"),
    Command("scrollback", "Print the conversation to the terminal's scrollback", "..desktop:print_scrollback"),
    Command("editor", "Write the message in your editor", "..desktop:edit_draft"),
    Command("paste-image", "Attach the clipboard's image", "..desktop:paste_image"),
    Command("voice", "Dictate a message", "..voice.dictation:dictate"),
    Command("loop", "Repeat a prompt: 5m PROMPT, list, cancel ID or all", ".loops:loop", "[how]"),
    Command("log", "Show where the journal and the log are", ".logs:show_paths"),
    Command("log-level", "Choose how much is logged", ".logs:choose_level", "[level]"),
    Command("debug", "Show or hide the log", ".logs:toggle_pane"),
    Command("exit quit", "Leave", ".conversation:leave"),
)


def find_command(name: str) -> Command | None:
    return next((command for command in COMMANDS if name.lower() in command.names), None)


async def run_line(app: "VibeApp", line: str) -> None:
    """Runs a command or a shell command, or sends a prompt. The server expands a skill's name."""
    chat, line = app.chat, line.rstrip().lstrip("\n")
    named = re.fullmatch(r"/([\w:.-]+)(?:\s+(.*))?", "/exit" if line in BARE_EXITS else line, re.DOTALL)
    if named and (command := find_command(named[1])):
        if (command.usage.isupper() and not named[2]) or (named[2] and not command.usage):
            app.composer.fill(app.composer.text or line)
            raise VibeError("invalid_params", f"Usage: /{named[1]} {command.usage or 'with nothing after it'}")
        module, _, function = command.target.partition(":")
        await getattr(import_module(module, __package__), function)(app, named[2] or "")
    elif named and not _is_skill(app, named[1]):
        app.composer.fill(app.composer.text or line)
        raise VibeError("not_found", f"There is no command /{named[1]}. To send it as text, put a space before it.")
    elif line.startswith("!") and line[1:].strip():
        await chat.client.call(SHELL, ShellParams(chat.id, line[1:].strip()))
    else:
        await chat.send(app.composer.content(line))


def _is_skill(app: "VibeApp", name: str) -> bool:
    return any(name in (skill.name, skill.name.rpartition(":")[2]) for skill in app.chat.runtime.skills)
