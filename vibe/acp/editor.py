"""The editor at the other end, and what it can do."""

from acp import schema
from acp.core import AgentSideConnection

from vibe.protocol.methods import client_tool
from vibe.protocol.wire import Empty


class Editor:
    rpc: AgentSideConnection

    def __init__(self) -> None:
        self.learn(None)

    def learn(self, capabilities: schema.ClientCapabilities | None) -> None:
        can = capabilities or schema.ClientCapabilities()
        files = can.fs or schema.FileSystemCapabilities()
        # Never "terminal": a command that the editor ran would be outside the sandbox.
        offers = {"filesystem/read": files.read_text_file, "filesystem/write": files.write_text_file}
        self.client_tools = [name for name, offered in offers.items() if offered]
        self.shows_notices = can.session is not None and can.session.notices is not None
        self.shows_forms = can.elicitation is not None and can.elicitation.form is not None
        self.signs_in = bool((can.auth and can.auth.terminal) or (can.field_meta or {}).get("terminal-auth"))

    async def read(self, params: client_tool.ReadParams) -> client_tool.FileText:
        return client_tool.FileText((await self.rpc.read_text_file(params.session_id, params.path)).content)

    async def write(self, params: client_tool.WriteParams) -> Empty:
        await self.rpc.write_text_file(params.session_id, params.path, params.content)
        return Empty()
