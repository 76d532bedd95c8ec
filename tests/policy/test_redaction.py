"""Secrets go, ordinary text stays, and nothing is lost. Every secret here is made up on the spot."""

import base64
import json
import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vibe.core.config.settings import load_settings
from vibe.core.redaction import Redactor
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import AgentConfig


def made_up(length, letters=string.ascii_letters + string.digits):
    return "7" + "".join(random.Random(length).choices(letters, k=length - 1))


KEY_BODY = base64.encodebytes(random.Random(0).randbytes(360)).decode()
PRIVATE_KEY = "-----BEGIN RSA {0}-----\n{1}-----END RSA {0}-----\n".format("PRIVATE KEY", KEY_BODY)
KNOWN = {"MISTRAL_API_KEY": made_up(32), "DB_PASSWORD": "correct horse battery", "APP_SECRET": "pässwörd-42"}
TOKENS = [
    "AKIA" + made_up(16, string.ascii_uppercase),
    "ghp_" + made_up(36),
    "github_pat_" + made_up(82),
    "glpat-" + made_up(20),
    "sk-proj-" + made_up(90),
    "sk-ant-api03-" + made_up(93),
    "sk_live_" + made_up(24),
    "xoxb-" + made_up(40),
    "AIza" + made_up(35),
    "npm_" + made_up(36),
    "hf_" + made_up(34),
    f"eyJ{made_up(30)}.eyJ{made_up(60)}.{made_up(43)}",
]
ORDINARY = f"""
commit 3f786850e387550fdab836ed7e6dc881de23001b, id 123e4567-e89b-12d3-a456-426614174000
"integrity": "sha512-{made_up(86)}==", class="sk-fading-circle-container-large" task-{made_up(30)}
api_key = os.environ["API_KEY"]; password = request.form["password"]; Authorization: Bearer $TOKEN
postgres://user:password@localhost:5432/db https://example.com:8080/a@b1 git@example.com:a/b.git
if line == "-----BEGIN PRIVATE KEY-----": return parsePrivateKeyFromTheGivenEncodedStringValue(line)
FROM postgres; listen(3600); mistral-large-2411 /run/agent.1234.sock your_api_key_here
rows.sort(key="created_at"); get("https://login.example.com", "Bearer your_access_token_goes_here_1")
AKIAIOSFODNN7EXAMPLE postgres://user:password123@localhost/db
"""


def redactor_in(folder, **variables):
    return Redactor(load_settings(AgentConfig(cwd=str(folder)), {"HOME": str(folder), **variables}))


@pytest.fixture(scope="module")
def redactor(tmp_path_factory):
    return redactor_in(tmp_path_factory.mktemp("home"), SSH_AUTH_SOCK="/run/agent.1234.sock", **KNOWN)


@pytest.mark.parametrize("secret", [*KNOWN.values(), *TOKENS], ids=range(len(KNOWN) + len(TOKENS)))
def test_a_secret_is_replaced_and_its_surroundings_stay(redactor, secret):
    for before, after in (("", ""), ('key="', '",'), ("line\\n", "\\n"), ("密钥", "。")):
        clean = redactor.text(before + secret + after)
        assert clean.startswith(before + "[redacted:") and clean.endswith("]" + after) and secret[-8:] not in clean


def test_ordinary_code_hashes_and_ids_pass(redactor):
    assert redactor.text(ORDINARY) == ORDINARY


def test_a_private_key_goes_however_it_is_shown(tmp_path):
    lines = PRIVATE_KEY.splitlines(keepends=True)
    numbered = "".join(f"{number}\t{line}" for number, line in enumerate(lines))
    for shown in (PRIVATE_KEY, numbered, "+".join(lines), json.dumps(PRIVATE_KEY), "".join(lines[:3])):
        clean = redactor_in(tmp_path).text(shown)
        assert clean.count("\n") == shown.count("\n")
        assert not any(line[1:20] in clean for line in KEY_BODY.split())


async def test_the_values_of_secret_files_are_learnt(tmp_path):
    (tmp_path / ".vibe").mkdir()
    (tmp_path / ".vibe/.env").write_text(f"OTHER={made_up(21)}\n")
    files = {
        ".env.test": "\ufeffexport STRIPE_KEY='not-a-real-key'\r\n\r\nPOSTGRES_PASSWORD=postgres\r\nTOKEN_TTL=3600\r\n"
        f"MODEL=mistral-large-2411\r\nDSN={made_up(22)}\r\nDATABASE_URL=mysql://app:hunter2@db/app\r\n",
        ".env": "SORT_KEY=created_at\nAUTH_SERVER=login.example.com\nEMPTY_TOKEN=\n=x\nX_KEY='never closed\n",
        ".env.example": "API_KEY=your_api_key_here\n",
        ".netrc": "machine example.com login me password from-the-netrc\n",
        "master.key": made_up(23) + "\n",
        "id_rsa": PRIVATE_KEY,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    redactor = redactor_in(tmp_path)
    await redactor.learn_files(tmp_path / name for name in files)
    clean = redactor.text("".join(files.values()) + made_up(21))
    for secret in ("not-a-real-key", "=postgres", "hunter2", "from-the-netrc", *map(made_up, (21, 22, 23))):
        assert secret not in clean
    assert KEY_BODY.split()[3] not in redactor.text(KEY_BODY.split()[3])
    assert redactor.text(ORDINARY) == ORDINARY
    (tmp_path / ".env.test").write_text("NEW_TOKEN=added-later-on\n")
    await redactor.learn_files([tmp_path / ".env.test"])
    assert "added-later-on" not in redactor.text("added-later-on")


def test_a_placeholder_is_never_written_in_place_of_a_secret(redactor):
    existing = f"a = {TOKENS[0]}\nb = {TOKENS[1]}\n"
    first, second = redactor.text(existing).splitlines()
    assert redactor.restore(f"{second}\nc = 1\n{first}\n", existing) == f"b = {TOKENS[1]}\nc = 1\na = {TOKENS[0]}\n"
    for new_text, old_text in ((first, ""), ("a = [REDACTED]", existing), (first[:-3], existing)):
        with pytest.raises(VibeError, match="Nothing was written"):
            redactor.restore(new_text, old_text)
    assert redactor.restore('log("[redacted]")', "") == 'log("[redacted]")'


SEPARATORS = st.sampled_from([" ", "\n", '"', "=", "é", "\r\n", " correct horse ", ", "])
PIECES = st.sampled_from([*KNOWN.values(), *TOKENS, PRIVATE_KEY, f"Bearer {made_up(40)}", "word", "x" * 6000])
TEXTS = st.lists(st.tuples(PIECES, SEPARATORS).map("".join), max_size=8).map("".join)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(TEXTS, st.sampled_from([1, 3, 17, 64, 5000]))
def test_chunk_borders_change_nothing_and_restoring_gives_the_text_back(tmp_path_factory, text, size):
    redactor = redactor_in(tmp_path_factory.getbasetemp(), **KNOWN)
    size = max(size, len(text) // 1000)
    stream = redactor.stream()
    streamed = "".join(stream.feed(text[at : at + size]) for at in range(0, len(text), size)) + stream.flush()
    assert streamed == redactor.text(text) == redactor.text(streamed)
    assert redactor.restore(streamed, text) == text


def test_a_stream_holds_back_only_the_word_in_progress(redactor):
    assert redactor.stream().feed("Let me look at th") == "Let me look at "
