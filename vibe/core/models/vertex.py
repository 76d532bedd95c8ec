"""Anthropic's models on Google's Vertex AI. It needs the `vertex` extra."""

import asyncio
import re
import threading
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlsplit

from pyqwest import SyncClient

from vibe.core.config.schema import plain_address
from vibe.core.config.settings import Settings
from vibe.core.messages import Request
from vibe.core.models.adapter import Json
from vibe.core.models.anthropic import AnthropicAdapter
from vibe.core.models.errors import ModelError, Temporary
from vibe.core.models.http import blocking_transport

SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_refreshing = threading.Lock()


class VertexAdapter(AnthropicAdapter):
    def url(self) -> str:
        """The region decides Google's host. Any other api_base is taken for a gateway."""
        project, region = self.provider.project_id, self.provider.region
        if not project or not re.fullmatch(r"[a-z0-9-]+", region):
            raise ModelError(f"The provider {self.provider.name} needs a project_id and a region.", "config_error")
        base = plain_address(self.provider.api_base)
        host = urlsplit(base).hostname
        if not host or host.endswith("aiplatform.googleapis.com"):
            base = f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com"
            base = f"https://aiplatform.{region}.rep.googleapis.com" if region in ("us", "eu") else base
        place = f"projects/{quote(project, safe=':')}/locations/{region}"
        return f"{base}/v1/{place}/publishers/anthropic/models/{quote(self.model.name, safe='@')}:streamRawPredict"

    def head(self, request: Request) -> Json:
        return super().head(request) | {"model": None, "anthropic_version": "vertex-2023-10-16"}

    @property
    def _marks_last(self) -> bool:
        return True


async def access_token(settings: Settings) -> str:
    return await asyncio.to_thread(_fresh_token, settings)


def _fresh_token(settings: Settings) -> str:
    try:
        from google.auth.exceptions import GoogleAuthError, TransportError
    except ImportError:
        remedy = """Run `pip install ".[vertex]"` in SafeVibe's source folder."""
        raise ModelError(f"Vertex AI needs an extra. {remedy}", "config_error") from None

    def send(url: str, method: str = "GET", body: bytes | None = None, headers: Any = None, **_: Any) -> Any:
        from types import SimpleNamespace

        response = SyncClient(blocking_transport(settings, url)).execute(method, url, headers, body, timeout=30)
        return SimpleNamespace(status=response.status, headers=response.headers, data=response.content)

    try:
        with _refreshing:
            credentials = _credentials(settings.variables.get("GOOGLE_APPLICATION_CREDENTIALS", ""))
            if not credentials.valid:
                credentials.refresh(send)
            return str(credentials.token)
    except (TransportError, OSError) as error:
        raise Temporary("unreachable", f"Cannot reach Google to sign in: {error}") from None
    except (GoogleAuthError, ValueError) as error:
        _credentials.cache_clear()
        remedy = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
        raise ModelError(f"Cannot sign in to Google: {error.args[0]} {remedy}", "unauthorized") from None


@lru_cache(maxsize=8)
def _credentials(file: str) -> Any:
    import google.auth

    library: Any = google.auth
    return (library.load_credentials_from_file(file, SCOPES) if file else library.default(SCOPES))[0]
