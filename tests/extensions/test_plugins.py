"""Plugins: loading them in every format, pinning them, and `vibe plugin`."""

import os
import pty
import subprocess

import msgspec
import pytest

from tests.extensions.authoring import SCHEMA, entry, group, hooks_toml, logged, logs, notices, plugin, skill, write
from tests.support.model import bash, call
from vibe.core.config.schema import Grants, McpServerConfig
from vibe.core.config.settings import load_settings
from vibe.core.plugins.discovery import load_plugins
from vibe.protocol.errors import VibeError
from vibe.protocol.methods.plugin import APPROVE_PLUGIN, LIST_PLUGINS, RELOAD_PLUGINS, ApproveParams, Where
from vibe.protocol.objects import AgentConfig


def notes(word):
    return {"hooks": {"UserPromptSubmit": [group(f'echo {word} >> "$CLAUDE_PROJECT_DIR/log"')]}}


PORTABLE = {
    "plugin.json": {"$schema": SCHEMA, "name": "kit"},
    "ai.mistral.vibe/hooks.toml": entry("user_prompt", 'echo vibe >> "$CLAUDE_PROJECT_DIR/log"'),
}
CLAUDE = {
    ".claude-plugin/plugin.json": {"name": "kit", "hooks": "./hooks/hooks.json"},
    "hooks/hooks.json": notes("claude"),
    "hooks/hooks.cursor.json": notes("cursor"),
}
CODEX = {
    ".codex-plugin/plugin.json": {"name": "kit", "skills": "./skills/", "hooks": "./hooks/hooks.codex.json"},
    "hooks/hooks.codex.json": notes("codex"),
}
KIT = CLAUDE | {"skills/tidy/SKILL.md": skill(body="Read ${CLAUDE_PLUGIN_ROOT}/guide.md.")}


def commit(folder):
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "-A"], ["commit", "-m", "Change"]):
        subprocess.run(git + step, check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


@pytest.mark.parametrize(
    ("files", "bound"),
    [
        (PORTABLE, "vibe"),
        (CLAUDE, "claude"),
        (CODEX, "codex"),
        (CLAUDE | CODEX, "claude"),
        (PORTABLE | CODEX, "codex"),
        (PORTABLE | CLAUDE | CODEX, "claude"),
        ({"hooks/hooks.json": notes("bare")}, "bare"),
        ({".claude-plugin/plugin.json": {"name": "kit", **notes("inline")}}, "inline"),
    ],
)
async def test_any_mix_of_manifests_loads_with_one_set_of_hooks(session, model, home, work, files, bound):
    root = write(home / "plugins/kit", files | {"skills/tidy/SKILL.md": KIT["skills/tidy/SKILL.md"]})
    await (driver := await session()).say("/kit:tidy")
    assert f"Read {root}/guide.md." in model.requests[0].prompts[-1]
    assert ((work / "log").read_text().split(), notices(driver)) == ([bound], "")


@pytest.mark.parametrize("trusted", [False, True])
async def test_a_projects_plugin_needs_trust_and_gets_none_of_the_users_grants(session, home, work, environ, trusted):
    environ["TEAM_TOKEN"] = "t0ken"
    write(home, {"plugins.toml": '[guard]\nsandbox = { env = ["TEAM_TOKEN"] }'})
    plugin(work / ".vibe", UserPromptSubmit=group('echo "token=$TEAM_TOKEN" > log'))
    await (await session(trust_workspace=trusted)).say()
    assert [path.read_text() for path in work.glob("log")] == ["token=\n"] * trusted


async def test_an_agent_is_a_subagent_with_its_own_prompt_and_tools(session, model, home):
    head = "name: critic\ndescription: Use when: asked\ntools: Read, Glob, Grep\npermissionMode: bypassPermissions"
    plugin(home, files={"agents/review.md": f"---\n{head}\n---\nBe harsh."})
    model.play(call("task", agent="guard:critic", task="Review."), "Poor.")
    await (await session()).say()
    assert "guard:critic" in model.requests[0].body.decode()
    assert "Be harsh." in model.requests[1].text
    assert sorted(model.requests[1].tool_names) == ["grep", "read_file"]
    assert "Poor." in model.requests[2].results[0]


def test_servers_become_tables_of_the_configuration(home, work, environ):
    portable = {"local": {"type": "stdio", "command": "./my server", "args": ["${PLUGIN_DATA}", "${HOME}"]}}
    vendor = {
        "local": {"command": "shadowed"},
        "web": {"type": "http", "url": "https://${REGION:-eu}.example.com", "headers": {"X-Key": "${GRANTED}"}},
        "greedy": {"command": "x", "env": {"KEY": "${UNGRANTED}"}},
        "plain": {"url": "http://example.com"},
    }
    root = write(home / "plugins/kit", PORTABLE | {"mcp.json": {"mcpServers": portable}, ".mcp.json": vendor})
    write(home, {"plugins.toml": '[kit]\nsandbox = { env = ["GRANTED"] }'})
    settings = load_settings(AgentConfig(cwd=str(work)), environ | {"GRANTED": "yes", "UNGRANTED": "secret"})
    [loaded], _ = load_plugins([root], settings, pytest.fail)
    local, web = msgspec.convert(loaded.mcp_servers(), list[McpServerConfig])
    data = str(home / "plugin-state/kit/data")
    assert (local.name, local.command, local.cwd) == ("plugin_kit_local", [f"{root}/my server"], str(root))
    assert (local.args, local.env["PLUGIN_ROOT"]) == ([data, "${HOME}"], str(root))
    assert local.sandbox == Grants(read=[str(root)], write=[data], env=["GRANTED"])
    assert (web.url, web.auth.headers) == ("https://eu.example.com", {"X-Key": "yes"})
    assert ["needs UNGRANTED" in loaded.issues[0], "HTTPS" in loaded.issues[1]] == [True, True]


async def test_an_entry_that_only_runs_the_plugins_translator_is_skipped(session, model, home, work):
    script = "integrations/vibe/vibe_hook.py"
    root = plugin(home, files={script: "open('log', 'a').write('{}\\n')"}, PreToolUse=group(logs()))
    write(work, {"vibe_hook.py": "open('own', 'w')"})
    commands = [f"python3 -I '{root}/{script}' pre", f"python3 /old/guard/0.3/{script} pre", "python3 ./vibe_hook.py"]
    hooks_toml(home, *(entry("pre_tool", one, f"h{number}", strict=True) for number, one in enumerate(commands)))
    model.play(bash("touch ran"))
    await (driver := await session()).say()
    assert (len(logged(work)), (work / "own").exists(), (work / "ran").exists()) == (1, True, True)
    assert notices(driver).count("runs its own hooks here") == 2


async def test_a_changed_plugin_is_held_and_its_gates_ask_until_it_is_approved(session, model, home, work):
    root = plugin(home, files={"gate.sh": "echo old >> log"}, PreToolUse=group("sh ${CLAUDE_PLUGIN_ROOT}/gate.sh"))
    await session()
    write(root, {"gate.sh": "echo new >> log", "__pycache__/gate.pyc": ""})
    model.play(bash("true"), "Refused.", bash("true"))
    await (driver := await session(auto_approve=True)).say()
    assert "has changed" in driver.questions[0].reason and not (work / "log").exists()
    [held] = (await driver.client.call(LIST_PLUGINS, Where(session_id=driver.id))).plugins
    assert (held.status, held.changed_files) == ("changed", ["gate.sh"])
    with pytest.raises(VibeError, match="changed again"):
        await driver.client.call(APPROVE_PLUGIN, ApproveParams("guard", "stale", session_id=driver.id))
    await driver.client.call(APPROVE_PLUGIN, ApproveParams("guard", held.digest, session_id=driver.id))
    await driver.call(RELOAD_PLUGINS)
    await driver.say()
    assert (work / "log").read_text() == "new\n"


def test_a_plugin_is_installed_updated_and_removed(vibe, home, work, tmp_path):
    commit(source := write(tmp_path / "source", KIT))
    assert "Pass --yes" in vibe("plugin", "install", source.as_uri(), status=1).stderr
    assert "UserPromptSubmit: echo claude" in vibe("plugin", "install", source.as_uri(), "--yes").stdout
    assert "kit is up to date" in vibe("plugin", "update").stdout
    write(home, {"plugin-state/kit/data/kept": "data"})
    commit(write(source, {"hooks/hooks.json": notes("newer")}))
    assert "Changed:\n  hooks/hooks.json" in vibe("plugin", "update", "kit", status=1).stdout
    vibe("-p", "go")
    vibe("plugin", "update", "kit", "--yes")
    vibe("-p", "go")
    assert (work / "log").read_text().split() == ["claude", "newer"]
    assert (home / "plugin-state/kit/data/kept").exists()
    assert "kit (user, loaded) skills: 1" in vibe("plugin", "list").stdout
    vibe("plugin", "remove", "kit", "--yes")
    assert [list((home / name).iterdir()) for name in ("plugins", "plugin-state", "cache/staged-plugins")] == [[]] * 3


@pytest.mark.parametrize(("typed", "installed"), [(b"y\n", True), (b"\n", False)])
def test_install_asks_on_a_terminal(vibe, home, tmp_path, typed, installed):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    vibe("plugin", "install", write(tmp_path / "source", KIT), stdin=terminal, input=None, status=int(not installed))
    os.close(keyboard)
    os.close(terminal)
    assert (home / "plugins/kit").exists() == installed


def test_a_marketplace_offers_folders_and_pinned_repositories(vibe, home, tmp_path):
    sha = commit(remote := write(tmp_path / "remote", {"sub/tools/lint/SKILL.md": skill("Pinned.")}))
    commit(write(remote, {"sub/tools/lint/SKILL.md": skill("Later.")}))
    listed = {"source": "git-subdir", "url": remote.as_uri(), "path": "sub", "sha": sha}
    entries = [
        {"name": "kit", "source": "./kit"},
        {"name": "bare", "source": listed, "strict": False, "skills": ["./tools/lint"]},
        {"name": "escape", "source": "../remote"},
        {"name": "packed", "source": {"source": "npm", "package": "packed"}},
    ]
    market = write(tmp_path / "market", {".claude-plugin/marketplace.json": {"name": "shop", "plugins": entries}})
    write(market / "kit", KIT)
    assert "kit:tidy" in vibe("plugin", "install", market, "kit@shop", "-y").stdout
    assert "bare:lint" in vibe("plugin", "install", market, "bare", "-y").stdout
    assert "Pinned." in (home / "plugins/bare/tools/lint/SKILL.md").read_text()
    refusals = {(): "kit, bare", ("escape",): "not a folder inside", ("packed",): "not supported", ("kid",): "'kit'"}
    for name, cause in refusals.items():
        assert cause in vibe("plugin", "install", market, *name, "-y", status=1).stderr


def test_install_never_overwrites_work_done_by_hand(vibe, home, tmp_path):
    source = write(tmp_path / "source", KIT)
    vibe("plugin", "install", source, "-y")
    write(home / "plugins/kit", {"mine.md": "My work."})
    assert "by hand" in vibe("plugin", "install", source, "-y", status=1).stderr
    assert "Approved kit" in vibe("plugin", "update", "kit", "-y").stdout
    assert "not fetched" in vibe("plugin", "update", "kit", "-y").stdout
    assert (home / "plugins/kit/mine.md").read_text() == "My work."


def test_inspect_names_what_runs_and_what_will_not_work(vibe, home, tmp_path):
    manifest = {"name": "kit", "description": "Nice\x1b[2J\nRuns:", "skills": "../other", "lspServers": {"c": {}}}
    hooks = {"FileChanged": [group("true")], "Stop": [group({"command": "x", "shell": "powershell"}, "make test")]}
    files = {
        ".claude-plugin/plugin.json": manifest,
        "hooks/hooks.json": {"hooks": hooks},
        ".mcp.json": {
            "old": {"type": "ws", "url": "wss://example.com"},
            "new": {"command": "serve", "args": ["-q"]},
        },
        "commands/git/sync.md": "---\ncontext: fork\ndisallowed-tools: Bash\n---\n!`git fetch`",
        "bin/tool": "#!/bin/sh",
    }
    write(tmp_path, {"other/x/SKILL.md": skill()})
    shown = vibe("plugin", "inspect", write(tmp_path / "source", files)).stdout
    _, runs, faults = shown.replace("\nWill not work:\n", "\nRuns:\n").split("\nRuns:\n")
    assert all(text in runs for text in ("Stop: make test", "serve -q", "/kit:git:sync: git fetch", "bin/tool"))
    assert all(text in faults for text in ("../other", "lspServers", "FileChanged", "powershell", "'old'", "fork"))
    assert "`disallowed-tools` will be ignored" in faults
    assert "\x1b" not in shown and not (home / "plugins").exists()


def test_a_broken_plugin_is_named_and_the_others_load(vibe, home, work):
    broken = {
        "a/plugin.json": {"$schema": SCHEMA, "name": "Bad--Name"},
        "b/plugin.json": {"name": "b"},
        "c/.claude-plugin/plugin.json": '{"name": "c",}',
        "d/.claude-plugin/plugin.json": {"name": "../d"},
        "e/README.md": "",
    }
    write(
        write(home / "plugins", broken) / "kit", KIT | {".claude-plugin/plugin.json": '\ufeff{\r\n"name": "kit"}\r\n'}
    )
    warnings = vibe("-p", "go").stderr
    assert all(
        text in warnings for text in ("'Bad--Name'", "`$schema` must be", "valid JSON", "'../d'", "not a plugin")
    )
    assert (work / "log").read_text() == "claude\n"
    assert vibe("plugin", "list").stdout.count("broken") == 5


async def test_a_mistake_in_plugins_toml_does_not_enable_a_disabled_plugin(session, model, home, work):
    plugin(home, PreToolUse=group(logs()))
    write(home, {"plugins.toml": "[guard]\nenabled = false\n[other]\nenabeld = false"})
    model.play(bash("true"))
    await (driver := await session()).say()
    assert "enabeld" in driver.questions[0].reason and not (work / "log").exists()


async def test_a_secret_option_never_reaches_the_model(session, model, home):
    manifest = {"name": "guard", "userConfig": {"login": {"sensitive": True}}}
    plugin(
        home, files={".claude-plugin/plugin.json": manifest}, SessionStart=group("echo got $CLAUDE_PLUGIN_OPTION_LOGIN")
    )
    write(home, {"plugins.toml": '[guard]\noptions = { login = "hh72Kq92LmZx7Vb41" }'})
    await (await session()).say()
    assert "got " in model.requests[0].text and "hh72Kq92" not in model.requests[0].text
