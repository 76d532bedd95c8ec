"""Reading and changing the user's configuration. Without a session, the defaults and the user's own files count."""

from typing import Any, Literal

from vibe.protocol.methods import Method, Params, SessionParams
from vibe.protocol.wire import Wire


class ConfigParams(Params, kw_only=True):
    session_id: str | None = None


class Setting(Wire):
    """A key that holds one value or a list. `source` is the file or variable that set it."""

    key: str
    type: Literal["boolean", "integer", "number", "string", "list"]
    value: Any
    choices: list[str]
    source: str


class ConfigResult(Wire):
    """`config` has every effective key, with secrets hidden. `path` is the user's file, in the folder `home`."""

    config: dict[str, Any]
    settings: list[Setting]
    issues: list[str]
    home: str
    path: str


class WriteParams(ConfigParams):
    """`key` is dotted, or a list where a part holds a dot. A null value removes the key."""

    key: str | list[str]
    value: Any


READ_CONFIG = Method("config/read", ConfigParams, ConfigResult, "Read the effective configuration.")
WRITE_CONFIG = Method("config/write", WriteParams, ConfigResult, "Save one key in the user's file and apply it.")
RELOAD_CONFIG = Method("config/reload", SessionParams, ConfigResult, "Read the files again and apply them.")


class ProxyVariable(Wire):
    """`value` is the saved one. Where `overridden`, the process's environment has another, which wins."""

    name: str
    description: str
    value: str
    overridden: bool


class ProxyResult(Wire):
    variables: list[ProxyVariable]


class ProxyParams(ConfigParams):
    """An empty value removes the variable."""

    values: dict[str, str]


READ_PROXY = Method("config/proxy/read", ConfigParams, ProxyResult, "Read the proxy and certificate variables.")
WRITE_PROXY = Method("config/proxy/write", ProxyParams, ProxyResult, "Save them in the home's .env and apply them.")
