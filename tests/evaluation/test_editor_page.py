"""The editor's page, in Chromium."""

import re
import shutil
import time

import pytest
from playwright.sync_api import sync_playwright

from tests import support
from tfsumm import api
from tfsumm.data.corpus import Corpus
from tfsumm.data.rows import Row
from tfsumm.evaluation.editor_page import EditorPage
from tfsumm.options.reading import ReadOptions

MARKUP = "</script><img src=x onerror=\"document.title='run'\"> &amp; 😀"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


def test_an_editor_works_by_keyboard_across_a_reload_and_gets_a_corpus(browser, tmp_path):
    entries = EditorPage(["query"])
    for number in range(2000):
        article, text = (
            f'Story {number}. {MARKUP}\nThe end, "quoted".',
            f"Fine. Claim {number} (a+b).",
        )
        support_ = {7: 0.1, 1500: 0.2, 3: 0.3}.get(number, 0.9)
        doubts = {"doubtful": [text[6:]], "evidence": [MARKUP]} if support_ < 0.5 else {}
        row = Row(
            number,
            article,
            ("theirs",),
            cells=(("body", article), ("Summary", "theirs"), ("query", "=1+1"), ("pay", "61,000")),
        )
        entries.add(row, {"summary": text, "support": support_, **doubts}, [(0, 8)])
    entries.write(tmp_path / "review.html", 0o777)

    assert "61,000" not in (tmp_path / "review.html").read_text()
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "review.html").as_uri())
    assert (
        page.inner_text("#summary mark") == "Claim 7 (a+b)."
        and page.inner_text(".evidence") == MARKUP
    )
    assert MARKUP in page.inner_text(".unread") and page.title() == "Review summaries"
    for key in "are":
        page.keyboard.press(key)
    page.keyboard.press("Control+a")
    page.keyboard.type("- a real\n- answer")
    page.reload()
    assert page.inner_text("#progress") == "3 of 2000 reviewed. 3 are doubtful."
    for key in "kke":  # the rejected one is corrected too
        page.keyboard.press(key)
    page.keyboard.press("Control+a")
    page.keyboard.type("Fine.")
    page.keyboard.press("Control+Enter")
    began = time.perf_counter()
    for key in "jaku" + "j" * 20:
        page.keyboard.press(key)
    assert time.perf_counter() - began < 10
    with page.expect_download() as download:
        page.keyboard.press("d")
    download.value.save_as(tmp_path / "reviewed.csv")
    assert all(url.startswith(("file:", "blob:")) for url in requests) and not page.query_selector(
        "img"
    )

    assert '"\'=1+1"' in (tmp_path / "reviewed.csv").read_text()
    rows = list(
        Corpus(str(tmp_path / "reviewed.csv"), ReadOptions(), prompt="{query}").rows("train")
    )
    assert [(row.id, row.summary, row.rejected, row.supported) for row in rows] == [
        ("7", "Fine. Claim 7 (a+b).", "", True),
        ("1500", "", "Fine. Claim 1500 (a+b).", False),
        ("1500", "Fine.", "", True),
        ("3", "- a real\n- answer", "", True),
    ]
    assert rows[0].article == f'Story 7. {MARKUP}\nThe end, "quoted".' and rows[0].prompt == "=1+1"


def test_summarize_greys_what_was_not_read_and_says_that_nothing_was_checked(browser, tmp_path):
    article = support.stories(1)[0]["article"] + " It rained." * 30 + " The last word."
    path = support.write_rows(tmp_path / "new.jsonl", [{"article": article}])
    support.run_here(
        "summarize", model=support.RELEASED / "run", input=path, report=tmp_path / "r.html"
    )
    page = browser.new_page()
    page.goto((tmp_path / "r.html").as_uri())
    assert "None was checked" in page.inner_text("#progress") and "not checked" in page.inner_text(
        "#facts"
    )
    assert page.inner_text("#article") == article and page.inner_text(".unread").endswith(
        "The last word."
    )
    assert "called" not in page.inner_text(".unread")
    done = support.run_here(
        "summarize", model=support.RELEASED / "run", input=path, report=path, status=2
    )
    assert "would overwrite an input" in done.stderr


def test_evaluates_page_has_the_reference_and_marks_unsupported_words(browser, tmp_path):
    data = [{"article": "It cost 15 in May.", "summary": "The cost"}]
    ours = [{"summary": "It cost 5, not 15, in June & May."}]
    data, ours = map(support.write_rows, (tmp_path / "d.jsonl", tmp_path / "p.jsonl"), (data, ours))
    api.evaluate(data, predictions=ours, report=tmp_path / "page.html")
    page = browser.new_page()
    page.goto((tmp_path / "page.html").as_uri())
    marked = "It cost <mark>5</mark>, not 15, in <mark>June</mark> &amp; May."
    assert re.sub(r"<mark [^>]*>", "<mark>", page.inner_html("#summary")) == marked
    assert page.inner_text("#references p") == "The cost" and "ROUGE-L 20" in page.inner_text(
        "#facts"
    )
