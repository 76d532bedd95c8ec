"""Mistral Vibe's conversations can be resumed.

The samples were saved by Mistral Vibe 2.18 and 3.0.2 talking to a scripted model, less their prompts and settings.
"""

import shutil
from pathlib import Path

import pytest

from tests.support.model import DIALECTS
from vibe.protocol.methods import session as api

VERSION_2, KILLED, COMPACTED = "fb642a59", "775af9b3", "275948cf"


@pytest.fixture
def theirs(home):
    """Their folders, which must come through unchanged."""
    folder = shutil.copytree(Path(__file__).with_name("mistral_vibe_sessions"), home / "logs/session")

    def contents():
        files = (
            path for path in folder.rglob("*") if path.is_file() and "safevibe" not in path.relative_to(folder).parts
        )
        return {path: path.read_bytes() for path in files}

    before = contents()
    yield folder
    assert contents().items() >= before.items() and len(contents()) == len(before)


@pytest.mark.parametrize("model", DIALECTS, indirect=True)
@pytest.mark.parametrize("prefix", [VERSION_2, KILLED])
def test_a_conversation_goes_on_as_a_copy(vibe, model, theirs, prefix):
    vibe("--resume", prefix, "-p", "And now?")
    vibe("--resume", prefix, "-p", "And then?")
    request = model.requests[-1]
    assert request.prompts[0] == "Say hi and read my notes." and "And now?" in request.text
    assert "hi" in request.results[0] and "remember the milk" in request.results[1]
    assert "You are welcome." in request.answers


def test_work_after_the_last_snapshot_is_recovered(vibe, model, theirs):
    vibe("--resume", KILLED, "-p", "And now?")
    assert "before" in model.requests[0].results[2] and "effects are unknown" in model.requests[0].results[3]


def test_a_summary_still_stands_in_for_what_it_replaced(vibe, model, theirs):
    shown = str(vibe.entries("--resume", COMPACTED, "-p", "And now?"))
    sent = model.requests[0].text
    assert "We talked about milk." in sent and "A new answer." in sent
    assert "A long old answer." in shown and "A long old answer." not in sent


async def test_the_picker_lists_each_once(session, theirs):
    await session(resume=VERSION_2)
    talk = await session()
    listed = (await talk.client.call(api.LIST, api.ListParams())).items
    assert sorted(info.id[:8] for info in listed) == sorted([VERSION_2, KILLED, COMPACTED])
    assert {info.preview for info in listed} == {"Say hi and read my notes.", "An old question."}


def test_a_damaged_conversation_is_named(vibe, home):
    folder = shutil.copytree(Path(__file__).with_name("mistral_vibe_sessions"), home / "logs/session")
    shutil.rmtree(next(folder.glob(f"unified/{KILLED}*/chunks")))
    assert "Cannot read Mistral Vibe's conversation" in vibe("--resume", KILLED, "-p", "go", status=2).stderr
