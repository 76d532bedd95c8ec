"""The real command in a pseudo-terminal."""

import os
import re
import shlex
import shutil
import signal
import subprocess

import pytest

from tests.support.command import wait_until
from tests.support.model import bash
from tests.support.terminal import PROGRAM
from vibe.cli.screens.menu import READING_TIME

READY = "Ask anything"
PASTE = "".join(f"line {number}\tend\r\n" for number in range(300))


def test_a_first_prompt_is_answered_and_leaving_says_how_to_resume(terminal, model):
    model.play("Forty-two.")
    first = terminal("what is it?")
    first.sees("› what is it?", "Forty-two.", READY)
    first.write("\x03\x03")
    assert first.wait() == 0
    assert first.output.rfind(b"\x1b[?1049l") > first.output.rfind(b"\x1b[?1049h")
    session_id = first.output.decode().rpartition("vibe --resume ")[2].strip()
    terminal("--resume", session_id).sees("Forty-two.")
    terminal("--resume").sees("Resume a conversation", "what is it?")


@pytest.mark.parametrize("marked", [True, False])
def test_a_paste_split_over_reads_is_one_draft_and_is_not_sent(terminal, model, marked):
    app = terminal()
    app.sees(READY)
    text = f"\x1b[200~{PASTE}\x1b[201~" if marked else PASTE
    middle = text.index("\n", 2000)
    app.write(text[:middle])
    app.pause(0.1) if marked else app.sees("line 149")
    app.write(text[middle:])
    app.sees("line 299")
    app.pause(0.4)
    assert not model.requests
    app.write("thanks\r")
    app.sees("Done.")
    assert model.requests[0].prompts[-1].endswith(PASTE.replace("\r\n", "\n") + "thanks")


def test_escapes_in_model_and_tool_text_never_reach_the_terminal(terminal, model):
    model.play(bash(r"printf '\033]52;c;ZXZpbA==\007\033[5;5Hout\n'"), "A \x1b]0;title\x07 and \x9b2J text. Done.")
    app = terminal("--auto-approve", "go")
    app.sees("│ out", "Done.")
    app.write("\x13")
    app.until(lambda: b"Press Enter" in app.output)
    assert not any(part in app.output for part in (b"\x1b]52", b"\x1b]0;", "\x9b".encode(), b"\x1b[5;5Hout"))


def test_a_question_notifies(terminal, model):
    model.play(bash("touch made"))
    app = terminal("--agent", "ask", "go")
    app.sees("Allow this command?")
    assert b"\x1b]9;SafeVibe" in app.output


def test_the_mouse_can_be_left_to_the_terminal(terminal, configure):
    configure(top="enable_mouse_capture = false")
    app = terminal()
    app.sees(READY)
    assert b"\x1b[?1000h" not in app.output


def test_the_draft_can_be_written_in_an_editor(terminal, environ):
    environ["EDITOR"] = """sh -c 'echo " and more" >> "$0"'"""
    app = terminal()
    app.sees(READY)
    app.write("begun\x07")
    app.sees("│ begun and more")


def test_bytes_that_are_no_text_do_not_cost_the_draft(terminal):
    app = terminal()
    app.sees(READY)
    app.write("kept")
    app.sees("│ kept")
    bells = app.output.count(b"\a")
    app.write("\udcfc")
    app.until(lambda: app.output.count(b"\a") > bells)
    app.write(" and more")
    app.sees("│ kept and more")


def test_the_screen_comes_back_after_a_suspension(terminal):
    app = terminal("go")
    app.sees("Done.", READY)
    app.write("\x1a")
    app.until(lambda: os.waitpid(app.process.pid, os.WUNTRACED | os.WNOHANG)[0])
    app.until(lambda: "Done." not in app.screen)
    app.process.send_signal(signal.SIGCONT)
    app.sees("Done.", READY)


def test_without_a_key_the_first_run_begins(terminal, home, model):
    (home / "config.toml").write_text(model.config(key_variable="ABSENT_KEY"))
    terminal().sees("Mistral")


def test_a_lost_terminal_ends_the_app_and_its_commands(terminal, model, work):
    model.play(bash("echo up-$((1+1)); while sleep 0.05; do echo >> beats; done"))
    app = terminal("--auto-approve", "go")
    app.sees("up-2")
    app.until((work / "beats").exists)
    app.hang_up()
    app.wait()
    size = (work / "beats").stat().st_size
    app.pause(0.3)
    assert (work / "beats").stat().st_size == size


@pytest.mark.parametrize(
    ("answer", "loaded", "asks_again"), [("1", True, False), ("2", True, True), ("3", False, False)]
)
def test_the_trust_prompt_lists_the_files_and_its_answer_holds(terminal, model, work, answer, loaded, asks_again):
    (work / "AGENTS.md").write_text("Speak like a pirate.")
    app = terminal("go")
    app.sees("Trust ", "AGENTS.md")
    app.pause(READING_TIME)
    assert not model.requests
    app.write(f"{answer}\r")
    app.sees("Done.")
    assert ("pirate" in model.requests[0].text) == loaded
    terminal().sees("Trust " if asks_again else READY)


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_after_resizes_the_scrollback_holds_each_line_once(model, work, environ, tmp_path):
    def tmux(*arguments):
        command = ["tmux", "-S", "socket", "-f", "/dev/null", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environ, check=True, capture_output=True, text=True).stdout

    def history():
        return tmux("capture-pane", "-p", "-J", "-S", "-")

    lines = [f"numbered {number:03} " + "wide " * 20 + "end" for number in range(120)]
    model.play("```\n" + "\n".join(lines) + "\n```")
    tmux("new-session", "-d", "-x", "80", "-y", "24", "-c", str(work), f"exec {shlex.quote(PROGRAM)} go")
    try:
        wait_until(lambda: "numbered 119" in history() and READY in history())
        for columns in (50, 140, 70, 100):
            tmux("resize-window", "-x", str(columns), "-y", "30")
            wait_until(lambda columns=columns: f"╭{'─' * (columns - 2)}╮" in history())
        # Going back makes tmux forget one line's wrap, so the second time only the numbers are compared.
        for length in (None, len("numbered 000")):
            tmux("send-keys", "C-s")
            printed = wait_until(lambda: "Press Enter" in (text := history()) and text)
            found = [line.rstrip()[:length] for line in printed.splitlines() if "numbered" in line]
            assert found == [line[:length] for line in lines]
            tmux("send-keys", "Enter")
            wait_until(lambda: READY in history())
    finally:
        tmux("kill-server")


@pytest.mark.parametrize("theme", ["auto", "light"])
def test_with_no_color_nothing_is_painted(terminal, configure, environ, theme):
    configure(top=f'theme = "{theme}"')
    environ["NO_COLOR"] = "1"
    app = terminal("go")
    app.sees("Done.", READY)
    assert not re.search(rb"\x1b\[(\d+;)*([34][0-8]|9[0-7])[;m]", app.output)
