"""What undo takes back, and what it leaves alone."""

import asyncio
import os
import sqlite3
import subprocess
import sys

import pytest

from vibe.protocol.errors import VibeError

pytestmark = pytest.mark.usefixtures("either_index")

LINES = "".join(f"line {number}\n" for number in range(1, 10))


def conflicts(result):
    return {file.path: file.conflict for file in result.files if file.conflict}


@pytest.mark.parametrize(
    "script",
    [
        "echo more >> a; echo new > b",
        "printf A > a",
        "rm -r src link empty",
        "mv src lib; echo later > lib/deep/z",
        "mkdir -p one/two/three; echo x > one/two/f",
        "chmod 755 a; chmod 700 src",
        "echo x > src/new; chmod 555 src",
        "ln -sfn src/x link; ln -s nowhere dangling",
        "rm a; mkdir a; echo x > a/inner",
        "rm -r src; echo file > src",
        "rm -r src; ln -s empty src",
        "rm link; cp a link",
        r"""echo x > "$(printf 'odd\nname\377')"; echo y > ./-rf""",
        "rm -r ./*",
    ],
)
async def test_what_a_command_did_is_undone_and_redone_exactly(project, script):
    project.write({"a": "a", "src/x": b"\0binary\xff", "src/deep/y": "crlf\r\n", "src/blank": ""})
    project.shell("ln -s a link; mkdir empty")
    before = project.state()
    await project.agent().run(script)
    after = project.state()

    assert (await project.undo()).complete
    assert project.state() == before
    assert (await project.redo()).complete
    assert project.state() == after


async def test_only_the_agents_file_moves_and_git_is_untouched(project):
    project.write({"a": "a\n", "b": "b\n"})
    project.commit()
    project.shell("git init -q nested; echo staged > s; git add s")
    git = project.shell("find .git nested -type f | sort | xargs cksum")
    await project.agent().write("a", "agent\n")
    project.write({"b": "user\n", "c": "user\n"})
    after = project.state()

    assert [file.path for file in (await project.undo()).files] == ["a"]
    assert project.state() == after | {"a": (after["a"][0], b"a\n")}
    await project.redo()
    assert project.state() == after
    assert project.shell("find .git nested -type f | sort | xargs cksum") == git


async def test_an_ignored_database_and_a_nested_repository_are_covered(project):
    project.write({".gitignore": "*.db\nlib\n", "lib/code": "code"})
    project.commit()
    project.shell("cd lib; git init -q; git add .; git commit -qm lib")
    database = sqlite3.connect(project.root / "app.db", isolation_level=None)
    database.executescript("CREATE TABLE users (name); INSERT INTO users VALUES (randomblob(900000))")
    before = project.state()
    async with project.agent().command():
        database.execute("DROP TABLE users")
        project.shell("rm lib/code")
    database.close()

    await project.undo()
    assert project.state() == before


async def test_what_the_user_did_between_calls_and_afterwards_survives(project):
    project.write({"text": LINES})
    agent = project.agent()
    await agent.run("sed -i.old 's/line 2/agent 2/' text; rm text.old; mkdir made; touch made/agents")
    project.write({"text": project.read("text").replace("line 3", "user 3"), "made/users": "mine"})
    await agent.write("text", project.read("text").replace("line 7", "agent 7"))
    project.shell("echo user 10 >> text; chmod 600 text")

    assert (await project.undo()).complete
    assert project.read("text") == LINES.replace("line 3", "user 3") + "user 10\n"
    assert (project.root / "text").stat().st_mode & 0o777 == 0o600
    assert os.listdir(project.root / "made") == ["users"]


async def test_a_conflict_is_shown_and_never_overwritten(project):
    project.write({"same": LINES, "gone": "1", "clean": "1", "folder/kept": "1", "binary": b"\0a\n\nb\n"})
    script = r"echo agent >> same; echo 2 > gone; echo 2 > clean; echo 2 > new; rm folder/kept; echo c >> binary"
    await project.agent().run(script)
    project.shell(
        "echo user >> same; sed -i.old s/agent/both/ same; rm -r gone folder; echo 3 >> new; echo d >> binary"
    )
    users = project.state()

    result = await project.undo()
    assert set(conflicts(result)) == {"same", "gone", "new", "folder/kept", "binary"}
    assert not result.complete
    assert "-agent\n" in next(file.diff for file in result.files if file.path == "same")
    assert project.state() == users | {"clean": (users["clean"][0], b"1")}


async def test_another_conversations_edit_is_its_own_even_during_a_command(project):
    project.write({"a": "a", "b": "b"})
    first, second = project.agent(), project.agent()
    async with first.command("long"):
        project.shell("echo first > a")
        await second.write("b", "second", turn="edit")
        await second.run("true", turn="look")

    assert await first.undo.revert_turns(["long"]) == (["a"], [])
    assert (project.read("a"), project.read("b")) == ("a", "second")
    assert await first.undo.revert_turns(["look", "edit"]) == (["b"], [])


async def test_turns_are_undone_newest_first_and_redone_in_order(project):
    agent, states = project.agent(), [project.state()]
    for number in range(3):
        await agent.run(f"echo {number} >> log", turn=f"turn-{number}")
        await agent.run("cat log", turn=f"reading-{number}")
        states.append(project.state())

    for direction, expected in [("undo", states[-2::-1]), ("redo", states[1:])]:
        for state in expected:
            await project.undo(direction=direction)
            assert project.state() == state
        with pytest.raises(VibeError, match=f"nothing to {direction}"):
            await project.undo(direction=direction)


async def test_a_rewind_takes_back_several_turns_and_can_be_redone(project):
    agent = project.agent()
    for number in range(3):
        await agent.write("new/log", f"{number}\n", turn=f"turn-{number}")

    assert await project.agent().undo.revert_turns(["turn-1", "turn-2", "unknown"]) == (["new/log"], [])
    assert project.read("new/log") == "0\n"
    await project.redo()
    assert project.read("new/log") == "2\n"
    await agent.undo.revert_turns(["turn-0", "turn-1", "turn-2"])
    assert project.state() == {}


async def test_a_preview_changes_nothing_and_is_not_applied_once_out_of_date(project):
    agent = project.agent()
    await agent.write("a", "first\n")
    preview = await project.preview()
    assert [(file.path, file.action) for file in preview.files] == [("a", "delete")]
    await agent.write("b", "second\n", turn="turn-2")

    with pytest.raises(VibeError, match="since the preview"):
        await project.undo(id=preview.id)
    assert set(project.state()) == {"a", "b"}


async def test_nothing_is_written_through_a_link_that_replaced_a_folder(project):
    project.write({"src/x": "x"})
    (outside := project.home / "outside").mkdir()
    await project.agent().run("rm src/x")
    project.shell(f"rmdir src; ln -s {outside} src")

    assert conflicts(await project.undo()) == {"src/x": "its folder is gone"}
    assert os.listdir(outside) == []


async def test_added_roots_and_edits_outside_them_are_covered(project):
    (added := project.home / "added").mkdir()
    (notes := project.home / "notes").write_text("mine")
    agent = project.agent(workspace_roots=[str(added)])
    await agent.run(f"touch {added}/made")
    await agent.write(notes, "overwritten")

    await project.undo()
    assert (os.listdir(added), notes.read_text()) == ([], "mine")


async def test_dependencies_are_named_as_uncovered_and_caches_keep_no_folder_alive(project):
    await project.agent().run("mkdir -p node_modules/x pkg/__pycache__; touch node_modules/x/y pkg/a pkg/__pycache__/a")

    assert (await project.undo()).notes == ["node_modules/ is not covered, and stays as it is."]
    assert os.listdir(project.root) == ["node_modules"]


async def test_what_the_user_had_typed_in_an_editor_and_not_saved_comes_back(project):
    project.write({"a": "saved\n"})
    path = project.root / "a"
    async with project.agent().undo.recording("turn", [path], {path: b"saved\ntyped\n"}):
        project.write({"a": "agent\ntyped\n"})

    await project.undo()
    assert project.read("a") == "saved\ntyped\n"


class Jobs:
    busy = True


async def test_what_changed_while_a_job_ran_is_named_and_undone_only_on_request(project):
    project.write({"a": "a", "b": "b"})
    agent, jobs = project.agent(), Jobs()
    async with agent.command():
        project.shell("touch started")
        agent.undo.follow("turn-1", jobs)
    project.shell("rm a")
    jobs.busy = False
    agent.undo.prepare()
    while os.listdir(project.store / "calls"):
        await asyncio.sleep(0.01)
    project.shell("rm b")
    await agent.run("true")

    assert "they stay: a." in (await project.undo()).notes[0]
    assert project.state() == {}
    await project.redo()
    assert (await project.undo(background=True)).notes == []
    assert list(project.state()) == ["a"]


async def test_a_commit_stays_and_the_user_is_told(project):
    project.write({"a": "a"})
    project.commit()
    await project.agent().run("sleep 0.02; echo b > a; git commit -qam second")

    assert "HEAD has moved" in (await project.undo()).notes[0]
    assert (project.read("a"), project.shell("git log -1 --format=%s")) == ("a", "second\n")


async def test_a_secret_file_comes_back_but_is_never_shown(project):
    project.write({".env": "TOKEN=planted-value-123\n"})
    await project.agent().run("rm .env")

    assert [(file.path, file.diff) for file in (await project.undo()).files] == [(".env", "")]
    assert project.read(".env") == "TOKEN=planted-value-123\n"


@pytest.mark.parametrize("script", ["echo agent >> twin", "ln src/a third; echo agent >> third"])
async def test_a_write_through_a_hard_link_is_undone_under_every_name(project, script):
    project.write({"src/a": "old\n"})
    project.shell("ln src/a twin; sleep 0.03")
    before = project.state()
    await project.agent().run(script)

    assert (await project.undo()).complete
    assert project.state() == before


async def test_a_file_comes_back_into_a_read_only_folder(project):
    project.write({"locked/a": "a"})
    project.shell("chmod 555 locked")
    before = project.state()
    await project.agent().run("chmod u+w locked; mv locked/a locked/b; chmod u-w locked")

    assert (await project.undo()).complete
    assert project.state() == before


async def test_a_file_that_grew_too_big_comes_back_once_it_is_out_of_the_way(project):
    project.limit(max_file_mb=1)
    project.write({"notes": "precious"})
    await project.agent().run("head -c 2000000 /dev/zero > notes")
    assert "Move it away" in (await project.preview()).files[0].conflict

    project.shell("rm notes")
    assert (await project.undo()).complete and project.read("notes") == "precious"


def sql(project, statements, then="os._exit(0)"):
    """By default the program ends without closing the database, which leaves its changes in the log."""
    script = f"import os, sqlite3; db = sqlite3.connect('data.db'); db.executescript({statements!r}); {then}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-uc", script], cwd=project.root, **pipes)


@pytest.mark.parametrize("afterwards", ["nothing", "written", "open"])
async def test_a_database_and_its_log_go_back_together_or_not_at_all(project, afterwards):
    sql(project, "PRAGMA journal_mode = WAL; CREATE TABLE old (a)", "db.close()").communicate()
    async with project.agent().command():
        sql(project, "DROP TABLE old; CREATE TABLE agents (a)", "db.close()").communicate()
    if afterwards == "written":
        sql(project, "INSERT INTO agents VALUES (1)").communicate()
    reader = sql(project, "SELECT * FROM agents" * (afterwards == "open"), "print(); input()")
    reader.stdout.readline()

    undone = await project.undo()
    reader.communicate(b"\n")
    tables = sql(project, "", "print(*db.execute('SELECT name FROM sqlite_master'))").communicate()[0]
    assert (undone.complete, tables) == (
        (True, b"('old',)\n") if afterwards == "nothing" else (False, b"('agents',)\n")
    )


async def test_commands_of_two_conversations_that_overlap_are_named_as_doubtful(project):
    async with project.agent().command("slow"):
        await project.agent().run("touch a", "quick")
        assert "Another conversation's command" in (await project.preview()).notes[0]
    await project.agent().run("touch b", "alone")
    assert (await project.preview()).notes == []


async def test_a_generated_project_goes_with_the_caches_of_its_tools(project):
    await project.agent().run("mkdir -p app/.pytest_cache/v app/.ruff_cache; touch app/a.py app/.pytest_cache/v/x")
    await project.undo()
    assert project.state() == {}


async def test_a_steered_turn_is_rewound_to_a_message_and_undone_as_a_whole(project):
    agent = project.agent()
    await agent.run("echo 1 > a")
    for number in (2, 3):
        agent.undo.divide(f"message-{number}")
        await agent.run(f"echo {number} >> a")

    assert await agent.undo.revert_turns(["message-3"]) == (["a"], [])
    assert project.read("a") == "1\n2\n"
    await project.undo()
    assert project.state() == {}
    await project.redo()
    await project.redo()
    assert project.read("a") == "1\n2\n3\n"
