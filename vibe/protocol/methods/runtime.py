"""What a session runs with."""

from vibe.protocol.methods import Method, SessionParams
from vibe.protocol.objects import Runtime, SessionLog
from vibe.protocol.wire import Wire


class RuntimeResult(Wire):
    runtime: Runtime
    session_log: SessionLog
    ready: bool = True


READ_RUNTIME = Method("runtime/read", SessionParams, RuntimeResult, "Read the profile, models, tools and totals.")
