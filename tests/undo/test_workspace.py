"""Which paths are guarded, and that the answer keeps up with the disk."""

import os
import sys

import pytest

from vibe.core.workspace import watch

pytestmark = pytest.mark.usefixtures("either_index")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="inotify")


def relative(project, paths):
    return {str(path.relative_to(project.root)) for path in paths}


async def test_settings_that_run_code_and_instructions_are_protected_at_any_depth(project):
    protected = {
        "AGENTS.md",
        "app/CLAUDE.md",
        "app/.envrc",
        ".mcp.json",
        ".claude/settings.local.json",
        "tools/hook.sh",
    }
    project.write(dict.fromkeys([*protected, "app/.vscode/a", ".claude/plan.md", "settings.json", "docs/rules"], ""))
    project.shell("git init -q; git init -q lib; mkdir .husky lib/hooks; ln -s docs/rules CLAUDE.md")
    project.shell("git config core.hooksPath .husky/_; git -C lib config core.hooksPath hooks")
    project.shell("mkdir .husky/_; touch tools/check; ln -s ../../tools/check .husky/_/pre-commit")
    protected |= {"app/.vscode", ".git", "lib/.git", ".husky", "lib/hooks", "docs/rules", "tools/check"}
    workspace = project.agent().workspace
    workspace.protect([project.root / "tools/hook.sh"])

    assert all(workspace.is_protected(project.root / name) for name in [*protected, "new/.vibe/x", "agents.MD"])
    assert not any(workspace.is_protected(project.root / name) for name in [".claude/plan.md", "settings.json", "app"])
    guarded = await workspace.guarded()
    assert (relative(project, guarded.protected), relative(project, guarded.links)) == (protected, {"CLAUDE.md"})


async def test_a_workspace_inside_a_protected_folder_is_writable(project):
    project.write({".vibe/worktrees/one/a": ""})
    project.root /= ".vibe/worktrees/one"

    assert not project.agent().workspace.is_protected(project.root / "a")


async def test_untracked_secret_files_are_masked_and_tracked_ones_only_listed(project):
    project.write({".env.test": "A=1", "fixtures/test.key": "key"})
    project.commit()
    masked = {".env", "app/.env.local", "id_rsa", "tls/server.pem", "config/real"}
    project.write(dict.fromkeys(masked, "-----BEGIN PRIVATE KEY-----"))
    project.write({".env.example": "A=", "tls/ca.pem": "CERTIFICATE", "node_modules/x/.env": "", "py/pyvenv.cfg": ""})
    project.shell("ln -s config/real .env.production; touch py/a.key")
    workspace = project.agent().workspace

    resolved = {(project.root / name).resolve() for name in project.state()}
    assert await workspace.is_masked(project.root / "config/real")
    assert relative(project, [path for path in resolved if await workspace.is_masked(path)]) == masked
    assert relative(project, (await workspace.guarded()).masked) == masked
    assert relative(project, await workspace.secret_files()) == masked | {
        ".env.test",
        ".env.example",
        "fixtures/test.key",
    }


async def test_a_mask_is_lifted_neither_by_git_add_nor_by_posing_as_a_dependency(project):
    project.write({"app/.env": "A=1"})
    workspace = project.agent().workspace
    await workspace.guarded()
    project.shell("git init -q; git add app/.env; touch app/pyvenv.cfg .envrc; chmod 700 app")

    assert project.root / "app/.env" in (await workspace.guarded()).masked


@linux_only
async def test_a_mask_follows_its_file_into_a_dependency_folder(project):
    project.write({"app/.env": "A=1"})
    workspace = project.agent().workspace
    await workspace.guarded()

    for script, place in [("mkdir .venv; mv app .venv", ".venv/app"), ("mv .venv/app .venv/b", ".venv/b")]:
        project.shell(script)
        assert relative(project, (await workspace.guarded()).masked) == {f"{place}/.env"}


async def test_many_tracked_keys_stay_readable(project):
    project.write({f"fixtures/{number}.key": "key" for number in range(40)})
    project.commit()
    project.write({"fixtures/own.key": "key"})

    assert relative(project, (await project.agent().workspace.guarded()).masked) == {"fixtures/own.key"}


async def test_guards_follow_the_disk_at_once(project):
    project.shell("git init -q")
    workspace = project.agent().workspace
    assert await workspace.guarded() is await workspace.guarded()

    project.shell("mkdir -p a/b hooks; touch a/b/.env a/AGENTS.md; mv a c; git config core.hooksPath hooks")
    guarded = await workspace.guarded()
    assert relative(project, guarded.protected | guarded.masked) == {".git", "hooks", "c/AGENTS.md", "c/b/.env"}
    project.shell("rm -r c hooks")
    guarded = await workspace.guarded()
    assert relative(project, guarded.protected | guarded.masked) == {".git"}


async def test_a_home_folder_is_uncovered_yet_its_keys_are_masked(project):
    project.root = project.home
    project.write({".ssh/id_ed25519": "key", "notes": ""})
    agent = project.agent()
    await agent.run("rm notes")

    assert agent.workspace.too_broad and await agent.workspace.is_uncovered(project.root / "notes")
    assert relative(project, (await agent.workspace.guarded()).masked) == {".ssh/id_ed25519"}
    assert agent.warnings == [f"Too big for undo, so changes there need your approval: {project.root}."]


async def test_a_linked_worktree_has_two_git_folders_and_a_false_pointer_none(project):
    project.write({"a": "", "impostor/.git": "gitdir: ../.git/worktrees/linked", "thief/.git": "gitdir: ../.git"})
    project.shell("git init -q; git add a; git commit -qm start; git worktree add -q linked")
    main = project.root

    for name, folders in {"linked": [".git/worktrees/linked", ".git"], "impostor": [], "thief": []}.items():
        project.root = main / name
        assert project.agent().workspace.git_dirs == tuple(main / folder for folder in folders)


async def test_our_git_calls_run_nothing_from_the_repository(project):
    planted = f"#!/bin/sh\ntouch {project.home}/ran\ncat\n"
    project.write({"a": "a", ".gitattributes": "a filter=x diff=x", "bin/git": planted})
    project.commit()
    project.shell("chmod +x bin/git; cp bin/git .git/hooks/post-index-change; printf b > a")
    for key in ("core.fsmonitor", "filter.x.clean", "diff.x.textconv", "diff.external"):
        project.shell(f"git config {key} {project.root}/bin/git")
    project.environ["PATH"] = f"bin:{project.root}/bin:{project.environ['PATH']}"
    git = project.agent().workspace.git

    assert b" M a" in git.run(project.root, "status", "--short")
    assert b"+b" in git.run(project.root, "diff")
    assert not (project.home / "ran").exists()


@linux_only
async def test_many_conversations_share_one_inotify_instance(project):
    for _ in range(20):
        await project.agent().workspace.guarded()

    descriptors = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
    assert sum("inotify" in target.rpartition("/")[2] for target in descriptors if "anon_inode" in target) <= 1


@linux_only
async def test_no_change_is_missed_when_the_kernel_drops_events(project):
    with open("/proc/sys/fs/inotify/max_queued_events") as file:
        limit = int(file.read())
    async with project.agent().command():
        with open(project.root / "a", "wb", 0) as one, open(project.root / "b", "wb", 0) as other:
            for _ in range(limit // 2 + 1):
                one.write(b"x")
                other.write(b"x")
        project.write({"after/overflow": ""})

    await project.undo()
    assert project.state() == {}


async def test_no_change_is_missed_when_watches_run_out(project, monkeypatch):
    def exhausted(*_):
        raise OSError("no space left")

    agent = project.agent()
    await agent.run("true")
    monkeypatch.setattr(watch.Watch, "add", exhausted)
    await agent.run("mkdir new; touch new/a")
    await agent.run("touch new/b")

    await project.undo()
    assert project.state() == {}


@pytest.mark.parametrize(
    ("text", "is_masked"),
    [
        ("DB_PASSWORD=correct-horse-battery", True),
        ("# export API_KEY = 'k9Qw2LmZ7xTb4RnV8cYd'", True),
        ("DATABASE_URL=postgres://app:hunter2-tulip@db/app", True),
        ("API_KEY=your_api_key_here\nTOKEN=<token goes here>\nSECRET=\nPORT=8080", False),
        ("DATABASE_URL=postgres://user:password@localhost/app\nJWT_SECRET=change-me-please", False),
    ],
)
async def test_an_untracked_template_is_masked_if_a_secret_is_filled_in(project, text, is_masked):
    project.write({".env.example": text})

    assert await project.agent().workspace.is_masked(project.root / ".env.example") == is_masked


@linux_only
@pytest.mark.parametrize(
    ("script", "place"), [("touch app/pyvenv.cfg", "app"), ("mkdir .venv; mv app .venv", ".venv/app")]
)
async def test_a_secret_hidden_in_a_dependency_folder_is_masked_in_the_next_conversation(project, script, place):
    project.write({"app/.env": "A=1"})
    first = project.agent()
    await first.run(script)
    await first.close()

    assert relative(project, (await project.agent().workspace.guarded()).masked) == {f"{place}/.env"}
