"""`read_file` and `grep` give bounded, plain text of whatever is there."""

import base64
import os
import subprocess
import sys

import pytest

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def plant(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_file_reads_the_same_however_it_was_saved(tools, work, encoding):
    (work / "f").write_bytes("é\r\nb\r\n".encode(encoding))
    assert (await tools.read_file(path="f")).output_text == "é\nb\n"


async def test_a_window_says_how_to_go_on(tools, work):
    (work / "f").write_text("a\nb\nc\nd")
    state = await tools.read_file(file_path="f", offset="1", limit=2)
    assert state.output_text == "b\nc\n[Lines 2-3 of 4. Continue with offset=3.]"
    assert (await tools.read_file(path="f", offset=3, limit=None)).output_text == "d"
    assert "there are 4 lines" in (await tools.read_file(path="f", offset=4)).output_text


async def test_a_50_mb_file_can_be_read_at_its_end_and_edited(tools, work):
    (work / "f").write_bytes((b"x" * 99 + b"\n") * 500_000 + b"last\n")
    assert len((await tools.read_file(path="f")).output_text) < 65_000
    assert (await tools.read_file(path="f", offset=500_000)).output_text == "last\n"
    assert "line 500001" in (await tools.edit(path="f", old_string="last", new_string="end")).output_text


async def test_one_huge_line_is_cut_without_leaving_half_a_secret(tools, work, environ):
    environ["SERVICE_API_KEY"] = secret = "k9Xv2mQ7rT4wZ8bN5cL1"
    (work / "f").write_text("x " * 31_995 + secret + " y" * 100_000)
    text = (await tools.read_file(path="f")).output_text
    assert "is cut at 64000" in text
    assert secret[:8] not in text


async def test_what_is_not_a_text_file_is_named_for_what_it_is(tools, work):
    plant(work, {"folder/a": "", "folder/inner/b": "", "binary": "\0\1", "picture.png": "x"})
    os.mkfifo(work / "pipe")
    (work / "loop").symlink_to("loop")
    expected = {
        "folder": "a\ninner/\n",
        "folder/a": "[Empty.]",
        "binary": "binary file",
        "picture.png": "cannot see images",
        "pipe": "not a regular file",
        "loop": "link that loops",
        "absent": "No such file",
        "nul\0": "Not a usable path",
    }
    for path, said in expected.items():
        assert said in (await tools.read_file(path=path)).output_text


async def test_an_image_reaches_a_model_that_takes_them(tools, work, configure, model):
    configure(supports_images=True)
    (work / "dot.png").write_bytes(base64.b64decode(PNG))
    await tools.read_file(path="dot.png")
    assert model.requests[-1].images == [PNG]


async def test_grep_respects_ignore_files_even_with_a_glob(tools, work):
    plant(work, dict.fromkeys(["a.py", ".ci/b.py", "built.py", "src/c.py", "src/d.py", "node_modules/e.py"], "hit\n"))
    plant(work, {".gitignore": "built.py\n", ".vibeignore": "/src/d.py\n"})
    for glob in ("", "*.py", "**/*"):
        assert (await tools.grep(pattern="hit", glob=glob)).output_text == ".ci/b.py:1:hit\na.py:1:hit\nsrc/c.py:1:hit"
    assert (await tools.grep(pattern="hit", path=str(work / "src"))).output_text == "src/c.py:1:hit"
    assert (await tools.grep(pattern="hit", use_default_ignore=False)).output["matchCount"] == 6


async def test_grep_lists_files_by_glob(tools, work):
    plant(work, dict.fromkeys(["a.py", "src/b.py", "src/deep/c.ts", "src/deep/d:1.md"], ""))
    expected = {
        "*.py": "a.py src/b.py",
        "src/*": "src/b.py",
        "src/**/*.{py,ts}": "src/b.py src/deep/c.ts",
        "[!a].py": "src/b.py",
        "!*.{py,ts}": "src/deep/d:1.md",
        "src/deep/**": "src/deep/c.ts src/deep/d:1.md",
    }
    for glob, names in expected.items():
        assert (await tools.grep(glob=glob)).output_text.split() == names.split()


async def test_grep_is_bounded_and_explains_a_bad_request(tools, work):
    plant(work, {"many": "hit\n" * 50_000, "long": "-wide " + "x" * 2_000_000, "binary": "\0word"})
    os.mkfifo(work / "pipe")
    many = await tools.grep(pattern="hit")
    assert (many.output["matchCount"], many.output["wasTruncated"]) == (100, True)
    assert 300 < len((await tools.grep(pattern="-wide")).output_text) < 400
    assert (await tools.grep(pattern="absent")).output_text == "No matches."
    assert "is binary" in (await tools.grep(pattern="word", path="binary")).output_text
    assert "unclosed group" in (await tools.grep(pattern="(")).output_text
    assert "No such file" in (await tools.grep(pattern="a", path="absent")).output_text
    assert "not a regular file" in (await tools.grep(pattern="a", path="pipe")).output_text


@pytest.mark.parametrize("no_sandbox", [False, True])
async def test_grep_shows_no_secret_file_follows_no_link_and_runs_no_planted_rg(
    tools, work, tmp_path, environ, no_sandbox
):
    plant(tmp_path, {"outside/f": "hit outside\n"})
    plant(work, {".env": "hit=1\n", "f": "hit\n", "rg": "#!/bin/sh\necho planted\n", "rgrc": "--replace=planted\n"})
    (work / "rg").chmod(0o755)
    (work / "link").symlink_to(tmp_path / "outside")
    environ |= {"PATH": f"{work}:{environ['PATH']}", "RIPGREP_CONFIG_PATH": str(work / "rgrc")}
    await tools.open(no_sandbox=no_sandbox)
    assert (await tools.grep(pattern="hit", use_default_ignore=False)).output_text == "f:1:hit"


async def test_grep_searches_an_outside_folder_once_that_is_allowed(tools, work, tmp_path):
    plant(tmp_path, {"outside/f": "hit\n"})
    (work / "link").symlink_to(tmp_path / "outside")
    (await tools.open()).will_answer("deny", "approve")
    assert "f:1" not in (await tools.grep(pattern="hit", path="link")).output_text
    assert (await tools.grep(pattern="hit", path="link")).output_text == f"{tmp_path}/outside/f:1:hit"


async def test_grep_leaves_out_denied_files_and_the_agents_own_folder(tools, user_home, home, configure):
    configure(tables='[tools.read_file]\ndenylist = ["~/private/*"]')
    plant(user_home, {"private/f": "hit\n", "f": "hit\n", ".vibe/notes": "hit\n"})
    await tools.open(cwd=str(user_home))
    assert (await tools.grep(pattern="^hit")).output_text == "f:1:hit"


async def test_a_name_that_is_not_utf_8_breaks_nothing(tools, work):
    if sys.platform == "darwin":
        pytest.skip("APFS takes no such name")
    name = os.fsdecode(b"\xfc.txt")
    (work / name).write_text("hit\n")
    (work / "link").symlink_to(name)
    assert (await tools.read_file(path=".")).output_text == "link\n\\xfc.txt\n"
    assert (await tools.grep(pattern="hit")).output["matchCount"] == 1
    assert "not UTF-8" in (await tools.read_file(path="link")).output_text


@pytest.mark.parametrize("no_sandbox", [False, True])
async def test_grep_obeys_the_repositorys_ignore_file_from_a_subfolder_and_none_above_it(
    tools, work, tmp_path, no_sandbox
):
    subprocess.run(["git", "init", "-q", work], check=True)
    plant(tmp_path, {".gitignore": "*.py\n", "work/.gitignore": "built\n"})
    plant(work, {"part/a.py": "hit\n", "part/built": "hit\n"})
    await tools.open(cwd=str(work / "part"), no_sandbox=no_sandbox)
    assert (await tools.grep(pattern="hit")).output_text == "a.py:1:hit"


@pytest.mark.parametrize("linked", [False, True])
async def test_an_installation_in_the_workspace_gives_no_unconfined_rg(tools, work, tmp_path, monkeypatch, linked):
    plant(tmp_path, {"rg": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    (tmp_path / "rg").chmod(0o755)
    (os.symlink if linked else os.link)(tmp_path / "rg", work / "rg")
    monkeypatch.setattr("sysconfig.get_path", lambda *_: str(work))
    await tools.open(no_sandbox=True)
    await tools.grep(pattern="hit")
    assert not (tmp_path / "ran").exists()
