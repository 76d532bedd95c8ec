"""A provider's address and credentials."""

import asyncio
from collections.abc import Callable, Mapping

import pyqwest

from vibe import __version__
from vibe.core.config.schema import ProviderConfig
from vibe.core.config.settings import Settings
from vibe.core.models.errors import ModelError, Temporary
from vibe.core.models.http import http_transport
from vibe.core.models.stream import read_body

NETWORK_ERRORS = (OSError, pyqwest.ReadError, pyqwest.WriteError, pyqwest.RemoteProtocolError, pyqwest.DecodingError)
MAX_ERROR_BYTES = 16 << 10
ANTHROPIC_VERSION = "2023-06-01"


class Endpoint:
    def __init__(self, settings: Settings, provider: ProviderConfig, key: str | None = None) -> None:
        self.settings, self.provider, self.key = settings, provider, key
        self.style = "mistral" if provider.backend == "mistral" else provider.api_style
        self.reached = False

    async def send(
        self,
        url: str,
        body: bytes | None = None,
        headers: Mapping[str, str] = {},
        has_images: Callable[[], bool] = bool,
    ) -> pyqwest.Response:
        """POST `body`, or GET without one. Any status but success is raised."""
        ours = {"user-agent": f"safevibe/{__version__}", "content-type": "application/json", **headers}
        extra = {name.lower(): value for name, value in self.provider.extra_headers.items()}
        all_headers = ours | await self._credentials() | extra
        transport = http_transport(self.settings, url)
        try:
            request = pyqwest.Request(
                "GET" if body is None else "POST", url, pyqwest.Headers(all_headers.items()), body
            )
            response = await transport.execute(request)
        except (ValueError, RuntimeError):
            problem = f"The api_base, key or extra_headers of {self.provider.name} cannot be sent over HTTP."
            raise ModelError(problem, "config_error") from None
        except NETWORK_ERRORS as error:
            raise self.network_failure(error) from None
        self.reached = True
        if response.status < 300 and "html" not in response.headers.get("content-type", ""):
            return response
        async with response:
            if response.status < 300:
                raise ModelError(f"{self.provider.name} answers with a web page, not as a model. Check its api_base.")
            try:
                async with asyncio.timeout(5):
                    words = await read_body(response, MAX_ERROR_BYTES)
            except NETWORK_ERRORS:
                words = b""
        raise self.diagnose(response.status, dict(response.headers.items()), words, has_images())

    def diagnose(self, status: int, headers: Mapping[str, str], body: bytes, has_images: bool) -> ModelError:
        from vibe.core.models.diagnosis import diagnose

        return diagnose(self.provider, self.key, status, headers, body[:MAX_ERROR_BYTES], has_images)

    def network_failure(self, error: Exception) -> ModelError:
        from vibe.core.models.diagnosis import without_secrets

        name, base = self.provider.name, self.provider.api_base
        cause = str(error).rpartition("): ")[2] or "no answer in time"
        if not isinstance(error, ConnectionError):
            return Temporary("dropped", without_secrets(f"Lost the connection to {name}: {cause}", self.provider, None))
        message = without_secrets(f"Cannot reach {name} at {base}: {cause}", self.provider, self.key)
        if "certificate" in cause:
            return ModelError(f"{message}. To trust a private authority, set SSL_CERT_FILE.")
        return Temporary("connection" if self.reached else "unreachable", message)

    async def _credentials(self) -> dict[str, str]:
        if self.style == "vertex-anthropic":
            from vibe.core.models.vertex import access_token

            self.key = await access_token(self.settings)
        elif self.key is None:
            self.key = self.settings.api_key(self.provider)
        key = (self.key or "").strip()
        if self.style == "anthropic":
            return {"anthropic-version": ANTHROPIC_VERSION} | ({"x-api-key": key} if key else {})
        return {"authorization": f"Bearer {key}"} if key else {}
