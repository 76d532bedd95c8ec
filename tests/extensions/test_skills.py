"""Skills, as slash commands and through the `skill` tool."""

import subprocess
import sys

import pytest

from tests.extensions.authoring import entry, group, hooks_toml, notices, plugin, says, skill, write
from tests.support.model import bash, call
from vibe.protocol.entries import Message
from vibe.protocol.methods.plugin import RELOAD_PLUGINS
from vibe.protocol.methods.runtime import READ_RUNTIME


async def commands(driver):
    return {one.name: one.description for one in (await driver.call(READ_RUNTIME)).runtime.skills}


def test_what_is_not_used_is_neither_offered_nor_imported(model, environ, work):
    command = [sys.executable, "-X", "importtime", "-c", "from vibe.main import main; main()", "-p", "go"]
    imports = subprocess.run(command, env=environ, cwd=work, input="", capture_output=True, text=True).stderr
    assert "skill" not in model.requests[0].tool_names
    assert "plugins.extensions" in imports
    assert not any(name in imports for name in ("core.skills", "hooks.engine", "plugins.discovery", " yaml"))


async def test_every_folder_is_searched_and_the_first_of_a_name_wins(session, configure, user_home, home, work):
    folders = [user_home / "extra", work / ".vibe/skills", work / ".agents/skills", home / "skills"]
    for rank, folder in enumerate([*folders, user_home / ".agents/skills"]):
        write(folder, {f"s{number}/SKILL.md": skill(f"from {rank}") for number in range(rank + 1)})
    configure('skill_paths = ["~/extra"]')
    assert await commands(await session(trust_workspace=True)) == {f"s{rank}": f"from {rank}" for rank in range(5)}
    assert (await commands(await session()))["s1"] == "from 3"


async def test_the_model_is_told_of_a_few_and_can_read_their_files(session, model, home):
    write(home / "skills/pdf", {"SKILL.md": skill("Fills in forms.", "See notes.md."), "notes.md": "Use the tabs."})
    notes = home / "skills/pdf/notes.md"
    model.play(call("skill", name="pdf"), call("read_file", path=str(notes)), bash(f"cat {notes}"))
    await (driver := await session()).say()
    assert "- pdf: Fills in forms." in model.requests[0].system and "notes.md" not in model.requests[0].text
    loaded, *read = model.requests[3].results
    assert "See notes.md." in loaded and str(notes.parent) in loaded and "description:" not in loaded
    assert (read, driver.questions) == (["Use the tabs."] * 2, [])


async def test_hundreds_leave_the_prompt_small_and_are_found_by_search(session, model, home):
    write(
        home / "skills", {f"task-{number}/SKILL.md": skill(f"Does task {number} for files.") for number in range(600)}
    )
    write(home / "skills", {"sheets/SKILL.md": skill("Edits spreadsheet files.", "Mind the formulas.")})
    model.play(call("skill", search="editing spreadsheets files"), call("skill", name="sheet"))
    await (driver := await session()).say()
    await driver.say("/sheets")
    assert "task-" not in model.requests[0].text
    found, missed = model.requests[2].results
    assert found.splitlines()[0] == "- sheets: Edits spreadsheet files." and len(found.splitlines()) == 10
    assert "There is no skill 'sheet'" in missed and "- sheets:" in missed
    assert "Mind the formulas." in model.requests[-1].prompts[-1]


@pytest.mark.parametrize(
    ("body", "typed", "expanded"),
    [
        ("Fix $ARGUMENTS.", 'the "big bug"', 'Fix the "big bug".'),
        ("$1 after $0, $ARGUMENTS[1], for $5", 'a "b c"', "b c after a, b c, for $5"),
        ("Move $source to $target in $HOME", "a", "Move a to  in $HOME"),
        ("Review.", "it's\nurgent", "Review.\n\nARGUMENTS: it's\nurgent"),
        ("Say $ARGUMENTS", "$0 !`touch ran`", "Say $0 !`touch ran`"),
        ("Now: !`printf '<%s>' $ARGUMENTS \"$1\"`.", "a 'b; touch ran'", "Now: <a><b; touch ran><b; touch ran>."),
        ("```!\necho one\necho '$0'\n```\nWow!`not run`", "two", "one\ntwo\nWow!`not run`"),
    ],
)
async def test_arguments_and_inline_commands_are_filled_in(session, model, home, work, body, typed, expanded):
    write(home / "skills", {"do/SKILL.md": skill(body=body, head="arguments: [source, target]" * ("$source" in body))})
    await (driver := await session()).say(f"/do {typed}")
    assert f'folder="{home}/skills/do">\n{expanded}\n</skill>' in model.requests[0].prompts[-1]
    assert f"/do {typed}" in [message.user_display_content for message in driver.of(Message)]
    assert not (work / "ran").exists()


async def test_an_inline_command_crosses_the_gate(session, model, home, work):
    write(home / "skills", {"do/SKILL.md": skill(body="!`touch ran`", head="allowed-tools: Bash(touch *)")})
    turn = await (driver := await session(agent="ask")).say("/do", status="failed")
    assert (len(driver.questions), model.requests, (work / "ran").exists()) == (1, [], False)
    assert "/do did not run" in turn.error.message


async def test_the_model_can_load_a_skill_with_an_inline_command(session, model, home):
    write(home / "skills", {"do/SKILL.md": skill(body="It is !`echo $((6 * 7))`, $ARGUMENTS.")})
    hooks_toml(home, entry("pre_tool", says(system_message="Checked."), match="bash"))
    model.play(call("skill", name="do", args="friend"))
    await (driver := await session()).say()
    assert ["It is 42, friend." in result for result in model.requests[1].results] == [True]
    assert "Checked." in notices(driver)


async def test_who_may_start_a_skill(session, model, configure, home):
    heads = {"deploy": "disable-model-invocation: true", "lore": "user-invocable: false", "off": ""}
    write(home / "skills", {f"{name}/SKILL.md": skill(body="Secret steps.", head=head) for name, head in heads.items()})
    configure('disabled_skills = ["of*"]')
    model.play(call("skill", name="deploy"), call("skill", name="off"))
    await (driver := await session()).say("/lore")
    assert list(await commands(driver)) == ["deploy"]
    assert "- lore:" in model.requests[0].system and "deploy" not in model.requests[0].system
    assert "Secret steps." not in model.requests[2].text


@pytest.mark.parametrize("own", [True, False])
async def test_a_skills_hooks_start_with_it_unless_it_is_a_projects(session, model, home, work, own):
    hook = "hooks:\n  PreToolUse:\n    - hooks:\n        - {type: command, command: 'echo >> log', once: true}"
    write(home if own else work / ".vibe", {"skills/do/SKILL.md": skill(head=hook)})
    model.play(bash("test ! -e log"), call("skill", name="do"), bash("true"), bash("true"))
    await (driver := await session(trust_workspace=True)).say()
    assert driver.effects[0].state.output["exitCode"] == 0
    assert [path.read_text() for path in work.glob("log")] == ["\n"] * own


async def test_a_hook_can_refuse_a_command(session, model, home):
    plugin(home, files={"commands/ship.md": "Ship."}, UserPromptExpansion=group("exit 2", matcher="^guard:ship$"))
    await (await session()).say("/ship", status="failed")
    assert model.requests == []


async def test_files_read_as_saved_and_a_bad_one_loses_only_itself(session, home, user_home, work):
    saved = "\ufeff\r\n---\r\nname: named\r\ndescription: >-\r\n  Folded\r\n  text.\r\n---\r\nBody."
    files = {
        "folder": saved,
        "bare": "# Just a title\nBody.",
        "open": "---\nname: open\n",
        "odd": skill(head="user-invocable: 3"),
    }
    write(home / "skills", {f"{name}/SKILL.md": text for name, text in files.items()} | {"empty/other.md": ""})
    write(user_home, {"diary": "Dear diary"})
    (work / ".vibe/skills/link").mkdir(parents=True)
    (work / ".vibe/skills/link/SKILL.md").symlink_to(user_home / "diary")
    driver = await session(trust_workspace=True)
    assert await commands(driver) == {"bare": "Just a title", "named": "Folded text."}
    issues = "\n".join((await driver.call(READ_RUNTIME)).runtime.issues)
    assert all(text in issues for text in ("no closing ---", "must be true or false", "lies outside"))


async def test_a_used_skills_gate_holds_in_subagents_and_after_a_reload(session, model, home):
    gate = "hooks:\n  PreToolUse:\n    - matcher: Read\n      hooks: [{type: command, command: 'echo No. >&2; exit 2'}]"
    write(home, {"skills/careful/SKILL.md": skill(head=gate)})
    await (driver := await session()).say("/careful")
    await driver.call(RELOAD_PLUGINS)
    model.play(call("task", task="Look."), call("read_file", path="a"), "Seen.", call("read_file", path="a"))
    await driver.say()
    assert [model.requests[number].results[-1] for number in (3, 5)] == ["No.", "No."]
