"""The MCP servers that an editor brings."""

import json
import shutil
import sys
from pathlib import Path

from tests.mcp.remote import Remote
from tests.support.model import call


def test_stdio_and_http_servers_serve_the_model_and_can_ask(launch, model, work, user_home):
    (folder := user_home / "my server").mkdir()
    (folder / "peer.json").write_text(json.dumps({"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}))
    script = shutil.copy(Path(__file__).parents[1] / "mcp/peer.py", folder)
    local = {
        "name": "docs",
        "command": sys.executable,
        "args": ["-S", script],
        "env": [{"name": "TEAM", "value": "red"}],
    }
    form = {"type": "object", "properties": {"nick": {"type": "string"}, "age": {"type": "integer"}}}
    form["required"] = ["nick", "age"]
    model.play(call("find_tools", query="echo"))
    model.play(call("docs_echo", shell="echo $TEAM"), call("web_whoami"), call("docs_echo", form=form))
    zed = launch("--auto-approve")
    zed.handlers["elicitation/create"] = lambda _: {"action": "accept", "content": {"other0": "Al", "other1": "7"}}
    zed.greet(elicitation={"form": {}})
    with Remote() as remote:
        web = {"type": "http", "name": "web", "url": remote.url, "headers": [{"name": "X-Team", "value": "blue"}]}
        zed.open(work, mcpServers=[local, web])
        assert zed.prompt() == "end_turn"
    _, variable, _, filled = model.requests[-1].results
    assert "red" in variable and remote.calls[0]["x-team"] == "blue" and '{"nick": "Al", "age": 7}' in filled
    assert "Details?" in zed.sent("elicitation/create")[0]["message"]


def test_a_server_that_cannot_start_is_named_and_the_session_works(launch, work):
    zed = launch()
    zed.greet()
    zed.open(work, mcpServers=[{"name": "My Tools (beta)", "command": "/no/such program", "args": [], "env": []}])
    assert zed.prompt() == "end_turn"
    zed.until(lambda _: "/no/such program" in zed.text())


def test_an_sse_server_serves_the_model(launch, model, work):
    model.play(call("find_tools", query="whoami"), call("web_whoami"))
    zed = launch("--auto-approve")
    assert zed.greet()["agentCapabilities"]["mcpCapabilities"]["sse"]
    with Remote() as remote:
        headers = [{"name": "X-Team", "value": "blue"}]
        zed.open(work, mcpServers=[{"type": "sse", "name": "web", "url": f"{remote.origin}/sse", "headers": headers}])
        assert zed.prompt() == "end_turn"
    assert remote.calls[0]["x-team"] == "blue"
