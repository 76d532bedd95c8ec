"""OAuth logins. The SDK runs the flow; this says who we are, and where the tokens are kept."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence

from mcp.client import oauth

from vibe.core.config.keys import read_keyring, write_keyring
from vibe.core.config.saving import make_private_dir
from vibe.core.config.schema import McpAuth
from vibe.core.mcp.http import new_client
from vibe.core.mcp.server import McpServer
from vibe.protocol.errors import VibeError

STORE_KEY = "VIBE_MCP_STORE_KEY"


class GivenClient(oauth.OAuthSteps):
    """The configuration names a client but not its issuer, so that is the one that the server names."""

    def __init__(self, client_id: str, secret: str | None) -> None:
        self._id, self._secret = client_id, secret

    async def get_client(
        self, ctx: oauth.StepContext, discovery: oauth.Discovery, scopes: Sequence[str], /
    ) -> oauth.RegisteredClient:
        issuer = discovery.authorization_server.issuer
        return oauth.RegisteredClient(issuer=issuer, client_id=self._id, client_secret=self._secret)


async def user_auth(server: McpServer, to_log_in: bool = False) -> oauth.UserAuth:
    """It uses and renews a stored login, and never begins one."""
    host, auth = server.around.host, server.config.auth or McpAuth()
    folder = host.settings.home / "mcp" / "logins"
    if to_log_in:
        make_private_dir(folder)
    store: oauth.OAuthStore = oauth.InMemoryOAuthStore()
    if folder.is_dir():
        store = oauth.FileOAuthStore(folder, encryption_key=await asyncio.to_thread(_store_key, to_log_in))
    secret = await asyncio.to_thread(host.settings.secret, auth.client_secret_env) if auth.client_secret_env else None
    # A client that was registered beforehand has one address to return to.
    is_fixed = bool(auth.client_id or auth.client_metadata_url)
    settings = oauth.ServerSettings(
        scopes=auth.scopes or None,
        redirect_uri=f"http://127.0.0.1:{auth.redirect_port}{'' if is_fixed else '/{issuer_hash}'}/callback",
        allow_fixed_redirect_uri=is_fixed,
    )
    app = oauth.OAuthApp(
        "SafeVibe",
        store=store,
        client_metadata_url=auth.client_metadata_url,
        server_settings={server.config.url: settings},
        steps=GivenClient(auth.client_id, secret) if auth.client_id else None,
        http_client_factory=lambda: new_client(host),
    )
    return app.auth(server.config.url, user_id="local")


async def log_in(server: McpServer, show_link: Callable[[str], Awaitable[object]]) -> None:
    await server.settled()
    challenge = server.connection.challenge if server.connection else None
    try:
        await oauth.authorize_in_browser(await user_auth(server, to_log_in=True), challenge, open_url=show_link)
    except (oauth.OAuthError, ValueError) as error:
        raise VibeError("unauthorized", f"The login to the {server.title} failed: {error}") from None
    await server.close()


async def log_out(server: McpServer) -> None:
    await server.close()
    try:
        await (await user_auth(server)).delete_tokens()
    except (oauth.OAuthError, ValueError) as error:
        raise VibeError("storage_error", f"The login to the {server.title} was not deleted: {error}") from None


def _store_key(create: bool) -> str | None:
    """Tokens are encrypted with a key from the keyring. Without a keyring, their file is private like .env."""
    if (key := read_keyring(STORE_KEY)) or not create:
        return key
    key = os.urandom(32).hex()
    return key if write_keyring(STORE_KEY, key) else None
