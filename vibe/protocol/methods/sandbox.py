"""Looking at the sandbox, and running a command in it. Only opening a port needs a session."""

from typing import Annotated

from msgspec import Meta

from vibe.protocol.methods import Method, Params, SessionParams
from vibe.protocol.objects import AgentConfig
from vibe.protocol.wire import Empty, Wire

Port = Annotated[int, Meta(ge=1, le=65535)]


class ReadParams(Params):
    agent_config: AgentConfig


class Diagnosis(Wire):
    """`failures` says why each stronger back end is out of use, and `remedies` how to get one."""

    backend: str
    confines: bool
    summary: str
    failures: dict[str, str]
    protects: list[str]
    lacks: list[str]
    remedies: list[str]


class RunParams(ReadParams):
    command: str
    open_ports: list[Port] = []


class Output(Params):
    data: bytes
    stderr: bool


class Ran(Wire):
    """`notes` name what was denied or put back."""

    status: int
    notes: list[str]


class PortParams(SessionParams):
    port: Port


READ_SANDBOX = Method("sandbox/read", ReadParams, Diagnosis, "Test the back ends afresh, and describe the one in use.")
RUN_IN_SANDBOX = Method("sandbox/run", RunParams, Ran, "Run a command as the agent would, with no question asked.")
OUTPUT = Method("sandbox/output", Output, Empty, "Deliver output of `sandbox/run`.", to_client=True)
OPEN_PORT = Method("sandbox/openPort", PortParams, Empty, "Let the user reach a server inside the sandbox.")
