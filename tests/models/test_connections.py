"""Addresses, proxies, certificates, credentials, and what a server can be asked about itself."""

import asyncio
import datetime
import ipaddress
import json
import socket
import ssl
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from pyqwest import Client

from tests.support.model import HttpError, ScriptedModel
from tests.support.model_talk import KEY, Talk
from vibe.core.config.schema import ModelConfig, ProviderConfig
from vibe.core.models.discovery import list_models
from vibe.core.models.endpoint import Endpoint
from vibe.core.models.errors import ContextOverflow, ModelError
from vibe.core.models.http import http_client, http_transport, is_local, proxy_for
from vibe.core.models.vertex import VertexAdapter
from vibe.protocol.errors import VibeError


@pytest.fixture(scope="module")
def private_key():
    return rsa.generate_private_key(65537, 2048)


def pem(key):
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


@pytest.mark.parametrize(
    ("url", "variables", "proxy"),
    [
        ("https://api.example/v1", {"HTTPS_PROXY": "http://p:1", "HTTP_PROXY": "http://q:1"}, "http://p:1"),
        ("http://api.example/v1", {"HTTPS_PROXY": "http://p:1"}, None),
        ("http://api.example/v1", {"all_proxy": "p:1"}, "http://p:1"),
        ("https://api.example", {"ALL_PROXY": "http://p:1", "NO_PROXY": "other, .example"}, None),
        ("https://badexample", {"ALL_PROXY": "http://p:1", "NO_PROXY": "example"}, "http://p:1"),
        ("https://192.0.2.7", {"ALL_PROXY": "http://p:1", "no_proxy": "192.0.2.0/24"}, None),
        ("https://192.0.2.7", {"ALL_PROXY": "http://p:1", "NO_PROXY": "*"}, None),
        *((f"http://{host}:8", {"ALL_PROXY": "http://p:1"}, None) for host in ("localhost", "127.0.0.2", "[::1]")),
    ],
)
def test_which_proxy_carries_a_url(url, variables, proxy):
    assert proxy_for(SimpleNamespace(variables=variables), url) == proxy


def test_which_addresses_count_as_local():
    assert all(is_local(f"http://{host}:1/v1") for host in ("localhost", "[::1]", "10.0.0.2", "gpu", "gpu.local"))
    assert not any(is_local(f"https://{host}/v1") for host in ("api.example.com", "localhost.example.com"))


async def test_the_sessions_proxy_carries_a_request_but_none_to_loopback(talk_to):
    proxy = talk_to().server
    variables = {"HTTP_PROXY": proxy.url.removesuffix("/v1")}
    await talk_to(environ=variables).say("Go")
    assert proxy.requests == []
    await talk_to(environ=variables, provider={"api_base": "http://model.invalid/v1"}).say("Go")
    assert proxy.requests[0].path == "http://model.invalid/v1/chat/completions"


async def test_the_proxy_of_the_process_is_not_that_of_a_session(talk_to, monkeypatch):
    talk, proxy = talk_to(), talk_to().server
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "unrelated.invalid")
    monkeypatch.delenv("NO_PROXY", raising=False)
    await Client(http_transport(talk.settings, talk.server.url, timeout=5)).get(talk.server.url)
    assert (len(talk.server.fetched), proxy.fetched) == (1, [])


async def test_requests_and_sessions_share_a_connection(talk_to, tmp_path):
    first, accepted = talk_to(), []
    first.server.verify_request = lambda _, address: not accepted.append(address)
    for number in range(40):
        talk = Talk(first.server, tmp_path / "next")
        await talk.say(f"Go {number}")
        talk.model.close()
    assert len(accepted) < 30
    await asyncio.sleep(0.2)
    assert first.server.fetched == []  # A closed model asks nothing more.


async def test_a_private_authority_is_trusted_only_once_it_is_named(tmp_path, private_key):
    name, now = x509.Name.from_rfc4514_string("CN=test"), datetime.datetime.now(datetime.UTC)
    builder = x509.CertificateBuilder(
        name, name, private_key.public_key(), 1, now - datetime.timedelta(1), now + datetime.timedelta(1)
    )
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(address, critical=False).sign(private_key, hashes.SHA256())
    (tmp_path / "roots").mkdir()
    (root := tmp_path / "roots/root.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    (tmp_path / "key.pem").write_bytes(pem(private_key))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(root, tmp_path / "key.pem")
    server = ScriptedModel()
    server.socket, server.url = (
        context.wrap_socket(server.socket, server_side=True),
        server.url.replace("http", "https"),
    )
    with server:
        with pytest.raises(ModelError, match="set SSL_CERT_FILE"):
            await Talk(server, tmp_path / "home").say("Go")
        for variables in ({"SSL_CERT_FILE": str(root)}, {"SSL_CERT_DIR": str(root.parent)}):
            assert (await Talk(server, tmp_path / "home", environ=variables).say("Go")).message.text == "Done."


def test_a_missing_certificate_file_matters_only_to_https(talk_to):
    settings = talk_to(environ={"SSL_CERT_FILE": "/no/such.pem"}).settings
    http_client(settings, "http://localhost")
    with pytest.raises(VibeError, match=r"SSL_CERT_FILE.*/no/such\.pem"):
        http_client(settings)


async def test_a_key_follows_no_redirect(talk_to, dialect):
    talk, other = talk_to(dialect), talk_to(dialect).server
    with pytest.raises(ModelError, match=f"redirects to {other.url}"):
        await talk.say("Go", then=[HttpError(307, headers={"Location": f"{other.url}/chat/completions"})])
    assert other.requests == other.fetched == []


@pytest.mark.parametrize("key", [f"{KEY}\nsecond line", f"{KEY}\x01"])
async def test_a_key_that_fits_no_header_is_not_shown(talk_to, key):
    with pytest.raises(ModelError, match="cannot be sent") as caught:
        await talk_to(environ={"SCRIPTED_KEY": key}).say("Go")
    assert KEY not in caught.value.message


async def test_a_server_that_is_not_running_is_reported_soon(talk_to):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        talk = talk_to(provider={"api_base": f"http://me:hunter2@127.0.0.1:{unused.getsockname()[1]}/v1"})
        with pytest.raises(ModelError, match=r"Cannot reach openai at http://127.*refused.*tried 3 times") as caught:
            await talk.say("Go")
    assert "hunter2" not in caught.value.message


@pytest.mark.parametrize(
    ("listed", "pages"),
    [
        ({}, {"/props": {"default_generation_settings": {"n_ctx": 8192}}}),
        (
            {},
            {"/api/ps": {"models": [{"name": "x", "context_length": 9}, {"name": "m:latest", "context_length": 8192}]}},
        ),
        ({}, {"/api/v0/models": {"data": [{"id": "m", "max_context_length": 131072, "loaded_context_length": 8192}]}}),
        ({"max_model_len": 8192}, {"/props": HttpError(200, b"[1]"), "/api/ps": {"models": 3}}),
        ({"max_context_length": 8192}, {}),
    ],
    ids=["llama.cpp", "Ollama", "LM Studio", "vLLM", "Mistral"],
)
async def test_a_url_is_enough(tmp_path, listed, pages):
    with ScriptedModel() as server:
        server.pages = pages | {"/v1/models": {"data": [{"id": "text-embed"}, {"id": "m"} | listed]}}
        talk = Talk(server, tmp_path, options={"base_url": server.url.removesuffix("/v1")})
        await talk.say("Go")
        assert (talk.sent.json["model"], talk.model.window) == ("m", 8192)


async def test_the_window_is_asked_for_once_and_only_after_the_first_request(talk_to):
    talk = talk_to(max_context_length=100_000)
    talk.server.pages["/props"] = {"default_generation_settings": {"n_ctx": 8192}}
    await talk.say("Go", then=[lambda _: f"{len(talk.server.fetched)} questions"])
    await talk.say("More")
    await talk.say("More")
    assert (talk.messages[1].text, talk.model.window, len(talk.server.fetched)) == ("0 questions", 8192, 4)


async def test_a_first_request_that_the_server_would_cut_short_is_not_sent(talk_to):
    talk = talk_to()
    talk.server.pages["/props"] = {"default_generation_settings": {"n_ctx": 4096}}
    with pytest.raises(ContextOverflow):
        await talk.say("word " * 9000)
    assert (talk.server.requests, talk.model.window) == ([], 4096)


async def test_listing_models_checks_a_key(talk_to, dialect):
    talk = talk_to(dialect)
    talk.server.pages["/v1/models"] = {"data": [{"id": "m", "max_context_length": 9000}]}
    assert await list_models(Endpoint(talk.settings, talk.settings.provider, "another-key")) == ["m"]
    assert "another-key" in str(talk.server.fetched[0].headers)
    talk.server.pages["/v1/models"] = HttpError(401, "Unauthorized")
    with pytest.raises(ModelError) as caught:
        await list_models(Endpoint(talk.settings, talk.settings.provider))
    assert caught.value.name == "unauthorized"


@pytest.mark.filterwarnings("ignore:The load_credentials_from_file")
async def test_vertex_signs_in_with_a_service_account(talk_to, tmp_path, private_key, monkeypatch):
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    google = talk_to().server
    google.pages["/v1/token"] = HttpError(200, {"access_token": "granted-token", "expires_in": 3600})
    account = {"type": "service_account", "client_email": "me@example.invalid", "token_uri": f"{google.url}/token"}
    (tmp_path / "account.json").write_text(json.dumps(account | {"private_key": pem(private_key).decode()}))
    provider = {"api_style": "vertex-anthropic", "project_id": "p-1", "region": "europe-west1"}
    variables = {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "account.json")}
    talk = talk_to("anthropic", name="claude@1", provider=provider, environ=variables)
    await talk.say("Go")
    assert (
        talk.sent.path
        == "/v1/projects/p-1/locations/europe-west1/publishers/anthropic/models/claude@1:streamRawPredict"
    )
    assert talk.sent.headers["authorization"] == "Bearer granted-token"
    assert (talk.sent.json["anthropic_version"], "model" in talk.sent.json) == ("vertex-2023-10-16", False)
    assert "cache_control" in talk.sent.messages[-1]["content"][-1]


@pytest.mark.parametrize(("region", "host"), [("global", "aiplatform"), ("us-east5", "us-east5-aiplatform")])
def test_the_region_picks_googles_host(region, host):
    adapter = VertexAdapter(ProviderConfig("v", "", project_id="p", region=region), ModelConfig("m"), "s")
    assert adapter.url().startswith(f"https://{host}.googleapis.com/v1/projects/p/locations/{region}/")
