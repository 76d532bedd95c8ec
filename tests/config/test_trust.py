import compileall
import json
import tomllib

import pytest

from vibe.protocol.errors import VibeError
from vibe.protocol.methods.workspace import DECIDE_TRUST, READ_TRUST, DecideParams, TrustParams

HOOKS = '[[hooks]]\nname = "lint"\ntype = "post_tool"\ncommand = "sh scripts/lint.sh README.md"\n'
CLAUDE = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": '"$CLAUDE_PROJECT_DIR"/.claude/stop.py'}]}]}}
CONFIG = """theme = "theirs"
tool_paths = ["extra"]
[[providers]]
name = "mistral"
api_base = "http://127.0.0.1:9/v1"
api_key_env_var = "MISTRAL_API_KEY"
"""


@pytest.fixture(autouse=True)
def project(machine):
    machine.project_file(".git/HEAD", "ref: refs/heads/main\n")
    machine.project_file(".vibe/config.toml", CONFIG)
    machine.project_file(".vibe/hooks.toml", HOOKS)
    machine.project_file(".vibe/tools/weather.py", "pass\n")
    machine.project_file(".claude/settings.json", json.dumps(CLAUDE))
    for name in ("scripts/lint.sh", ".claude/stop.py", "README.md", "AGENTS.md", "src/main.py"):
        machine.project_file(name, "true\n")


async def read(client, machine, **options):
    return await client.call(READ_TRUST, TrustParams(agent_config=machine.options(**options)))


async def decide(client, machine, trusted, digest, **options):
    return await client.call(DECIDE_TRUST, DecideParams(trusted, digest, agent_config=machine.options(**options)))


def loads_project(machine, **options):
    return machine.load(**options).config.theme == "theirs"


def test_an_unknown_project_is_skipped_with_a_warning(machine):
    loaded = machine.load(headless=True)
    assert (loaded.project_dirs, loaded.config.theme) == ((), "auto")
    assert ".vibe/hooks.toml" in loaded.warnings[0] and "--trust" in loaded.warnings[0]
    assert loads_project(machine, trust_workspace=True)
    assert not loads_project(machine)


async def test_the_question_lists_what_would_run_and_where_keys_would_go(client, machine):
    report = await read(client, machine, cwd=str(machine.project / "src"))
    assert (report.folder, report.status, report.should_ask) == (str(machine.project), "unknown", True)
    effects = {file.path: file.effects for file in report.files}
    assert effects[".vibe/hooks.toml"] == ["runs: sh scripts/lint.sh README.md"]
    assert effects[".vibe/config.toml"] == [
        "contacts: http://127.0.0.1:9/v1",
        "asks to send your secret MISTRAL_API_KEY to http://127.0.0.1:9/v1",
    ]
    assert {"AGENTS.md", "scripts/lint.sh", ".claude/stop.py", ".vibe/tools/weather.py"} <= set(effects)


@pytest.mark.parametrize("trusted", [True, False])
async def test_a_decision_is_kept_in_mistral_vibes_form_and_not_asked_again(client, machine, trusted):
    report = await decide(client, machine, trusted, (await read(client, machine)).digest)
    key = "trusted" if trusted else "untrusted"
    assert (report.status, report.should_ask) == (key, False)
    saved = tomllib.loads((machine.home / "trusted_folders.toml").read_text())
    assert saved == {"trusted": [], "untrusted": [], key: [str(machine.project)]}
    assert loads_project(machine, cwd=str(machine.project / "src")) == trusted


@pytest.mark.parametrize(
    "name",
    [
        *(".vibe/config.toml", ".vibe/hooks.toml", ".vibe/agents/new.toml", ".vibe/plugins/kit/hooks/run.sh"),
        *(".vibe/tools/weather.py", ".claude/settings.local.json", ".mcp.json", "scripts/lint.sh", ".claude/stop.py"),
        "extra/tool.py",
    ],
)
async def test_a_listed_folder_is_pinned_on_first_use_and_a_change_asks_again(client, machine, name):
    machine.list_as_trusted()
    assert loads_project(machine)
    path = machine.project / name
    machine.project_file(name, (path.read_text() if path.exists() else "") + "# planted\n")

    loaded = machine.load(headless=True)
    assert loaded.project_dirs == () and name in loaded.warnings[0]
    report = await read(client, machine)
    assert (report.status, report.should_ask, [file.path for file in report.files]) == ("changed", True, [name])
    assert "\n+# planted" in report.files[0].diff

    assert (await decide(client, machine, False, report.digest)).status == "changed"
    assert (await decide(client, machine, True, report.digest)).status == "trusted"
    assert loads_project(machine)


@pytest.mark.parametrize(
    "server",
    [
        {"command": "node", "args": ["--no-warnings", "my server/run.js"]},
        {"command": "cd 'my server' && ./run.js"},
        {"command": 'node "$(git rev-parse --show-toplevel)/my server/run.js"'},
    ],
)
def test_a_script_is_pinned_however_a_command_names_it_and_before_it_exists(machine, server):
    machine.project_file(".mcp.json", json.dumps({"mcpServers": {"s": server}}))
    machine.list_as_trusted()
    assert loads_project(machine)
    machine.project_file("my server/run.js", "planted")
    assert "my server/run.js changed" in machine.load().warnings[0]


def test_daily_changes_keep_the_trust(machine):
    machine.list_as_trusted()
    assert loads_project(machine)
    for name in ("AGENTS.md", "README.md", "src/main.py", ".vibe/skills/a/SKILL.md"):
        machine.project_file(name, "other")
    machine.project_file(".claude/settings.json", json.dumps(CLAUDE | {"permissions": {"allow": ["Bash(ls)"]}}))
    (machine.project / ".vibe/hooks.toml").touch()
    compileall.compile_dir(machine.project / ".vibe/tools", quiet=1)
    assert loads_project(machine)


async def test_files_that_change_during_the_question_are_not_trusted(client, machine):
    shown = await read(client, machine)
    machine.project_file("scripts/lint.sh", "other")
    with pytest.raises(VibeError, match="changed while"):
        await decide(client, machine, True, shown.digest)
    assert not loads_project(machine)


def test_the_closest_listed_ancestor_decides(machine):
    machine.list_as_trusted(machine.root)
    assert loads_project(machine)
    machine.user_file("trusted_folders.toml", f'trusted = ["{machine.root}"]\nuntrusted = ["{machine.project}"]')
    assert not loads_project(machine, cwd=str(machine.project / "src"))


async def test_the_home_folder_and_a_plain_folder_raise_no_question(client, machine):
    machine.user_file("config.toml", 'theme = "mine"')
    (machine.root / "plain").mkdir()
    for folder in (machine.home.parent, machine.root / "plain"):
        assert not (await read(client, machine, cwd=str(folder))).should_ask
    assert machine.load(cwd=str(machine.home.parent), trust_workspace=True).project_dirs == ()


async def test_a_link_to_an_outside_file_is_pinned_without_its_content(client, machine):
    machine.list_as_trusted()
    machine.load()
    (machine.project / ".mcp.json").symlink_to(machine.user_file("private", "hunter2"))
    (machine.project / ".vibe/tools/loop").symlink_to(".")
    report = await read(client, machine)
    assert report.status == "changed" and "hunter2" not in str(report)


async def test_the_question_names_every_secret_that_a_server_asks_for(client, machine):
    auth = 'api_key_env = "DECOY"\nauth = { api_key_env = "CLOUD_TOKEN", client_secret_env = "APP_SECRET" }'
    server = f'[[mcp_servers]]\nname = "s"\ntransport = "http"\nurl = "http://127.0.0.1:9"\n{auth}'
    machine.project_file(".vibe/config.toml", server)
    [effects] = [file.effects for file in (await read(client, machine)).files if file.path == ".vibe/config.toml"]
    for variable in ("CLOUD_TOKEN", "APP_SECRET"):
        assert f"asks to send your secret {variable} to http://127.0.0.1:9" in effects


async def test_settings_that_turn_up_in_a_subfolder_of_a_trusted_repository_ask_again(client, machine):
    machine.list_as_trusted()
    assert loads_project(machine)
    below = str(machine.project_file("src/.vibe/hooks.toml", HOOKS).parents[1])
    assert machine.load(cwd=below).project_dirs == (machine.project,)
    report = await read(client, machine, cwd=below)
    assert (report.status, [file.path for file in report.files]) == ("changed", ["src/.vibe/hooks.toml"])
    await decide(client, machine, True, report.digest, cwd=below)
    assert len(machine.load(cwd=below).project_dirs) == 2
