"""`edit` and `write_file` change what was asked for and nothing else."""

import os

import pytest

from tests.support.model import call

BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"1\r\n2\r\n3\r\n4\r\n5\r\n", "2\n3\n", "two\n2.5\nthree\n", b"1\r\ntwo\r\n2.5\r\nthree\r\n4\r\n5\r\n"),
        (b"1\n2\r\n3\r\n4\n5", "2\n3", "two\nthree", b"1\ntwo\r\nthree\r\n4\n5"),
        (b"# \xfcber\nn=1\n", "n=1", "n=2", b"# \xfcber\nn=2\n"),
        (b"# \xfcber 1\n", "# \\xfcber 1", "# \\xfcber 2", b"# \xfcber 2\n"),
        ("# 表示\nn=1\n".encode("shift_jis"), "n=1", "n=2", "# 表示\nn=2\n".encode("shift_jis")),
        (BOM + b"n=1\n", "n=1", "n=2", BOM + b"n=2\n"),
        ("\ufeffn=1\r\n".encode("utf-16-be"), "n=1", "n=é", "\ufeffn=é\r\n".encode("utf-16-be")),
        ("“a”  \n\n\n\n\n  b = 1 \n".encode(), "b  = 1", "b = 2", "“a”  \n\n\n\n\n  b = 2\n".encode()),
        (b"if a:\n\tb\n", "if a:\n    b", "if a:\n    if c:\n        b", b"if a:\n\tif c:\n\t\tb\n"),
        (b"    a \n    b\n", "a\nb", "a\nif c:\n    b", b"    a \n    if c:\n        b\n"),
        (b"a\n  b \nc\n", "b\n", "", b"a\nc\n"),
        (b"a\n", "a", "\\1 $& \\g<0>", b"\\1 $& \\g<0>\n"),
    ],
)
async def test_an_edit_changes_only_the_matched_bytes(tools, work, before, old, new, after):
    (work / "f").write_bytes(before)
    state = await tools.edit(path="f", old_string=old, new_string=new)
    assert (state.status, (work / "f").read_bytes()) == ("completed", after)


@pytest.mark.parametrize(
    ("before", "old", "new", "said"),
    [
        (b"a\nb\na\n", "a", "c", "more than one place (lines 1, 3)"),
        (b" a \n  a  \n", "a\n", "c\n", "more than one place (lines 1, 2)"),
        (b"x\ndef total(items):\n    return 1\n", "def totl(items):\n    return 1", "", "line 2:\ndef total(items):"),
        (b"x = 12\n", "x  = 1", "x = 2", "not found"),
        (b"# \xfc\nn=1\n", "n=1", "n=€", "not UTF-8"),
        ("ア\n".encode("shift_jis"), "A", "B", "middle of a character"),
        (b"a\n", "", "b", "old_string is empty"),
        (b"a\n", "a", "a", "Nothing was changed"),
        (b"\0\1a", "a", "b", "binary"),
    ],
)
async def test_a_doubtful_edit_is_refused_with_its_reason(tools, work, before, old, new, said):
    (work / "f").write_bytes(before)
    state = await tools.edit(file_path="f", old_string=old, new_string=new)
    assert (state.status, (work / "f").read_bytes()) == ("failed", before)
    assert said in state.output_text


@pytest.mark.parametrize(("encoding", "word", "added"), [("latin-1", "über", "é"), ("shift_jis", "表示", "ソ日本")])
async def test_a_legacy_file_takes_what_its_encoding_can_hold(tools, work, encoding, word, added):
    (work / "f").write_bytes(f"# {word}\nn=1\n".encode(encoding))
    for named, new, said in [
        ("", added, "encoding set"),
        (encoding, "€", "cannot hold '€'"),
        ("utf-16", added, "not in"),
    ]:
        assert said in (await tools.edit(path="f", old_string="n=1", new_string=new, encoding=named)).output_text
    await tools.edit(path="f", old_string=f"{word}\nn=1", new_string=f"{word}\nn={added}", encoding=encoding)
    assert (work / "f").read_bytes() == f"# {word}\nn={added}\n".encode(encoding)
    for name in ("f", "new"):
        await tools.write_file(path=name, content=added, encoding=encoding)
        assert (work / name).read_bytes() == added.encode(encoding)


async def test_a_long_rewrite_has_a_diff_of_just_the_changed_lines(tools, work):
    (work / "f").write_bytes(b"".join(b"line %d\r\n" % n for n in range(10_000)))
    state = await tools.write_file(path="f", content="".join(f"line {n}{'!' * (n % 2)}\n" for n in range(10_000)))
    assert state.output["diff"].count("\n-") == 5000


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="Python has extended attributes on Linux only")
async def test_an_edit_keeps_extended_attributes(tools, work):
    (work / "f").write_text("a")
    try:
        os.setxattr(work / "f", "user.label", b"kept")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    await tools.edit(path="f", old_string="a", new_string="b")
    assert ((work / "f").read_text(), os.getxattr(work / "f", "user.label")) == ("b", b"kept")


async def test_the_output_holds_a_diff_of_the_real_bytes_and_only_small_previous_content(tools, work):
    (work / "small").write_text("a\n  b \nc\n")
    (work / "large").write_text("".join(f"line {n}\n" for n in range(1, 9000)))
    small = (await tools.edit(path="small", old_string="b\n", new_string="d\n")).output
    assert small["diff"] == "--- a/small\n+++ b/small\n@@ -1,3 +1,3 @@\n a\n-  b \n+  d\n c\n"
    assert small["previousContent"] == "a\n  b \nc\n"
    large = (await tools.edit(path="large", old_string="line 5000\n", new_string="")).output
    assert "@@ -4997,7 +4997,6 @@" in large["diff"]
    assert (large["previousContent"], large["occurrences"][0]["startLine"]) == (None, 5000)


async def test_overwriting_keeps_the_mark_the_endings_and_the_mode(tools, work):
    (work / "f").write_bytes(BOM + b"a\r\nb\r\n")
    (work / "f").chmod(0o751)
    await tools.write_file(file_path="f", content="a\nc\nd\n")
    assert (work / "f").read_bytes() == BOM + b"a\r\nc\r\nd\r\n"
    assert (work / "f").stat().st_mode & 0o777 == 0o751
    assert os.listdir(work) == ["f"]


async def test_a_write_makes_folders_keeps_a_symlink_and_spares_a_hard_links_other_name(tools, work, tmp_path):
    await tools.write_file(path="a/b/new.txt", content="one")
    (work / "link").symlink_to("a/b/new.txt")
    os.link(work / "a/b/new.txt", tmp_path / "cached")
    await tools.write_file(path="link", content="two")
    assert (work / "link").is_symlink()
    assert ((work / "a/b/new.txt").read_text(), (tmp_path / "cached").read_text()) == ("two", "one")


async def test_a_read_only_file_a_folder_and_a_pipe_are_not_replaced(tools, work):
    (work / "fixed").write_text("a")
    (work / "fixed").chmod(0o444)
    (work / "folder").mkdir()
    os.mkfifo(work / "pipe")
    for name, said in [("fixed", "read-only"), ("folder", "Is a folder"), ("pipe", "regular file"), ("new/", "a file")]:
        assert said in (await tools.write_file(path=name, content="b")).output_text
    assert (work / "fixed").read_text() == "a"


async def test_staleness_goes_by_content_and_not_by_time(tools, work):
    (work / "f").write_text("a\n")
    await tools.read_file(path="f")
    os.utime(work / "f", (1, 1))
    assert (await tools.write_file(path="f", content="b\n")).status == "completed"
    (work / "f").write_text("b\noutside\n")
    assert "changed since you read it" in (await tools.write_file(path="f", content="c\n")).output_text
    assert (work / "f").read_text() == "b\noutside\n"
    await tools.read_file(path="f")
    assert (await tools.write_file(path="f", content="c\n")).status == "completed"


async def test_in_a_changed_file_only_the_lines_that_were_read_can_be_edited(tools, work):
    (work / "f").write_text("a=1\nn=1\n")
    await tools.read_file(path="f")
    (work / "f").write_text("a=1\nn=15\n")
    assert (await tools.edit(path="f", old_string="n=1", new_string="n=2")).status == "failed"
    assert (await tools.edit(path="f", old_string="a=1", new_string="a=2")).status == "completed"
    assert (await tools.edit(path="f", old_string="a=2", new_string="a=3")).status == "completed"
    assert (await tools.write_file(path="f", content="a=4\nn=1\n")).status == "failed"
    assert (work / "f").read_text() == "a=3\nn=15\n"


def test_a_resumed_conversation_still_notices_a_changed_file(work, vibe, model):
    (work / "f").write_text("a\n")
    model.play(call("read_file", path="f"), "Read.", call("write_file", path="f", content="b\n"))
    vibe("-p", "read", "--auto-approve")
    (work / "f").write_text("a\noutside\n")
    vibe("-p", "write", "-c", "--auto-approve")
    assert "changed since you read it" in model.requests[-1].results[-1]
    assert (work / "f").read_text() == "a\noutside\n"


async def test_what_a_question_showed_is_what_is_written_or_nothing_is(tools, work):
    async def change_then_approve(_):
        (work / "f").write_text("b\nb\n")
        return "approve"

    (work / "f").write_text("a\n")
    driver = await tools.open(agent="ask")
    driver.will_answer("approve", change_then_approve)
    first = await tools.edit(path="f", old_string="a", new_string="b")
    assert driver.questions[0].diff == first.output["diff"]
    second = await tools.edit(path="f", old_string="b", new_string="c", replace_all=True)
    assert (second.status, (work / "f").read_text()) == ("failed", "b\nb\n")


@pytest.mark.parametrize("swapped", ["folder", "folder/new"])
async def test_a_link_that_appears_after_the_check_is_not_followed(tools, work, tmp_path, swapped):
    async def swap_then_approve(_):
        if swapped == "folder":
            (work / "folder").rmdir()
        (work / swapped).symlink_to(tmp_path / "elsewhere" / swapped)
        return "approve"

    (tmp_path / "elsewhere/folder").mkdir(parents=True)
    (work / "folder").mkdir()
    (await tools.open(agent="ask")).will_answer(swap_then_approve)
    assert (await tools.write_file(path="folder/new", content="x")).status == "failed"
    assert os.listdir(tmp_path / "elsewhere/folder") == []


async def test_a_placeholder_never_takes_the_place_of_a_secret(tools, work, environ):
    environ["SERVICE_API_KEY"] = secret = "k9Xv2mQ7rT4wZ8bN5cL1"
    (work / "f").write_text(f"key = {secret}\nn = 1\n")
    seen = (await tools.read_file(path="f")).output_text
    assert secret not in seen
    await tools.edit(path="f", old_string=seen, new_string=seen.replace("n = 1", "n = 2"))
    await tools.write_file(path="f", content=seen.replace("n = 1", "n = 2") + "m = 3\n")
    assert (work / "f").read_text() == f"key = {secret}\nn = 2\nm = 3\n"
    assert (await tools.write_file(path="copy", content=seen)).status == "failed"
    assert (await tools.edit(path="f", old_string=seen.split()[2], new_string="[REDACTED]")).status == "failed"
    assert (await tools.edit(path="f", old_string="m = 3", new_string="m = '[REDACTED]'")).status == "completed"


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a.py", "x = '\\d'\n", "x = (\n"),
        ("a.json", "[1]", "[1,"),
        ("a.toml", "a = 1", "a = "),
        ("a.yml", "a: !Ref b", "a: [b"),
        ("a.sh", "if a; then b; fi", "if a; then b"),
        ("a.js", "f(<a/>)", "f(1"),
        ("a.ts", "let a: number = 1", "let a: = 1"),
        ("a.tsx", "let a: B = <c/>", "let a: B = <c"),
        ("a.go", "package a\n", "package a\nfunc {\n"),
        ("a.rs", "fn a() {}", "fn a() {"),
    ],
)
async def test_only_a_new_syntax_error_is_reported(tools, work, name, good, bad):
    results = [(await tools.write_file(path=name, content=text)).output_text for text in (good, bad, bad + "\n")]
    assert ["syntax error" in text for text in results] == [False, True, False]
    assert (work / name).read_text() == bad + "\n"


async def test_a_dialect_or_a_template_is_no_syntax_error(tools):
    for name, text in {"tsconfig.json": '{\n  // why\n  "a": 1,\n}', "chart.yaml": "a: 1\n{{- if .b }}\n"}.items():
        assert "syntax error" not in (await tools.write_file(path=name, content=text)).output_text
