"""A JSON-RPC client on a process's pipes that knows nothing of our types."""

import itertools
import json


class Rpc:
    """`handlers` maps a request from the server to a function of its params, which returns the result."""

    def __init__(self, process):
        self.process, self.handlers, self.seen = process, {}, []
        self._ids = itertools.count(1)

    def send(self, **message):
        self.send_line(json.dumps({"jsonrpc": "2.0", **message}))

    def send_line(self, line):
        self.process.stdin.buffer.write((line.encode() if isinstance(line, str) else line) + b"\n")
        self.process.stdin.buffer.flush()

    def until(self, wanted):
        while not (found := next(filter(wanted, self.seen), None)):
            line = self.process.stdout.readline()
            assert line, self.process.stderr.read()
            self.seen.append(message := json.loads(line))
            if "id" in message and message.get("method") in self.handlers:
                self.send(id=message["id"], result=self.handlers[message["method"]](message["params"]))
        return found

    def response(self, method, params):
        self.send(id=(number := f"request-{next(self._ids)}"), method=method, params=params)
        return self.until(lambda message: message.get("id") == number)

    def call(self, method, **params):
        response = self.response(method, params)
        assert "error" not in response, response
        return response["result"]

    def error(self, method, **params):
        return self.response(method, params)["error"]

    def sent(self, method):
        return [message["params"] for message in self.seen if message.get("method") == method]
