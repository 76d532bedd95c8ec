"""A model server on loopback that plays a script, records what it is sent, and refuses what the real API would.

    with ScriptedModel() as model:
        model.play(bash("ls"), ["Reading both.", call("read_file", path="a"), call("read_file", path="b")], "All done.")
        ...  # run the agent with `model.config()` as its config.toml, or with `--base-url model.url`
        assert "a" in model.requests[1].results[0]

A step is a string, a `Call`, a list of those, an `Answer`, an `HttpError`, a `Raw` stream, or a function that takes the
request and returns a step. Once the script is spent, every answer is `model.default`.
"""

import json
import threading
import time
from collections import deque
from dataclasses import replace
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import model_rules as rules
from tests.support.model_steps import Answer, Call, HttpError, Raw, bash, call, chunk
from tests.support.model_streams import PIECE, STREAMS, as_bytes, ping

__all__ = ["DIALECTS", "Answer", "Call", "HttpError", "Raw", "Received", "ScriptedModel", "bash", "call", "chunk"]

PROVIDER_STYLES = {
    "openai": 'api_style = "openai"',
    "mistral": 'backend = "mistral"',
    "reasoning": 'api_style = "reasoning"',
    "anthropic": 'api_style = "anthropic"',
    "responses": 'api_style = "openai-responses"',
}
DIALECTS = list(PROVIDER_STYLES)


def _text(content):
    if isinstance(content, list):
        return "\n\n".join(part["text"] for part in content if "text" in part)
    return content or ""


class Received:
    """One request. Its properties read the same in every dialect."""

    def __init__(self, path, headers, body):
        self.path, self.headers, self.body = path, headers, body
        self.arrived = time.perf_counter()
        self.answered = None

    @cached_property
    def json(self):
        return json.loads(self.body)

    @property
    def messages(self):
        """As they were sent."""
        return self.json.get("messages") or self.json["input"]

    @property
    def system(self):
        leading = self.messages[0]["content"] if self.messages[0].get("role") == "system" else None
        return _text(leading or self.json.get("system") or self.json.get("instructions"))

    @property
    def tools(self):
        return {spec["name"]: spec for tool in self.json.get("tools", []) for spec in [tool.get("function", tool)]}

    @property
    def tool_names(self):
        return list(self.tools)

    @property
    def results(self):
        """The text of every tool result, oldest first."""
        kinds = ("tool", "tool_result", "function_call_output")
        found = [part for part in self._parts() if part.get("type", part.get("role")) in kinds]
        return [_text(part.get("content") or part.get("output")) for part in found]

    @property
    def prompts(self):
        """The text of every user message, oldest first."""
        return self._said_by("user")

    @property
    def answers(self):
        return self._said_by("assistant")

    @property
    def images(self):
        """The base64 data of every image."""
        found = [part for part in self._parts() if part.get("type") in ("image", "image_url", "input_image")]
        sources = [part.get("source") or part["image_url"] for part in found]
        urls = [source if isinstance(source, str) else source.get("url") or source["data"] for source in sources]
        return [url.rpartition(",")[2] for url in urls]

    @property
    def text(self):
        """All that the model reads, apart from tools and calls."""
        return "\n\n".join([self.system, *self.prompts, *self.answers, *self.results])

    @property
    def tokens(self):
        images = self.images if b"base64" in self.body else []
        return (len(self.body) - sum(map(len, images))) // 4

    def _said_by(self, role):
        return [
            text for message in self.messages if message.get("role") == role and (text := _text(message["content"]))
        ]

    def _parts(self, parts=None):
        for part in self.messages if parts is None else parts:
            yield part
            if isinstance(inner := part.get("content") or part.get("output"), list):
                yield from self._parts(inner)


class ScriptedModel(ThreadingHTTPServer):
    """`requests` holds what was accepted, `refusals` why others were not, and `overflows` those beyond `window`."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, dialect="openai", *, window=None, think=0.0, strict=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.dialect, self.window, self.think, self.strict = dialect, window, think, strict
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.default = "Done."
        self.requests, self.refusals, self.overflows = [], [], []
        self.pages = {}  # what a GET finds, by path: JSON or an HttpError
        self.fetched = []
        self.closed = threading.Event()
        self._script = deque()
        self._arrival = threading.Condition()
        self._calls_made = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def play(self, *steps):
        self._script.extend(steps)

    def config(self, name="scripted", *, key_variable="", active=True, **model_keys):
        """The part of a config.toml that names this server. Further top-level keys must go before it."""
        provider = f'name = "{name}"\napi_base = "{self.url}"\napi_key_env_var = "{key_variable}"'
        keys = {"name": name, "provider": name} | model_keys
        model = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        head = f'active_model = "{name}"\n' if active else ""
        return f"{head}\n[[providers]]\n{provider}\n{PROVIDER_STYLES[self.dialect]}\n\n[[models]]\n{model}"

    def wait_for(self, count, timeout=20):
        """Block until `count` requests have arrived, and return that one."""
        with self._arrival:
            assert self._arrival.wait_for(lambda: len(self.requests) >= count, timeout), f"no request number {count}"
        return self.requests[count - 1]

    def handle_error(self, request, client_address):
        """A client that hangs up is no error of the server's."""

    def step_for(self, request):
        try:
            if self.strict:
                rules.check(request.json, self.dialect)
            if self.window and request.tokens > self.window:
                self.overflows.append(request)
                return HttpError(400, rules.overflow_body(self.dialect, request.tokens, self.window))
            with self._arrival:
                step = self._script.popleft() if self._script else self.default
                self.requests.append(request)
                self._arrival.notify_all()
            while callable(step):
                step = step(request)
            return step if isinstance(step, HttpError | Raw) else self._answer(step, request)
        except Exception as error:  # a malformed request, or a failed assertion in a step
            self.refusals.append(str(error) if isinstance(error, rules.Refusal) else repr(error))
            return HttpError(400, self.refusals[-1])

    def _answer(self, step, request):
        if not isinstance(step, Answer):
            parts = step if isinstance(step, list | tuple) else [step]
            texts = [part for part in parts if isinstance(part, str)]
            step = Answer(pieces=texts, calls=[part for part in parts if isinstance(part, Call)])
        with self._arrival:
            first, self._calls_made = self._calls_made + 1, self._calls_made + len(step.calls)
        calls = [replace(made, id=made.id or f"call{number:05}") for number, made in enumerate(step.calls, first)]
        usage = (*step.usage, *(request.tokens, 10, 0)[len(step.usage) :])
        return replace(step, calls=calls, usage=usage, pieces=[text for text in step.pieces or [step.text] if text])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.fetched.append(Received(path, self.headers, b""))
        page = self.server.pages.get(path, HttpError(404, "Not found"))
        self._send(page if isinstance(page, HttpError) else HttpError(200, page))

    def do_POST(self):
        server = self.server
        request = Received(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        paths = {"anthropic": ("/v1/messages", ":streamRawPredict"), "responses": "/v1/responses"}
        if not self.path.endswith(paths.get(server.dialect, "/v1/chat/completions")):
            return self._send(server.pages.get(self.path) or HttpError(404, "Not found"))
        step = server.step_for(request)
        if isinstance(step, HttpError):
            return self._send(step)
        self.unsent = []
        if isinstance(step, Raw):
            self._begin(step.content_type)
            for event in step.events:
                self.unsent.append(as_bytes(event))
                self._flush()
        else:
            self._stream(step, request)
        request.answered = time.perf_counter()
        return self._end(step.then)

    def _stream(self, answer, request):
        server, pieces = self.server, 0
        events = STREAMS[server.dialect](answer, server.dialect)
        events = [event if event is PIECE else as_bytes(event) for event in events]
        server.closed.wait(request.arrived + answer.delay + server.think - time.perf_counter())
        self._begin("text/event-stream")
        for event in [PIECE, *events]:
            if event is not PIECE:
                self.unsent.append(event)
                continue
            if answer.hold and pieces == answer.hold_after:
                self._flush()
                while not answer.hold.wait(0.05) and not server.closed.is_set():
                    pass
            if pieces == answer.cut_after:
                return
            if answer.pace:
                self._flush()
                server.closed.wait(answer.pace)
            pieces += 1

    def _begin(self, content_type):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def _flush(self, suffix=b""):
        data, self.unsent = b"".join(self.unsent), []
        self.wfile.write((b"%x\r\n%b\r\n" % (len(data), data) if data else b"") + suffix)

    def _end(self, how):
        self._flush(b"0\r\n\r\n" if how == "end" else b"")
        self.close_connection = how != "end"
        while how in ("hang", "ping") and not self.server.closed.wait(0.05):
            if how == "ping":
                self.unsent.append(as_bytes(ping(self.server.dialect)))
                self._flush()

    def _send(self, page):
        body = rules.error_body(self.server.dialect, page.body) if isinstance(page.body, str) else page.body
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(page.status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(data)} | page.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)
