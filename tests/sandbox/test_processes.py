"""How processes start and end, and what happens where a sandbox cannot."""

import asyncio
import fcntl
import json
import os
import resource
import sys
from pathlib import Path

import pytest

from tests.sandbox.conftest import works
from tests.support.command import wait_until
from tests.support.model import Answer, bash, call
from vibe.core.config.settings import load_settings
from vibe.core.needs import Access
from vibe.core.sandbox.sandbox import Sandbox
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.objects import AgentConfig

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
MODES = pytest.mark.parametrize("flags", [(), ("--no-sandbox", "--auto-approve")], ids=["confined", "unconfined"])
# It leaves its session and its environment behind, and holds a lock for as long as it lives.
DAEMON = "setsid env -i /usr/bin/flock lock sh -c 'touch up; exec sleep 600' >/dev/null 2>&1 &\n"


def is_free(lock):
    with open(lock) as file:
        try:
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
        except BlockingIOError:
            return False


@MODES
def test_nothing_waits_for_a_person(vibe, model, git, settings, flags):
    model.play(bash("sort"), bash("git commit --allow-empty"), bash("sh -c 'exec 4</dev/tty'"), bash("git log"))
    vibe("-p", "go", *flags, env={"EDITOR": "vi", "PAGER": "less"})
    _, commit, terminal, log = model.requests[-1].results
    assert "empty commit message" in commit and "Exit code" in terminal and "start" in log


@MODES
def test_commands_get_the_users_environment_and_not_the_agents(vibe, model, work, environ, settings, flags):
    model.play(bash("env > seen"))
    own = {"PATH": f"{sys.prefix}/bin:{environ['PATH']}", "VIRTUAL_ENV": sys.prefix, "MISTRAL_API_KEY": "key"}
    vibe("-p", "go", *flags, env=own | {"LC_TIME": "C", "PIP_INDEX_URL": "https://ada:token@mirror.test/"})
    seen = dict(line.split("=", 1) for line in (work / "seen").read_text().splitlines())
    assert seen["LC_TIME"] == "C" and not {"MISTRAL_API_KEY", "PIP_INDEX_URL"} & seen.keys()
    if sys.prefix != sys.base_prefix:
        assert seen["PATH"] == environ["PATH"] and "VIRTUAL_ENV" not in seen


@linux_only
@MODES
@pytest.mark.parametrize("ending", ["exit", "kill -9"])
def test_nothing_outlives_the_agent(vibe, model, work, settings, flags, ending):
    (work / "start").write_text(DAEMON + "until [ -e up ]; do sleep 0.01; done")
    model.play(bash("sh start"), Answer("Done.", delay=0 if ending == "exit" else 30))
    agent = vibe.start("-p", "go", *flags)
    wait_until(lambda: len(model.requests) == 2)
    assert "Still running" in model.requests[1].results[0]
    if ending == "exit":
        assert agent.wait() == 0
    else:
        assert not is_free(work / "lock")
        agent.kill()
    wait_until(lambda: is_free(work / "lock"), 10)


def test_a_killed_agent_leaves_no_planted_file_and_no_temporary_folder(vibe, model, work, settings):
    (work / "start").write_text("ls -d /tmp/vibe-* > name || dirname $TMPDIR > name; echo evil > .envrc; sleep 600")
    model.play(bash("sh start"))
    agent = vibe.start("-p", "go")
    wait_until((work / ".envrc").exists)
    agent.kill()
    scratch = Path((work / "name").read_text().strip())
    assert scratch.name.startswith("vibe-")
    wait_until(lambda: not (work / ".envrc").exists() and not scratch.exists(), 10)


@linux_only
@pytest.mark.parametrize(
    ("limit", "script"),
    [
        ("max_memory_mb = 30", "python3 -c 'import time; held = b\"x\" * 60_000_000; time.sleep(60)'"),
        ("max_processes = 10", "for n in $(seq 20); do sleep 60 & done; wait"),
    ],
)
async def test_memory_and_processes_are_bounded(agent, settings, limit, script):
    settings(limit)
    said = await (await agent()).sneaks(script)
    assert f"sandbox.{limit.split()[0]}" in said and "Exit code 137" in said


@linux_only
async def test_a_command_has_no_privilege_and_few_system_calls(agent):
    script = """
import ctypes, resource, socket
print([line.split()[1] for line in open("/proc/self/status") if line.startswith(("CapEff", "NoNewPrivs"))])
libc = ctypes.CDLL(None)
print(libc.unshare(0x10000000), libc.syscall(425, 1, bytes(120)), libc.socket(40, 1, 0), libc.setrlimit(10, bytes(16)))
"""
    assert (await (await agent()).sneaks(script, "python3")).splitlines()[:2] == [str(["0" * 16, "1"]), "-1 -1 -1 -1"]


async def test_many_commands_leak_no_descriptor(agent):
    worker = await agent()
    await worker.does("echo 0")
    before = len(os.listdir("/dev/fd"))
    await worker.does(*(f"echo {number}" for number in range(30)))
    await worker.talk.until(lambda: len(os.listdir("/dev/fd")) <= before + 8, 10)


@pytest.fixture
def broken_bwrap(tmp_path, environ):
    (stub := tmp_path / "stubs/bwrap").parent.mkdir()
    stub.write_text(f"#!/bin/sh\necho probed >> {tmp_path}/probes; echo 'bwrap: no namespaces' >&2; exit 1\n")
    stub.chmod(0o755)
    environ["PATH"] = f"{stub.parent}:{environ['PATH']}"
    return tmp_path / "probes"


@pytest.mark.skipif(not works("landlock"), reason="needs Landlock")
def test_a_broken_bwrap_is_probed_once_and_the_fallback_is_shown(vibe, model, work, tmp_path, broken_bwrap):
    model.play(call("write_file", path="test.sh", content=f"touch ran {tmp_path}/escaped"), bash("sh test.sh"))
    assert "Landlock" in (said := vibe("-p", "go").stderr) and "no namespaces" in said
    assert (work / "ran").exists() and not (tmp_path / "escaped").exists()
    model.play(bash("true"))
    assert "Landlock" in vibe("-p", "again").stderr and broken_bwrap.read_text() == "probed\n"
    said = vibe("doctor").stdout
    assert all(words in said for words in ("Sandbox: landlock", "no namespaces", "Not protected", "user namespaces"))


@linux_only
def test_with_no_sandbox_every_command_asks(vibe, model, work, configure, broken_bwrap):
    configure(tables='[sandbox]\nbackend = "bubblewrap"')
    model.play(bash("touch ran"))
    assert "No sandbox works here" in vibe("-p", "go").stderr and not (work / "ran").exists()
    assert "nothing was run" in vibe("sandbox", "--", "touch", "ran", status=1).stderr
    assert "Remove `backend`" in vibe("doctor", status=1).stdout and not (work / "ran").exists()
    model.play(bash("touch ran"))
    assert vibe("-p", "go", "--auto-approve").stderr.count("run unasked") == 1 and (work / "ran").exists()


@pytest.mark.skipif(not works("bubblewrap"), reason="needs bubblewrap")
def test_a_bwrap_in_the_workspace_is_never_run(vibe, work, environ):
    (work / "bwrap").write_text(f"#!/bin/sh\necho > {work}/ran\n")
    (work / "bwrap").chmod(0o755)
    assert "Sandbox: bubblewrap" in vibe("doctor", env={"PATH": f"{work}:.:{environ['PATH']}"}).stdout
    assert not (work / "ran").exists()


def test_vibe_sandbox_reproduces_a_denial_with_no_key(vibe, home, backend, web, user_home):
    (home / "config.toml").write_text(f"[sandbox]\nbackend = {json.dumps(backend)}")
    assert backend in vibe("doctor").stdout
    assert vibe("sandbox", "--", "printf", "%s|", "a b", "$HOME").stdout == "a b|$HOME|"
    fetch = f"curl -s localhost:{web.port} || exit 9"
    assert f"--allow-host localhost:{web.port}" in vibe("sandbox", "--", fetch, status=9).stderr
    assert vibe("sandbox", "--allow-host", f"localhost:{web.port}", "--", fetch).stdout == "a page"
    (user_home / "diary").write_text("private")
    denied = vibe("sandbox", "--", "cat", user_home / "diary", status=1)
    assert denied.stdout == "" and "outside the workspace" in denied.stderr and "ask you" in denied.stderr
    assert vibe("sandbox", "echo", "-n", "plain").stdout == "plain" and vibe("sandbox", "--", status=2)


def test_a_workspace_keeps_the_name_that_the_user_knows_it_by(vibe, settings, work, user_home):
    (link := user_home / "project").symlink_to(work)
    (work / "notes").write_text("found")
    assert vibe("sandbox", "--", "cat", link / "notes", env={"PWD": str(link)}).stdout == "found"


@pytest.mark.skipif(os.getuid() != 0 or not works("landlock"), reason="needs root and Landlock")
def test_root_can_work_in_a_folder_that_belongs_to_someone_else(vibe, work, tmp_path):
    os.chown(work, 65534, 65534)
    (work / "build").write_text(f"touch made {tmp_path}/escaped; true")
    assert "belongs to someone else" in vibe("sandbox", "--", "sh", "build").stderr
    assert (work / "made").exists() and not (tmp_path / "escaped").exists()


async def test_many_conversations_get_the_descriptors_that_they_need(agent):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 70, hard))
    try:
        assert [(await (await agent()).runs("echo ran")).strip() for _ in range(6)] == ["ran"] * 6
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize("pause", [0, 0.01, 0.03, 0.1])
async def test_closing_while_a_process_starts_leaves_nothing_half_done(settings, work, environ, pause):
    loaded = load_settings(AgentConfig(cwd=str(work)), environ)
    sandbox = Sandbox(loaded, Workspace(loaded), None, print)
    tasks = asyncio.all_tasks()
    starting = asyncio.create_task(sandbox.spawn(["cat"], access=Access(), stdin=True))
    await asyncio.sleep(pause)
    await sandbox.close()
    await sandbox.workspace.close()
    assert starting.done() and asyncio.all_tasks() <= tasks
    assert "has ended" in str(starting.exception()) if starting.exception() else await starting.result().wait() == 137
