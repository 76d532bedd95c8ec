"""Work that the server hands to the client.

The client puts the result in its response, or responds `{"accepted": true}` and sends the result later, as the
`output` of a `callback/respond` with this request's `callback_id`.
"""

from typing import Any

from vibe.protocol.methods import Method, SessionParams
from vibe.protocol.wire import Empty, Wire


class ClientToolParams(SessionParams, kw_only=True):
    callback_id: str = ""


class ReadParams(ClientToolParams):
    path: str


class FileText(Wire):
    content: str


class WriteParams(ClientToolParams):
    path: str
    content: str


class CreateTerminalParams(ClientToolParams):
    command: str
    args: list[str]
    cwd: str
    output_byte_limit: int


class Terminal(Wire):
    terminal_id: str


class TerminalParams(ClientToolParams):
    terminal_id: str


class TerminalExit(Wire):
    exit_code: int | None = None
    signal: str | int | None = None


class TerminalOutput(Wire):
    output: str
    truncated: bool = False


class ToolParams(ClientToolParams):
    name: str
    arguments: dict[str, Any]


class ToolOutput(Wire):
    text: str
    failed: bool = False


READ_FILE = Method(
    "clientTool/readTextFile", ReadParams, FileText, "Read a file, unsaved edits included.", to_client=True
)
WRITE_FILE = Method("clientTool/writeTextFile", WriteParams, Empty, "Write a file.", to_client=True)
CREATE_TERMINAL = Method(
    "clientTool/terminal/create",
    CreateTerminalParams,
    Terminal,
    "Start a command that was approved to leave the sandbox.",
    to_client=True,
)
WAIT_TERMINAL = Method("clientTool/terminal/wait", TerminalParams, TerminalExit, "Wait for its end.", to_client=True)
READ_TERMINAL = Method("clientTool/terminal/output", TerminalParams, TerminalOutput, "Read its output.", to_client=True)
KILL_TERMINAL = Method("clientTool/terminal/kill", TerminalParams, Empty, "End it.", to_client=True)
RELEASE_TERMINAL = Method("clientTool/terminal/release", TerminalParams, Empty, "Forget it.", to_client=True)
CALL_TOOL = Method("clientTool/call", ToolParams, ToolOutput, "Run a tool of `agentConfig.tools`.", to_client=True)
