"""Address rules, request parsing and the macOS profile, as pure functions. Nothing here opens a connection."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vibe.core.sandbox.addresses import checked_addresses, kind_of, plain_host
from vibe.core.sandbox.backends.seatbelt import profile
from vibe.core.sandbox.proxy import parse_request
from vibe.core.sandbox.rules.plan import Plan
from vibe.core.sandbox.running import shells
from vibe.protocol.errors import VibeError

KINDS = {
    "public": "example.com 8.8.8.8 2606:4700::1 ::ffff:8.8.8.8 localhost.example.com",
    "private": "localhost LOCALHOST. a.localhost 127.0.0.1 127.1 0x7f.1 2130706433 0.0.0.0 [::1] :: 10.1.2.3 "
    "192.168.0.1 172.16.0.1 100.64.0.1 fd12::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 224.0.0.1",
    "metadata": "169.254.169.254 2852039166 0251.0376.0251.0376 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe "
    "fd00:ec2::254 Metadata.Google.Internal. 100.100.100.200 168.63.129.16",
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_spelling_of_an_address_is_recognised(kind):
    assert {host: kind_of(plain_host(host)) for host in KINDS[kind].split()} == dict.fromkeys(KINDS[kind].split(), kind)


@pytest.mark.parametrize(
    ("host", "resolved", "asked", "allowed"),
    [
        ("a.test", ["8.8.8.8"], [False], True),
        ("a.test", ["8.8.8.8", "10.0.0.1"], [False, True], True),
        ("10.0.0.1", ["10.0.0.1"], [True], True),
        ("a.test", ["8.8.8.8", "169.254.169.254"], [False], False),
        ("169.254.169.254", [], [], False),
    ],
)
async def test_what_a_name_leads_to_decides(host, resolved, asked, allowed):
    questions = []

    async def yes(need):
        questions.append(need.private)
        return True

    async def resolver(*_):
        return resolved

    try:
        assert await checked_addresses(host, 443, yes, resolver=resolver) == resolved and allowed
    except VibeError as error:
        assert "metadata" in error.message and not allowed
    assert questions == asked


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(
        st.sampled_from([*"\r\n :/@[]\0é", "\r\n", "GET ", "CONNECT ", "http://", "a.b", "99999", " HTTP/1.1\r\n"])
    )
)
def test_any_request_is_parsed_or_refused_and_no_header_hides_a_line(pieces):
    for head in (
        "".join(pieces),
        f"GET http://{''.join(pieces)} HTTP/1.1",
        f"GET http://a HTTP/1.1\r\nX:{''.join(pieces)}",
    ):
        try:
            _, url, _, headers = parse_request(f"{head}\r\n\r\n".encode())
        except VibeError:
            continue
        assert url.hostname and not any("\n" in value or "\r" in value for _, value in headers)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.text("'\"\\\n\r $`!é;a"))
def test_any_text_reaches_the_command_unchanged(text):
    order = shells.order('printf %s "$TEXT"', Path("/"), {"TEXT": text}, stdin=False, merge_stderr=False)
    assert order.count(b"\n") == 1
    assert subprocess.run(["sh", "-c", order], env={"_nl": "\n"}, capture_output=True).stdout == text.encode()


def test_the_seatbelt_profile_denies_by_default_and_takes_paths_as_parameters(tmp_path):
    work = tmp_path / 'a") (allow default) ("'
    (work / ".git").mkdir(parents=True)
    (work / ".env").touch()
    plan = Plan({"read": ["/usr"], "write": [work], "protected": [work / ".git"], "hidden": [work / ".env"]})
    text, parameters = profile(plan, "/stand-in", [5432])
    name = {path: f'(subpath (param "{key}"))' for key, path in parameters.items() if key.startswith("PATH")}
    in_order = [
        "(deny default)",
        '(allow network-outbound (remote ip "localhost:*"))',
        f"(allow file-write* {name[str(work)]})",
        f"(deny file-write* {name[str(work / '.git')]})",
        f"(deny file-read* file-write* {name[str(work / '.env')]})",
        '(deny network-outbound (remote ip "localhost:5432"))',
    ]
    assert sorted(in_order, key=text.index) == in_order and f"file-write* {name['/usr']}" not in text
    assert "allow default" not in text and text.count("(") == text.count(")") and "trustd" in text
    assert not any(service in text for service in ("SecurityServer", "securityd", "appleevent", "mDNSResponder"))
