"""Questions, grants and redaction as a user meets them."""

import subprocess

import pytest

from tests.support.model import bash, call
from vibe.protocol.methods.permissions import LIST_PERMISSIONS, REVOKE_PERMISSIONS

SECRET = "made-up-4f9c2a7e1b8d"


@pytest.fixture
def git(work, environ, user_home):
    (user_home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")

    def run(*arguments):
        return subprocess.run(
            ["git", *arguments], cwd=work, env=environ, check=True, capture_output=True, text=True
        ).stdout

    (work / "src").mkdir()
    (work / "src/a.py").write_text("a = 1\n")
    (work / ".env.test").write_text(f"DEBUG=0\nAPI_TOKEN={SECRET}\n")
    for command in (["init"], ["add", "."], ["commit", "-m", "First commit"]):
        run(*command)
    return run


async def test_a_redirection_or_a_wrapper_counts_as_a_write(session, model, work, git):
    model.play(bash("echo x > note.txt"), bash("env touch z"), bash("cd src && git log | head -5"), "Done.")
    user = await session(agent="ask", no_sandbox=True)
    await user.say()
    assert len(user.questions) == 2 and not (work / "note.txt").exists() and not (work / "z").exists()
    assert "First commit" in model.requests[-1].results[-1]


async def test_a_commit_with_a_heredoc_message_needs_no_question(session, model, work, git):
    (work / "src/a.py").write_text("a = 2\n")
    model.play(bash("git add -A && git commit -m \"$(cat <<'EOF'\nUse `2`\n\nIt's $better.\nEOF\n)\""), "Done.")
    user = await session(auto_approve=True)
    await user.say()
    assert user.questions == [] and git("log", "-1", "--format=%B").strip() == "Use `2`\n\nIt's $better."


async def test_always_is_honoured_after_a_restart_until_it_is_revoked(session, model, vibe, work):
    model.play(bash("touch a"), "Done.", bash("touch b"), "Done.", bash("touch c"), "Done.")
    user = await session(agent="ask")
    user.will_answer("approve_permanently")
    await user.say()
    vibe("-p", "go", "--agent", "ask")
    listed = vibe("permissions").stdout
    assert "touch *" in listed and "all projects" in listed
    assert "no grant 'nope'" in vibe("permissions", "revoke", "nope", status=1).stderr
    vibe("permissions", "revoke", listed.split()[0])
    await user.say()
    assert sorted(path.name for path in work.iterdir()) == ["a", "b"] and len(user.questions) == 2
    assert vibe("permissions").stdout == "No saved grants.\n"


async def test_a_grant_for_the_conversation_can_be_listed_and_revoked(session, model, work):
    model.play(bash("touch a"), bash("touch b"), "Done.", bash("touch c"), "Done.")
    user = await session(agent="ask")
    user.will_answer("approve_for_session")
    await user.say()
    [grant] = (await user.call(LIST_PERMISSIONS)).grants
    assert (grant.label, grant.scope) == ("touch *", "conversation")
    await user.call(REVOKE_PERMISSIONS, [grant.id])
    await user.say()
    assert sorted(path.name for path in work.iterdir()) == ["a", "b"]


def test_a_headless_run_says_no_and_names_the_flag_that_says_yes(vibe, model, user_home):
    (notes := user_home / "notes").mkdir()
    (notes / "plan.txt").write_text("the plan")
    model.play(*[call("read_file", path="~/notes/plan.txt"), "Done."] * 2)
    assert f"--add-dir {notes}" in vibe("-p", "go", "--auto-approve").stderr
    assert "the plan" not in model.requests[-1].results[-1]
    vibe("-p", "go", "--add-dir", notes)
    assert "the plan" in model.requests[-1].results[-1]


async def test_a_yes_gives_one_command_the_file_that_it_named(session, model, work, user_home):
    (work / ".env").write_text(f"MODE=demo\nAPI_TOKEN={SECRET}\n")
    (work / "AGENTS.md").write_text("Be brief.\n")
    (user_home / "plan.txt").write_text("the plan")
    commands = ["cat .env", "cat ~/plan.txt", "echo More. >> AGENTS.md", "sed -i s/More/Less/ AGENTS.md"]
    model.play(*map(bash, commands), "Done.")
    user = await session(auto_approve=True)
    user.will_answer(*["approve"] * 4)
    await user.say()
    settings, plan, *_ = model.requests[-1].results
    assert "MODE=demo" in settings and SECRET not in settings and "the plan" in plan
    assert (work / "AGENTS.md").read_text() == "Be brief.\nLess.\n" and len(user.questions) >= 3


async def test_no_secret_reaches_the_model_or_the_disk_and_an_edit_keeps_it(session, model, work, home, environ, git):
    environ["DEPLOY_TOKEN"] = "made-up-variable-93e1"
    model.play(call("read_file", path=".env.test"), bash("cat .env.test; echo $DEPLOY_TOKEN"), "Done.")
    user = await session(auto_approve=True, allow_env=["DEPLOY_TOKEN"])
    await user.say("My token is made-up-variable-93e1.")
    shown = model.requests[-1].results[-1]
    assert "[redacted:DEPLOY_TOKEN:" in shown
    rewritten = "DEBUG=1\n" + shown.splitlines()[1] + "\n"
    model.play(call("write_file", path=".env.test", content=rewritten), "Done.")
    await user.say()
    assert (work / ".env.test").read_text() == f"DEBUG=1\nAPI_TOKEN={SECRET}\n" and user.questions == []
    logs = "".join(path.read_text() for path in (home / "logs").rglob("*") if path.is_file())
    for seen in (logs, repr([request.body for request in model.requests]), repr(user.events)):
        assert "API_TOKEN" in seen and SECRET not in seen and "made-up-variable" not in seen


def test_a_headless_run_names_the_flag_for_a_variable_that_a_command_needs(vibe, model):
    needs_it = "python3 -c 'import os; os.environ[\"DEPLOY_TOKEN\"]'"
    model.play(bash(needs_it), bash(f'DEPLOY_TOKEN="$DEPLOY_TOKEN" {needs_it}'), "Done.")
    assert "To allow it: --allow-env DEPLOY_TOKEN" in vibe("-p", "go", env={"DEPLOY_TOKEN": SECRET}).stderr
    assert 'Put DEPLOY_TOKEN="$DEPLOY_TOKEN" before' in model.requests[-1].results[0]


async def test_a_yes_gives_a_variable_to_that_command_alone(session, model, work, environ):
    environ |= {"DEPLOY_TOKEN": SECRET, "PORT": "80", "PWD": "/", "EDITOR": "vi"}
    unasked = "PORT=1; echo $PORT $PWD $EDITOR $UNSET '$DEPLOY_TOKEN' <<'EOF'\n$DEPLOY_TOKEN\nEOF\nenv > after"
    model.play(bash('echo "${DEPLOY_TOKEN:?}" > given'), bash(unasked), "Done.")
    user = await session()
    user.will_answer("approve")
    await user.say()
    assert len(user.questions) == 1
    assert (work / "given").read_text() == f"{SECRET}\n" and SECRET not in (work / "after").read_text()
