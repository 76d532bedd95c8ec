"""A stdio MCP server with nothing but the standard library, whose faults are set by peer.json beside it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

SETTINGS = json.loads(Path(__file__).with_name("peer.json").read_text())
TOOLS = SETTINGS["tools"]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def list_tools(params):
    start, size = int(params.get("cursor") or 0), SETTINGS.get("page", len(TOOLS))
    # The last page repeats its own cursor.
    cursor = start + size if start + size < len(TOOLS) else start
    return {"tools": TOOLS[start : start + size]} | ({"nextCursor": str(cursor)} if cursor else {})


def call_tool(params):
    given = params["arguments"]
    text = f"{params['name']} got {json.dumps(given)}"
    if "result" in given:
        return given["result"]
    if "shell" in given:
        text = subprocess.getoutput(given["shell"])
    if "halve" in given:
        text = given["halve"].encode("utf-16")[:-2].decode("utf-16", "surrogatepass")
    if "exit" in given:
        sys.exit(given["exit"])
    if "add" in given:
        TOOLS.append(given["add"])
        send(method="notifications/tools/list_changed")
    if "form" in given:
        send(id="form", method="elicitation/create", params={"message": "Details?", "requestedSchema": given["form"]})
        text = json.dumps(json.loads(sys.stdin.readline())["result"])
    time.sleep(given.get("sleep", 0))
    return {"content": [{"type": "text", "text": text}]}


def initialize(params):
    while not os.path.exists(SETTINGS.get("wait_for", "/")):
        time.sleep(0.02)
    about = {"serverInfo": {"name": "peer", "version": "1"}, "instructions": SETTINGS.get("instructions", "")}
    return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {"listChanged": True}}, **about}


def discover(params):
    assert SETTINGS["stateless"], "like many older servers, this one dies of a first message that it does not know"
    return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}


SERVED = {"initialize": initialize, "server/discover": discover, "tools/list": list_tools, "tools/call": call_tool}
print("A banner that is no JSON.", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize" and "stateless" in SETTINGS:
        send(id=request["id"], error={"code": -32601, "message": "No handshake here"})
    elif "id" in request:
        result = SERVED[request["method"]](request.get("params", {}))
        send(id=request["id"], result=result | {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"})
