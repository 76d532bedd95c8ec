"""Files, hosts, tools and subagents under each profile, and the answers that are kept."""

import asyncio
import sys
from pathlib import Path

import pytest

from vibe.core.needs import Calls, Connects, Reads, Runs, Spawns, Writes
from vibe.protocol.callbacks import Decision
from vibe.protocol.errors import VibeError


async def verdict(policy, need):
    tool = {Reads: "read_file", Writes: "write_file", Connects: "web_fetch", Runs: "bash", Spawns: "task"}
    return (await policy.rule(tool.get(type(need), "server_tool"), [need])).verdict


async def answer(policy, tool, need, choice, path_scope=None, **more):
    ruling = await policy.rule(tool, [need], **more)
    assert choice in ruling.choices
    policy.remember(ruling, Decision(choice, path_scope))


@pytest.mark.parametrize(
    ("agent", "auto_approve", "row"),
    [
        ("plan", False, "refuse allow ask ask ask refuse"),
        ("ask", False, "ask ask ask ask ask ask"),
        ("accept-edits", False, "allow ask ask ask ask ask"),
        ("contained", False, "allow allow ask ask ask ask"),
        ("auto-approve", False, "allow allow allow ask allow ask"),
        ("plan", True, "allow allow allow ask allow ask"),
    ],
)
async def test_each_profile_has_its_row_of_the_table(project, agent, auto_approve, row):
    policy = project.policy(agent, auto_approve=auto_approve)
    needs = [Writes(project.work / "new.py"), Runs("make"), Connects("example.com", 443)]
    needs += [Reads(project.outside / "plan.txt"), Calls("server_tool"), Runs("make", "a reason")]
    assert [await verdict(policy, need) for need in needs] == row.split()
    assert await verdict(policy, Reads(project.work / "README.md")) == "allow"


async def test_protected_and_secret_files_ask_even_under_auto_approve(project):
    policy = project.policy(auto_approve=True)
    for name in ("AGENTS.md", ".git/config", ".vibe/hooks.toml", "src/.envrc", ".env"):
        ruling = await policy.rule("write_file", [Writes(project.work / name)])
        assert (name, ruling.verdict, ruling.flag, ruling.hook_may_allow) == (name, "ask", None, False)
    assert await verdict(policy, Reads(project.work / ".env")) == "ask"
    for name in ("AGENTS.md", ".env.test", ".env.example"):
        assert await verdict(policy, Reads(project.work / name)) == "allow"


async def test_the_agents_own_folder_is_no_ordinary_path(project):
    policy, own = project.policy(auto_approve=True, workspace_roots=[str(project.home)]), project.vibe_home
    project.workspace.share([own / "skills"])
    assert await verdict(policy, Reads(own / "skills/a/SKILL.md")) == "allow"
    assert await verdict(policy, Reads(own / "logs/session/a")) == "ask"
    for name in ("permissions.json", "logs/session/a", "trusted_folders.toml"):
        assert await verdict(policy, Writes(own / name)) == "refuse"
    assert (await policy.rule("edit", [Writes(own / "config.toml")])).choices == ("approve", "deny", "cancel_turn")


async def test_the_private_tmp_and_system_folders_are_free_but_the_agents_process_is_not(project):
    policy = project.policy("plan")
    assert await verdict(policy, Writes(project.sandbox.tmp / "notes")) == "allow"
    assert await verdict(policy, Reads(Path("/usr/include"))) == "allow"
    assert await verdict(policy, Reads(Path("/proc/1/environ"))) == "ask"


async def test_an_added_folder_is_workspace(project):
    policy = project.policy(workspace_roots=[str(project.outside)])
    assert await verdict(policy, Writes(project.outside / "plan.txt")) == "allow"


async def test_a_yes_to_a_folder_covers_its_files_but_not_its_secrets_nor_writing(project):
    policy, notes = project.policy(), project.outside
    project.write("../notes/.env", "A=1")
    await answer(policy, "read_file", Reads(notes / "plan.txt"), "approve_for_session", "directory_recursive")
    needs = [Reads(notes / "deep/x"), Reads(notes / ".env"), Writes(notes / "plan.txt"), Reads(Path(f"{notes}2/x"))]
    assert [await verdict(policy, need) for need in needs] == ["allow", "ask", "ask", "ask"]


async def test_the_file_lists_of_mistral_vibe_keep_their_order(project):
    config = f"""
        [tools.write_file]
        permission = "never"
        denylist = ["*/src/a.py"]
        allowlist = ["*/src/*", "*.md", "vibe-path:directory_recursive:{project.outside}"]
        [tools.read_file]
        allowlist = ["vibe-path:exact:{project.work}/.env"]
        sensitive_patterns = ["**/README.*"]
    """
    policy, work = project.policy(config=config), project.work
    needs = [Writes(work / "src/a.py"), Writes(work / "src/b.py"), Writes(work / "b.py"), Writes(project.outside / "x")]
    needs += [Writes(work / "AGENTS.md"), Reads(work / ".env"), Reads(work / "README.md")]
    assert [await verdict(policy, need) for need in needs] == [
        "refuse",
        "allow",
        "refuse",
        "allow",
        "ask",
        "allow",
        "ask",
    ]


async def test_a_tools_permission_overrides_the_profile(project):
    config = 'tools = { bash.permission = "always", todo.permission = "ask", server_tool.permission = "never" }'
    policy = project.policy("ask", config=config)
    assert await verdict(policy, Runs("make")) == "allow"
    assert (await policy.rule("bash", [Connects("example.com", 443)])).verdict == "ask"
    assert (await policy.rule("todo", [])).verdict == "ask"
    assert await verdict(policy, Calls("server_tool")) == "refuse"


async def test_a_private_address_needs_its_own_yes(project):
    policy = project.policy(auto_approve=True, allow_hosts=["*.corp", "mirror.corp", "git.corp:443", "127.0.0.1:5432"])
    for host, port, expected in (
        ("mirror.corp", 443, "ask"),
        ("git.corp", 443, "allow"),
        ("localhost", 5432, "allow"),
        ("localhost", 6379, "ask"),
    ):
        assert await verdict(policy, Connects(host, port, private=True)) == expected
    assert (await policy.rule("bash", [Connects("10.0.0.1", 80)])).flag == "--allow-host 10.0.0.1:80"
    assert await verdict(project.policy(allow_hosts=["169.254.169.254"]), Connects("169.254.169.254", 80)) == "refuse"


async def test_an_allowed_host_is_that_host_alone(project):
    policy = project.policy(allow_hosts=["Example.com", "*.example.org"])
    hosts = {"example.com": "allow", "a.example.org": "allow", "a.example.com": "ask", "example.com.evil.test": "ask"}
    assert {host: await verdict(policy, Connects(host, 443)) for host in hosts} == hosts


async def test_after_untrusted_content_a_composed_url_asks_again(project):
    policy = project.policy(allow_hosts=["example.com"])
    policy.user_wrote("Compare it with <https://example.com/docs/>.")
    composed = Connects("example.com", 443, "https://example.com/?q=data")
    assert await verdict(policy, composed) == "allow"
    policy.narrowed(project.settings()).saw_untrusted()
    ruling = await policy.rule("web_fetch", [composed])
    assert (ruling.verdict, ruling.choices) == ("ask", ("approve", "deny", "cancel_turn"))
    assert await verdict(policy, Connects("example.com", 443, "https://example.com/docs/")) == "allow"
    assert await verdict(policy, Connects("example.com", 443)) == "allow"


async def test_a_subagent_can_only_narrow(project):
    parent, edit = project.policy("ask"), Writes(project.work / "new.py")
    child = parent.narrowed(project.settings("auto-approve"))
    assert await verdict(child, edit) == "ask"
    parent.settings = project.settings("plan")
    assert await verdict(child, edit) == "refuse"
    parent.settings = project.settings()
    await answer(parent, "bash", Runs("touch AGENTS.md"), "approve_for_session")
    access = (await parent.narrowed(project.settings("explore")).rule("bash", [Runs("make")])).access
    assert not access.workspace_writable and not access.write


@pytest.mark.parametrize(
    ("choice", "restarted", "elsewhere"),
    [
        ("approve_for_session", "ask", "ask"),
        ("approve_for_project", "allow", "ask"),
        ("approve_permanently", "allow", "allow"),
    ],
)
async def test_a_grant_lasts_as_long_as_was_chosen(project, choice, restarted, elsewhere):
    policy, need = project.policy(), Connects("example.com", 443)
    await answer(policy, "web_fetch", need, choice)
    assert await verdict(policy, need) == "allow"
    assert await verdict(project.policy(), need) == restarted
    assert await verdict(project.policy(cwd=str(project.outside)), need) == elsewhere
    assert (project.vibe_home / "config.toml").read_text() == ""


async def test_what_a_server_is_given_is_kept_and_is_its_own(project):
    need = Connects("example.com", 443)
    await answer(project.policy(), "mcp", need, "approve_for_project", holder="mcp:docs")
    policy = project.policy()
    own, other = [await policy.rule("mcp", [need], holder=holder) for holder in ("mcp:docs", "mcp:other")]
    assert (own.verdict, other.verdict) == ("allow", "ask") and "mcp:other" in other.reason
    assert await verdict(policy, need) == "ask"


async def test_processes_that_save_at_once_lose_nothing(project):
    program = """if True:
        import pathlib, sys
        from vibe.core.policy.grants import Grant, SavedGrants
        for number in range(10):
            SavedGrants(pathlib.Path(sys.argv[1])).add([Grant("host", f"{sys.argv[2]}{number}.test")])
    """
    policy = project.policy()
    savers = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", program, project.vibe_home, name) for name in "abc"
    ]
    assert [await saver.wait() for saver in savers] == [0, 0, 0]
    assert {await verdict(policy, Connects(f"{name}{n}.test", 443)) for name in "abc" for n in range(10)} == {"allow"}
    assert (project.vibe_home / "permissions.json").stat().st_mode & 0o077 == 0


async def test_a_damaged_file_of_grants_is_named_and_a_resaved_one_is_read(project):
    saved, policy = project.vibe_home / "permissions.json", project.policy()
    saved.write_text('[{"kind": "hosts"')
    with pytest.raises(VibeError, match=r"permissions\.json"):
        await verdict(policy, Connects("example.com", 443))
    saved.write_bytes(b'\xef\xbb\xbf[\r\n{"kind": "host", "value": "example.com"}\r\n]\r\n\r\n')
    assert await verdict(policy, Connects("example.com", 443)) == "allow"
