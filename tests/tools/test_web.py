"""`web_fetch` and `web_search`, against servers on loopback."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from vibe.core.tools.base import ToolError
from vibe.core.tools.guarded_http import destination


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.visits.append((self.path, self.headers, sent))
        status, headers, body = self.server.pages.get(self.path.partition("?")[0], (404, {}, b"gone"))
        self.send_response(status)
        for name, value in (headers | {"content-length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    servers = []

    def start(pages, address="127.0.0.1"):
        server = ThreadingHTTPServer((address, 0), Handler)
        server.pages, server.visits, server.url = pages, [], f"http://{address}:{server.server_port}"
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
async def browsing(tools):
    (await tools.open()).will_answer(*["approve"] * 20)
    return tools


def page(kind, body):
    return 200, {"content-type": kind}, body


async def test_a_page_arrives_as_markdown_marked_as_data(browsing, serve):
    html = "<script>code()</script><h1>Café</h1><p>See <a href='/next'>this</a></p>".encode("latin-1")
    site = serve({"/": (302, {"location": "/moved"}, b""), "/moved": page("text/html; charset=iso-8859-1", html)})
    url = site.url.replace("127.0.0.1", "localhost")
    state = await browsing.web_fetch(url=url)
    assert state.output["content"].strip() == f"# Café\n\nSee [this]({url}/next)"
    assert state.untrusted == f"{url}/moved"
    assert len(browsing.driver.questions) == 1


async def test_nothing_is_sent_to_a_host_that_was_refused_even_through_a_redirect(tools, serve):
    other = serve({"/": page("text/plain", b"inner")})
    site = serve({"/": (302, {"location": other.url}, b"")})
    (await tools.open()).will_answer("deny", "approve", "deny", "approve", "approve")
    assert (await tools.web_fetch(url=site.url)).status == "failed"
    assert site.visits == []
    assert (await tools.web_fetch(url=site.url)).status == "failed"
    assert (len(site.visits), other.visits) == (1, [])
    assert (await tools.web_fetch(url=site.url)).output["content"] == "inner"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
@pytest.mark.parametrize(("listening", "checked"), [("127.0.0.2", ["127.0.0.2"]), ("127.0.0.1", [])])
async def test_only_a_checked_address_is_dialled(browsing, serve, monkeypatch, listening, checked):
    async def resolved(*_, **__):
        return checked

    monkeypatch.setattr("vibe.core.tools.guarded_http.checked_addresses", resolved)
    site = serve({"/": page("text/plain", b"here")}, listening)
    await browsing.web_fetch(url=f"http://localhost:{site.server_port}")
    assert len(site.visits) == len(checked)


async def test_a_long_page_comes_in_parts_and_its_download_is_capped(browsing, serve):
    site = serve({"/": page("text/plain", b"0123456789" * 900_000)})
    assert "of 4000000. Continue with offset=40000" in (await browsing.web_fetch(url=site.url)).output_text
    last = await browsing.web_fetch(url=site.url, offset=3_999_997)
    assert (last.output["content"], last.output["wasTruncated"]) == ("789", True)


async def test_each_failure_is_named(browsing, serve):
    site = serve(
        {
            "/loop": (302, {"location": "/loop"}, b""),
            "/file": (302, {"location": "file:///note"}, b""),
            "/binary": page("image/png", b"\x89PNG\0"),
            "/broken": (200, {"content-encoding": "gzip"}, b"not gzip"),
        }
    )
    expected = {
        "loop": "more than 10 times",
        "file": "must be http or https",
        "binary": "binary file",
        "broken": "request to 127.0.0.1 failed",
        "absent": "HTTP status 404",
    }
    for path, said in expected.items():
        assert said in (await browsing.web_fetch(url=f"{site.url}/{path}")).output_text


@pytest.mark.parametrize(
    "url",
    ["ftp://a.test", "http://a.test@b.test", "http://a.test\\@b.test", "http://", "http://a:x", "http://169.254.1.1"],
)
def test_a_url_that_could_mislead_has_no_destination(url):
    with pytest.raises(ToolError):
        destination(url)


def test_a_destination_is_spelled_the_way_it_was_checked():
    need = destination("HTTPS://Bücher.Example.:8443/a?b#c")
    assert (need.host, need.port) == ("xn--bcher-kva.example", 8443)
    assert need.url == "https://xn--bcher-kva.example:8443/a?b"


async def test_search_through_searxng(tools, serve, configure):
    results = {"results": [{"title": "Docs", "url": "https://a.test/", "content": "About it"}]}
    site = serve({"/search": page("application/json", json.dumps(results).encode())})
    configure(tables=f'[web_search]\nprovider = "searxng"\nurl = "{site.url}"')
    (await tools.open()).will_answer("approve")
    assert "Docs\nhttps://a.test/\nAbout it" in (await tools.web_search(query="a & b")).output_text
    assert site.visits[0][0] == "/search?q=a+%26+b&format=json"


async def test_search_through_mistral(tools, serve, configure, environ):
    content = [{"type": "text", "text": "It is so."}, {"type": "tool_reference", "title": "T", "url": "https://a.test"}]
    reply = {"outputs": [{"type": "tool.execution"}, {"type": "message.output", "content": content}]}
    site = serve({"/v1/conversations": page("application/json", json.dumps(reply).encode())})
    provider = f'name = "mistral"\nbackend = "mistral"\napi_base = "{site.url}/v1"\napi_key_env_var = "SEARCH_KEY"'
    configure(tables=f"[[providers]]\n{provider}")
    environ["SEARCH_KEY"] = "k9Xv2mQ7rT4wZ8bN5cL1"
    (await tools.open()).will_answer("approve")
    assert "It is so.\nT: https://a.test" in (await tools.web_search(query="is it?")).output_text
    _, headers, body = site.visits[0]
    assert (headers["authorization"], json.loads(body)["inputs"]) == (f"Bearer {environ['SEARCH_KEY']}", "is it?")
