import asyncio
import os
import stat
import sys

import pytest

from tests.support.model import HttpError, ScriptedModel
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.setup import CHECK_KEY, KEY_STATUS, SAVE_PROVIDER, CheckParams, SaveParams, StatusParams
from vibe.setup.local import local_server
from vibe.setup.wizard import Wizard

LLAMA_SERVER = """
import http.server, sys
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
if "broken" in flags.get("--model", ""):
    sys.exit("invalid magic")
statuses = [503]

class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(statuses.pop() if statuses else 200)
        self.end_headers()

http.server.HTTPServer((flags["--host"], int(flags["--port"])), Health).serve_forever()
"""
AGENT = """
import asyncio
from vibe.setup.local import local_server

async def main():
    async with local_server("") as url:
        print(url, flush=True)
        await asyncio.sleep(60)

asyncio.run(main())
"""


@pytest.fixture
def server():
    with ScriptedModel() as scripted:
        scripted.pages["/v1/models"] = {"data": [{"id": "small"}, {"id": "coder[/red]"}, {"id": "coder-large"}]}
        yield scripted


@pytest.fixture
def mistral(machine, server):
    provider = f'name = "mistral"\napi_base = "{server.url}"\napi_key_env_var = "MISTRAL_API_KEY"'
    machine.user_file("config.toml", f"# mine\n[[providers]]\n{provider}\n")


async def status(client, machine):
    return await client.call(KEY_STATUS, StatusParams(agent_config=machine.options()))


async def test_a_key_goes_to_the_keyring_and_the_old_one_leaves_the_env_file(client, machine, vault):
    assert not (await status(client, machine)).ready
    dotenv = machine.user_file(".env", "MISTRAL_API_KEY=old\nOTHER=1\n")
    await client.call(SAVE_PROVIDER, SaveParams("mistral", key=" new\n"))
    assert (vault, dotenv.read_text()) == ({("ai.mistral.vibe", "MISTRAL_API_KEY"): "new"}, "OTHER=1\n")
    assert (await status(client, machine)).source == "keyring"


async def test_without_a_keyring_the_key_goes_to_an_owner_only_file(client, machine):
    saved = await client.call(SAVE_PROVIDER, SaveParams("mistral", key="new"))
    assert saved.stored_in == (await status(client, machine)).source == "dotenv"
    assert stat.S_IMODE((machine.home / ".env").stat().st_mode) == 0o600
    assert "new" not in (machine.home / "config.toml").read_text()


async def test_a_new_address_never_gets_a_stored_key_or_takes_its_place(client, machine, server):
    machine.user_file(".env", "MISTRAL_API_KEY=stored\n")
    await client.call(CHECK_KEY, CheckParams("mistral", server.url))
    assert "authorization" not in server.fetched[0].headers
    await client.call(SAVE_PROVIDER, SaveParams("mistral", server.url, key="other", model="small"))
    loaded = machine.load()
    assert (loaded.api_key(loaded.provider), loaded.secret("MISTRAL_API_KEY")) == ("other", "stored")


async def test_a_hosted_model_is_saved_with_its_list_prices_so_that_the_cost_limit_holds(client, machine):
    provider = ("anthropic", "https://api.anthropic.com", "anthropic", "key")  # Saving contacts nobody.
    await client.call(SAVE_PROVIDER, SaveParams(*provider, model="claude-sonnet-4-6"))
    loaded = machine.load(max_price=1)
    assert (loaded.model.prices, loaded.warnings) == ((3, 0.3, 15), [])
    await client.call(SAVE_PROVIDER, SaveParams(*provider, model="unheard-of"))
    assert "--max-price cannot hold" in machine.load(max_price=1).warnings[0]


async def settle(pilot, *keys):
    await pilot.press(*keys)
    await pilot.app.workers.wait_for_complete()
    await pilot.pause()


async def test_the_wizard_saves_a_mistral_key_only_once_it_is_accepted(client, machine, server, mistral):
    listing, server.pages["/v1/models"] = server.pages["/v1/models"], HttpError(401, "Unauthorized")
    wizard = Wizard(client)
    async with wizard.run_test() as pilot:
        await settle(pilot, "enter", *"zq", "enter")
        assert "refused" in str(wizard.screen.query_one("#status").content)
        assert not (machine.home / ".env").exists() and "zq" not in wizard.export_screenshot()
        server.pages["/v1/models"] = listing
        await settle(pilot, "1", "enter")
    assert server.fetched[-1].headers["authorization"] == "Bearer zq1"
    assert (wizard.return_value.active_model, machine.load().secret("MISTRAL_API_KEY")) == ("mistral-medium-3.5", "zq1")


async def test_the_wizard_adds_another_server_and_one_of_its_models(client, machine, server):
    wizard = Wizard(client)
    async with wizard.run_test() as pilot:
        await settle(pilot, *["down"] * 4, "enter")
        wizard.screen.query_one("#address").value = server.url
        await settle(pilot, "enter", "enter")
        await settle(pilot, *"cod", "down", "enter")
    loaded = machine.load()
    assert (loaded.model.name, loaded.provider.api_base, loaded.warnings) == ("coder[/red]", server.url, [])
    assert loaded.api_key(loaded.provider) is None


async def test_leaving_the_wizard_changes_nothing(client, machine):
    wizard = Wizard(client)
    async with wizard.run_test() as pilot:
        await pilot.press("enter", "k", "escape", "escape")
    assert wizard.return_value is None and list(machine.home.iterdir()) == []


@pytest.fixture
def llama(machine, monkeypatch):
    machine.project_file("bin/llama-server", f"#!{sys.executable}\n{LLAMA_SERVER}").chmod(0o755)
    monkeypatch.setenv("PATH", f"{machine.project / 'bin'}{os.pathsep}{os.environ['PATH']}")


async def connected(url):
    return await asyncio.open_connection("127.0.0.1", int(url.split(":")[2].removesuffix("/v1")))


async def has_closed(connection):
    reader, writer = connection
    try:
        return await asyncio.wait_for(reader.read(), 20) == b""
    except ConnectionResetError:
        return True
    finally:
        writer.close()


async def test_a_local_server_ends_with_the_run(machine, llama):
    async with local_server(str(machine.project_file("my model.gguf", ""))) as url:
        connection = await connected(url)
    assert await has_closed(connection)


async def test_a_local_server_ends_when_the_agent_is_killed(llama):
    agent = await asyncio.create_subprocess_exec(sys.executable, "-c", AGENT, stdout=asyncio.subprocess.PIPE)
    connection = await connected((await agent.stdout.readline()).decode().strip())
    agent.kill()
    await agent.wait()
    assert await has_closed(connection)


async def test_a_local_model_that_cannot_start_says_why(machine, llama, monkeypatch):
    async def refusal(model):
        with pytest.raises(VibeError) as raised:
            async with local_server(model):
                pass
        return raised.value.message

    assert "invalid magic" in await refusal(str(machine.project_file("broken.gguf", "")))
    assert "neither a GGUF file nor" in await refusal("models/absent.gguf")
    monkeypatch.setenv("PATH", str(machine.home))
    assert "install" in await refusal("")
