"""The whole file is checked before anything starts."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vibe.headless.batch.tasks import read_tasks
from vibe.protocol.errors import VibeError
from vibe.protocol.objects import AgentConfig


def read(folder, data, **flags):
    (folder / "tasks.jsonl").write_bytes(data)
    return read_tasks(str(folder / "tasks.jsonl"), AgentConfig(**flags))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"id": "b", "prompt": "x"', "truncated"),
        (b'["b"]', "Expected `object`"),
        (b'{"id": "b"}', "`prompt`"),
        (b'{"id": "b", "prompt": " "}', "`prompt`"),
        (b'{"id": "b", "prompt": "x", "chek": "true"}', "unknown key 'chek'"),
        (b'{"id": "b", "prompt": "x", "max_turns": -1}', "max_turns"),
        (b'{"id": "b", "prompt": "x", "max_price": "nan"}', "max_price"),
        (b'{"id": "b", "prompt": "x", "check": "a\\u0000"}', "check"),
        (b'{"id": "A", "prompt": "x"}', "already used on line 1"),
        (b'{"id": "b", "prompt": "\xe9"}', "not UTF-8"),
        *(
            (json.dumps({"id": name, "prompt": "x"}).encode(), "cannot name a folder")
            for name in ("..", "a/b", "/b", ".batch", "-rf", "b c", "b\n", "Summary.JSON", "b" * 201)
        ),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    with pytest.raises(VibeError, match=f"line 3: .*{cause}"):
        read(tmp_path, b'{"id": "a", "prompt": "x"}\n\n' + line)


def test_files_as_people_save_them_read_like_clean_ones(tmp_path):
    clean = read(tmp_path, '{"id": "1", "prompt": "a\u2028b"}\n{"id": "é", "prompt": "c"}\n'.encode())
    saved = '\ufeff{"id": 1, "prompt": "a\u2028b", "ref": null} \r\n\r\n{"id": "é", "prompt": "c", "check": ""}'
    assert list(read(tmp_path, saved.encode()).values()) == list(clean.values())
    assert clean[1].prompt == "a\u2028b"


def test_flags_fill_in_what_a_line_leaves_out(tmp_path):
    [task] = read(tmp_path, b'{"id": "a", "prompt": "x", "max_turns": 0.0}', max_turns=9, max_session_tokens=5).values()
    options = task.options(AgentConfig(auto_approve=True))
    assert (options.max_turns, options.max_session_tokens, options.auto_approve) == (0, 5, True)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(name=st.text("./\\-a é\n\0~", max_size=4) | st.text(max_size=300))
def test_an_accepted_id_is_one_visible_folder(tmp_path_factory, name):
    folder = tmp_path_factory.getbasetemp()
    try:
        [task] = read(folder, json.dumps({"id": name, "prompt": "x"}).encode()).values()
    except VibeError as error:
        assert "line 1" in error.message
    else:
        assert (folder / task.id).resolve().parent == folder.resolve()
        assert task.id == name and name[0] != "." and len(name.encode()) < 256


def test_repositories_refs_and_profiles_are_checked_first_too(batch, model):
    batch.write(
        {"id": "good"},
        {"id": "b", "repo": "nowhere"},
        {"id": "c", "ref": "no-such-branch"},
        {"id": "d", "agent": "nobody"},
        {"id": "e", "ref": "--upload-pack=true"},
    )
    faults = batch(status=1).stderr.splitlines()[1:]
    named = ("line 2", "nowhere"), ("line 3", "no-such-branch"), ("line 4", "nobody"), ("line 5", "--upload-pack")
    assert all(line in fault and word in fault for fault, (line, word) in zip(faults, named, strict=True))
    assert not model.requests


def test_a_missing_key_is_said_once(batch, configure):
    configure(key_variable="SCRIPTED_KEY")
    batch.write({"id": "a"}, {"id": "b"})
    assert batch(status=1).stderr.count("SCRIPTED_KEY") == 1


def test_a_folder_that_no_batch_made_is_left_alone(batch):
    (batch.out / "src").mkdir(parents=True)
    batch.write({"id": "src"})
    assert "in the way" in batch(status=1).stderr
