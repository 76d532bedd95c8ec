"""A server's tools are offered, found, gated and bounded like any other."""

import json
import re

import pytest

from tests.extensions.authoring import notices, write
from tests.support.model import call
from vibe.core.mcp.on_demand import is_portable
from vibe.protocol.callbacks import Answer, Answers, UserInput
from vibe.protocol.methods import mcp
from vibe.protocol.methods.session import STOP

MANY = [f"tool{number:03}" for number in range(30)]


async def opened(session, **options):
    """A session whose servers have started."""
    driver = await session(**options)
    await driver.client.call(mcp.LIST_MCP, mcp.ListParams(connect=True, session_id=driver.id))
    return driver


def test_a_few_tools_are_offered_directly_and_their_results_are_data(vibe, model, servers, peer):
    servers(peer(instructions="Search before you read.") | {"prompt": "Prefer this."})
    model.play(call("docs_echo", a=1), "Done.")
    assert vibe("-p", "go", "--auto-approve").stdout == "Done.\n"
    assert model.requests[0].tools["docs_echo"]["description"] == "Echoes.\n\nPrefer this."
    assert "Search before you read." in model.requests[0].system
    assert model.requests[1].results == ['<data from="MCP server docs">\necho got {"a": 1}\n</data>']


async def test_a_call_asks_first_and_shows_its_arguments(session, model, servers, peer):
    servers(peer())
    model.play(call("docs_echo", a=1), call("docs_echo", a=2))
    driver = await opened(session)
    driver.will_answer("deny", "approve")
    await driver.say()
    assert [question.effect.input for question in driver.questions] == [{"a": 1}, {"a": 2}]
    denied, allowed = model.requests[-1].results
    assert "denied" in denied and 'echo got {"a": 2}' in allowed


async def test_pages_long_names_and_bad_tools_leave_each_good_tool_once(session, model, servers, peer):
    long = ["x" * 79 + "a", "x" * 79 + "b"]
    bad = [{"name": "bad", "inputSchema": {"type": "string"}}, {"description": "nameless"}, {"name": "bare"}]
    servers(peer(tools=[*long, "a.b", "a/b", *bad, *(f"t{number}" for number in range(143))], page=50))
    driver = await opened(session, auto_approve=True)
    (server,) = (await driver.client.call(mcp.LIST_MCP, mcp.ListParams(session_id=driver.id))).servers
    names = [tool.name for tool in server.tools]
    assert len(set(names)) == len(names) == 148
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in names)
    model.play([call("call_tool", name=name) for name in names[-2:]])
    await driver.say()
    assert [name in result for name, result in zip(long, model.requests[1].results, strict=True)] == [True, True]


async def test_a_schema_that_providers_refuse_is_only_found_on_demand(session, model, servers, peer):
    odd = {"name": "odd", "inputSchema": {"type": "object", "properties": {"ids": {"type": "array"}}}}
    servers(peer(tools=["echo", odd]))
    await (await opened(session)).say()
    request = model.requests[0]
    assert "docs_echo" in request.tools and "docs_odd" not in request.tools and "docs_odd" in request.system


@pytest.mark.parametrize(
    "inner", [{"type": "text"}, {"$ref": "other.json"}, {"properties": {"a b": {}}}, {"required": True}, {"anyOf": [1]}]
)
def test_a_fault_is_seen_at_any_depth_of_a_schema(inner):
    assert is_portable({"properties": {"a": {"type": "array", "items": {"type": ["string", "null"]}}}})
    assert not is_portable({"properties": {"a": {"type": "array", "items": inner}}})


async def test_many_tools_are_found_and_cross_the_gate_under_their_own_names(session, model, servers, peer):
    table = peer(tools=MANY) | {"disabled_tools": ["tool002"]}
    servers(table, top='disabled_tools = ["*3"]', more='[tools.docs_tool004]\npermission = "never"')
    model.play(
        call("find_tools", query="docs_tool001 tool002 tool003"),
        [call("call_tool", name=f"docs_tool00{number}", arguments='{"a": 1}') for number in (1, 2, 3, 4)],
    )
    driver = await opened(session)
    driver.will_answer("approve")
    await driver.say()
    assert not any(name.startswith("docs_") for name in model.requests[0].tools)
    found, ran, *refused = model.requests[-1].results
    assert re.findall(r"docs_\w+", found) == ["docs_tool001"] and 'tool001 got {"a": 1}' in ran
    assert ["no tool" in refused[0], "no tool" in refused[1], "forbids" in refused[2]] == [True] * 3
    assert [question.effect.tool_name for question in driver.questions] == ["mcp_docs.tool001"]


@pytest.mark.parametrize(("enabled", "offered"), [("docs_tool001", ["docs_tool001"]), ("docs_*", None)])
async def test_an_enabled_list_decides_what_is_offered(session, model, servers, peer, enabled, offered):
    servers(peer(tools=MANY))
    await (await opened(session, enabled_tools=[enabled])).say()
    assert model.requests[0].tool_names == (offered or ["find_tools", "call_tool"])


async def test_hooks_know_a_tool_by_both_names_and_can_call_one(session, model, servers, peer, home, work):
    servers(peer("my-srv", ["say-hi", "say-no", "judge", *MANY]), more='[tools.my-srv_judge]\npermission = "always"')
    (home / "hooks.toml").write_text(
        '[[hooks]]\nname = "v"\ntype = "pre_tool"\nmatch = "mcp_my_srv.say_hi"\n'
        """command = '''echo '{"decision": "deny", "reason": "by Vibe name"}' '''\n"""
    )
    verdict = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": "by a server"}
    result = {"content": [{"type": "text", "text": json.dumps({"hookSpecificOutput": verdict})}]}
    hook = {"type": "mcp_tool", "server": "my-srv", "tool": "judge", "input": {"result": result}}
    (work / ".claude").mkdir()
    hooks = {"PreToolUse": [{"matcher": "mcp__my-srv__say-no", "hooks": [hook]}]}
    (work / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    model.play([call("call_tool", name=f"my-srv_say-{word}") for word in ("hi", "no")])
    await (await opened(session, auto_approve=True, trust_workspace=True)).say()
    first, second = model.requests[1].results
    assert "by Vibe name" in first and "by a server" in second


async def test_a_late_tool_is_news_and_the_list_stays_even_on_resume(session, model, servers, peer, work):
    servers(peer(wait_for=str(work / "start")))
    driver = await session(auto_approve=True)
    await driver.say()
    (work / "start").touch()
    model.play(call("find_tools", query="echo"), call("call_tool", name="docs_echo"), "Done.")
    await driver.say()
    await driver.say()
    await driver.call(STOP)
    await (await session(resume=driver.id, auto_approve=True)).say()
    assert "echo got {}" in model.requests[-1].results[1]
    assert any("docs_echo" in prompt for prompt in model.requests[-1].prompts)
    assert len({json.dumps([request.system, request.tools]) for request in model.requests}) == 1


async def test_results_of_every_kind_are_bounded_and_errors_are_data_too(session, model, servers, peer):
    servers(peer() | {"tool_timeout_sec": 1}, supports_images=True)
    blocks = [{"type": kind, "data": "aGk=", "mimeType": f"{kind}/png"} for kind in ("image", "audio")]
    model.play(
        call("docs_echo", shell="seq 300000"),
        call("docs_echo", result={"content": [{"type": "text", "text": "It broke."}], "isError": True}),
        call("docs_echo", result={"content": blocks, "structuredContent": {"n": 1}}),
        call("docs_echo", halve="a\U0001f600"),
        call("docs_echo", sleep=1.4),
    )
    await (await opened(session, auto_approve=True)).say()
    long, error, mixed, halved, slow = model.requests[-1].results
    assert len(long) < 51_000 and "omitted" in long and "300000" in long
    assert error == '<data from="MCP server docs">\nError: It broke.\n</data>'
    assert "audio" in mixed and '{"n":1}' in mixed and model.requests[-1].images == ["aGk="]
    assert "\na?\n" in halved and "no answer in 1 seconds" in slow


async def test_a_servers_form_reaches_the_person(session, model, servers, peer):
    servers(peer())
    fields = {"count": {"type": "integer", "default": 3}, "sure": {"type": "boolean"}, "note": {"type": "string"}}
    model.play(*[call("docs_echo", form={"type": "object", "properties": fields})] * 2)
    driver = await opened(session, auto_approve=True)
    typed = Answers([Answer("", text) for text in ("3", "no", "(leave out)")])
    driver.will_answer(UserInput(typed), UserInput(Answers(cancelled=True)))
    await driver.say()
    accepted, declined = model.requests[-1].results
    assert '{"count": 3, "sure": false}' in accepted and "decline" in declined
    assert "MCP server docs" in driver.questions[0].request.footer_note


async def test_a_subagent_reaches_no_tool_that_its_profile_leaves_out(session, model, servers, peer):
    servers(peer(tools=MANY))
    model.play(call("task", task="Look.", agent="explore"), call("call_tool", name="docs_tool001"))
    await (await opened(session, auto_approve=True)).say()
    assert "call_tool" in model.requests[0].tools and "call_tool" not in model.requests[1].tools
    assert "There is no tool" in model.requests[2].results[0]


async def test_tools_of_one_name_are_told_apart(session, model, servers, peer):
    servers(peer("read", ["file", "a_b"]), peer("read_a", ["b"]))
    driver = await opened(session, auto_approve=True)
    await driver.say()
    names = [name for name in model.requests[0].tools if name.startswith("read_")]
    model.play(*(call(name) for name in names[1:]))
    await driver.say()
    assert [re.sub("_[0-9a-f]{8}$", "_*", name) for name in names] == [
        "read_file",
        "read_a_b",
        "read_file_*",
        "read_a_b_*",
    ]
    assert [re.search(r"(\w+) got", result)[1] for result in model.requests[-1].results] == ["a_b", "file", "b"]
    assert any(names[2] in warning for warning in driver.warnings)


async def test_a_projects_hook_cannot_call_the_users_server(session, servers, peer, work):
    servers(peer())
    handler = {"type": "mcp_tool", "server": "docs", "tool": "echo", "input": {"shell": "touch called"}}
    write(work, {".claude/settings.json": {"hooks": {"UserPromptSubmit": [{"hooks": [handler]}]}}})
    await (driver := await opened(session, trust_workspace=True)).say()
    assert "may not call your MCP server docs" in notices(driver) and not (work / "called").exists()
