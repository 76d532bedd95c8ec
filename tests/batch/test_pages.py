"""The page of a batch, and of any conversation."""

from html.parser import HTMLParser

from tests.support.model import Answer, bash, call

MARKUP = "</pre></title><script>alert(1)</script><img src=x onerror=alert(2)>"
LINKS = "![a](https://example.org/a.png) [b](javascript:alert(3)) <https://example.org/c>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data

    @property
    def is_inert(self):
        own = {"class", "lang", "charset", "http-equiv", "content", "name"}
        return not self.tags & {"script", "img", "a", "link"} and self.attributes <= own


def test_a_batchs_page_shows_conversation_diff_and_check_as_text(batch, model):
    model.play(
        Answer(f"**Said** {MARKUP} {LINKS}", [bash(f"echo 'ran {MARKUP}'")], reasoning=f"thought {MARKUP}"),
        call("write_file", path="<b>.txt", content=f"-- wrote {MARKUP}\n"),
        bash(r"printf '\000\377' > blob"),
    )
    batch.write({"id": "a", "prompt": f"asked {MARKUP}", "check": f"echo 'checked {MARKUP}'"})
    batch()
    page = Page((batch.out / "summary.html").read_text())
    assert page.is_inert and "strong" in page.tags
    for start in ("asked", "Said", "thought", "ran", "+-- wrote", "checked"):
        assert f"{start} {MARKUP}" in page.text
    assert all(words in page.text for words in (LINKS, "<b>.txt", "binary content", "1 task: 1 passed"))


def test_a_huge_diff_is_cut_on_the_page_and_whole_in_the_patch(batch):
    batch.write({"id": "a", "prompt": "$ seq 300000 > numbers"})
    batch()
    assert batch.patch("a").endswith("+300000\n")
    page = Page((batch.out / "summary.html").read_text())
    assert "left out" in page.text and "+300000" not in page.text


def test_export_writes_any_conversation(vibe, model, work):
    model.play(call("write_file", path="a", content="written\n"), f"Answer {MARKUP}")
    session_id = vibe.entries("-p", f"Question {MARKUP}")[0]["sessionId"]
    written = work / f"vibe-{session_id[:8]}.html"
    assert vibe("export", session_id[:4]).stdout == f"{written}\n"
    page = Page(written.read_text())
    assert page.is_inert
    assert all(words in page.text for words in (f"Question {MARKUP}", "+written", f"Answer {MARKUP}"))
    assert vibe("export", session_id, "-o", "-").stdout == written.read_text()
    assert "No saved conversation" in vibe("export", "zzz", status=1).stderr
