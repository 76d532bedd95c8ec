"""The proxy and certificate variables that are kept in the home's .env file."""

from urllib.parse import urlsplit

from vibe.core.config.checks import require_http_url
from vibe.core.config.keys import read_dotenv
from vibe.core.config.patterns import suggestion
from vibe.core.config.places import Places
from vibe.core.config.saving import save_variables
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.config import ProxyVariable

VARIABLES = {
    "HTTP_PROXY": "Proxy for http:// addresses",
    "HTTPS_PROXY": "Proxy for https:// addresses",
    "ALL_PROXY": "Proxy where the two above are not set",
    "NO_PROXY": "Hosts to reach directly, separated by commas",
    "SSL_CERT_FILE": "File of more certificate authorities to trust",
    "SSL_CERT_DIR": "Folder of more certificate authorities to trust",
}


def read_proxy(places: Places) -> list[ProxyVariable]:
    saved = read_dotenv(places.home / ".env")
    return [
        ProxyVariable(name, description, saved.get(name, saved.get(name.lower(), "")), _is_overridden(places, name))
        for name, description in VARIABLES.items()
    ]


def save_proxy(places: Places, values: dict[str, str]) -> None:
    checked = {name: _checked(places, name, value.strip()) for name, value in values.items()}
    # A lower-case twin would win over the new value.
    save_variables(places.home / ".env", {name.lower(): "" for name in checked} | checked)


def _is_overridden(places: Places, name: str) -> bool:
    return bool(places.environ.get(name) or places.environ.get(name.lower()))


def _checked(places: Places, name: str, value: str) -> str:
    if name not in VARIABLES:
        raise VibeError("invalid_params", f"{name!r} is not a proxy variable.{suggestion(name, VARIABLES)}")
    if not value.isprintable():
        raise VibeError("invalid_params", f"{name} must be one line of text.")
    if not value or name == "NO_PROXY":
        return value
    if name.endswith("_PROXY"):
        require_http_url(value, name)
        try:
            _ = urlsplit(value).port
        except ValueError:
            raise VibeError("invalid_params", f"{name} has no valid host and port.") from None
        return value
    path = places.expand(value)
    if not (path.is_file() if name == "SSL_CERT_FILE" else path.is_dir()):
        raise VibeError("invalid_params", f"{name}: there is no such {'file' if 'FILE' in name else 'folder'}: {path}")
    return str(path)
