"""First run: providers and their keys. These methods need no session."""

from typing import Literal

from msgspec import field

from vibe.protocol.methods import Method, Params
from vibe.protocol.objects import AgentConfig
from vibe.protocol.wire import Wire

ApiStyle = Literal["openai", "anthropic", "openai-responses"]
KeyStore = Literal["environment", "dotenv", "keyring"]


class StatusParams(Params, kw_only=True):
    agent_config: AgentConfig = field(default_factory=AgentConfig)


class KeyStatus(Wire):
    """Of the provider that a session would use. `ready` is false where it takes a key and none was found."""

    provider: str
    api_base: str
    variable: str
    source: KeyStore | None
    ready: bool
    home: str


class CheckParams(Params):
    """A configured provider by its name, or with `api_base` any other. A stored key goes to its own address only."""

    provider: str
    api_base: str | None = None
    api_style: ApiStyle = "openai"
    key: str = ""


class Checked(Wire):
    models: list[str]


class SaveParams(CheckParams):
    """Without `model`, the provider's first configured model becomes the active one."""

    model: str | None = None


class Saved(Wire):
    """`shadowed` is set where the environment holds another key, which wins over the stored one."""

    stored_in: KeyStore | None
    variable: str
    shadowed: bool
    active_model: str
    home: str


KEY_STATUS = Method("setup/status", StatusParams, KeyStatus, "Say whether the active provider has its key.")
CHECK_KEY = Method(
    "setup/check", CheckParams, Checked, "List a provider's models; `unauthorized` if it refuses the key."
)
SAVE_PROVIDER = Method(
    "setup/save",
    SaveParams,
    Saved,
    "Store the key in the keyring, else in the home's .env, and make the provider active.",
)
