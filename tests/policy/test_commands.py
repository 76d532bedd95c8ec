"""What a command is asked, given and refused."""

import tempfile

import pytest

from vibe.core.needs import Access
from vibe.protocol.callbacks import Decision

HEREDOC_COMMIT = "git add -A && git commit -m \"$(cat <<'EOF'\nFix `rm -rf` in $(HOME)\n\nIt's (half) done.\nEOF\n)\""

READ_ONLY = [
    "cd src && git log | head -3",
    "ls -la; cat README.md | wc -l",
    "grep -rn '.env' src --include='*.py' 2>/dev/null",
    "git status --short && git diff HEAD~1 -- src/*.py 2>&1 | tail -n 5",
    "git branch -a; git stash list; git remote -v; git config --get user.name; git show HEAD@{1}",
    "find . -name '*.py' -not -path './.git/*' | sort | uniq -c",
    "sed -n '1,20p' src/a.py",
    "LC_ALL=C timeout 5 env TZ=UTC grep -c x < README.md",
    "GIT_PAGER=cat git --no-pager log \\\n  --oneline",
    "[ -f README.md ] && echo yes || echo no  # a comment",
    "wc -l src/*.py *.md",
    'echo "$(git rev-parse HEAD)"',
    "bash -c 'ls src'",
    "cat <<'EOF' | wc -l\n$(touch z)\nEOF",
    "ls -l .env",
    "command -v python",
]
NOT_READ_ONLY = [
    "echo x > note.txt",
    "echo x >& note.txt",
    "cat README.md >> src/a.py",
    "{ ls; } > note.txt",
    "[ a > b ]",
    "env touch z",
    "timeout 5 nice touch z",
    "env -S 'touch z'",
    "ls | xargs rm",
    "ls | xargs sort",
    "bash -c 'touch z'",
    "ls $(touch z)",
    "ls `touch z`",
    "cat <(touch z)",
    'echo "${a:-$(touch z)}"',
    "echo ${a:-`touch z`}",
    "cat <<EOF\n`touch z`\nEOF",
    "cat <<-EOF\n\t$(touch z)\n\tEOF",
    "ls\n\\touch z",
    "ls & touch z",
    "x='a[$(touch z)]'; echo $((x))",
    "test -v 'a[$(touch z)]'",
    "printf -v PATH .; ls",
    "PATH=. ls",
    "LD_PRELOAD=./x.so ls",
    "for PATH in .; do ls; done",
    "GIT_EXTERNAL_DIFF=./x git diff",
    "ls() { touch z; }; ls",
    "./ls",
    "find . -delete",
    "find . -exec touch z \\;",
    "find . >/dev/null -delete",
    "find . -{delete,print}",
    "find . -fprint z",
    "find *",
    "sort -no z README.md",
    "sort --out=z README.md",
    'x=-oz; sort -m "$x" README.md',
    "uniq README.md z",
    "sed -i s/a/b/ README.md",
    "sed -n '1w z' README.md",
    "sed s/a/b/e README.md",
    "rg --pre ./x y",
    "tree -o z",
    "date -s now",
    "git diff --output=z",
    "git -c core.pager=./x log",
    "git grep -O./x y",
    "git config user.name x",
    "awk 'BEGIN { system(\"touch z\") }'",
    "echo 'unclosed",
]


@pytest.mark.parametrize(("agent", "tier"), [("ask", "bubblewrap"), ("accept-edits", "landlock"), ("contained", "off")])
async def test_only_verified_read_only_commands_run_where_commands_ask(project, agent, tier):
    policy = project.policy(agent, tier)
    assert [command for command in READ_ONLY if (await policy.run(command)).verdict != "allow"] == []
    assert [command for command in NOT_READ_ONLY if (await policy.run(command)).verdict != "ask"] == []


async def test_a_command_let_through_as_read_only_cannot_write_either(project):
    ruling = await project.policy("ask").run("ls")
    assert ruling.read_only and not ruling.access.workspace_writable


async def test_confined_work_never_asks_whatever_its_syntax(project):
    policy = project.policy()
    everyday = [
        "python -m venv .venv && . .venv/bin/activate && pip install -e . && pytest > /tmp/out.txt; cat /tmp/out.txt",
        "/usr/bin/env python3 - <<'EOF'\nopen('.env')\nEOF",
        "echo .env >> .gitignore",
        "grep -r '/home' . | cut -d / -f 2",
        "cat /proc/self/status /etc/os-release .env.test .env.example AGENTS.md",
        "curl http://localhost:3000/api/users -o /dev/null",
        "rm -rf build/* && mkdir -p /tmp/x && cp -r src /tmp/x/y",
        "cd /tmp && mkdir r && cd r && git init && echo a > a && git add a",
        "git clone https://example.com/d && cd d && git checkout v1 && make",
        "sudo make install",
        "(" * 3000,
        "a=(" * 20_000,
        "env " * 20_000,
        "echo {1..\U0010ffff}",
    ]
    for command in (*READ_ONLY, *NOT_READ_ONLY, *everyday):
        ruling = await policy.run(command)
        assert (command, ruling.verdict, ruling.access) == (command, "allow", Access())


async def test_scratch_work_in_tmp_is_private_even_where_the_real_tmp_has_that_name(project):
    policy = project.policy()
    with tempfile.NamedTemporaryFile(dir="/tmp") as users:
        ruling = await policy.run(f"rm -f {users.name}; make > {users.name}; cat {users.name}")
        assert (ruling.verdict, ruling.access) == ("allow", Access())
        assert (await policy.run(f"cat {users.name}")).verdict == "ask"


async def test_a_sandbox_without_its_own_tmp_points_to_tmpdir(project):
    ruling = await project.policy(tier="landlock").run("pytest > /tmp/absent-out.txt")
    assert ruling.verdict == "refuse" and "$TMPDIR" in ruling.reason


async def test_a_program_planted_on_the_path_is_not_taken_for_the_real_one(project):
    project.environ["PATH"] = f"{project.work}/.venv/bin:/usr/bin"
    policy = project.policy("ask")
    assert (await policy.run("ls")).verdict == "allow"
    project.write(".venv/bin/ls", "")
    assert (await policy.run("ls")).verdict == "ask"


async def test_without_a_sandbox_git_asks_in_a_repository_that_the_model_could_have_set_up(project):
    project.write("src/.git/config", "")
    assert (await project.policy(tier="off").run("cd src && git status")).verdict == "ask"


async def test_leaving_a_secret_file_out_does_not_ask_for_it(project):
    for command in ("tar czf a.tgz --exclude .env .", "rsync -a --exclude .env . copy"):
        assert (await project.policy().run(command)).verdict == "allow"


async def test_plain_git_gets_a_writable_repository(project):
    policy = project.policy()
    for command in (
        HEREDOC_COMMIT,
        "git commit -F - <<'EOF'\nSubject\nEOF",
        "git switch -c topic && git status | head -3",
        'git add $(git ls-files -m) && git commit -qm "At $(date)" && git log -1',
        "git stash; git merge --no-ff topic; git stash pop",
        "cd src && GIT_EDITOR=true git rebase --continue",
        "git tag -a v1 -m '-fix docs'",
        "git reset --hard && git reflog --oneline -5 && git bisect log && git submodule status --recursive",
        "git branch -d merged && git reset --soft HEAD~1",
    ):
        ruling = await policy.run(command)
        assert (command, ruling.verdict, ruling.access) == (command, "allow", Access(git_writable=True))


async def test_git_mixed_with_other_work_is_told_to_run_on_its_own(project):
    policy = project.policy(auto_approve=True)
    for command in ("pytest && git commit -m x", "git add . > log", 'git commit -m "$(make)"', "GIT_DIR=x git add ."):
        ruling = await policy.run(command)
        assert ruling.verdict == "refuse" and "in a call of its own" in ruling.reason


@pytest.mark.parametrize("auto_approve", [False, True])
async def test_pushing_and_destroying_history_ask(project, auto_approve):
    policy = project.policy(auto_approve=auto_approve)
    for command in (
        "push",
        "reset --hard HEAD~1",
        "branch -D x",
        "stash drop",
        "reflog expire --all",
        "gc --prune=now",
    ):
        ruling = await policy.run(f"git {command}")
        assert (command, ruling.verdict, ruling.access.git_writable) == (command, "ask", True)


async def test_git_that_could_run_a_program_or_rewrite_a_protected_file_asks(project):
    policy = project.policy()
    for command in ("-c core.editor=./x commit", "rebase -x ./x main", "apply --cached p", "mv README.md AGENTS.md"):
        assert (command, (await policy.run(f"git {command}")).verdict) == (command, "ask")


async def test_a_kept_yes_to_pushing_is_no_yes_to_forcing(project):
    policy = project.policy()
    policy.remember(await policy.run("git push origin main"), Decision("approve_for_session"))
    assert (await policy.run("git push origin topic")).verdict == "allow"
    for command in ("git push -f", "git push origin +main", "git push origin :main"):
        assert (await policy.run(command)).verdict == "ask"


@pytest.mark.parametrize("auto_approve", [False, True])
async def test_a_named_path_beyond_the_boundary_asks_and_the_yes_carries_it(project, auto_approve):
    policy = project.policy(auto_approve=auto_approve)
    plan, secret = project.outside / "plan.txt", project.work / ".env"
    (project.work / "link").symlink_to(plan)
    for command, access in {
        "cat .env": Access(read={secret}),
        "cd src && source ../.env && make": Access(read={secret}),
        "head .e*v": Access(read={secret}),
        "node --env-file=.env app.js": Access(read={secret}),
        "cat ~/notes/plan.txt": Access(read={plan}),
        'wc < "$HOME/notes/plan.txt"': Access(read={plan}),
        "cat link": Access(read={plan}),
        "cat ~/notes/*.txt": Access(read={project.outside}),
        "echo x >> AGENTS.md": Access(write={project.work / "AGENTS.md"}),
        "sed -i s/a/b/ AGENTS.md": Access(write={project.work / "AGENTS.md"}),
        "echo x > CLAUDE.md": Access(write={project.work / "CLAUDE.md"}),
    }.items():
        ruling = await policy.run(command)
        assert (command, ruling.verdict, ruling.access) == (command, "ask", access)
    assert (await policy.run("rm link")).verdict == "allow"
    assert (await policy.run("cat link")).flag == f"--add-dir {project.outside}"


async def test_a_secret_kept_for_the_project_reaches_programs_but_not_git(project):
    policy = project.policy()
    policy.remember(await policy.run("cat .env"), Decision("approve_for_project"))
    assert (await policy.run("npm run dev")).access.read == {project.work / ".env"}
    assert (await policy.run("git add -A")).access.read == set()
    (project.work / ".env").unlink()
    (project.work / ".env").symlink_to(project.outside)
    assert (await policy.run("npm run dev")).access.read == set()


async def test_what_undo_cannot_restore_is_read_freely_and_changed_only_with_a_yes(project):
    with open(big := project.work / "big.db", "wb") as file:
        file.truncate(5 << 30)
    policy = project.policy()
    assert (await policy.run("head big.db")).verdict == "allow"
    for command in ("sqlite3 big.db vacuum", "rm big.db"):
        ruling = await policy.run(command)
        assert (ruling.verdict, ruling.access.write) == ("ask", {big})


async def test_a_workspace_as_broad_as_home_gets_no_unasked_writes(project):
    policy = project.policy(cwd=str(project.home))
    ruling = await policy.run("python project/src/a.py")
    assert (ruling.verdict, ruling.access) == ("allow", Access(workspace_writable=False))
    assert (await policy.run("touch notes/x")).verdict == "ask"
    assert (await policy.run("cat .vibe/config.toml")).verdict == "ask"


async def test_plan_runs_commands_on_a_read_only_workspace(project):
    policy = project.policy("plan")
    ruling = await policy.run("pytest > /tmp/out")
    assert (ruling.verdict, ruling.access) == ("allow", Access(workspace_writable=False))
    for command, reason in (("touch x", None), ("git commit -m x", None), ("ls", "why not")):
        ruling = await policy.run(command, reason)
        assert ruling.verdict == "refuse" and "plan profile" in ruling.reason
    assert (await project.policy("plan", "none").run("pytest")).verdict == "refuse"
    assert (await project.policy("plan", auto_approve=True).run("touch x")).access == Access()


async def test_where_no_sandbox_works_every_command_asks_and_says_why(project):
    ruling = await project.policy(tier="none").run("ls")
    assert (ruling.verdict, ruling.flag, ruling.hook_may_allow) == ("ask", "--auto-approve", False)
    assert "No sandbox works" in ruling.reason and "vibe doctor" in ruling.reason
    lifted = project.policy(tier="none", auto_approve=True)
    assert (await lifted.run("make && git push && cat ~/notes/plan.txt")).verdict == "allow"
    assert (await lifted.run("cat .env")).verdict == "ask"


async def test_without_a_sandbox_a_read_whose_path_is_unknown_asks(project):
    policy = project.policy(tier="off")
    for command in (
        "cat $f",
        "cat ../notes/plan.txt",
        "cat .*/notes/*",
        "cd; cat notes/x",
        "cd no; cat ../notes/plan.txt",
    ):
        assert (command, (await policy.run(command)).verdict) == (command, "ask")


async def test_a_kept_yes_to_leaving_the_sandbox_is_for_one_prefix_as_the_whole_command(project):
    policy = project.policy(auto_approve=True)
    ruling = await policy.run("gh pr view 1", "needs my login")
    assert (ruling.verdict, ruling.access.confined) == ("ask", False) and "needs my login" in ruling.reason
    policy.remember(ruling, Decision("approve_permanently"))
    assert (await policy.run("gh pr view 2 --json title 2>&1", "again")).verdict == "allow"
    assert (await policy.run("gh pr view 2")).access.confined
    for command in (
        "gh pr merge 2",
        "gh pr view 2; ls",
        "gh pr view 2 | cat",
        "gh pr view $(ls)",
        "gh pr view 2 > out",
        "GH_PAGER=./x gh pr view 2",
        "env gh pr view 2",
        "./gh pr view 2",
        "gh pr view --template .env",
    ):
        assert (command, (await policy.run(command, "again")).verdict) == (command, "ask")
    for command in ("bash -c make", "python -c pass", "gh pr view 1 && make", "sudo make"):
        assert (await policy.run(command, "why")).choices == ("approve", "deny", "cancel_turn")


async def test_the_lists_of_mistral_vibe_apply_to_each_part(project):
    config = (
        '[tools.bash]\nallowlist = ["make test", "find", "echo"]\ndenylist = ["curl"]\nsensitive_patterns = ["tofu"]'
    )
    policy = project.policy("ask", config=config)
    assert (await policy.run("make test -j2 | tail")).verdict == "allow"
    for command in ("make testing", "make test && make", "find . -delete", "echo x > y", "make test ~/notes"):
        assert (command, (await policy.run(command)).verdict) == (command, "ask")
    for command in ("ls; curl x", "echo $(/usr/bin/curl x)", "sudo -u me env A=1 curl", "sh -c 'curl x'", "python"):
        ruling = await policy.run(command)
        assert ruling.verdict == "refuse" and "denylist" in ruling.reason and "[tools.bash]" in ruling.reason
    assert (await project.policy().run("tofu apply")).verdict == "ask"


@pytest.mark.parametrize(
    ("command", "label"),
    [
        ("touch b.txt", "touch *"),
        ("npm run build -- --watch", "npm run build *"),
        ("python -m pytest -x", "python -m pytest *"),
        ("python -c pass", "exactly: python -c pass"),
        ("uv run python x.py", "exactly: uv run python x.py"),
        ("rm -r src", "exactly: rm -r src"),
        ("make a > b", "exactly: make a > b"),
    ],
)
async def test_a_question_offers_the_narrowest_grant_and_keeps_it(project, command, label):
    policy = project.policy("ask")
    ruling = await policy.run(command)
    assert [permission.label for permission in ruling.permissions] == [label] and ruling.hook_may_allow
    policy.remember(ruling, Decision("approve"))
    assert (await policy.run(command)).verdict == "ask"
    policy.remember(ruling, Decision("approve_for_session"))
    assert (await policy.run(command)).source == "grant"


async def test_a_command_cannot_write_a_placeholder_over_a_secret(project):
    policy = project.policy()
    assert (await policy.run("echo 'KEY=[redacted:KEY:1a2b3c]' > .env.test")).verdict == "refuse"
