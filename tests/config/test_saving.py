import asyncio
import stat
import sys
import tomllib

import pytest

from vibe.protocol.errors import VibeError
from vibe.protocol.methods.config import (
    READ_CONFIG,
    READ_PROXY,
    WRITE_CONFIG,
    WRITE_PROXY,
    ConfigParams,
    ProxyParams,
    WriteParams,
)

COMMENTED = """# My settings
theme = "nord"  # easy on the eyes

[[models]]
# at work
name = "big"
provider = "mistral"
"""
WRITER = """
import asyncio, sys
from vibe.app_server.client import connect
from vibe.protocol.methods.config import WRITE_CONFIG, WriteParams

async def main():
    async with connect("writer", environ={"HOME": sys.argv[1]}) as client:
        for number in range(8):
            await client.call(WRITE_CONFIG, WriteParams(f"tools.{sys.argv[2]}{number}.permission", "never"))

asyncio.run(main())
"""


async def write(client, key, value):
    return await client.call(WRITE_CONFIG, WriteParams(key, value))


async def test_processes_that_save_at_once_keep_every_setting_and_comment(machine):
    path = machine.user_file("config.toml", COMMENTED)
    command = (sys.executable, "-c", WRITER, machine.environ["HOME"])
    writers = [await asyncio.create_subprocess_exec(*command, name) for name in "ab"]
    assert [await writer.wait() for writer in writers] == [0, 0]
    assert path.read_text().startswith(COMMENTED)
    assert len(tomllib.loads(path.read_text())["tools"]) == 16


async def test_a_save_changes_one_value_and_keeps_line_endings_and_a_link(client, machine):
    real = machine.project_file("dotfiles/vibe.toml", COMMENTED.replace("\n", "\r\n"))
    (machine.home / "config.toml").symlink_to(real)
    assert (await write(client, "theme", "light")).config["theme"] == "light"
    assert real.read_bytes() == COMMENTED.replace("nord", "light").replace("\n", "\r\n").encode()
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


@pytest.mark.parametrize("text", ["", COMMENTED, "models = []", '[models.big]\nname = "big"\nprovider = "mistral"'])
async def test_a_model_is_addressed_by_its_alias_however_the_file_lists_models(client, machine, text):
    machine.user_file("config.toml", text)
    await write(client, ["models", "mistral-medium-3.5", "thinking"], "off")
    await write(client, "cursor_blink", False)
    loaded = machine.load()
    assert (loaded.model.thinking, loaded.model.input_price, loaded.config.cursor_blink) == ("off", 1.5, False)
    await write(client, ["models", "mistral-medium-3.5"], None)
    assert machine.load().model.thinking == "high"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("them", "x"), ("api_timeout", "soon"), ("active_model", "bigg"), ("default_agent", "nobody")),
        *(("system_prompt_id", "none"), ("theme.x", 1), ("disabled_tools", [None]), ("", 1), ("models.big", 3)),
    ],
)
async def test_a_save_that_would_spoil_the_file_is_refused(client, machine, key, value):
    path = machine.user_file("config.toml", COMMENTED)
    with pytest.raises(VibeError) as raised:
        await write(client, key, value)
    assert raised.value.name in ("config_error", "invalid_params")
    assert path.read_text() == COMMENTED


@pytest.mark.parametrize("before", ["", "mcp_servers = []\n"])
async def test_removing_the_last_entry_leaves_no_empty_list(client, machine, before):
    path = machine.user_file("config.toml", before + COMMENTED)
    await write(client, "mcp_servers.docs", {"name": "docs", "transport": "stdio", "command": "serve"})
    await write(client, "mcp_servers.docs", None)
    assert path.read_text().strip() == COMMENTED.strip()


async def test_a_save_can_mend_a_wrong_value(client, machine):
    machine.user_file("config.toml", 'api_timeout = "soon"\nthem = 1')
    assert (await write(client, "api_timeout", None)).config["api_timeout"] == 720


async def test_our_default_profile_is_saved_as_no_choice_which_mistral_vibe_can_read(client, machine):
    path = machine.user_file("config.toml", 'default_agent = "ask"\n')
    assert (await write(client, "default_agent", "contained")).config["default_agent"] == "contained"
    assert path.read_text() == ""


async def test_settings_are_listed_with_type_choices_and_source(client, machine):
    path = machine.user_file("config.toml", "[limits]\nmax_steps = 7")
    listed = {one.key: one for one in (await client.call(READ_CONFIG, ConfigParams())).settings}
    steps = listed["limits.max_steps"]
    assert (steps.type, steps.value, steps.source) == ("integer", 7, str(path))
    assert "landlock" in listed["sandbox.backend"].choices and "plan" in listed["default_agent"].choices
    assert (listed["disabled_tools"].type, listed["auto_compact_threshold"].type) == ("list", "integer")


async def test_proxy_variables_are_saved_beside_the_keys(client, machine):
    path = machine.user_file(".env", "# keys\nMISTRAL_API_KEY=k\nhttps_proxy=http://127.0.0.1:1\nNO_PROXY=old")
    proxy = "http://me:it's${odd}\\@127.0.0.1:2"
    await client.call(WRITE_PROXY, ProxyParams({"HTTPS_PROXY": proxy, "NO_PROXY": ""}))
    saved = {one.name: one.value for one in (await client.call(READ_PROXY, ConfigParams())).variables if one.value}
    assert saved == {"HTTPS_PROXY": proxy}
    assert path.read_text().startswith("# keys\nMISTRAL_API_KEY=k\nHTTPS_PROXY=")


@pytest.mark.parametrize(
    "values",
    [
        {"HTTP_PROXY": "proxy:80"},
        {"ALL_PROXY": "http://p:x"},
        {"NO_PROXY": "a\nB=1"},
        {"SSL_CERT_FILE": "/"},
        {"X": ""},
    ],
)
async def test_a_bad_proxy_value_saves_nothing(client, machine, values):
    with pytest.raises(VibeError, match=next(iter(values))):
        await client.call(WRITE_PROXY, ProxyParams({"HTTPS_PROXY": "http://127.0.0.1:2", **values}))
    assert not (machine.home / ".env").exists()
