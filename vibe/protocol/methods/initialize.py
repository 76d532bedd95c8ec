"""The handshake."""

from msgspec import field

from vibe.protocol.methods import Method, Params
from vibe.protocol.wire import Wire


class ProgramInfo(Wire):
    name: str
    version: str


class Capabilities(Wire):
    """`callback_kinds`: `approval`, `user_input`. `client_tools`: `filesystem/read`, `filesystem/write`, `terminal`."""

    callback_kinds: list[str] = []
    client_tools: list[str] = []
    disabled_notifications: list[str] = []


class InitializeParams(Params):
    client_info: ProgramInfo
    capabilities: Capabilities = field(default_factory=Capabilities)


class InitializeResult(Wire):
    server_info: ProgramInfo
    process_id: int


INITIALIZE = Method(
    "initialize", InitializeParams, InitializeResult, "Open the connection, then send the notification `initialized`."
)
