"""A batch as a whole: stopping, going on, money and rate limits."""

import os
import resource
import signal
import threading
from collections import Counter

import pytest

from tests.support.command import wait_until
from tests.support.model import Answer, HttpError, bash
from tests.support.terminal import Terminal


def asked(model):
    return Counter(request.prompts[0] for request in model.requests)


def holding(model, *names):
    """The model answers these tasks only once the event is set."""
    release = threading.Event()
    model.default = lambda request: Answer("Done.", hold=release if request.prompts[0] in names else None)
    return release


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_batch_killed_midway_loses_no_task_and_records_none_twice(batch, model, tmp_path, ending):
    release, names = holding(model, "c", "d"), list("abcdef")
    batch.write(*({"id": name} for name in names))
    process = batch.start("--jobs", 2)
    model.wait_for(4)
    assert "Another batch" in batch(status=1).stderr
    process.send_signal(ending)
    assert process.wait() == (3 if ending == signal.SIGINT else -ending)
    early = batch.export("a")
    release.set()

    assert "Running 4 of 6" in batch().stderr
    assert batch.recorded == names == [task["id"] for task in batch.summary["tasks"]]
    assert asked(model) == {"a": 1, "b": 1, "c": 2, "d": 2, "e": 1, "f": 1}
    assert batch.export("a") == early
    assert not os.listdir(tmp_path / "tmp")


def test_an_interrupt_ends_a_check_and_leaves_the_task_unfinished(batch, environ, work):
    batch.write({"id": "slow-one", "check": "sleep 100"}, {"id": "next"})
    with Terminal([*map(str, batch.arguments), "--jobs", "1"], work, environ) as terminal:
        terminal.sees("slow-one  running", "Checking", "2 tasks: 1 running, 1 unfinished")
        terminal.write("\x03")
        assert terminal.wait() == 3
        assert "Interrupted." in terminal.screen and "running" not in terminal.screen
    assert batch.export("slow-one")["outcome"] == "terminated"


def test_only_errors_and_changed_lines_run_again_and_old_results_are_kept(batch, model):
    tasks = [{"id": "broke"}, {"id": "wrong", "check": "false"}, {"id": "edited"}, {"id": "cut", "max_turns": 0}]
    model.play(HttpError(401, "Expired"))
    batch.write(*tasks)
    batch("--jobs", 1, status=2)
    tasks[2]["prompt"], tasks[3]["max_turns"] = "better", 5
    batch.write(*tasks)
    batch(status=3)
    assert asked(model) == {"broke": 2, "wrong": 1, "edited": 1, "better": 1, "cut": 1}
    assert {path.parts[-3] for path in batch.out.glob(".batch/earlier/*/*/export.json")} == {"broke", "edited", "cut"}


def test_the_ceiling_stops_running_tasks_and_holds_across_runs(batch, model, configure):
    configure(input_price=1_000_000)
    model.default = lambda request: Answer(
        "Done.", [bash(f"echo {len(request.results)}")] * (request.prompts[0] == "endless"), usage=(1, 0)
    )
    batch.write({"id": "a"}, {"id": "endless", "max_turns": 6}, {"id": "last"})
    for _ in range(2):
        assert "ceiling of $3" in batch("--jobs", 1, "--max-total-price", 3, status=3).stdout
        assert (len(model.requests), batch.summary["cost_usd"]) == (3, 3)
    assert batch.statuses == {"a": "finished", "endless": "unfinished", "last": "unfinished"}
    batch("--jobs", 1, "--max-total-price", 10, status=3)
    assert batch.statuses == {"a": "finished", "endless": "stopped", "last": "finished"}


def test_a_ceiling_that_cannot_bite_is_pointed_out(batch):
    batch.write({"id": "a"})
    assert "no prices" in batch("--max-total-price", 1).stderr


def test_one_rate_limit_holds_every_task_back(batch, model):
    def first_of_two(request):
        wait_until(lambda: len(model.requests) == 2)
        return HttpError(429, "Slow down", {"Retry-After": "2"})

    model.play(first_of_two, Answer("Done.", delay=1))
    batch.write({"id": "a"}, {"id": "b"}, {"id": "c"})
    batch("--jobs", 2)
    assert len(model.requests) == 4
    assert all(request.arrived > model.requests[1].arrived + 2 for request in model.requests[2:])


def test_few_file_descriptors_mean_fewer_tasks_at_once(batch):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 512))

    batch.write(*({"id": f"t{number}", "prompt": "$ true"} for number in range(12)))
    assert "ulimit" in batch("--jobs", 12, preexec_fn=limit).stderr
