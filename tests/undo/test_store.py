"""The store is private and bounded, outlives a crash, and says when it has failed."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
import time

import pytest

from vibe.core.workspace import tree
from vibe.protocol.errors import VibeError

KILLED_MID_CALL = """
import asyncio, os
from vibe.core.config.settings import load_settings
from vibe.core.undo.recorder import Undo
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.objects import AgentConfig

async def main():
    settings = load_settings(AgentConfig(), os.environ)
    async with Undo(settings, Workspace(settings), "doomed", print).recording("turn", None):
        os.system("echo agent > a; rm b; mkdir new; touch new/c")
        await asyncio.sleep(0.06)
        os.kill(os.getpid(), 9)

asyncio.run(main())
"""


def stored_bytes(project):
    return (project.store / "store.db").stat().st_size


async def test_the_store_is_for_its_owner_alone_and_outside_the_project(project):
    await project.agent().run("echo a > a")
    await project.preview()

    assert all(path.stat().st_mode & 0o077 == 0 for path in [project.store, *project.store.rglob("*")])
    assert os.listdir(project.root) == ["a"]


@pytest.mark.parametrize("next_conversation", [False, True])
async def test_a_call_cut_off_by_a_kill_is_undone_without_what_the_user_did_later(project, next_conversation):
    project.write({"a": "a", "b": "b", "users": "old"})
    killed = subprocess.run([sys.executable, "-c", KILLED_MID_CALL], cwd=project.root, env=project.environ)
    assert killed.returncode == -9
    await asyncio.sleep(0.15)
    project.write({"users": "later", "also": "later"})
    if next_conversation:
        await project.agent().run("true")

    assert "cut off" in (await project.undo()).notes[0]
    assert [project.read(name) for name in sorted(project.state())] == ["a", "later", "b", "later"]


async def test_an_interrupted_call_is_recorded(project):
    agent, started = project.agent(), asyncio.Event()

    async def call():
        async with agent.command():
            project.write({"half": "done"})
            started.set()
            await asyncio.Future()

    task = asyncio.create_task(call())
    await started.wait()
    task.cancel()
    await asyncio.wait([task])
    assert await agent.undo.revert_turns(["turn-1"]) == (["half"], [])


def disk_full(*_):
    raise VibeError("storage_error", "the disk is full")


async def test_a_call_does_not_run_if_the_snapshot_before_it_fails(project, monkeypatch):
    agent = project.agent()
    await agent.run("echo 1 > a", turn="good")
    await project.preview()
    project.write({"users": "new"})
    with monkeypatch.context() as patch:
        patch.setattr("vibe.core.undo.store.Store.remember", disk_full)
        for call in (agent.run("echo 2 > a", turn="failed"), agent.write("users", "lost", turn="failed")):
            with pytest.raises(VibeError, match=r"did not run.*the disk is full"):
                await call
    assert agent.warnings == ["Undo cannot record what is changed now: the disk is full"]
    assert (project.read("a"), project.read("users")) == ("1\n", "new")

    await agent.run("echo 3 > a", turn="later")
    await project.undo()
    assert (project.read("a"), project.read("users")) == ("1\n", "new")


async def test_a_failed_snapshot_is_reported_and_no_older_turn_is_undone_in_its_place(project, monkeypatch):
    agent = project.agent()
    await agent.run("echo 1 > a", turn="good")
    await project.preview()
    with monkeypatch.context() as patch:
        async with agent.command("failed"):
            patch.setattr("vibe.core.undo.store.Store.remember", disk_full)
            project.write({"a": "2\n"})
        with pytest.raises(VibeError, match="the disk is full"):
            await project.undo()
    assert agent.warnings == ["Undo cannot record what is changed now: the disk is full"]
    assert project.read("a") == "2\n"

    assert ((await project.undo()).id, project.read("a")) == ("failed", "1\n")


async def test_a_damaged_store_is_named_and_deleting_it_is_enough(project):
    project.write({"a": "a", "b": "b\n"})
    agent = project.agent()
    (store := agent.settings.project_state / "undo").mkdir(parents=True)
    (store / "store.db").write_text("not a database" * 100)
    with pytest.raises(VibeError, match="delete that folder"):
        await agent.run("rm b")
    assert "delete that folder" in agent.warnings[0]

    for turn in ("second", "third"):
        shutil.rmtree(store)
        await agent.run("echo changed > a", turn)
        await project.undo()
        assert (project.read("a"), project.read("b")) == ("a", "b\n")


async def test_a_huge_file_is_not_read_and_the_user_is_told(project):
    project.write({f"many/{number}": "x" for number in range(1200)})
    with open(project.root / "disk.img", "wb") as image:
        image.truncate(5 << 30)
    agent = project.agent()
    await agent.run("rm -r many; echo x >> disk.img")

    assert agent.warnings == ["Too big for undo, so changes there need your approval: disk.img."]
    result = await project.undo()
    assert (result.notes, result.complete) == (["disk.img is too big for undo, and stays as it is."], False)
    assert len(os.listdir(project.root / "many")) == 1200
    assert stored_bytes(project) < 2 << 20


async def test_a_big_file_that_was_only_renamed_is_not_deleted(project):
    project.limit(max_file_mb=1)
    project.write({"data": bytes(2 << 20)})
    await project.agent().run("mv data moved")

    assert not (await project.undo()).complete
    assert os.listdir(project.root) == ["moved"]


async def test_a_big_file_that_came_and_went_within_a_turn_is_no_conflict(project):
    project.limit(max_file_mb=1)
    project.write({"log": "small"})
    agent = project.agent()
    await agent.run("head -c 2000000 /dev/zero > log")
    await agent.run("echo done > log")

    assert (await project.undo()).complete
    assert project.read("log") == "small"


async def test_the_heaviest_folder_is_given_up_so_that_the_rest_is_covered(project):
    project.limit(max_snapshot_mb=1)
    project.write({f"data/raw/{number}": os.urandom(200_000) for number in range(12)} | {"data/load.py": "", "a": "a"})
    project.write({f"dist/{number}": os.urandom(200_000) for number in range(12)})
    agent = project.agent()
    await agent.run("rm a dist/1")

    assert (await agent.workspace.guarded()).uncovered == {project.root / "data/raw"}
    assert await agent.workspace.is_uncovered(project.root / "data/raw/new")
    assert not await agent.workspace.is_uncovered(project.root / "dist/new")
    assert (await project.undo()).complete
    assert project.read("a") == "a"
    await agent.close()
    assert sum(path.stat().st_size for path in project.store.iterdir()) < 1 << 20


async def test_a_folder_with_too_many_files_is_given_up_but_its_secrets_stay_masked(project, monkeypatch):
    monkeypatch.setattr(tree, "MAX_ENTRIES", 50)
    project.write({f"images/{number}": "" for number in range(48)} | {"images/.env": "A=1", "src/a": "a"})
    agent = project.agent()
    await agent.run("rm src/a")

    guarded = await agent.workspace.guarded()
    assert (guarded.uncovered, guarded.masked) == ({project.root / "images"}, {project.root / "images/.env"})
    assert [file.path for file in (await project.undo()).files] == ["src/a"]


async def test_old_turns_are_dropped_to_stay_within_the_limit_and_say_so(project):
    project.limit(max_store_mb=1)
    agent, versions = project.agent(), [os.urandom(300_000) for _ in range(20)]
    for number, version in enumerate(versions):
        await agent.write("blob", version, turn=f"turn-{number}")

    await project.undo()
    assert (project.root / "blob").read_bytes() == versions[-2]
    assert await agent.undo.revert_turns(["turn-1"]) == (
        [],
        ["A turn's changes were dropped to keep the store within max_store_mb."],
    )
    sqlite = sqlite3.connect(project.store / "store.db")
    sqlite.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert stored_bytes(project) < 2 << 20


async def test_the_store_of_a_folder_unused_for_a_month_is_deleted(project):
    stores = {days: project.home / f".vibe/projects/other-{days}/undo" for days in (20, 40)}
    for days, store in stores.items():
        (store / "calls").mkdir(parents=True)
        (store / "store.db").touch()
        os.utime(store / "calls", (time.time() - days * 86400,) * 2)
    await project.agent().run("true")

    assert (stores[20].exists(), stores[40].exists()) == (True, False)


async def test_a_large_repository_is_not_copied_and_still_comes_back_byte_for_byte(project):
    project.write({f"src/{number}": os.urandom(2000) for number in range(1100)})
    project.write({".gitattributes": "*.txt text\n*.up filter=upper\n", "dos.txt": "a\r\n", "x.up": "small\n"})
    project.write({"edited": "1", "hidden": "1"})
    project.shell("git init -q; git config filter.upper.clean 'tr a-z A-Z'")
    project.commit()
    project.shell("git update-index --assume-unchanged hidden; printf 2 > hidden; printf 2 > edited; sleep 0.03")
    before = project.state()
    agent = project.agent()
    await agent.run("true")
    assert sum(path.stat().st_size for path in project.store.iterdir()) < 1 << 20

    await agent.run("rm -r ./*")
    await project.preview()
    shutil.rmtree(project.root / ".git")
    assert (await project.undo()).complete
    assert project.state() == before


async def test_files_are_copied_after_all_once_git_no_longer_holds_them(project):
    project.write({f"src/{number}": str(number) for number in range(1100)})
    project.commit()
    await asyncio.sleep(0.03)
    await project.agent().run("true")
    shutil.rmtree(project.root / ".git")

    await project.agent().run("rm src/7")
    await project.undo()
    assert project.read("src/7") == "7"


@pytest.mark.skipif(sys.platform != "linux" or os.getuid() == 0, reason="needs inotify, and root enters any folder")
async def test_a_change_in_a_folder_that_was_then_closed_is_not_passed_over(project):
    project.write({"src/a": "precious"})
    await project.agent().run("rm src/a; chmod 0 src")

    assert [file.path for file in (await project.undo()).files if file.conflict] == ["src/a"]
