"""Real work on a real model. Opt in: LIVE_URL=http://127.0.0.1:8080/v1 scripts/test -n0 -s -k live

LIVE_MODEL and LIVE_API_KEY name a model and a key, for a server that needs them.
"""

import os

import pytest

URL = os.environ.get("LIVE_URL")


@pytest.mark.skipif(not URL, reason="LIVE_URL names no server")
@pytest.mark.timeout(1800)
def test_a_live_model_creates_changes_and_runs(vibe, work, home):
    (home / "config.toml").unlink()
    flags = ["--base-url", URL, *(["--model", name] if (name := os.environ.get("LIVE_MODEL")) else [])]
    key = {"VIBE_API_KEY": os.environ.get("LIVE_API_KEY", "")}

    def calls_for(prompt):
        entries = vibe.entries("-p", prompt, "--max-turns", "6", *flags, env=key, timeout=600)
        effects = [entry for entry in entries if entry["type"] == "effect"]
        print(f"\n> {prompt}", *(f"{one['call']} -> {one['state'].get('outputText')!r}" for one in effects), sep="\n")
        print(entries[-1]["content"][0]["text"])
        return {effect["detail"]["kind"]: effect["state"] for effect in effects}

    assert "file_write" in calls_for("Use write_file to create the file greet.py with the content: print('hello')")
    assert "hello" in (work / "greet.py").read_text()
    assert "file_edit" in calls_for("Use the edit tool on greet.py to replace hello with goodbye.")
    assert "goodbye" in (work / "greet.py").read_text()
    assert "goodbye" in calls_for("Use bash to run: python3 greet.py")["shell"]["outputText"]
