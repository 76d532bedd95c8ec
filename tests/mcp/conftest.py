import json
import shutil
import sys
from pathlib import Path

import pytest
import tomlkit

from tests.mcp.remote import Remote


@pytest.fixture
def servers(configure):
    """`servers(table, ...)` makes these the user's MCP servers."""

    def write(*tables, top="", more="", **model_keys):
        configure(top, tomlkit.dumps({"mcp_servers": list(tables)}) + more, **model_keys)

    return write


@pytest.fixture
def peer(user_home):
    """`peer("docs", ["search"])` installs a stdio server in the home, and gives its table."""

    def install(name="docs", tools=("echo",), **settings):
        folder = user_home / "servers" / name
        folder.mkdir(parents=True, exist_ok=True)
        plain = {"description": "Echoes.", "inputSchema": {"type": "object"}}
        tools = [plain | {"name": tool} if isinstance(tool, str) else tool for tool in tools]
        (folder / "peer.json").write_text(json.dumps({"tools": tools, **settings}))
        script = shutil.copy(Path(__file__).with_name("peer.py"), folder)
        return {"name": name, "transport": "stdio", "command": sys.executable, "args": ["-S", script]}

    return install


@pytest.fixture
def remote():
    with Remote() as server:
        yield server
