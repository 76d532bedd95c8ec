"""What the conversation looks like, and reading it: scrolling, folding, searching and copying."""

import threading

from tests.support.model import Answer, HttpError, bash, call
from tests.support.ui import save_long_conversation
from vibe.cli.transcript.items import EntryItem

NUMBERED = "\n".join(f"row {number}." for number in range(100))


async def test_an_answer_shows_while_it_streams(ui, model):
    hold = threading.Event()
    model.play(Answer(pieces=["First **half**", " and the rest."], hold=hold, hold_after=1))
    async with ui() as app:
        await app.send("go")
        await app.sees("› go", "First half", "Writing · ", "esc to stop")
        hold.set()
        await app.sees("First half and the rest.")


async def test_text_that_looks_like_markup_is_shown_literally(ui, model, work):
    (work / "[red.txt").write_text("x")
    model.play([call("read_file", path="[red.txt"), bash("echo 'out [/red] [b'")], "model [/red] and [bold")
    async with ui(auto_approve=True) as app:
        await app.ask("user [/red] [", "model [/red] and [bold")
        await app.sees("user [/red] [", "Read [red.txt", "│ out [/red] [b")


async def test_output_and_reasoning_fold(ui, model):
    model.play(Answer(reasoning="A private thought", calls=[bash("seq 101 112")]), "Done.")
    async with ui(auto_approve=True, size=(80, 40)) as app:
        await app.ask("go")
        assert "8 more lines" in app.screen and "│ 112" in app.screen
        assert "│ 101" not in app.screen and "private" not in app.screen
        await app.pilot.click(offset=app.place_of("Ran seq"))
        await app.sees("│ 101")
        assert "private" not in app.screen
        await app.press("ctrl+o")
        await app.sees("A private thought")
        await app.press("ctrl+o")
        await app.loses("│ 101")


async def test_a_command_shows_its_output_as_it_runs_and_escape_stops_it(ui, model):
    model.play(bash("echo early-$((6*7)); sleep 60"))
    async with ui(auto_approve=True) as app:
        await app.send("go")
        await app.sees("│ early-42", "esc to stop")
        await app.press("escape")
        await app.sees("Stopped")
        await app.ask("again")


async def test_an_edit_shows_its_diff(ui, model, work):
    (work / "a.py").write_text("one\ntwo\n")
    model.play(call("read_file", path="a.py"), call("edit", path="a.py", old_string="two", new_string="three"))
    async with ui(agent="accept-edits") as app:
        await app.ask("go")
        await app.sees("+1 -1", "2 - two", "2 + three")


async def test_the_todo_list_stays_in_view_until_hidden(ui, model):
    todos = [{"id": "1", "content": "Write it", "status": "completed"}, {"id": "2", "content": "Test it"}]
    model.play(call("todo", action="write", todos=todos))
    async with ui() as app:
        await app.ask("go")
        await app.sees("Todo 1/2", "✓ Write it", "○ Test it")
        await app.press("ctrl+t")
        await app.loses("Test it")


async def test_new_text_does_not_move_a_reader_who_has_scrolled_up(ui, model):
    hold = threading.Event()
    model.play(Answer(pieces=[NUMBERED, "\n\nThe end."], hold=hold, hold_after=1))
    async with ui() as app:
        await app.send("go")
        await app.sees("row 99.")
        await app.press("pageup")
        await app.sees("newer below")
        top = app.lines[0]
        hold.set()
        await app.idle()
        await app.pilot.resize_terminal(60, 20)
        assert app.lines[0] == top and "The end." not in app.screen
        await app.press("ctrl+end")
        await app.sees("The end.")


async def test_a_selection_is_the_original_text(ui, model):
    command = "curl --silent " + " ".join(f"--header 'X-Number-{number}:\t1'" for number in range(8)) + " LAST"
    model.play(f"```sh\n{command}\n  second\n```")
    async with ui() as app:
        await app.ask("go", "second")
        x, y = app.place_of("second")
        await app.drag((1, app.place_of("curl")[1]), (x + 20, y))
        await app.sees("to the terminal")
        assert app.app.clipboard == f"{command}\n  second"
        assert "Copied" not in app.screen


async def test_copied_is_said_when_a_clipboard_program_took_the_text(ui, model, tmp_path, monkeypatch):
    (tmp_path / "pbcopy").write_text(f"#!/bin/sh\n/bin/cat > {tmp_path}/clipboard\n")
    (tmp_path / "pbcopy").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("SSH_CONNECTION")
    model.play("Some **bold** text")
    async with ui() as app:
        await app.ask("go", "bold text")
        await app.send("/copy")
        await app.sees("Copied 18 characters")
    assert (tmp_path / "clipboard").read_text() == "Some **bold** text"


async def test_a_long_conversation_is_laid_out_only_where_it_is_seen(ui, environ, work):
    saved = await save_long_conversation(environ, work, 2000)
    async with ui(resume=saved) as app:
        await app.sees("Answer 999")
        await app.type("hello")
        items = [item for item in app.app.transcript.document.items if isinstance(item, EntryItem)]
        assert sum(item._blocks is not None for item in items) < 20
        await app.press("ctrl+f")
        await app.type("question 7?")
        await app.sees("› Question 7?")
        await app.press("escape", "ctrl+home")
        await app.sees("SafeVibe", "› Question 0?")
        assert app.draft == "hello"


async def test_search_opens_folded_output_and_walks_the_matches(ui, model):
    model.play(bash("seq 1000 1100"), f"{NUMBERED}\n\nSee 1042 above.")
    async with ui(auto_approve=True) as app:
        await app.ask("go", "See 1042")
        await app.send("/search 1042")
        await app.sees("Search", "See 1042")
        await app.press("enter")
        await app.sees("│ 1042")
        await app.press("enter")
        await app.sees("No more matches")


async def test_a_retry_counts_down_and_a_failure_can_be_retried(ui, model):
    model.play(HttpError(429, "Slow down", {"Retry-After": "2"}), HttpError(403, "Not for you"), "Recovered.")
    async with ui() as app:
        await app.send("go")
        await app.sees("Retrying in ", "Slow down")
        await app.press("escape")
        await app.sees("Stopped")
        await app.ask("/retry", "Not for you")
        await app.ask("/retry", "Recovered.")


async def test_a_stopped_reply_stays_and_a_retried_one_is_not_doubled(ui, model):
    hold = threading.Event()
    pieces = ["Said once.", " Done."]
    model.play(Answer(pieces=pieces, cut_after=1, then="drop"), Answer(pieces=pieces))
    model.play(Answer(pieces=["Worth reading", "."], hold=hold, hold_after=1))
    async with ui() as app:
        await app.ask("go")
        assert app.screen.count("Said once.") == 1
        assert sum("Said once." in line.text for line in app.app.transcript.unprinted()) == 1
        await app.send("more")
        await app.sees("Worth reading")
        await app.press("escape")
        await app.sees("Stopped", "Worth reading", "cut short")


async def test_a_table_is_as_wide_as_the_window_allows(ui, model):
    model.play(f"|Name|Size|\n|-|-|\n|{'x' * 90}|2|")
    async with ui(size=(120, 24)) as app:
        await app.ask("go", f"{'x' * 90}  2")
        await app.pilot.resize_terminal(80, 24)
        await app.sees("Size: 2")


async def test_the_status_line_shows_context_cache_and_cost(ui, model, configure):
    configure(max_context_length=100_000, input_price=10.0)
    model.play(Answer("Done.", usage=(50_000, 0, 40_000)))
    async with ui(agent="ask", no_sandbox=True) as app:
        await app.ask("go")
        await app.sees("ask · no sandbox · scripted", "50% of 100k · 80% cached · $0.50")


async def test_a_tiny_window_and_huge_text_break_nothing(ui, model):
    model.play(bash("head -c 300000 /dev/zero | tr '\\0' x | tee made"), "漢" * 20_000 + "\n\nDone.")
    async with ui(agent="ask", size=(12, 4)) as app:
        await app.send("go")
        await app.until(lambda: app.app.question)
        await app.pilot.resize_terminal(80, 24)
        await app.choose("Yes, once")
        await app.sees("Done.")
        await app.press("ctrl+o", "pageup")
        await app.pilot.resize_terminal(3, 2)
        await app.pilot.resize_terminal(80, 24)
        await app.press("ctrl+home")
        await app.sees("│ xxxx")


async def test_a_call_that_fails_is_marked_and_its_whole_reason_can_be_read(ui, model):
    model.play([bash("exit 3"), call("read_file", path=f"{'deep/' * 15}absent"), call("unheard_of")])
    async with ui(auto_approve=True, size=(80, 40)) as app:
        await app.ask("go")
        await app.sees("✗ Ran exit 3", "✗ Read deep/", "No such file or directory", "✗ Calling unheard_of  · failed")


async def test_a_job_that_wakes_the_agent_is_shown(ui, model, work):
    model.play(bash("until [ -e go ]; do sleep 0.05; done; echo built-$((6*7))", background=True), "Done.", "Awake.")
    async with ui(auto_approve=True) as app:
        await app.ask("go")
        (work / "go").touch()
        await app.sees("background job", "│ built-42", "exit code 0", "Awake.")
        assert "data" not in app.screen


async def test_a_subagents_answer_is_shown_plainly_and_its_cost_counts(ui, model, configure):
    configure(input_price=10.0)
    delegate = Answer(calls=[call("task", task="Look around")], usage=(1000, 0, 0))
    model.play(delegate, Answer("All is well.", usage=(50_000, 0, 0)), Answer("Done.", usage=(1000, 0, 0)))
    async with ui() as app:
        await app.sees("0% cached · $0.00")
        await app.ask("go")
        await app.sees("│ All is well.", "$0.52")
        assert "data" not in app.screen
        saved = app.app.chat.id
    async with ui(resume=saved) as app:
        await app.send("/status")
        await app.sees("$0.5200")


async def test_a_model_without_prices_is_not_called_free(ui):
    async with ui() as app:
        await app.ask("go")
        await app.sees("0% cached · unpriced")


async def test_a_turn_that_fails_during_another_wait_is_still_reported(ui, model):
    model.play(HttpError(403, "Not for you"))
    async with ui() as app:
        with app.app.chat.waiting_for("Transcribing"):
            await app.ask("go", "Not for you")


async def test_calls_that_run_together_are_counted(ui, model):
    hold = threading.Event()
    model.play([call("task", task="One"), call("task", task="Two")], *[Answer("Back.", hold=hold)] * 2)
    async with ui() as app:
        await app.send("go")
        await app.sees("Running 2 calls")
        hold.set()
        await app.sees("Done.")
