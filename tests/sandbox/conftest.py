"""A scripted model at work under each back end, and services of the test's own for it to reach."""

import socketserver
import subprocess
import sys
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from tests.support.model import bash


@cache
def works(backend):
    if sys.platform != "linux" or backend == "seatbelt":
        return sys.platform == "darwin" and backend == "seatbelt"
    if backend == "landlock":
        from vibe.core.sandbox.backends import landlock

        return landlock.version() >= 3
    probe = "bwrap --unshare-user --unshare-net --unshare-pid --ro-bind / / --proc /proc true"
    return subprocess.run(probe, shell=True, capture_output=True).returncode == 0


@pytest.fixture(params=["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"])
def backend(request):
    if not works(request.param):
        pytest.skip(f"{request.param} does not work here")
    return request.param


@pytest.fixture
def settings(configure, backend):
    """Writes the user's config: the back end, then more keys of [sandbox] or more tables."""

    def write(more=""):
        configure(tables=f'[sandbox]\nbackend = "{backend}"\n{more}')

    write()
    return write


@pytest.fixture
def git(work, environ, user_home):
    """The user's own git, in a repository with one commit."""

    def run(command, cwd=work):
        done = subprocess.run(f"git {command}", shell=True, cwd=cwd, env=environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    (user_home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n[http]\nextraHeader = tok3n\n")
    (work / "AGENTS.md").write_text("Be brief.\n")
    run("init -qb main && git add -A && git commit -qm start")
    return run


class Agent:
    def __init__(self, talk, model, work):
        self.talk, self._model, self._work = talk, model, work
        self.questions, self.will_answer = talk.questions, talk.will_answer

    async def does(self, *steps):
        """One turn. A string is a command. Returns what the model was told of each step."""
        self._model.play(*(bash(step) if isinstance(step, str) else step for step in steps), "Done.")
        await self.talk.say()
        return self._model.requests[-1].results[-len(steps) :]

    async def runs(self, command):
        return (await self.does(command))[0]

    async def sneaks(self, script, program="sh"):
        """From a file, so that no rule on the command's words has a say: only the sandbox stands in the way."""
        (self._work / "script").write_text(script)
        return await self.runs(f"{program} script")


@pytest.fixture
def agent(session, settings, model, work):
    async def start(**options):
        return Agent(await session(trust_workspace=True, **options), model, Path(options.get("cwd", work)))

    return start


class Service(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.port, self.heard, self.pages = self.server_address[1], [], {}


class Web(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.heard.append((self.requestline, dict(self.headers)))
        body = self.server.pages.get(self.path, b"a page")
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_CONNECT(self):
        self.server.heard.append((self.requestline, dict(self.headers)))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.handle_one_request()

    def log_message(self, *_):
        pass


class Database(socketserver.StreamRequestHandler):
    """Speaks first, as MySQL does, and no HTTP."""

    def handle(self):
        self.server.heard.append("connection")
        self.wfile.write(b"hello ")
        self.wfile.write(self.rfile.read().upper())


def serving(handler):
    with Service(handler) as service:
        threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
        yield service
        service.shutdown()


@pytest.fixture
def web():
    yield from serving(Web)


@pytest.fixture
def database():
    yield from serving(Database)
