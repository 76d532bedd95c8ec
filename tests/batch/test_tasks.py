"""What one task gets, and what it leaves."""

import json
import os

from tests.support.model import HttpError


def script(*commands):
    return "".join(f"$ {command}\n" for command in commands)


def files_of(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_each_task_has_its_own_checkout_and_nothing_else_is_touched(batch, model, home, tmp_path):
    (batch.repository / "untracked.txt").write_text("private")
    before = files_of(batch.repository)
    batch.write(*({"id": name, "prompt": script(f"touch {name}", "ls")} for name in ("x", "y", "z")))
    batch("--jobs", 3)
    listings = [request.results[1].split() for request in model.requests if len(request.results) == 2]
    assert sorted(listings) == [["a.txt", "old.txt", name] for name in "xyz"]
    assert files_of(batch.repository) == before
    assert {path.name for path in home.iterdir()} <= {"config.toml", "cache"}
    assert not os.listdir(tmp_path / "tmp")
    export = batch.export("x")
    assert (export["outcome"], export["steps"], export["commit"]) == ("finished", 3, batch.git("rev-parse", "HEAD"))
    assert "touch x" in (batch.out / "x" / export["journal_dir"] / "journal.jsonl").read_text()


def test_the_patch_applies_with_new_binary_and_committed_work(batch, work):
    prompt = script(
        "echo two >> a.txt; echo kept > kept.log; echo noise > noise.log; mkdir __pycache__; touch __pycache__/a.pyc",
        "git add -f kept.log && git commit -qam Half",
        r"printf '\000\377' > 'new é.bin'; rm old.txt; printf 'a\r\nb' > run; chmod +x run; ln -s /etc/hostname link",
    )
    batch.write({"id": "a", "prompt": prompt, "check": "git log --oneline | grep Half && touch made-by-check"})
    batch()
    batch.git("apply", batch.out / "a/changes.patch")
    assert set(os.listdir(work)) == {".git", ".gitignore", "a.txt", "kept.log", "new é.bin", "run", "link"}
    assert (work / "a.txt").read_text() == "one\ntwo\n"
    assert [(work / name).read_bytes() for name in ("new é.bin", "run")] == [b"\0\xff", b"a\r\nb"]
    assert os.access(work / "run", os.X_OK) and os.readlink(work / "link") == "/etc/hostname"


def test_no_program_that_a_repository_names_runs_for_the_patch(batch, tmp_path):
    ran = f"touch {tmp_path}/ran; cat"
    batch.commit({".gitattributes": "* filter=x diff=x\n"})
    settings = (
        f'[core]\nfsmonitor = "{ran}"\n[filter "x"]\nclean = "{ran}"\nsmudge = "{ran}"\n[diff]\nexternal = "{ran}"'
    )
    (tmp_path / "settings").write_text(settings)
    batch.git("config", "include.path", tmp_path / "settings")
    plant = f"git init -q inner; echo in > inner/file; tee -a .git/config inner/.git/config < {tmp_path}/settings"
    (tmp_path / "plant").write_text(f"{plant}; echo two >> a.txt")
    batch.write({"id": "a", "prompt": script(f"sh {tmp_path}/plant")})
    batch("--no-sandbox", "--auto-approve")
    assert "+two" in batch.patch("a") and "+++ b/inner/file" in batch.patch("a")
    assert not (tmp_path / "ran").exists()


def test_repo_and_ref_choose_the_start_and_later_commits_stay_hidden(batch, model, tmp_path):
    batch.git("tag", "-am", "First", "v1")
    batch.commit({"a.txt": "solution\n", "part/b.txt": "bee\n"})
    prompt = script("cat a.txt; git log --all --oneline | wc -l")
    batch.write(
        {"id": "path", "prompt": prompt, "repo": "work", "ref": "HEAD~1"},
        {"id": "url", "prompt": prompt, "repo": batch.repository.as_uri(), "ref": "v1"},
        {"id": "part", "prompt": script("cat b.txt; echo more >> b.txt"), "repo": "work/part"},
        {"id": "gone", "repo": (tmp_path / "gone").as_uri()},
    )
    batch("--jobs", 1, cwd=tmp_path, status=2)
    assert [request.results[0].split() for request in model.requests if request.results] == [["one", "1"]] * 2 + [
        ["bee"]
    ]
    assert "+++ b/part/b.txt" in batch.patch("part")
    assert batch.statuses == {"path": "finished", "url": "finished", "part": "finished", "gone": "error"}


def test_only_a_batch_whose_tasks_all_finish_and_pass_exits_0(batch):
    solved = {"id": "solved", "prompt": script("touch b"), "check": "test -f b"}
    batch.write(
        solved,
        {"id": "unsolved", "check": "echo no b; exit 4"},
        {"id": "hangs", "check": "sleep 100", "check_timeout": 0.2},
        {"id": "limited", "prompt": script("true"), "max_turns": 1, "check": "true"},
    )
    table = batch(status=3).stdout
    assert batch.statuses == {"solved": "passed", "unsolved": "failed", "hangs": "failed", "limited": "stopped"}
    assert all(words in table for words in ("exited with 4", "timed out", "turn limit", "2 failed, 1 passed"))
    assert batch.export("unsolved")["check"] == {"status": 4, "output": "no b\n"}
    batch.write(solved)
    assert json.loads(batch("--output", "json").stdout) == batch.summary


def test_a_check_is_confined_and_its_output_redacted(batch, user_home, tmp_path):
    (user_home / "diary").write_text("dear diary")
    token = "tok-9f8e7d6c5b4a39281706"
    batch.write({"id": "a", "check": f"cat ~/diary; touch {tmp_path}/outside; echo got $SERVICE_TOKEN"})
    batch("--allow-env", "SERVICE_TOKEN", env={"SERVICE_TOKEN": token})
    output = batch.export("a")["check"]["output"]
    assert "got [" in output and token not in output and "dear diary" not in output
    assert not (tmp_path / "outside").exists()


def test_flags_and_lines_choose_profile_and_model(batch, model):
    batch.write(
        {"id": "asks", "prompt": script("touch b")},
        {"id": "runs", "prompt": script("touch b"), "agent": "contained", "model": "other"},
    )
    assert "asks: Denied" in batch("--agent", "ask", "--jobs", 1).stderr
    assert (batch.patch("asks"), "b/b" in batch.patch("runs")) == ("", True)
    assert [request.json["model"] for request in model.requests] == ["scripted"] * 2 + ["other"] * 2


def test_a_checkout_is_trusted_only_by_the_flag(batch, model, home):
    batch.commit({"AGENTS.md": "Use tabs."})
    (home / "trusted_folders.toml").write_text(f'trusted = ["{batch.repository}"]')
    batch.write({"id": "a"}, {"id": "b"})
    assert batch("--output-dir", batch.repository / "out").stderr.count("--trust") == 1
    batch("--trust")
    assert ["Use tabs." in request.text for request in model.requests] == [False, False, True, True]


def test_a_login_in_a_url_is_recorded_nowhere(batch, model):
    model.pages["/repo.git/info/refs"] = HttpError(403)
    batch.write({"id": "a", "repo": f"http://ada:hunter2@127.0.0.1:{model.server_port}/repo.git"})
    done = batch(status=2)
    assert "403" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr + str(files_of(batch.out))


def test_bare_shallow_and_linked_repositories_are_sources_too(batch, tmp_path):
    batch.commit({"a.txt": "two\n"})
    batch.git("clone", "--bare", ".", tmp_path / "bare")
    batch.git("clone", "--depth=1", batch.repository.as_uri(), tmp_path / "shallow")
    batch.git("worktree", "add", tmp_path / "linked")
    names = ("bare", "shallow", "linked")
    batch.write(*({"id": name, "repo": f"../{name}", "check": "git log && grep two a.txt"} for name in names))
    batch()
    assert batch.statuses == dict.fromkeys(names, "passed")
