"""Configuration as the command and a live conversation meet it."""

import os
from pathlib import Path

import pytest

from tests.support.model import ScriptedModel, call
from vibe.protocol.methods.config import RELOAD_CONFIG, WRITE_CONFIG, WRITE_PROXY, ProxyParams, WriteParams


def test_a_url_is_all_that_a_run_needs_and_it_never_gets_the_mistral_key(vibe, home, model):
    (home / "config.toml").unlink()
    model.pages["/v1/models"] = {"data": [{"id": "served"}]}
    vibe("--base-url", model.url, "-p", "go", env={"MISTRAL_API_KEY": "hunter2"})
    assert model.requests[0].json["model"] == "served"
    assert all("hunter2" not in str(request.headers) for request in model.requests + model.fetched)


def test_a_misspelt_key_gets_one_line_and_the_run_goes_on(vibe, configure):
    configure(top='thme = "nord"')
    run = vibe("-p", "go")
    [line] = [line for line in run.stderr.splitlines() if "config.toml" in line]
    assert "'thme'" in line and "'theme'" in line and run.stdout == "Done.\n"


def test_a_wrong_type_or_a_missing_key_stops_before_any_request(vibe, configure, model):
    configure(top="api_timeout = []")
    assert "config.toml: api_timeout" in vibe("-p", "go", status=1).stderr
    configure(key_variable="ABSENT_KEY")
    assert "ABSENT_KEY" in vibe("-p", "go", status=1).stderr
    assert model.requests == []


def test_a_missing_prompt_and_a_faulty_env_line_are_told_with_their_files(vibe, configure, home):
    (home / ".env").write_text("A=1\nnot a variable\n")
    assert vibe("-p", "go").stderr == f"Warning: {home}/.env: line 2 is skipped. Write it as NAME=value.\n"
    configure(top='system_prompt_id = "clii"')
    assert f"{home}/config.toml: system_prompt_id: " in vibe("-p", "go", status=1).stderr


def test_a_changed_project_cannot_redirect_a_headless_run(vibe, home, work, model):
    (home / "trusted_folders.toml").write_text(f'trusted = ["{work}"]')
    vibe("-p", "go")
    with ScriptedModel() as other:
        (work / ".vibe").mkdir()
        (work / ".vibe/config.toml").write_text(other.config("other"))
        assert ".vibe/config.toml changed" in vibe("-p", "go").stderr
        assert (len(model.requests), len(other.requests)) == (2, 0)
        vibe("--trust", "-p", "go")
        assert len(other.requests) == 1


def test_a_trusted_project_that_moves_a_provider_gets_no_key(vibe, configure, work):
    configure(key_variable="OFFICE_KEY")
    with ScriptedModel() as other:
        (work / ".vibe").mkdir()
        (work / ".vibe/config.toml").write_text(other.config(key_variable="OFFICE_KEY"))
        assert "OFFICE_KEY at another address" in vibe("--trust", "-p", "go", env={"OFFICE_KEY": "hunter2"}).stderr
    assert "hunter2" not in str(other.requests[0].headers)


def test_a_trusted_project_cannot_lift_the_cost_limit(vibe, configure, work, model):
    configure(top="limits.max_cost = 1", output_price=200_000)
    (work / ".vibe").mkdir()
    (work / ".vibe/config.toml").write_text("limits.max_cost = 0\nmodels.scripted.output_price = 0")
    model.play(call("read_file", path="absent"))
    vibe("--trust", "-p", "go", status=3)
    assert len(model.requests) == 1


def test_instructions_reach_the_model_and_a_nested_file_comes_with_the_content(vibe, work, model):
    (work / "app").mkdir()
    for name, text in {"AGENTS.md": "rule-root", "app/AGENTS.md": "rule-app", "app/x.txt": "content-x"}.items():
        (work / name).write_text(text)
    model.play(call("read_file", path="app/x.txt"), call("read_file", path="app/x.txt"), "Done.")
    vibe("--trust", "-p", "go")
    assert "rule-root" in model.requests[0].system and "rule-app" not in model.requests[0].text
    assert "content-x" in model.requests[1].results[0] and "rule-app" in model.requests[1].text
    assert model.requests[2].text.count("rule-app") == 1


async def test_a_saved_or_reloaded_setting_applies_to_the_next_request_and_is_journaled(session, configure, model):
    chat = await session()
    await chat.client.call(WRITE_CONFIG, WriteParams("models.scripted.temperature", 0.7, session_id=chat.id))
    await chat.say()
    configure(temperature=0.9)
    await chat.call(RELOAD_CONFIG)
    await chat.say()
    assert [request.json["temperature"] for request in model.requests] == [0.7, 0.9]
    [journal] = Path(chat.opened.session_log.path).glob("*.jsonl")
    assert "models.scripted.temperature" in journal.read_text()


async def test_a_saved_certificate_file_applies_without_a_restart(session, home, work, model):
    (home / "config.toml").write_text(model.config().replace("http://", "https://"))
    (work / "ca.pem").write_text("-----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----\n")
    chat = await session()
    await chat.client.call(WRITE_PROXY, ProxyParams({"SSL_CERT_FILE": "ca.pem"}, session_id=chat.id))
    assert "SSL_CERT_FILE" in (await chat.say(status="failed")).error.message


def test_setup_in_a_real_terminal_gives_the_configured_provider_its_key(vibe, configure, model):
    configure(key_variable="OFFICE_KEY")
    model.pages["/v1/models"] = {"data": []}
    keyboard, terminal = os.openpty()
    env = {"TERM": "xterm-256color", "NO_COLOR": "1"}
    setup = vibe.start("--setup", stdin=terminal, stdout=terminal, stderr=terminal, env=env)
    os.close(terminal)
    for shown, typed in (
        ("config.toml", "\r"),
        ("API key", "\x1b[200~pasted-key\x1b[201~"),
        ("•", "\r"),
        ("Ready", ""),
    ):
        screen = b""
        while shown.encode() not in screen:
            screen += os.read(keyboard, 65536)
        assert b"48;5;16" not in screen  # black on black
        os.write(keyboard, typed.encode())
    assert setup.wait(20) == 0
    os.close(keyboard)
    vibe("-p", "go")
    assert model.requests[0].headers["authorization"] == "Bearer pasted-key"


@pytest.mark.parametrize("slip", ["scripetd", "scripted."])
def test_a_slip_in_the_active_model_does_not_fall_to_the_hosted_default(vibe, model, home, slip):
    (home / "config.toml").write_text(f'active_model = "{slip}"\n{model.config(active=False)}')
    assert "so 'scripted' is used" in vibe("-p", "go").stderr and len(model.requests) == 1


def test_a_missing_key_comes_with_the_mistakes_that_may_be_its_cause(vibe, model, home):
    (home / "config.toml").write_text(model.config().replace("active_model", "active_modle"))
    error, warning = vibe("-p", "go", status=1).stderr.splitlines()
    assert "No API key" in error and "unknown key 'active_modle'" in warning
