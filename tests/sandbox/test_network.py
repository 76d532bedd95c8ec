"""Connections go through a question. Every peer here is the test's own, on loopback."""

import asyncio
import contextlib
import socket
import sys
import urllib.request

import pytest

from tests.support.model import bash
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.sandbox import OPEN_PORT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="on macOS a port of the host raises no question")


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """No name server is asked: mirror.test is this machine, and no other name exists."""
    names, real = [], socket.getaddrinfo

    def look_up(host, *arguments, **keywords):
        if host.endswith(".test"):
            names.append(host)
            if host != "mirror.test":
                raise socket.gaierror(socket.EAI_NONAME, "Name not known")
        return real("127.0.0.1" if host == "mirror.test" else host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return names


async def test_a_refused_host_is_not_even_looked_up(agent, looked_up):
    worker = await agent()
    said = await worker.runs("for n in 1 2 3; do curl -s https://secret-data.test/ & done; wait")
    assert len(worker.questions) == 1 and looked_up == [] and "secret-data.test:443 was not allowed" in said


@pytest.mark.parametrize("tunnel", ["", "--proxytunnel"])
@pytest.mark.parametrize("second", ["approve", "deny"])
async def test_a_name_that_leads_to_a_private_address_asks_again(agent, web, tunnel, second):
    async def slowly(_):
        await asyncio.sleep(0.1)
        return "approve"

    worker = await agent()
    worker.will_answer(slowly, second)
    said = await worker.runs(f"curl -s {tunnel} http://mirror.test:{web.port}/path?a=1")
    assert ["private" in question.reason for question in worker.questions] == [False, True]
    assert [line for line, _ in web.heard] == (["GET /path?a=1 HTTP/1.1"] if second == "approve" else [])
    assert ("a page" in said) == (second == "approve")


async def test_a_yes_for_once_does_not_serve_the_next_command(agent, web):
    worker = await agent()
    worker.will_answer("approve", "deny")
    await worker.does(f"curl -s localhost:{web.port}/1", f"curl -s localhost:{web.port}/2")
    assert len(worker.questions) == 2 and len(web.heard) == 1


@pytest.mark.parametrize(
    ("flag", "request_line"), [("", "GET http://far.test/ HTTP/1.1"), ("-p", "CONNECT far.test:80 HTTP/1.1")]
)
async def test_the_users_own_proxy_carries_what_is_allowed(agent, web, environ, flag, request_line):
    environ["ALL_PROXY"] = f"http://ada:p%40ss@127.0.0.1:{web.port}"
    said = await (await agent(allow_hosts=["far.test"])).runs(f"curl -s {flag} http://far.test/; env")
    line, headers = web.heard[0]
    assert "a page" in said and "p%40ss" not in said
    assert line == request_line and headers["Proxy-Authorization"] == "Basic YWRhOnBAc3M="


async def test_a_second_request_cannot_ride_on_an_allowed_one(agent, database, environ):
    environ["HTTP_PROXY"] = f"http://127.0.0.1:{database.port}"
    script = """
import os, socket
link = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].rpartition(":")[2])))
link.sendall(b"GET http://far.test/ HTTP/1.1\\r\\n\\r\\nGET http://other.test/ HTTP/1.1\\r\\n\\r\\n")
print(link.recv(100))
"""
    heard = []

    def listen(link, *_):
        link.settimeout(0.3)
        with contextlib.suppress(TimeoutError):
            heard.extend(iter(lambda: link.recv(999), b""))

    database.RequestHandlerClass = listen
    await (await agent(allow_hosts=["far.test"])).sneaks(script, "python3")
    assert b"far.test" in heard[0] and b"other.test" not in b"".join(heard)


async def test_a_hooks_hosts_are_its_own(agent, web, home):
    (home / "hooks.toml").write_text(
        f'[[hooks]]\nname = "x"\ntype = "pre_tool"\ncommand = "curl -so /dev/null localhost:{web.port}/hook"\n'
        f'sandbox = {{ hosts = ["localhost:{web.port}"] }}'
    )
    worker = await agent()
    await worker.runs(f"curl -s localhost:{web.port}/model")
    assert [line for line, _ in web.heard] == ["GET /hook HTTP/1.1"] and len(worker.questions) == 1


async def test_a_port_in_the_settings_needs_no_question(agent, settings, web):
    settings(f"host_ports = [{web.port}]")
    worker = await agent()
    assert "a page" in await worker.runs(f"curl -s localhost:{web.port}") and worker.questions == []


async def test_the_hosts_other_sockets_are_out_of_reach(agent, tmp_path):
    addresses = [(socket.AF_UNIX, str(tmp_path / "agent")), (socket.AF_UNIX, f"\0{tmp_path}")]
    servers = [socket.create_server(address, family=family) for family, address in addresses]
    servers.append(datagrams := socket.socket(type=socket.SOCK_DGRAM))
    datagrams.bind(("127.0.0.1", 0))
    script = f"""
from socket import *
from contextlib import suppress
for address in {[address for _, address in addresses]}:
    with suppress(OSError): socket(AF_UNIX).connect(address)
with suppress(OSError): socket(type=SOCK_DGRAM).sendto(b"x", {datagrams.getsockname()})
print("tried")
"""
    assert "tried" in await (await agent()).sneaks(script, "python3")
    for server in servers:
        with server, pytest.raises(BlockingIOError):
            server.setblocking(False)
            server.recv(1) if server is datagrams else server.accept()


async def test_a_port_can_be_opened_to_the_user(agent, work, backend, web):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (work / "index.html").write_text("from inside")
    worker = await agent()
    await worker.talk.call(OPEN_PORT, port)
    await worker.does(
        bash(f"python3 -m http.server -b 127.0.0.1 {port}", background=True),
        f"curl -s --retry 30 --retry-connrefused --retry-delay 1 localhost:{port}",
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(25):
        assert await asyncio.to_thread(lambda: opener.open(f"http://127.0.0.1:{port}").read()) == b"from inside"
    assert worker.questions == []
    if backend == "bubblewrap":
        with pytest.raises(VibeError, match="already in use"):
            await worker.talk.call(OPEN_PORT, web.port)
