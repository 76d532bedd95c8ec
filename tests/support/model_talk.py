"""A conversation with a scripted model that needs no agent around it."""

import json

from vibe.core.config.settings import load_settings
from vibe.core.messages import Request, ToolMessage, ToolSpec, UserMessage
from vibe.core.models.model import Model
from vibe.protocol.content import Attachment, Image, ImageSource, Text
from vibe.protocol.objects import AgentConfig

KEY = "sk-scripted-0123456789"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
IMAGE = Image(Attachment(ImageSource("inline", data=PIXEL), "image/png"))
TOOLS = [
    ToolSpec(name, f"Use {name}.", {"type": "object", "properties": {argument: {"type": "string"}}})
    for name, argument in (("bash", "command"), ("read_file", "path"))
]


def user(*content):
    return UserMessage(tuple(Text(block) if isinstance(block, str) else block for block in content))


class Heard:
    def __init__(self):
        self.texts, self.thoughts, self.retries, self.delays, self.warnings = [], [], [], [], []

    def text(self, delta):
        self.texts.append(delta)

    def reasoning(self, delta):
        self.thoughts.append(delta)

    def retrying(self, category, detail, attempt, delay_s):
        self.texts, self.thoughts = [], []
        self.retries.append((category, detail))
        self.delays.append(delay_s)

    def warn(self, message):
        self.warnings.append(message)

    @property
    def categories(self):
        return [category for category, _ in self.retries]


class Talk:
    """`config` holds top-level keys, `provider` the provider's, and further arguments are the model's."""

    def __init__(self, server, home, *, config=None, provider=None, environ=None, options=None, name=None, **keys):
        def lines(table):
            return "".join(f"{key} = {json.dumps(value)}\n" for key, value in (table or {}).items())

        text = server.config(name or server.dialect, key_variable="SCRIPTED_KEY", **keys)
        for key in provider or ():
            text = text.replace(f"\n{key} =", f"\n# {key} =")
        home.mkdir(exist_ok=True)
        text = lines(config) + text.replace("[[providers]]\n", f"[[providers]]\n{lines(provider)}")
        (home / "config.toml").write_text(text)
        variables = {"HOME": str(home), "VIBE_HOME": str(home), "SCRIPTED_KEY": KEY} | (environ or {})
        self.server, self.messages, self.heard = server, [], Heard()
        self.settings = load_settings(AgentConfig(cwd=str(home), **options or {}), variables)
        self.model = Model(self.settings, "session-1")

    async def say(self, *content, then=(), **options):
        """Send the history and `content`. The reply joins the history, with a result for each of its calls."""
        self.server.play(*then)
        self.messages += [user(*content)] if content else []
        reply = await self.model.reply(Request("Be brief.", self.messages, TOOLS, **options), self.heard)
        self.messages.append(reply.message)
        self.messages += [ToolMessage(made.id, made.name, f"ran {made.arguments}") for made in reply.message.calls]
        return reply

    @property
    def sent(self):
        return self.server.requests[-1]
