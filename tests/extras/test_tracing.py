"""Traces go to the collector that the user names, in OTLP, with no secret in them."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.support.model import Answer, HttpError, bash, call
from vibe.protocol.methods.session import COMPACT, STOP


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.posts, self.status = f"http://127.0.0.1:{self.server_port}", [], 200
        self.may_answer = threading.Event()
        self.may_answer.set()

    @property
    def bytes(self):
        return b"".join(body for _, _, body in self.posts)

    def spans(self, prefix=""):
        resources = ExportTraceServiceRequest.FromString(self.bytes).resource_spans
        spans = [span for resource in resources for scope in resource.scope_spans for span in scope.spans]
        return sorted((span for span in spans if span.name.startswith(prefix)), key=lambda s: s.start_time_unix_nano)

    def tree(self, parent=b""):
        return [(span.name, self.tree(span.span_id)) for span in self.spans() if span.parent_span_id == parent]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        self.server.posts.append((self.path, self.headers, self.rfile.read(int(self.headers["content-length"]))))
        if self.server.may_answer.wait(60):
            self.send_response(self.server.status)
            self.end_headers()


@pytest.fixture
def collector(configure):
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.config = f'enable_otel = true\notel_endpoint = "{server.url}"\n'
        configure(server.config)
        yield server
        server.may_answer.set()
        server.shutdown()


def facts(span):
    return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in span.attributes}


def test_a_turn_holds_its_model_calls_tools_and_subagents(vibe, model, collector):
    first = Answer(calls=[bash("echo hi")], usage=(100, 7, 40))
    model.play(first, call("task", task="look"), call("read_file", path="missing"), "Nothing there.", "Done.")
    session_id = vibe.entries("-p", "go")[0]["sessionId"]
    chat = ("chat scripted", [])
    subagent = ("invoke_agent explore", [chat, ("execute_tool read_file", []), chat])
    ((_, steps),) = collector.tree()
    assert steps == [chat, ("execute_tool bash", []), chat, ("execute_tool task", [subagent]), chat]
    assert len({span.trace_id for span in collector.spans()}) == 1 and collector.posts[0][0] == "/v1/traces"
    turn, asked, command = collector.spans()[:3]
    assert turn.name == f"invoke_agent {facts(turn)['gen_ai.agent.name']}" and asked.kind == Span.SPAN_KIND_CLIENT
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "scripted",
        "gen_ai.request.model": "scripted",
        "gen_ai.conversation.id": session_id,
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 7,
        "gen_ai.usage.cache_read.input_tokens": 40,
    }
    assert expected.items() <= facts(asked).items()
    assert facts(command)["gen_ai.tool.call.id"] == "call00001" and command.status.code == Status.STATUS_CODE_UNSET
    assert facts(collector.spans("execute_tool read_file")[0])["error.type"] == "tool_failed"


@pytest.mark.parametrize("level", ["strict", "default", "none"])
def test_no_level_lets_a_secret_out(vibe, model, collector, configure, work, level):
    configure(f'{collector.config}otel_redaction = "{level}"')
    variable, saved, header = "k3yq81zzx0pw77ab", 'Zq8"x71LmP04vv\\Tr5e', "h34d3rT0k3nQ9zXw"
    (work / ".env").write_text(f"DB_PASSWORD='{saved}'\n")
    (work / "copy.txt").write_text(f"output-text {variable} {saved} {header}\n")
    command = bash(f"cat copy.txt; false # command-text {variable} {saved}")
    model.play([f"reply-text {saved}", command], HttpError(400, f"error-text {variable}"))
    env = {"MY_TOKEN": variable, "OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{header}"}
    vibe("-p", f"prompt-text {variable} {saved} {header}", env=env, status=2)
    assert collector.posts[0][1]["authorization"] == f"Bearer {header}"
    assert not [secret for secret in (variable, "x71LmP04vv", header) if secret.encode() in collector.bytes]
    sent = {
        kind for kind in ("prompt", "reply", "output", "command", "error") if f"{kind}-text".encode() in collector.bytes
    }
    levels = {
        "strict": set(),
        "default": {"command", "error"},
        "none": {"prompt", "reply", "output", "command", "error"},
    }
    assert sent == levels[level]
    assert [span.status.code for span in collector.spans()] == [
        Status.STATUS_CODE_ERROR,
        0,
        0,
        Status.STATUS_CODE_ERROR,
    ]
    if level == "none":
        (message,) = json.loads(facts(collector.spans("chat")[0])["gen_ai.output.messages"])
        assert [part["type"] for part in message["parts"]] == ["text", "tool_call"]


async def test_an_interrupted_turn_and_a_summary_are_traced(session, model, collector):
    model.play("An answer. " * 500, "Another. " * 500, "A summary.", bash("sleep 60"))
    driver = await session()
    await driver.say()
    await driver.say()
    await driver.call(COMPACT)
    await driver.begin("wait")
    await driver.until(lambda: driver.effects and driver.effects[0].state.status == "running")
    await driver.interrupt()
    await driver.call(STOP)
    assert [len(steps) for _, steps in collector.tree()] == [1, 1, 1, 2]
    assert [facts(span).get("error.type") for span in collector.spans()[-3:]] == ["interrupted", None, "cancelled"]


def test_off_by_default_it_loads_nothing_and_sends_nothing(vibe, collector, configure):
    configure(f'otel_endpoint = "{collector.url}"')
    imports = vibe("-p", "go", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "vibe.app_server.session" in imports and "opentelemetry.sdk" not in imports and not collector.posts


def test_even_a_trusted_project_cannot_turn_them_on_redirect_them_or_add_content(vibe, collector, configure, work):
    (work / ".vibe").mkdir()
    project = f'enable_otel = true\notel_endpoint = "{collector.url}/project"\notel_redaction = "none"\n'
    (work / ".vibe/config.toml").write_text(project)
    assert "ignored otel_endpoint, otel_redaction" in vibe("-p", "prompt-text", "--trust").stderr
    configure(f'otel_endpoint = "{collector.url}"')
    vibe("-p", "go", "--trust")
    assert [path for path, _, _ in collector.posts] == ["/v1/traces"] and b"prompt-text" not in collector.bytes


@pytest.mark.parametrize("endpoint", ["", "collector", "http://127.0.0.1:port"])
def test_without_a_usable_endpoint_the_run_goes_on_and_says_so(vibe, collector, configure, endpoint):
    configure(f'enable_otel = true\notel_endpoint = "{endpoint}"')
    assert "No traces are sent" in vibe("-p", "go", env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}).stderr
    assert not collector.posts


@pytest.mark.parametrize("fault", ["silent", "refusing"])
def test_a_faulty_collector_costs_one_warning_and_does_not_hold_up_the_exit(vibe, model, collector, fault):
    collector.status = 401
    if fault == "silent":
        collector.may_answer.clear()
    model.play("Done.")
    done = vibe("-p", "go", env={"OTEL_EXPORTER_OTLP_TIMEOUT": "600"}, timeout=40)
    assert (done.stdout, done.stderr) == ("Done.\n", "Warning: Some traces did not reach otel_endpoint.\n")
