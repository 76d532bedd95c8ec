"""A scripted editor that knows only ACP's JSON, and a check of messages against ACP's own schema."""

import functools
import json
import os
from collections import deque
from pathlib import Path

import jsonschema

from tests.support.rpc import Rpc

# A folder in which npm has installed acpx and @agentclientprotocol/sdk.
CLIENTS = os.environ.get("ACP_CLIENTS") and Path(os.environ["ACP_CLIENTS"], "node_modules")


class Editor(Rpc):
    """`choices` answers permission requests in turn, by the option's id. One with no choice left is denied."""

    def __init__(self, process):
        super().__init__(process)
        self.choices, self.asked = deque(), []
        self.handlers["session/request_permission"] = self._choose

    def send(self, **message):
        self.asked.append(message)
        super().send(**message)

    def greet(self, **capabilities):
        return self.call("initialize", protocolVersion=1, clientCapabilities=capabilities)

    def open(self, cwd, **more):
        self.opened = self.call("session/new", **{"cwd": str(cwd), "mcpServers": []} | more)
        self.id = self.opened["sessionId"]

    def do(self, method, **params):
        return self.call(f"session/{method}", sessionId=self.id, **params)

    def begin(self, prompt="go"):
        blocks = [{"type": "text", "text": prompt}] if isinstance(prompt, str) else prompt
        self.send(id=len(self.asked), method="session/prompt", params={"sessionId": self.id, "prompt": blocks})
        return self.asked[-1]["id"]

    def answer_to(self, number):
        return self.until(lambda message: message.get("id") == number and "method" not in message)

    def finish(self, number):
        response = self.answer_to(number)
        assert "result" in response, response
        return response["result"]["stopReason"]

    def prompt(self, prompt="go"):
        return self.finish(self.begin(prompt))

    def cancel(self):
        self.send(method="session/cancel", params={"sessionId": self.id})

    def updates(self, kind):
        return [sent["update"] for sent in self.sent("session/update") if sent["update"]["sessionUpdate"] == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update["content"].get("text", "") for update in self.updates(kind))

    @property
    def calls(self):
        """Each tool call, with its updates applied."""
        calls = {call["toolCallId"]: call for call in self.updates("tool_call")}
        for update in self.updates("tool_call_update"):
            calls[update["toolCallId"]] = calls[update["toolCallId"]] | update
        return list(calls.values())

    @property
    def questions(self):
        return self.sent("session/request_permission")

    def _choose(self, request):
        refusal = next(one["optionId"] for one in request["options"] if one["kind"] == "reject_once")
        return {"outcome": {"outcome": "selected", "optionId": self.choices.popleft() if self.choices else refusal}}


@functools.cache
def _validator(method, is_response):
    definitions = json.loads((CLIENTS / "@agentclientprotocol/sdk/schema/v1/schema.json").read_text())["$defs"]
    names = [name for name, kind in definitions.items() if kind.get("x-method") == method] if method else ["Error"]
    (name,) = [name for name in names if name.endswith("Response") == is_response]
    return jsonschema.Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": definitions})


def validate(from_agent, from_editor):
    """Each message is held to the definition of its own method. The schema as a whole would accept anything."""
    methods = {message["id"]: message["method"] for message in from_editor if {"id", "method"} <= set(message)}
    for message in from_agent:
        assert message["jsonrpc"] == "2.0"
        if CLIENTS and "method" in message:
            _validator(message["method"], False).validate(message["params"])
        elif CLIENTS and "error" in message:
            _validator(None, False).validate(message["error"])
        elif CLIENTS:
            _validator(methods[message["id"]], True).validate(message["result"])
