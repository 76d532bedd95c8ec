"""Ordinary work runs in the sandbox untouched, and asks only where it crosses the boundary."""

import importlib.util
import io
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.support.model import bash, call

REPOSITORY = Path(__file__).parents[2]
RUST = {name: Path(os.environ.get("TESTS_RUST_HOME", Path.home()), name) for name in (".cargo/bin", ".rustup")}
HAS_RUST = all(map(os.path.isdir, RUST.values()))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(autouse=True)
def toolchains(user_home, environ):
    """Python, pytest, Node and Rust, installed in home or reached through it."""
    programs = user_home / ".local/bin"
    programs.mkdir(parents=True)
    (programs / "python3").symlink_to(os.path.realpath(sys.executable))
    packages = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": user_home / ".local"}))
    packages.mkdir(parents=True)
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py"):
        origin = Path(importlib.util.find_spec(name).origin)
        if origin.name == "__init__.py":
            shutil.copytree(origin.parent, packages / name)
        else:
            shutil.copy(origin, packages)
    if node := shutil.which("node"):
        (programs / "node").symlink_to(node)
        (programs / "npm").symlink_to(Path(node).with_name("npm"))
    for name, folder in RUST.items() if HAS_RUST else ():
        (user_home / name).parent.mkdir(exist_ok=True)
        (user_home / name).symlink_to(folder)
    environ["PATH"] = f"{programs}:{user_home}/.cargo/bin:{environ['PATH']}"


async def test_a_day_of_work_asks_nothing(agent, git, work, tmp_path):
    (work / ".env.test").write_text("MODE=testing\n")
    (work / ".gitignore").write_text(".venv\n__pycache__\ntarget\n")
    git("add -A && git commit -qm settings && git switch -qc other")
    (work / "AGENTS.md").write_text("Be thorough.\n")
    git("commit -qam thorough && git switch -q main")
    (work / ".env").write_text("KEY=hidden")
    port = free_port()
    test = "def test_mode():\n    assert open('.env.test').read() == 'MODE=wrong\\n'\n"

    worker = await agent()
    *_, tested, _, served, committed, _ = await worker.does(
        call("write_file", path="test_mode.py", content=test),
        call("edit", file_path="test_mode.py", old_string="wrong", new_string="testing"),
        "python3 -m venv --without-pip --system-site-packages .venv",
        ".venv/bin/python -m pytest -q",
        f"python3 -m http.server {port} >/dev/null 2>&1 &",
        f"curl -sS --retry 30 --retry-connrefused --retry-delay 1 localhost:{port}/test_mode.py",
        "git add -A && git commit -m 'Test the mode'",
        "git switch other",
    )
    assert "1 passed" in tested and "def test_mode" in served, (tested, served)
    assert git("log -1 --format='%an <%ae> %s' main") == "Ada <ada@example.com> Test the mode", committed
    assert (work / "AGENTS.md").read_text() == "Be thorough.\n" and git("status --porcelain") == "?? .env"

    git(f"worktree add -q {tmp_path}/linked main")
    linked = await agent(cwd=str(tmp_path / "linked"))
    said = await linked.does("echo new > new.txt", "git add new.txt && git commit -m Linked")
    assert git("log -1 --format=%s main") == "Linked", said
    assert worker.questions == linked.questions == worker.talk.warnings == linked.talk.warnings == []


@pytest.mark.skipif(not (HAS_RUST and shutil.which("npm")), reason="needs rustup and Node")
async def test_node_and_cargo_ask_nothing(agent, work, user_home):
    (work / ".env").write_text("KEY=hidden")
    (work / "hello.js").write_text("require('fs').writeFileSync('from-node', String(6 * 7))")
    (work / "package.json").write_text('{"scripts": {"hello": "node hello.js"}}')
    worker = await agent()
    said = await worker.does("npm run hello", "cargo new -q app && cd app && cargo build -q && target/debug/app")
    assert (work / "from-node").read_text() == "42" and "Hello, world!" in said[1], said
    assert (work / "app/.git/HEAD").exists() and worker.questions == worker.talk.warnings == []
    assert os.listdir(user_home / ".cargo") == ["bin"]


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
async def test_uv_runs_with_a_cache_of_the_projects_own(agent, work, user_home, home):
    found = subprocess.run(["uv", "run", "--no-project", "sh", "-c", "echo $UV"], capture_output=True, text=True)
    if not found.stdout.strip():
        pytest.skip("needs uv")
    (user_home / ".local/bin/uv").symlink_to(found.stdout.strip())
    (work / "pyproject.toml").write_text('[project]\nname = "app"\nversion = "1"\n')
    (work / ".env").write_text("KEY=hidden")
    (work / "test_it.py").write_text("def test_it(): assert True")
    worker = await agent()
    said = await worker.runs("uv venv -q --system-site-packages && uv run --offline python -m pytest -q")
    assert "1 passed" in said and worker.questions == []
    assert list(home.glob("projects/*/caches/commands/uv")) and not (user_home / ".cache").exists()


async def test_threads_process_pools_and_a_tests_own_server_work(agent):
    script = """
import asyncio, http.server, multiprocessing, threading, time, urllib.request
if __name__ == "__main__":
    asyncio.run(asyncio.to_thread(time.sleep, 0.05))
    with multiprocessing.get_context("forkserver").Pool(2) as pool:
        print(pool.map(abs, [-1, -2]))
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("status", urllib.request.urlopen(f"http://localhost:{server.server_port}/").status)
"""
    worker = await agent()
    said = await worker.sneaks(script, "python3")
    assert "[1, 2]" in said and "status 200" in said and worker.questions == []


@pytest.mark.skipif(sys.platform != "linux", reason="only a setting opens a port on macOS")
async def test_installing_from_an_index_on_loopback_asks_once(agent, web, work):
    if subprocess.run([os.path.realpath(sys.executable), "-c", "import pip"], capture_output=True).returncode:
        pytest.skip("needs pip")
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("tiny.py", "")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    name = "/tiny-1-py3-none-any.whl"
    web.pages |= {"/simple/tiny/": f'<!DOCTYPE html><a href="{name}">tiny</a>'.encode(), name: wheel.getvalue()}
    worker = await agent()
    worker.will_answer("approve")
    index = f"--isolated --disable-pip-version-check -i http://127.0.0.1:{web.port}/simple"
    said = await worker.runs(f"python3 -m pip install {index} --target libs tiny")
    assert (work / "libs/tiny.py").exists(), said
    assert len(worker.questions) == 1 and len(web.heard) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only a setting opens a port on macOS")
async def test_a_database_on_the_host_asks_once_for_the_project(agent, database, work):
    (work / "query.py").write_text(
        f"import socket\nwith socket.create_connection(('localhost', {database.port})) as link:\n"
        "    link.sendall(b'select'); link.shutdown(socket.SHUT_WR); print(link.makefile().read())"
    )
    first = await agent()
    first.will_answer("approve_for_project")
    said = await first.does("python3 query.py", bash("python3 query.py # again"))
    later = await agent()
    said.append(await later.runs("python3 query.py"))
    assert [text.strip() for text in said] == ["hello SELECT"] * 3
    assert len(first.questions) == 1 and str(database.port) in first.questions[0].reason and later.questions == []


@pytest.mark.skipif(os.getuid() != 0 or not shutil.which("setpriv"), reason="only root can become someone else")
@pytest.mark.timeout(300)
def test_all_of_this_holds_for_an_ordinary_user(backend):
    # Root's home is replaced by one that anybody may enter, holding only the tools.
    needed = [sys.base_prefix, sys.prefix, REPOSITORY, *(RUST.values() if HAS_RUST else ())]
    mounts = ["--dev-bind", "/", "/", "--perms", "1777", "--tmpfs", "/tmp", "--tmpfs", Path.home()]
    for folder in map(Path, needed):
        mounts += [word for above in reversed(folder.parents[:-1]) for word in ("--dir", above)]
        mounts += ["--ro-bind", folder, folder]
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", backend]
    environ = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "TESTS_RUST_HOME": str(Path.home())}
    if not shutil.which("bwrap") or subprocess.run(["bwrap", *mounts, "true"], capture_output=True).returncode:
        pytest.skip("needs bwrap to lay out that user's files")
    command = ["bwrap", "--die-with-parent", *mounts, *nobody, *tests]
    done = subprocess.run(command, cwd=REPOSITORY, env=environ, capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout[-6000:] + done.stderr
