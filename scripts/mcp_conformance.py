"""The client that the official MCP conformance suite drives: `conformance client --command "python THIS_FILE"`.

It acts a scenario out with the product's own server object, and plays the person who logs in and fills in forms.
"""

import asyncio
import json
import os
import socket
import sys
import tempfile
from urllib.request import ProxyHandler, build_opener

from vibe.core.config.schema import McpAuth, McpServerConfig
from vibe.core.config.settings import load_settings
from vibe.core.host import Host
from vibe.core.mcp import oauth
from vibe.core.mcp.server import McpServer
from vibe.core.mcp.surroundings import Surroundings
from vibe.core.needs import Connects
from vibe.core.redaction import Redactor
from vibe.core.sandbox.sandbox import Sandbox
from vibe.core.workspace.workspace import Workspace
from vibe.protocol.callbacks import Answer, Answers, Questions
from vibe.protocol.objects import AgentConfig

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}
MAX_LOGINS = 3


async def take_first_options(asked: Questions) -> Answers:
    return Answers([Answer(one.question, one.options[0].label if one.options else "2") for one in asked.questions])


async def refuse(need: Connects, holder: str = "") -> bool:
    return False


async def browse(url: str) -> None:
    await asyncio.to_thread(build_opener(ProxyHandler({})).open, url)


def make_server(url: str, home: str) -> McpServer:
    secret = {"SECRET": CONTEXT["client_secret"]} if "client_secret" in CONTEXT else {}
    settings = load_settings(AgentConfig(cwd=home), {"HOME": home, **secret})
    workspace = Workspace(settings)
    host = Host(settings, workspace, Sandbox(settings, workspace, refuse, print), Redactor(settings))
    with socket.create_server(("127.0.0.1", 0)) as free:
        auth = McpAuth(
            "oauth",
            client_id=CONTEXT.get("client_id"),
            client_secret_env="".join(secret),
            client_metadata_url="https://conformance-test.local/client-metadata.json" if "cimd" in SCENARIO else None,
            redirect_port=free.getsockname()[1],
        )
    config = McpServerConfig("suite", "streamable-http", url=url, auth=auth)
    return McpServer(config, Surroundings(host, refuse, print, take_first_options))


async def use(server: McpServer) -> None:
    await server.settled()
    calls = [(call["name"], call["arguments"]) for call in CONTEXT.get("toolCalls", [])]
    for tool in server.listing.tools if server.listing and not calls else ():
        fields = tool.schema.get("properties", {})
        calls.append((tool.name, {name: SAMPLES.get(field.get("type")) for name, field in fields.items()}))
    for name, arguments in calls:
        if server.status == "ready":
            print(name, await server.call(name, arguments))


async def main(url: str) -> int:
    with tempfile.TemporaryDirectory() as home:
        server = make_server(url, home)
        try:
            await use(server)
            for _ in range(MAX_LOGINS):
                if server.status == "needs_login":
                    await oauth.log_in(server, browse)
                    await use(server)
            return int(server.status != "ready")
        finally:
            await server.close()


if __name__ == "__main__":
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.null.Keyring"
    sys.exit(asyncio.run(main(sys.argv[-1])))
