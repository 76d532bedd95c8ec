import subprocess

import pytest


@pytest.fixture
def git(work, environ, user_home):
    """Runs the user's own git in `work`, a repository with one commit on main."""

    def run(*arguments, cwd=work, check=True):
        done = subprocess.run(["git", *map(str, arguments)], cwd=cwd, env=environ, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    (user_home / ".gitconfig").write_text("[user]\nname = Tester\nemail = tester@example.com\n")
    (work / "a.txt").write_text("one\n")
    (work / ".gitignore").write_text("*.log\nuv.lock\n")
    run("init", "--initial-branch=main")
    run("add", ".")
    run("commit", "-m", "First")
    return run
