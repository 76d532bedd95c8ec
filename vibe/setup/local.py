"""Runs llama.cpp's server on loopback for as long as the agent lives."""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from vibe.protocol.errors import VibeError

DEFAULT_MODEL = "unsloth/Qwen3.5-9B-GGUF:Q4_K_M"

# Variables, unlike flags, can be overridden by the user and are ignored by a llama.cpp that does not know them.
_SERVER_DEFAULTS = {
    "LLAMA_ARG_CTX_SIZE": "32768",
    "LLAMA_ARG_N_PARALLEL": "1",
    "LLAMA_ARG_CACHE_RAM": "1024",
    "LLAMA_ARG_JINJA": "1",
    "LLAMA_ARG_MMPROJ_AUTO": "0",
    "LLAMA_ARG_ENDPOINT_SLOTS": "0",
    "LLAMA_ARG_UI": "0",
    "LLAMA_LOG_COLORS": "off",
}
# The pipe on standard input closes however this process ends, even by SIGKILL, and takes the server with it.
_TETHERED = 'exec 3<&0; { read -r _ <&3; kill -s KILL 0; } & exec "$@" </dev/null 3<&-'
_POLL_SECONDS = 0.1


@contextlib.asynccontextmanager
async def local_server(model: str) -> AsyncIterator[str]:
    """Yields the base URL once the model is loaded. `model` is a GGUF file, a hub name, or empty for the default."""
    source = _source(model or DEFAULT_MODEL)
    program = shutil.which("llama-server")
    if program is None:
        install = "brew install llama.cpp" if sys.platform == "darwin" else "conda install -c conda-forge llama.cpp"
        raise VibeError("not_found", f"--local needs llama-server from llama.cpp on PATH. Install it with: {install}")
    size = "" if model else ", about 6 GB"
    first_use = f" (downloaded on first use{size})" if source[0] == "-hf" else ""
    print(f"Loading {model or DEFAULT_MODEL}{first_use}...", file=sys.stderr, flush=True)
    port = _free_port()
    with tempfile.TemporaryFile() as log:
        server = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _TETHERED, "sh", program, *source, "--host", "127.0.0.1", "--port", str(port)),
            env=_SERVER_DEFAULTS | {name: value for name, value in os.environ.items() if name != "LLAMA_API_KEY"},
            stdin=asyncio.subprocess.PIPE,
            # It draws its download bar on standard output if that is a terminal; ours is kept for the answer.
            stdout=sys.stderr if sys.stderr.isatty() else log,
            stderr=log,
            start_new_session=True,
        )
        try:
            while not await _is_ready(port):
                if server.returncode is not None:
                    raise VibeError("backend_error", f"llama-server stopped before it was ready:\n{_last_words(log)}")
                await asyncio.sleep(_POLL_SECONDS)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(server.pid, signal.SIGKILL)
            await server.wait()


def _source(model: str) -> list[str]:
    path = Path(os.path.expanduser(model))
    if os.path.isfile(path):
        return ["--model", str(path.absolute()), "--alias", path.stem]
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+(:[\w.-]+)?", model) and not model.lower().endswith(".gguf"):
        return ["-hf", model]
    raise VibeError(
        "not_found",
        f"--local: {model!r} is neither a GGUF file nor a hub name such as {DEFAULT_MODEL}. "
        "If it is your prompt, put it before --local.",
    )


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


async def _is_ready(port: int) -> bool:
    """The server answers 503 while it loads."""
    with contextlib.suppress(OSError):
        async with asyncio.timeout(5):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            with contextlib.closing(writer):
                writer.write(b"GET /health HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")
                return b" 200 " in await reader.readline()
    return False


def _last_words(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - 4000))
    return "\n".join(log.read().decode(errors="replace").strip().splitlines()[-8:])
