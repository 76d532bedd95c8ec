"""A real scheduler and real workers, on loopback."""

import re
import signal
import subprocess
import threading
from collections import Counter

import pytest

from tests.support.command import wait_until
from tests.support.model import Answer

pytest.importorskip("distributed")

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    def __init__(self, vibe, folder):
        self._vibe, self._folder = vibe, folder

    def start(self, *flags):
        self.scheduler = self._start("scheduler", "scheduler", "--port", 0, *flags)
        return self._await("scheduler", r"Scheduler at: +(\S+)")

    def worker(self, name, address, *flags, key="worker-key"):
        process = self._start(name, "worker", address, "--no-nanny", "--nthreads", 2, *flags, SCRIPTED_KEY=key)
        self._await(name, "(Registered to)")
        return process

    def _start(self, name, *arguments, **variables):
        (folder := self._folder / name).mkdir()
        with open(folder / "log", "w") as log:
            options = {"cwd": folder, "env": variables | {"TMPDIR": str(folder)}, "stdout": log, "stderr": log}
            return self._vibe.start(*arguments, *LOOPBACK, program="dask", **options)

    def _await(self, name, pattern):
        return wait_until(lambda: re.search(pattern, (self._folder / name / "log").read_text()), 90)[1]


@pytest.fixture
def cluster(vibe, tmp_path, configure):
    configure(key_variable="SCRIPTED_KEY", input_price=1000)
    return Cluster(vibe, tmp_path)


def key_of(request):
    return request.headers["Authorization"].removeprefix("Bearer ")


def test_a_killed_workers_tasks_run_again_and_each_is_recorded_once(batch, cluster, model, tmp_path):
    def think(request):
        release.wait(60)
        return batch.follow(request)

    release, names, model.default = threading.Event(), list("abcdef"), think
    address = cluster.start()
    doomed = cluster.worker("one", address, key="key-of-one")
    cluster.worker("two", address, key="key-of-two")
    batch.write(*({"id": name, "prompt": f"$ echo {name} >> a.txt", "check": "grep one a.txt"} for name in names))
    process = batch.start("--scheduler", address, "--jobs", 6, env={"SCRIPTED_KEY": "key-of-the-client"})
    model.wait_for(4, timeout=60)
    # The workers go on with what they were sent.
    batch.repository.rename(tmp_path / "elsewhere")
    doomed.kill()
    doomed.wait()
    release.set()

    assert process.wait() == 0, process.stderr.read()
    assert Counter(map(key_of, model.requests)) == {"key-of-one": 2, "key-of-two": 12}
    assert sorted(re.findall(r"^(\w)  passed", process.stderr.read(), re.MULTILINE)) == batch.recorded == names
    assert all(batch.patch(name).endswith(f" one\n+{name}\n") for name in names)
    assert not (batch.out / ".batch/earlier").exists()
    assert batch.summary["cost_usd"] == pytest.approx(sum(task["cost_usd"] for task in batch.summary["tasks"]))
    assert batch.summary["cost_usd"] > 0


def test_over_tls_strangers_are_refused_and_a_dead_batchs_tasks_stop(batch, cluster, model, tmp_path, environ):
    pem = tmp_path / "cluster.pem"
    making = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=cluster -keyout {pem} -out {pem}"
    subprocess.run(making.split(), check=True, capture_output=True)
    tls = ("--tls-ca-file", pem, "--tls-cert", pem, "--tls-key", pem)
    address = cluster.start("--protocol", "tls", *tls)
    cluster.worker("one", address, *tls)
    batch.write({"id": "a"})
    assert "Cannot reach the scheduler" in batch("--scheduler", address, status=1).stderr

    environ |= {f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(pem) for name in ("CA_FILE", "CLIENT__CERT", "CLIENT__KEY")}
    model.play(Answer("Never", hold=threading.Event()))
    process = batch.start("--scheduler", address)
    model.wait_for(1, timeout=60)
    assert list((tmp_path / "one").rglob("checkout"))
    process.send_signal(signal.SIGKILL)
    wait_until(lambda: not subprocess.run(["find", tmp_path / "one", "-name", "checkout"], capture_output=True).stdout)

    model.default = Answer("Done.", usage=(1, 0))
    batch.write({"id": "a"}, {"id": "b", "prompt": "$ true"})
    model.play(model.default, lambda request: Answer("Half", [batch.follow(request)], usage=(1, 0)))
    model.play(Answer("Never", hold=threading.Event()))
    batch("--scheduler", address, "--jobs", 1, "--max-total-price", 0.002, status=3)
    assert batch.statuses == {"a": "finished", "b": "unfinished"}


def test_a_lost_scheduler_ends_the_batch_with_what_it_has(batch, cluster, model):
    address = cluster.start()
    cluster.worker("one", address)
    model.play("Done.", Answer("Never", hold=threading.Event()))
    batch.write({"id": "a"}, {"id": "b"}, {"id": "c"})
    process = batch.start("--scheduler", address, "--jobs", 1)
    model.wait_for(2, timeout=60)
    cluster.scheduler.kill()
    assert process.wait() == 2
    assert "Traceback" not in process.stderr.read()
    assert batch.statuses == {"a": "finished", "b": "error", "c": "unfinished"}
