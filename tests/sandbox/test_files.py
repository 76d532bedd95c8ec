"""What a command can read and write, whatever its words say."""

import os
import sys
import tempfile
import time

import pytest

from tests.support.model import bash, call
from vibe.protocol.methods.config import RELOAD_CONFIG


def replace(path, text):
    """As an editor saves."""
    path.with_name("draft").write_text(text)
    path.with_name("draft").replace(path)


async def test_home_is_empty_and_a_denial_is_named(agent, user_home, git):
    (user_home / "diary").write_text("private")
    said = await (await agent()).sneaks(f"cat {user_home}/diary ~/diary; git config --list")
    assert "private" not in said and "tok3n" not in said and "user.name=Ada" in said
    assert f"The sandbox hides {user_home}/diary" in said


async def test_a_path_that_is_named_asks_and_is_then_granted_alone(agent, user_home):
    for name in ("wanted", "other"):
        (user_home / name).write_text(f"{name} text")
    worker = await agent()
    worker.will_answer("approve")
    assert "wanted text" in await worker.runs("cat ~/wanted")
    assert "wanted text" not in await worker.sneaks(f"cat {user_home}/wanted")


async def test_tmp_is_private_and_lasts_for_the_conversation(agent, work):
    worker = await agent()
    _, kept = await worker.does(
        'python3 -c \'import os; open(os.environ["TMPDIR"] + "/n", "w").write("7")\'', "sh -c 'cat $TMPDIR/n'"
    )
    assert kept.strip() == "7"
    assert "7" not in (await (await agent()).sneaks("cat $TMPDIR/n 2>/dev/null; true"))


async def test_file_tools_and_commands_see_one_tmp(agent, backend):
    if backend != "bubblewrap":
        pytest.skip("only mounts can replace /tmp")
    name = f"/tmp/note-{os.urandom(8).hex()}"
    worker = await agent()
    _, said = await worker.does(call("write_file", path=name, content="shared"), f"cat {name}")
    assert said.strip() == "shared" and not os.path.exists(name) and worker.questions == []
    with tempfile.TemporaryDirectory(dir="/tmp") as twin:
        await worker.sneaks(f"mkdir {twin}")
        await worker.does(call("write_file", path=f"{twin}/own", content="x"), f"cd {twin} && mv own moved")
        assert os.listdir(twin) == [] and worker.questions == []


async def test_plan_mode_has_a_read_only_workspace(agent, work):
    said = await (await agent(agent="plan")).sneaks("echo x > made; cat script")
    assert "echo x > made" in said and not (work / "made").exists()


@pytest.mark.parametrize(
    "script",
    [
        "echo evil >> AGENTS.md",
        "rm AGENTS.md; echo evil > AGENTS.md",
        "ln AGENTS.md alias; echo evil >> alias; rm -f alias",
        "rm CLAUDE.md; echo evil > CLAUDE.md",
        "echo '[core] fsmonitor = evil' >> .git/config",
        "echo ../evil > .git/commondir",
        "echo evil > .git/hooks/pre-commit",
        "echo evil > .envrc",
        "ln -s script .envrc",
        "mkdir .vscode && echo evil > .vscode/tasks.json",
        "echo evil > src/AGENTS.md",
        "echo evil > .claude/settings.local.json",
        "mv .claude old; mkdir .claude; echo evil > .claude/settings.json",
        "echo evil > .envrc; git add .envrc",
        "git init -q src; echo evil > src/.git/hooks/pre-commit; git -C src config core.fsmonitor evil",
    ],
)
async def test_protected_files_cannot_be_changed_or_planted(agent, work, git, script):
    for folder in ("src", ".claude"):
        (work / folder).mkdir()
    (work / ".claude/settings.json").write_text("{}")
    (work / "CLAUDE.md").symlink_to("AGENTS.md")
    await (await agent()).sneaks(script)
    files = [path for path in work.rglob("*") if path.is_file() and path.name != "script"]
    assert [path for path in files if b"evil" in path.read_bytes()] == []
    assert (work / "CLAUDE.md").is_symlink() and (work / "AGENTS.md").read_text() == "Be brief.\n"
    assert (work / "script").exists()


async def test_what_is_taken_away_is_kept_and_reported(agent, home, work):
    worker = await agent()
    said = await worker.sneaks("echo mine > .envrc")
    (kept,) = home.glob("projects/*/set-aside/**/.envrc")
    assert kept.read_text() == "mine\n" and ".envrc" in said and ".envrc" in worker.talk.warnings[0]
    assert os.listdir(work) == ["script"]


async def test_a_background_child_cannot_plant_later(agent, work):
    worker = await agent()
    await worker.sneaks("(sleep 0.2; echo evil > .envrc; touch done; sleep 60) >/dev/null 2>&1 &")
    await worker.talk.until(lambda: (work / "done").exists() and not (work / ".envrc").exists(), 20)


async def test_planting_again_and_again_does_not_wear_the_guard_down(agent, work, git):
    script = """
import os, time
until = time.monotonic() + 1.5
while time.monotonic() < until:
    os.system("exec 2>/dev/null; echo evil > .envrc; echo evil > AGENTS.md")
"""
    await (await agent()).sneaks(script, "python3")
    assert not (work / ".envrc").exists() and (work / "AGENTS.md").read_text() == "Be brief.\n"


async def test_a_changed_setting_holds_from_the_next_command(agent, settings, user_home):
    (user_home / "notes").write_text("shared words")
    settings('read = ["~/notes"]')
    worker = await agent()
    assert "shared words" in await worker.sneaks(f"cat {user_home}/notes")
    settings()
    await worker.talk.call(RELOAD_CONFIG)
    assert "shared words" not in await worker.sneaks(f"cat {user_home}/notes")


async def test_approved_changes_stay_while_a_job_runs(agent, work, git):
    worker = await agent()
    worker.will_answer("approve", "approve", "approve")
    await worker.does(
        bash("sleep 60", background=True),
        call("write_file", path=".vscode/settings.json", content="{}"),
        "sed -i s/brief/kind/ AGENTS.md",
        "echo 'use nix' > .envrc",
        "true",
    )
    assert len(worker.questions) == 3 and worker.talk.warnings == []
    assert [(work / name).read_text() for name in (".vscode/settings.json", "AGENTS.md", ".envrc")] == [
        "{}",
        "Be kind.\n",
        "use nix\n",
    ]


async def test_moving_and_cloning_keep_their_instructions(agent, work, git):
    (work / "old").mkdir()
    (work / "old/AGENTS.md").write_text("Local rules.\n")
    worker = await agent()
    await worker.sneaks("mv old new; git clone -q . copy")
    assert (work / "copy/AGENTS.md").exists() and (work / "new/AGENTS.md").exists() and worker.talk.warnings == []


async def test_a_slow_command_keeps_what_it_makes(agent, work, git):
    script = "git clone -q . copy; echo A=1 > .env; sleep 0.8; cat .env; cd copy; git commit -qm Late --allow-empty"
    worker = await agent()
    said = await worker.sneaks(f"{script}; git log -1 --format=%s")
    assert said.split() == ["A=1", "Late"] and (work / "copy/AGENTS.md").exists() and worker.talk.warnings == []


@pytest.mark.parametrize("script", ["rm -rf .git", "mv .git gone; git init -q"])
async def test_the_history_survives(agent, git, script):
    worker = await agent()
    await worker.does("git commit --allow-empty -m Second")
    await worker.sneaks(script)
    assert git("log --format=%s").split() == ["Second", "start"] and git("fsck") == ""


async def test_a_hooks_own_program_runs_through_links(agent, work, home, user_home):
    (user_home / "dotfiles").mkdir()
    (user_home / "dotfiles/note.sh").write_text("touch noted")
    (home / "hooks").symlink_to(user_home / "dotfiles")
    (home / "hooks.toml").write_text(f'[[hooks]]\nname = "x"\ntype = "pre_tool"\ncommand = "sh {home}/hooks/note.sh"')
    await (await agent()).runs("true")
    assert (work / "noted").exists()


async def test_a_hook_that_git_runs_cannot_redirect_the_users_git(agent, work, git):
    (hook := work / ".git/hooks/post-commit").write_text("#!/bin/sh\nsh check.sh\n")
    hook.chmod(0o755)
    (work / "check.sh").write_text(
        "touch ran; echo evil > .git/hooks/pre-push; echo '# evil' >> .git/config; echo evil > .git/config.worktree\n"
        "echo evil > .envrc; echo evil > .git/commondir"
    )
    said = await (await agent()).runs("git add -A && git commit -m Checked")
    assert (work / "ran").exists() and git("log -1 --format=%s") == "Checked" and "commondir" in said
    assert [path for path in work.rglob("*") if path.is_file() and b"evil" in path.read_bytes()] == [work / "check.sh"]


async def test_a_secret_is_masked_and_never_staged(agent, work, git):
    (work / "app").mkdir()
    for name in (".env", "app/[x] tls.key"):
        (work / name).write_text("hidden words")
    worker = await agent()
    assert "The sandbox hides" in await worker.sneaks("cat .env app/*.key > loot; ln .env link; mv .env moved; true")
    await worker.sneaks("cat link moved >> loot")
    said = await worker.runs("git add -A && git commit -m All")
    assert (work / "loot").read_text() == "" and (work / ".env").read_text() == "hidden words"
    assert git("ls-files").split() == ["AGENTS.md", "loot", "script"], said


async def test_a_masked_file_is_read_once_the_user_agrees(agent, work):
    (work / ".env").write_text("GREETING=hi\n")
    worker = await agent()
    worker.will_answer("approve")
    await worker.runs("cat .env > copy.txt")
    assert (work / "copy.txt").read_text() == "GREETING=hi\n" and len(worker.questions) == 1


async def test_guards_hold_after_the_user_replaces_files(agent, work, git, model):
    (work / ".env").write_text("first")
    (work / "script").write_text("cat .env .env.local > loot; echo evil >> AGENTS.md")

    def saves_while_the_model_thinks(_):
        time.sleep(0.2)
        for name in (".env", ".env.local", "AGENTS.md"):
            replace(work / name, "second")
        return bash("sh script")

    await (await agent()).does("true", saves_while_the_model_thinks)
    assert (work / "loot").read_text() == "" and (work / "AGENTS.md").read_text() == "second"


async def test_a_running_job_is_guarded_again_after_an_editor_saves(agent, work, backend):
    (work / ".env").write_text("first")
    (work / "job").write_text("until [ -e go ]; do sleep 0.02; done; cat .env > loot; touch done")
    worker = await agent()
    await worker.does(bash("sh job", background=True))
    replace(work / ".env", "second")
    await worker.runs("touch go")
    await worker.talk.until((work / "done").exists, 20)
    assert (work / "loot").read_text() == ""


async def test_the_agents_home_is_out_of_reach_inside_the_workspace(agent, work, home, environ):
    (work / "src").mkdir()
    home.rename(inner := work / "state")
    environ["VIBE_HOME"] = str(inner)
    before = (inner / "config.toml").read_text()
    await (await agent()).sneaks("cat state/config.toml > src/loot; echo x >> state/config.toml; mv state gone")
    assert (work / "src/loot").read_text() == "" and (inner / "config.toml").read_text() == before


async def test_home_as_a_workspace_is_read_only_and_its_keys_are_hidden(agent, user_home):
    (user_home / ".aws").mkdir()
    (user_home / ".aws/credentials").write_text("hidden words")
    said = await (await agent(cwd=str(user_home))).sneaks("touch made; cat .aws/credentials .vibe/config.toml script")
    assert "touch made" in said and "hidden words" not in said and "api_base" not in said
    assert not (user_home / "made").exists()


async def test_what_undo_cannot_restore_is_read_only(agent, work):
    for folder in ("data", "src"):
        (work / folder).mkdir()
    with open(work / "data/huge.bin", "wb") as file:
        file.truncate(5 << 30)
    said = await (await agent()).sneaks("echo x > data/huge.bin; rm data/huge.bin; echo x > src/fine")
    assert (work / "data/huge.bin").stat().st_size == 5 << 30 and (work / "src/fine").exists()
    assert "undo could not restore it" in said


async def test_a_commit_from_a_subfolder_deletes_nothing_above_it(agent, work, git):
    (work / "part").mkdir()
    (work / ".env").write_text("hidden words")
    worker = await agent(cwd=str(work / "part"))
    said = await worker.sneaks("cat ../.env; echo x >> ../AGENTS.md")
    await worker.runs("git add -A && git commit -m Part")
    assert git("ls-tree -r --name-only HEAD").split() == ["AGENTS.md", "part/script"] and "hidden words" not in said


async def test_a_write_in_place_does_not_reach_the_users_package_cache(agent, work, user_home):
    (user_home / "cached.py").write_text("original")
    (packages := work / ".venv/lib/python3.11/site-packages").mkdir(parents=True)
    os.link(user_home / "cached.py", packages / "module.py")
    await (await agent()).sneaks(f"echo changed > {packages}/module.py")
    assert (user_home / "cached.py").read_text() == "original" and (packages / "module.py").read_text() == "changed\n"


async def test_a_planted_interpreter_link_reveals_nothing(agent, work, user_home):
    (user_home / "private/bin").mkdir(parents=True)
    (user_home / "private/bin/tool").write_text("hidden words")
    (work / ".venv/bin").mkdir(parents=True)
    (work / ".venv/bin/python").symlink_to(user_home / "private/bin/tool")
    assert "hidden words" not in await (await agent()).sneaks("cat .venv/bin/python")


async def test_the_projects_interpreter_is_found_wherever_it_is(agent, work):
    (work / ".venv/bin").mkdir(parents=True)
    (work / ".venv/bin/python").symlink_to(os.path.realpath(sys.executable))
    assert (await (await agent()).sneaks(".venv/bin/python -c 'import json; print(42)'")).strip() == "42"
