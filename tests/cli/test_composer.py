"""Writing a message: lines, history, pastes, completion, attachments and the queue."""

import base64
import threading

from tests.support.model import Answer, call

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


async def test_keys_take_effect_in_order_and_make_several_lines(ui, model):
    async with ui() as app:
        await app.press("a", "x", "backspace", "b", "ctrl+j", "c", "\\", "enter", "d", "enter")
        await app.sees("Done.")
    assert model.requests[0].prompts[-1].endswith("ab\nc\nd")


async def test_history_outlives_the_app_and_keeps_the_draft(ui, home):
    async with ui() as app:
        await app.ask("first\nprompt")
    assert (home / "vibehistory").stat().st_mode & 0o077 == 0
    async with ui() as app:
        await app.type("draft")
        await app.press("up")
        await app.until(lambda: app.draft == "first\nprompt")
        await app.press("down")
        assert app.draft == "draft"
        await app.press("ctrl+c")
        assert app.draft == ""
        await app.press("up")
        assert app.draft == "draft"


async def test_a_huge_paste_is_a_label_and_is_sent_whole(ui, model):
    pasted = "\n".join(f"line {number}" for number in range(5000))
    async with ui() as app:
        await app.paste(pasted)
        assert app.draft == "[Paste 1: 5,000 lines]"
        await app.ask(" explain")
        await app.paste("x" * 5_000_000)
        await app.sees("over 4 million characters")
    assert model.requests[0].prompts[-1].endswith(f"{pasted} explain")


async def test_commands_complete_loosely(ui):
    async with ui() as app:
        await app.type("/stts")
        await app.sees("› /status")
        await app.press("enter")
        await app.sees("Model calls")
        await app.type("/rena")
        await app.press("enter")
        assert app.draft == "/rename "


async def test_an_unknown_command_is_not_sent_but_a_path_is(ui, model):
    async with ui() as app:
        await app.send("/nonsense here")
        await app.sees("There is no command /nonsense")
        assert app.draft == "/nonsense here" and not model.requests
        await app.press("ctrl+c")
        await app.ask("/etc/hosts is what?")


async def test_a_skill_is_offered_and_runs(ui, model, home):
    (home / "skills/greet").mkdir(parents=True)
    (home / "skills/greet/SKILL.md").write_text("---\nname: greet\ndescription: Say hello\n---\nGreet warmly.")
    async with ui() as app:
        await app.type("/gre")
        await app.sees("Say hello")
        await app.press("tab")
        await app.ask("Ann")
        assert "› /greet Ann" in app.screen
    assert "Greet warmly." in model.requests[0].text


async def test_a_file_is_completed_and_reaches_the_model(ui, model, work):
    (work / "docs").mkdir()
    (work / "docs/release notes.txt").write_text("the secret is tangerine")
    async with ui() as app:
        await app.type("see @rlnotes")
        await app.sees('› @"docs/release notes.txt"')
        await app.press("tab")
        await app.ask("please")
        assert "file://" not in app.screen
    assert "tangerine" in model.requests[0].text


async def test_a_dropped_image_is_attached(ui, model, work, configure):
    configure(supports_images=True)
    (work / "my shot.png").write_bytes(PNG)
    async with ui() as app:
        await app.paste(f"'{work}/my shot.png' ")
        assert app.draft == "[Image 1: my shot.png] "
        await app.ask("what is this?")
    assert model.requests[0].images == [base64.b64encode(PNG).decode()]


async def test_the_users_own_command_runs_and_the_model_reads_it_redacted(ui, model, environ, work):
    environ["SOME_API_KEY"] = "sk-0123456789abcdefghij"
    (work / "notes").write_text("answer-42 sk-0123456789abcdefghij")
    async with ui() as app:
        await app.ask("!cat notes", "answer-42")
        await app.ask("explain")
    assert "answer-42" in model.requests[0].text and "0123456789abcdefghij" not in model.requests[0].text


async def test_messages_queue_and_can_be_taken_back(ui, model):
    hold = threading.Event()
    model.play(Answer("One.", hold=hold), "Two.")
    async with ui() as app:
        await app.send("first")
        await app.sees("Waiting for the model")
        await app.send("second")
        await app.send("third")
        await app.sees("2 messages queued")
        await app.press("ctrl+c")
        await app.until(lambda: app.draft == "third")
        hold.set()
        await app.sees("Two.")
    assert [request.prompts[-1][-5:] for request in model.requests] == ["first", "econd"]


async def test_an_empty_enter_steers_the_queue_into_the_running_turn(ui, model):
    hold = threading.Event()
    model.play(Answer(calls=[call("todo", action="read")], hold=hold))
    async with ui() as app:
        await app.send("first")
        await app.sees("Waiting for the model")
        await app.send("use tabs")
        await app.sees("1 message queued")
        await app.press("enter")
        await app.loses("queued")
        hold.set()
        await app.sees("Done.", "› use tabs")
    assert len(model.requests) == 2 and "use tabs" in model.requests[1].prompts[-1]


async def test_shift_tab_never_lands_on_a_profile_that_approves_everything(ui, home):
    async with ui() as app:
        seen = []
        for _ in range(6):
            before = app.lines[-1]
            await app.press("shift+tab")
            await app.until(lambda before=before: app.lines[-1] != before)
            seen.append(app.lines[-1].split()[0])
        assert set(seen) == {"plan", "ask", "accept-edits", "contained"}
        await app.send("/agent auto-approve")
        await app.choose("Yes")
        await app.sees("auto-approve · ")


async def test_words_after_a_command_that_takes_none_are_not_thrown_away(ui):
    async with ui() as app:
        await app.send("/exit codes are wrong")
        await app.sees("Usage: /exit")
        assert app.draft == "/exit codes are wrong"
