"""Whatever the file, an edit changes the matched bytes and no others, and its diff tells the truth."""

import re
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from vibe.core.tools.base import ToolError
from vibe.core.tools.change import Change
from vibe.core.tools.read import Window
from vibe.core.tools.seen import Seen
from vibe.core.tools.text import lines_of, printable

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
NO_SECRETS = SimpleNamespace(restore=lambda new, *_: new)

endings = st.sampled_from([b"\n", b"\r\n"])
scraps = st.sampled_from([b"a", b" ", b"\t", b"\xfc ", b"\xc3\xbc", b"\x0c", b"\xe2\x80\x9c", b"\x83\x5c", b"\r."])
lines = st.builds(lambda parts, ending: b"".join(parts) + ending, st.lists(scraps, max_size=5), endings)
blocks = st.lists(lines, max_size=12).map(b"".join)
marks = st.sampled_from([b"", b"\xef\xbb\xbf"])
tiny = st.text("ab \n", max_size=60)


def edited(data, old, new, everywhere=False):
    change = Change(Path("/f.txt"), "f.txt", data, Seen(), NO_SECRETS)
    change.edit(old, new, everywhere)
    return change


def patched(text, diff):
    """Applies a unified diff strictly: every line and every number in it must be right."""
    source, result, position = lines_of(text), [], 0
    for hunk in re.split(r"(?m)^(?=@@ )", diff)[1:]:
        header, *rows = lines_of(hunk)
        old, old_count, new, new_count = map(int, re.match(r"@@ -(\d+),?(\d*) \+(\d+),?(\d*)", header).groups())
        start = old - (old_count > 0)
        assert start >= position
        result += source[position:start]
        assert len(result) == new - (new_count > 0)
        position = start
        for row, following in zip(rows, [*rows[1:], ""], strict=True):
            line = row[1:-1] if following.startswith("\\") else row[1:]
            if row[0] in " -":
                assert source[position] == line
                position += 1
            if row[0] in " +":
                result.append(line)
    return "".join(result + source[position:])


def counted(diff):
    """Spells out the counts of 1 that a hunk's header may leave out."""
    return re.sub(r"(?m)^@@.*", lambda header: re.sub(r"([-+]\d+) ", r"\1,1 ", header[0]), diff)


@seeded
@given(marks, blocks, endings, endings, blocks)
def test_replacing_lines_keeps_every_other_byte_and_takes_the_local_ending(mark, above, first, second, below):
    data = mark + above + b"ONE" + first + b"TWO" + second + below
    change = edited(data, "ONE\nTWO\n", "UNO\nDOS\nTRES\n")
    assert change.after == mark + above + b"UNO" + first + b"DOS" + first + b"TRES" + first + below


@seeded
@given(blocks, st.sampled_from([b"", b"  ", b"\t", b"        "]), endings, blocks)
def test_a_loose_match_keeps_its_context_lines_and_the_files_indentation(above, indent, ending, below):
    kept = indent + b"KEEP  \xe2\x80\x9cthis\xe2\x80\x9d \t" + ending
    change = edited(
        above + kept + indent + b"X = 1" + ending + below, '    KEEP "this"\n    X = 1', '    KEEP "this"\n    X = 2'
    )
    assert change.after == above + kept + indent + b"X = 2" + ending + below


@seeded
@given(tiny, st.text("ab\n", min_size=1, max_size=3), st.text("abc\n", max_size=4))
def test_replace_all_agrees_with_str_replace_and_its_diff_rebuilds_the_file(text, old, new):
    text = text + "x\n" * 12 + old + "y\n" * 9 + text
    assume(old != new)
    change = edited(text.encode(), old, new, everywhere=True)
    assert change.text == text.replace(old, new)
    assert patched(text, counted(change.diff)) == change.text


@seeded
@given(st.integers().map(Random), st.sampled_from([2, 50, 1000]), st.integers(0, 300), st.integers(0, 300))
def test_the_diff_of_any_rewrite_rebuilds_the_file(random, kinds, old_length, new_length):
    old, new = ("".join(f"{random.randrange(kinds)}\n" for _ in range(length)) for length in (old_length, new_length))
    change = Change(Path("/f.txt"), "f.txt", old.encode(), Seen(), NO_SECRETS)
    change.overwrite(new)
    assert patched(old, counted(change.diff)) == new


@seeded
@given(tiny, st.text("ab", min_size=1, max_size=3), st.integers(1, 3))
def test_text_found_twice_is_refused_even_when_the_places_overlap(above, unit, repeats):
    old = unit * repeats
    text = above + old + unit
    with pytest.raises(ToolError, match="more than one place"):
        edited(text.encode(), old, "new")


@seeded
@given(marks, blocks)
def test_writing_back_what_was_read_changes_no_byte(mark, body):
    change = Change(Path("/f.txt"), "f.txt", mark + body, Seen(), NO_SECRETS)
    change.overwrite(printable(body.decode(errors="surrogateescape")).replace("\r\n", "\n"))
    assert change.after == mark + body


@seeded
@given(st.lists(st.text("ab\n", min_size=1, max_size=9), max_size=8), st.integers(0, 12), st.integers(1, 40))
def test_a_window_is_the_same_however_the_file_is_cut_into_chunks(pieces, offset, room):
    window, whole = Window(pieces, offset, room), lines_of("".join(pieces))
    assert (window.text, window.total) == ("".join(whole[offset:])[:room], len(whole))
