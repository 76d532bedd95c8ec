"""Wrapping, Markdown and diffs keep every character, whatever the text and however it arrives."""

from hypothesis import given, settings
from hypothesis import strategies as st

from vibe.cli.palette import palette
from vibe.cli.text.code import diff_lines, highlighted, pieces
from vibe.cli.text.lines import Line, Span
from vibe.cli.text.markdown import Markdown, markdown_lines
from vibe.cli.transcript.document import END, START, Document, Item

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
WORDS = ["a", "word", " ", "  ", "\t", "漢字", "é", "e\u0301", "👩‍💻", "x" * 30, "[/red]"]
MARKDOWN = ["text", " ", "\n", "\n\n", "\r\n", "- ", "1. ", "2", "# ", "```", "```py\n", "> ", "**", "`", "    "]
MARKDOWN += ["|a|b|\n", "|-|-|", "---", "===", "[x](y)", "<b>"]


def looks(blocks):
    return [(line.gutter, line.spans) for block in blocks for line in block.lines]


def texts(source):
    return [line.text for line in markdown_lines(source)]


@quick
@given(st.lists(st.sampled_from(WORDS), max_size=30), st.integers(8, 40), st.booleans())
def test_wrapped_rows_hold_the_whole_line_and_fit_the_width(words, width, verbatim):
    line = Line("".join(words), verbatim=verbatim).behind(Span("> "))
    document = Document([Item([line])])
    rows = list(document.rows(START, 1, width))
    assert "".join(line.text[row.spot.offset : row.end] for row in rows) == line.text == document.text(START, END)
    assert list(document.rows(END, -1, width)) == rows[::-1]
    for row in rows:
        painted = palette("dark").row(line, row.spot.offset, row.end, width)
        assert not painted.crop(width, width + 10).text.strip()


@quick
@given(st.lists(st.sampled_from(MARKDOWN), max_size=40), st.integers(1, 7))
def test_markdown_in_pieces_looks_the_same_as_whole(parts, step):
    text, streamed = "".join(parts), Markdown()
    for end in range(0, len(text), step):
        looks(streamed.blocks(text[:end]))
    assert looks(streamed.blocks(text)) == looks(Markdown().blocks(text))


@quick
@given(st.lists(st.sampled_from([*WORDS, "\n", "\n\n", '"""', "def f():", "#"]), max_size=60))
def test_highlighting_keeps_the_text(parts):
    code = "".join(parts)
    for language in ("python", "bash", "console", "no-such-language"):
        assert "\n".join(line.text for line in highlighted(code, language)) == code
    assert "\n".join(pieces(code * 20)) == code * 20


def test_markdown_hides_nothing():
    assert texts("[docs](http://a.example/x)") == ["docs (http://a.example/x)"]
    assert texts("<http://a.example>") == ["http://a.example"]
    assert texts("<!-- note --> <b>x</b>") == ["<!-- note --> <b>x</b>"]
    assert texts("[ref]: http://a.example") == ["[ref]: http://a.example"]
    assert texts("a &#x202e; b") == ["a \\u202e b"]


def test_a_copied_list_is_still_a_list():
    assert texts("3. one\n4. two\n   - inner") == ["3. one", "4. two", "   - inner"]


def test_a_table_is_aligned_or_else_becomes_records():
    assert texts("|a|b|\n|-|-|\n|long|2|") == ["a     b", "────  ─", "long  2"]
    assert texts(f"|a|b|\n|-|-|\n|{'x' * 90}|2|") == [f"a: {'x' * 90}", "b: 2"]


def test_changed_lines_that_look_like_headers_are_shown():
    lines = diff_lines("--- a/f\n+++ b/f\n@@ -7,2 +7,2 @@\n--- a comment\n+++ counter\n same\n")
    assert [(line.gutter[0].text.strip(), line.fill, line.text) for line in lines] == [
        ("7", "removed", "-- a comment"),
        ("7", "added", "++ counter"),
        ("8", "", "same"),
    ]
