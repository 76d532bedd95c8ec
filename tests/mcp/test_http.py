"""HTTP servers of both styles, their credentials, and `vibe mcp`."""

import asyncio
import socket
import tomllib
from urllib.request import ProxyHandler, build_opener

import pytest
import tomlkit

from tests.mcp.test_lifecycle import listed
from tests.mcp.test_tools import opened
from tests.support.model import call
from vibe.protocol.methods import mcp

TOKEN = "tok-8f3Kq92LmZx7Vb41Rt"


@pytest.mark.parametrize("stateless", [False, True])
async def test_both_styles_work_and_a_key_goes_only_to_the_server(session, model, servers, remote, environ, stateless):
    remote.stateless, remote.token, environ["WEB_KEY"] = stateless, TOKEN, TOKEN
    servers(remote.table | {"api_key_env": "WEB_KEY", "headers": {"X-Team": "blue"}})
    model.play(call("web_whoami"))
    await (await opened(session, auto_approve=True)).say()
    assert "You sent Bearer" in model.requests[1].results[0] and TOKEN not in model.requests[1].body.decode()
    (headers,) = remote.calls
    assert headers["x-team"] == "blue" and (headers["mcp-protocol-version"] == "2026-07-28") == stateless


@pytest.mark.parametrize(("key", "cause"), [("", "WEB_KEY is not set"), ("wrong", "HTTP 401")])
async def test_a_missing_or_refused_key_is_named(session, servers, remote, environ, key, cause):
    remote.token, environ["WEB_KEY"] = TOKEN, key
    servers(remote.table | {"api_key_env": "WEB_KEY"})
    assert cause in (await listed(await opened(session)))[0].error


async def test_a_forgotten_session_is_opened_again(session, model, servers, remote):
    servers(remote.table)
    driver = await opened(session, auto_approve=True)
    remote.session = "second"
    model.play(call("web_whoami"))
    await driver.say()
    assert [headers["mcp-session-id"] for headers in remote.calls] == ["second"]


async def test_a_projects_server_needs_a_yes_for_its_host(session, remote, work):
    (work / ".vibe").mkdir()
    (work / ".vibe/config.toml").write_text(tomlkit.dumps({"mcp_servers": [remote.table]}))
    assert await listed(await opened(session)) == []
    assert "may not connect" in (await listed(await opened(session, trust_workspace=True)))[0].error
    allowed = await opened(session, trust_workspace=True, allow_hosts=[f"localhost:{remote.server_port}"])
    assert (await listed(allowed))[0].status == "ready"


@pytest.mark.parametrize("client", [{}, {"client_id": "given"}])
async def test_a_login_is_kept_renewed_and_forgotten(session, model, servers, remote, vibe, home, client):
    with socket.create_server(("127.0.0.1", 0)) as free:
        auth = {"type": "oauth", "redirect_port": free.getsockname()[1]} | client
    remote.token = TOKEN
    servers(remote.table | {"auth": auth})
    assert any("mcp login web" in line for line in (await opened(session)).warnings)

    login = vibe.start("mcp", "login", "web", env={"BROWSER": "true"})
    build_opener(ProxyHandler({})).open(login.stdout.readline().split()[-1]).close()
    assert "web (ready, tools: 1)" in login.communicate()[0]
    assert all(path.stat().st_mode & 0o077 == 0 for path in (home / "mcp").rglob("*"))

    remote.token = f"{TOKEN}2"
    model.play(call("web_whoami"))
    driver = await opened(session, auto_approve=True)
    await driver.say()
    assert "You sent Bearer" in model.requests[1].results[0] and TOKEN not in model.requests[1].body.decode()
    assert [grant["grant_type"] for grant in remote.grants] == ["authorization_code", "refresh_token"]
    assert remote.grants[0]["client_id"] == client.get("client_id", "registered")

    await driver.client.call(mcp.LOGOUT_MCP, mcp.NameParams("web", session_id=driver.id))
    assert (await listed(await opened(session)))[0].status == "needs_login"


def test_servers_are_added_listed_reviewed_and_removed(vibe, home, peer, remote):
    config, table = home / "config.toml", peer()
    config.write_text(before := "# Mine.\n" + config.read_text())
    arguments = [f"--arg={word}" for word in table["args"]]
    assert "docs (ready, tools: 1)" in vibe("mcp", "add", "docs", "--command", table["command"], *arguments).stdout
    vibe("mcp", "add", remote.url, "--name", "web", "--header", "X-Team=blue")
    web = remote.table | {"auth": {"type": "static", "headers": {"X-Team": "blue"}}}
    assert tomllib.loads(config.read_text())["mcp_servers"] == [table, web]

    peer(tools=["echo", "new\x1b[2J"])
    assert "vibe mcp review docs" in vibe("mcp", "list").stdout
    reviewed = vibe("mcp", "review", "docs", "--yes").stdout
    assert "docs (ready, tools: 2)" in reviewed and "\x1b" not in reviewed
    for name in ("docs", "web"):
        vibe("mcp", "remove", name)
    assert before.strip() in config.read_text() and not tomllib.loads(config.read_text()).get("mcp_servers")


async def test_a_server_added_in_a_conversation_is_usable_there(session, model, remote):
    driver = await session(auto_approve=True)
    await driver.say()
    await driver.client.call(mcp.ADD_MCP, mcp.AddParams({"url": remote.url, "name": "web"}, session_id=driver.id))
    model.play(call("call_tool", name="web_whoami"))
    await driver.say()
    assert "web_whoami" in " ".join(model.requests[1].prompts) and len(remote.calls) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("add", "docs"), "either a URL"),
        (("add", "a b", "--command", "true"), "letters"),
        (("add", "ftp://127.0.0.1/"), "https://"),
        (("add", "docs", "--command", "true", "--tool-timeout-sec", "-1"), "tool_timeout_sec"),
        (("remove", "absent"), "absent"),
        (("login", "absent"), "absent"),
    ],
)
def test_bad_input_names_the_cause_and_saves_nothing(vibe, home, arguments, cause):
    assert cause in vibe("mcp", *arguments, status=1).stderr
    assert "mcp_servers" not in (home / "config.toml").read_text()


async def test_the_old_transport_works_and_is_opened_again_when_it_ends(session, model, servers, remote, environ):
    remote.token, environ["WEB_KEY"] = TOKEN, TOKEN
    servers(remote.table | {"transport": "sse", "url": f"{remote.origin}/sse", "api_key_env": "WEB_KEY"})
    driver = await opened(session, auto_approve=True)
    model.play(call("web_whoami"), "Done.", call("web_whoami"))
    await driver.say()
    remote.events.put(None)
    while (await driver.client.call(mcp.LIST_MCP, mcp.ListParams(session_id=driver.id))).servers[0].status == "ready":
        await asyncio.sleep(0.01)
    await driver.say()
    assert ["You sent Bearer" in result for result in model.requests[-1].results] == [True, True]
