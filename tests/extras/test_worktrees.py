"""`--worktree` gives a conversation a checkout of its own, and never costs anyone their work."""

import shutil
from pathlib import Path

import pytest

from tests.support.driver import open_session
from tests.support.model import bash, call
from tests.support.terminal import Terminal
from vibe.protocol.methods import session as api


@pytest.fixture
def trees(home, git):
    """The managed worktrees that exist, by name."""
    return lambda: {folder.name: folder for folder in home.glob("worktrees/work-*/*") if folder.is_dir()}


@pytest.fixture
def visit(work, environ):
    def start(name, **options):
        return open_session(environ, **{"cwd": str(work), "worktree": name} | options)

    return start


def folder_of(driver):
    return Path(driver.opened.state.session.cwd)


def commit(git, folder):
    (folder / "a.txt").write_text("changed\n")
    git("commit", "-am", "Change", cwd=folder)


def test_edits_commands_and_commits_need_no_question_and_leave_the_checkout_alone(vibe, model, git, work, trees):
    write = call("write_file", path="new.txt", content="new\n")
    model.play(write, bash("echo two >> a.txt"), bash("git add -A && git commit -m Work"), "Done.")
    told = vibe("-p", "go", "--worktree", "feature/x").stderr
    assert told == f"Working in {trees()['feature+x']}\n"
    assert git("show", "feature/x:a.txt") == "one\ntwo" and git("show", "feature/x:new.txt") == "new"
    assert git("status", "--porcelain", "--ignored") == "" and git("log", "--format=%s") == "First"


def test_the_rest_of_the_home_stays_out_of_reach(vibe, model, home, trees):
    vibe("-p", "go", "--worktree", "other")
    model.play(bash(f"cat {home}/config.toml; echo x > ../other/a.txt"), call("read_file", path="../other/a.txt"))
    vibe("-p", "go", "--worktree", "mine")
    assert "api_base" not in model.requests[-1].text and (trees()["other"] / "a.txt").read_text() == "one\n"


def test_undo_works_there(vibe, model, trees):
    model.play(bash("echo two >> a.txt"))
    vibe("-p", "go", "--worktree", "x")
    assert (trees()["x"] / "a.txt").read_text() == "one\ntwo\n"
    vibe("undo", "--yes", cwd=trees()["x"])
    assert (trees()["x"] / "a.txt").read_text() == "one\n"


def test_an_unnamed_one_is_new_each_time_and_named_after_the_prompt_less_its_secrets(vibe, git, trees):
    for _ in range(2):
        vibe("-p", "Fix k3yq81zzx0pw77ab the ../login bug!", "--worktree", env={"MY_TOKEN": "k3yq81zzx0pw77ab"})
    assert set(trees()) == {"fix-the-login-bug", "fix-the-login-bug-2"}
    assert git("branch", "--show-current", cwd=trees()["fix-the-login-bug"]) == "vibe/fix-the-login-bug"


def test_its_conversation_is_found_again(vibe, model, trees):
    session_id = vibe.entries("-p", "first", "--worktree")[0]["sessionId"]
    vibe("-p", "elsewhere")
    vibe("-p", "second", "-c", "--worktree", "first")
    vibe("-p", "third", "--resume", session_id, "--worktree", "first")
    assert str(trees()["first"]) in vibe("-p", "fourth", "--resume", session_id, "--worktree").stderr
    assert model.requests[-1].prompts == ["first", "second", "third", "fourth"]
    assert "no conversation" in vibe("-p", "go", "-c", "--worktree", "typo", status=1).stderr
    assert set(trees()) == {"first"}


def test_the_terminal_removes_an_unchanged_one_and_can_resume_all_the_same(vibe, model, git, work, environ, trees):
    model.play("An answer.")
    with Terminal(["look around", "--worktree"], work, environ) as terminal:
        terminal.sees("An answer.")
        assert set(trees()) == {"look-around"}
        terminal.write("/exit\r")
        assert terminal.wait() == 0
    assert not trees() and git("branch") == "* main"
    hint = terminal.output.decode().rpartition("with: vibe ")[2].split()
    vibe("-p", "more", *hint)
    assert model.requests[-1].prompts == ["look around", "more"] and set(trees()) == {"look-around"}


def hide_a_change(git, folder):
    git("update-index", "--assume-unchanged", "a.txt", cwd=folder)
    (folder / "a.txt").write_text("hidden\n")


def leave_a_commit_behind(git, folder):
    git("switch", "--detach", cwd=folder)
    commit(git, folder)
    git("switch", "x", cwd=folder)


WORK = {
    "edited": lambda git, folder: (folder / "a.txt").write_text("edited\n"),
    "deleted": lambda git, folder: (folder / "a.txt").unlink(),
    "untracked": lambda git, folder: (folder / "new.txt").touch(),
    "ignored": lambda git, folder: (folder / "run.log").touch(),
    "hidden": hide_a_change,
    "unmerged": commit,
    "detached": leave_a_commit_behind,
    "locked": lambda git, folder: git("worktree", "lock", folder),
}


@pytest.mark.parametrize("kind", WORK)
async def test_work_survives_both_the_exit_and_the_limit(visit, git, configure, trees, kind):
    configure("worktree_limit = 0")
    async with visit("x") as driver:
        WORK[kind](git, folder_of(driver))
    async with visit("y"):
        pass
    assert set(trees()) == {"x"} and git("branch", "--list", "x", "y") == "+ x"


async def test_merged_work_is_cleared_away_but_a_branch_of_the_user_stays(visit, git, trees):
    git("branch", "mine")
    async with visit("x") as driver, visit("mine"):
        commit(git, folder_of(driver))
        git("merge", "x")
    assert not trees() and git("branch", "--format=%(refname:short)").split() == ["main", "mine"]


async def test_the_limit_takes_the_least_recently_used(visit, configure, trees):
    configure("worktree_limit = 2")
    for name in "abac":
        async with visit(name, headless=True):
            pass
    assert set(trees()) == {"a", "c"}


async def test_one_made_by_hand_is_used_and_never_removed(visit, git, configure, trees):
    configure("worktree_limit = 0")
    async with visit("x") as driver:
        folder = folder_of(driver)
    git("worktree", "add", folder)
    async with visit("x") as driver:
        assert folder_of(driver) == folder
    async with visit("y"):
        pass
    assert set(trees()) == {"x"}


@pytest.mark.parametrize("by_name", [True, False])
async def test_one_in_use_stays(visit, session, vibe, configure, trees, by_name):
    configure("worktree_limit = 0")
    async with visit("x") as driver:
        await (session(worktree="x") if by_name else session(cwd=str(folder_of(driver))))
    vibe("-p", "go", "--worktree", "y")
    assert set(trees()) == {"x", "y"}


def test_the_one_that_a_run_starts_from_stays(vibe, configure, trees):
    configure("worktree_limit = 0")
    vibe("-p", "go", "--worktree", "x")
    vibe("-p", "go", "--worktree", "y", cwd=trees()["x"])
    assert set(trees()) == {"x", "y"}


async def test_clearing_stays_in_the_same_one(visit, trees):
    async with visit("") as driver:
        cleared = await driver.call(api.CLEAR)
        assert [Path(cleared.state.session.cwd)] == [folder_of(driver)] == list(trees().values())


def test_runs_that_start_together_get_one_each(vibe, trees):
    runs = [vibe.start("-p", "same", "--worktree") for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0] and set(trees()) == {"same", "same-2", "same-3"}


async def test_no_hook_or_filter_of_the_repository_runs(visit, git, work, tmp_path, trees):
    (work / ".gitattributes").write_text("a.txt filter=plain\n.gitignore filter=branch\n")
    git("add", ".")
    git("commit", "-m", "Filters")
    note = f"touch {tmp_path}/ran; cat"
    for name in ("post-checkout", "reference-transaction", "post-index-change"):
        (work / ".git/hooks" / name).write_text(f"#!/bin/sh\n{note}\n")
        (work / ".git/hooks" / name).chmod(0o755)
    for step in ("smudge", "clean"):
        git("config", f"filter.plain.{step}", note)
        git("config", "--file", ".git/more", f"filter.branch.{step}", note)
    git("config", "includeIf.onbranch:x.path", "more")
    async with visit("x") as driver:
        assert (folder_of(driver) / "a.txt").read_text() == "one\n"
        (folder_of(driver) / ".gitignore").touch()
        await driver.until(lambda: any("filters" in warning for warning in driver.warnings))
    assert not trees() and not (tmp_path / "ran").exists()


def test_the_flag_trusts_the_worktree_for_that_run_only(vibe, model, git, work, home, trees):
    (work / "AGENTS.md").write_text("Answer in rhyme.\n")
    git("add", ".")
    git("commit", "-m", "Instructions")
    assert "Warning" not in vibe("-p", "go", "--worktree", "x").stderr and "rhyme" in model.requests[-1].text
    for folder in (work, trees()["x"]):
        assert "not trusted" in vibe("-p", "go", cwd=folder).stderr and "rhyme" not in model.requests[-1].text


def test_without_the_flag_it_is_trusted_only_as_far_as_the_checkout_is(vibe, model, git, work, home, user_home, trees):
    (home / "trusted_folders.toml").write_text(f'trusted = ["{user_home}"]\n')
    (work / "AGENTS.md").write_text("Answer in rhyme.\n")
    (work / "part").mkdir()
    git("add", ".")
    git("commit", "-m", "Instructions")
    vibe("-p", "go", "--worktree", "x")
    tree = trees()["x"]
    assert "not trusted" in vibe("-p", "go", cwd=tree).stderr and "rhyme" not in model.requests[-1].text
    (home / "trusted_folders.toml").write_text(f'trusted = ["{work}"]\n')
    model.play(bash("touch made"))
    assert "Warning" not in vibe("-p", "go", "--worktree", "x", cwd=work / "part").stderr
    assert "rhyme" in model.requests[-1].text and (tree / "part/made").exists()
    (tree / ".vibe").mkdir()
    (tree / ".vibe/config.toml").write_text('disabled_tools = ["bash"]\n')
    assert "changed since" in vibe("-p", "go", cwd=tree).stderr and "bash" in model.requests[-1].tool_names


def test_without_the_flag_only_settings_that_were_trusted_in_the_checkout_load(vibe, model, git, work, home, trees):
    (work / ".vibe").mkdir()
    for branch, tool in (("theirs", "bash"), ("mine", "grep")):
        git("switch", "-c", branch)
        (work / ".vibe/config.toml").write_text(f'disabled_tools = ["{tool}"]\n')
        git("add", ".")
        git("commit", "-m", "Settings")
    (work / ".mcp.json").write_text("{}")
    (home / "trusted_folders.toml").write_text(f'trusted = ["{work}"]\n')
    vibe("-p", "go")
    for name in ("copy", "theirs"):
        vibe("-p", "go", "--worktree", name)
    assert "Warning" not in vibe("-p", "go", cwd=trees()["copy"]).stderr and "grep" not in model.requests[-1].tool_names
    assert "changed since" in vibe("-p", "go", cwd=trees()["theirs"]).stderr
    assert {"bash", "grep"} <= set(model.requests[-1].tool_names)


def test_what_cannot_be_done_is_named(vibe, git, user_home, trees):
    def refusal(name, **options):
        return vibe("-p", "go", f"--worktree={name}", status=1, **options).stderr

    for name in ("../up", "/etc", "-f", "a b", "HEAD"):
        assert "cannot name" in refusal(name)
    assert "is checked out in" in refusal("main")
    assert "needs a git repository" in refusal("x", cwd=user_home)
    git("init", user_home / "empty")
    assert "no commit" in refusal("x", cwd=user_home / "empty")
    vibe("-p", "go", "--worktree", "x")
    shutil.rmtree(folder := trees()["x"])
    assert "git worktree prune" in refusal("x")
    folder.mkdir()
    assert "is no worktree" in refusal("x")
    git("worktree", "add", "--no-checkout", folder.with_name("cut-short"))
    assert "never checked out" in refusal("cut-short")
