"""A command never hangs the agent or floods it, and a job runs on between calls."""

import asyncio
import fcntl
import os
import re
import sys

import pytest

from tests.support.model import bash

# Whoever runs this holds a lock on the file `held` for as long as it lives.
LOCK = "import fcntl, time; f = open('held', 'w'); fcntl.flock(f, 2); print('held', flush=True); time.sleep(90)"
HOLD = f'python3 -c "{LOCK}"'


def is_held(work):
    with open(work / "held", "a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


async def test_a_result_is_the_output_and_a_failure_adds_its_code(tools):
    assert (await tools.bash(command="echo a; echo b >&2; echo c")).output_text == "a\nb\nc\n"
    state = await tools.bash(command="printf '\\377'; exit 3")
    assert (state.status, state.output_text, state.output["exitCode"]) == ("completed", "\ufffd\n[Exit code 3]", 3)


async def test_nothing_waits_for_stdin_a_pager_or_an_editor(tools, environ, user_home):
    environ |= {"EDITOR": "vi", "PAGER": "less"}
    (user_home / ".gitconfig").write_text("[user]\nname = A\nemail = a@example.org\n")
    await tools.open(no_sandbox=True, auto_approve=True)
    assert (await tools.bash(command="sort; sort & wait")).output["exitCode"] == 0
    assert "exit code 0" in (await tools.bash(command="sort", background=True)).output_text
    assert (await tools.bash(command="cat /dev/tty")).output["exitCode"] == 1
    assert "empty commit message" in (await tools.bash(command="git init -q; git commit --allow-empty")).output_text
    assert "first" in (await tools.bash(command="git commit -q --allow-empty -m first; git -p log")).output_text


@pytest.mark.parametrize("child", ["sleep 90", "yes", "python3 -c 'import os, time; os.setsid(); time.sleep(90)'"])
async def test_a_child_that_holds_the_pipe_is_named_and_not_waited_for(tools, child):
    state = await tools.bash(command=f"{child} & echo up", timeout_seconds=60)
    assert (state.output["exitCode"], state.output["timedOut"]) == (0, False)
    assert "Still running, as job 1" in state.output_text
    assert "still run" in (await tools.job(action="list")).output_text
    await tools.job(action="stop", id=1)
    assert "still run" not in (await tools.job(action="list")).output_text


def test_what_was_left_running_ends_with_the_run(vibe, model, work):
    model.play(bash(f"{HOLD} > said & until [ -s said ]; do sleep 0.02; done"))
    vibe("-p", "go", "--auto-approve")
    assert ((work / "said").read_text(), is_held(work)) == ("held\n", False)


async def test_a_flood_keeps_its_start_its_end_the_true_amount_and_a_capped_log(tools):
    state = await tools.bash(command="echo first; yes 123456789 | head -c 200000000; echo the error; exit 2")
    head, omitted, total, log, tail = re.fullmatch(
        r"(.*\n)\[(\d+) of (\d+) bytes omitted\. .* in (\S+)\]\n(.*)\[Exit code 2\]", state.output_text, re.DOTALL
    ).groups()
    assert (head[:6], tail[-10:], int(total)) == ("first\n", "the error\n", 200_000_016)
    assert len(head) + int(omitted) + len(tail) == int(total)
    assert len(head + tail) <= 16_000
    assert (await tools.read_file(path=log, limit=1)).output["content"] == "first\n"
    assert (await tools.grep(pattern="the error", path=log)).output["matchCount"] == 1
    assert int((await tools.bash(command=f"wc -c < {log}")).output_text) <= 2_000_000
    assert tools.driver.questions == []


async def test_one_long_line_keeps_both_ends_and_its_log_holds_no_secret(tools, work, environ):
    environ["SERVICE_API_KEY"] = secret = "k9Xv2mQ7rT4wZ8bN5cL1"
    (work / "f").write_text(f"start {f'{secret} ' * 15_000}end\n")
    text = (await tools.bash(command="cat f")).output_text
    assert (text[:6], text[-4:]) == ("start ", "end\n")
    assert secret[:4] not in text and secret[-4:] not in text
    log = re.search(r"is in (\S+)\]", text)[1]
    assert (await tools.bash(command=f"grep -c {secret[:8]} {log}")).output_text.startswith("0\n")


async def test_a_file_tool_means_the_same_tmp_as_a_command(tools):
    folder = (await tools.bash(command='printf %s "${TMPDIR:-/tmp}"')).output_text
    note = f"{folder}/note-{os.urandom(8).hex()}"
    await tools.write_file(path=note, content="hello")
    assert (await tools.bash(command=f"cat {note}")).output_text == "hello"


async def test_at_the_time_limit_the_output_so_far_is_kept_and_the_tree_is_killed(tools, work):
    state = await tools.bash(command=f"echo building; {HOLD} & wait", timeout_seconds=1.5)
    assert state.output_text.startswith("building\n")
    assert "Did not finish: stopped after 1.5 seconds" in state.output_text
    await tools.driver.until(lambda: not is_held(work), 10)


async def test_a_timeout_meant_as_milliseconds_is_held_to_the_ceiling(tools, monkeypatch, configure):
    monkeypatch.setattr("vibe.core.tools.bash.MAX_SECONDS", 0.3)
    configure(tables="[tools.bash]\ndefault_timeout = 0.1")
    assert "after 0.3 seconds" in (await tools.bash(command="sleep 90", timeout=120000)).output_text


async def test_output_shows_while_a_command_runs_and_an_interrupt_kills_it(session, model, work):
    driver = await session(auto_approve=True)
    model.play(bash(f"{HOLD} & wait"))
    await driver.begin("go")
    await driver.until(lambda: any("held\\n" in repr(event) for event in driver.events), 30)
    await driver.interrupt()
    await driver.until(lambda: not is_held(work), 10)


async def test_commands_see_the_users_path_and_neither_our_paths_nor_keys(tools, environ):
    environ["MISTRAL_API_KEY"] = "k9Xv2mQ7rT4wZ8bN5cL1"
    text = (await tools.bash(command="env; command -v python3")).output_text
    assert environ["PATH"] in text
    assert "MISTRAL" not in text
    assert sys.prefix == sys.base_prefix or sys.prefix not in text


async def test_leaving_the_sandbox_asks_with_the_reason_even_when_all_else_is_approved(tools, tmp_path):
    arguments = {"command": f"echo x > {tmp_path}/outside", "outside_sandbox_reason": "to leave a note"}
    (await tools.open(auto_approve=True)).will_answer("deny", "approve")
    await tools.bash(**arguments)
    assert "to leave a note" in tools.driver.questions[0].reason
    assert not (tmp_path / "outside").exists()
    await tools.bash(**arguments)
    assert (tmp_path / "outside").exists()


async def test_the_model_is_woken_when_a_job_ends(tools, model, work):
    started = await tools.bash(command="until [ -e go ]; do sleep 0.05; done; echo built; exit 4", background=True)
    assert "Job 1 is running" in started.output_text
    (work / "go").touch()
    woken = await asyncio.to_thread(model.wait_for, 3)
    assert "built\n[Job 1 ended with exit code 4]" in woken.prompts[-1]


async def test_a_job_can_be_fed_read_and_stopped(tools, work):
    await tools.bash(command=f"read name; echo hello $name; {HOLD}", background=True, stdin=True)
    assert (await tools.job(action="write", id=1, text="you\n")).output_text.startswith("hello you\n")
    await tools.driver.until(lambda: is_held(work), 30)
    assert "Job 1 was stopped" in (await tools.job(action="stop", id=1)).output_text
    await tools.driver.until(lambda: not is_held(work), 10)
    assert "hello" not in (await tools.job(action="read", id=1)).output_text
    assert "takes no input" in (await tools.job(action="write", id=1, text="x")).output_text
    assert "There is no job 7" in (await tools.job(action="read", id=7)).output_text


async def test_input_to_a_job_is_ruled_on_like_a_command(tools, work):
    (await tools.open(agent="ask")).will_answer("approve", "deny", "approve")
    await tools.bash(command="xargs -n1 touch", background=True, stdin=True)
    assert (await tools.job(action="write", id=1, text="refused\n")).status == "failed"
    await tools.job(action="write", id=1, text="allowed\n")
    assert "exit code 0" in (await tools.job(action="write", id=1)).output_text
    assert [path.name for path in work.iterdir()] == ["allowed"]


async def test_a_command_that_looks_for_a_job_is_pointed_to_the_job_tool(tools):
    await tools.bash(command="sleep 90", background=True)
    assert "Use the job tool" in (await tools.bash(command="kill -0 %1")).output_text
