"""An HTTP MCP server on loopback that is its own OAuth authorization server."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit


class Remote(ThreadingHTTPServer):
    """With a `token` it demands that one. It speaks the handshake style, or only the `stateless` one."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.table = {"name": "web", "transport": "streamable-http", "url": self.url}
        self.token, self.stateless, self.session = None, False, "first"
        self.calls, self.grants = [], []
        # What goes out on the event stream of the old transport. None ends it.
        self.events = queue.Queue()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.events.put(None)
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=None, **headers):
        data = json.dumps(body).encode() if body else b""
        self.send_response(status)
        for name, value in {"content_type": "application/json", "content_length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        origin, url = self.server.origin, urlsplit(self.path)
        if "oauth-protected-resource" in url.path:
            self.reply(200, {"resource": self.server.url, "authorization_servers": [origin]})
        elif "oauth-authorization-server" in url.path:
            places = {f"{name}_endpoint": f"{origin}/{name}" for name in ("authorization", "token", "registration")}
            ways = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            self.reply(200, {"issuer": origin, **places, **ways})
        elif url.path == "/authorization":
            query = dict(parse_qsl(url.query))
            self.reply(302, location=f"{query['redirect_uri']}?{urlencode({'code': 'c', 'state': query['state']})}")
        elif url.path == "/sse":
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(b"event: endpoint\ndata: /messages\n\n")
            for event in iter(self.server.events.get, None):
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        else:
            self.reply(405)

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path == "/registration":
            self.reply(201, json.loads(body) | {"client_id": "registered"})
        elif self.path == "/token":
            server.grants.append(dict(parse_qsl(body)))
            self.reply(200, {"access_token": server.token, "token_type": "Bearer", "refresh_token": "again"})
        elif server.token and self.headers["authorization"] != f"Bearer {server.token}":
            self.reply(401, www_authenticate="Bearer")
        elif self.headers["mcp-session-id"] not in (None, server.session):
            self.reply(404)
        elif "id" in (request := json.loads(body)):
            self.answer(request)
        else:
            self.reply(202)

    def answer(self, request):
        server, offers = self.server, {"capabilities": {"tools": {}}}
        results = {
            "tools/list": {"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": f"You sent {self.headers['authorization']}"}]},
        }
        if server.stateless:
            results["server/discover"] = offers | {"supportedVersions": ["2026-07-28"]}
        else:
            about = {"protocolVersion": "2025-11-25", "serverInfo": {"name": "remote", "version": "1"}}
            results["initialize"] = offers | about
        server.calls += [self.headers] * (request["method"] == "tools/call")
        if result := results.get(request["method"]):
            outcome = {"result": result | {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}}
        else:
            outcome = {"error": {"code": -32601, "message": "No such method"}}
        session = {"mcp_session_id": server.session} if request["method"] == "initialize" else {}
        message = {"jsonrpc": "2.0", "id": request["id"], **outcome}
        if self.path == "/messages":
            server.events.put(message)
            self.reply(202)
        else:
            self.reply(200, message, **session)
