"""The editor's page, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import support
from tfsumm import api
from tfsumm.data.corpus import Corpus
from tfsumm.data.rows import Row, warn_once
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


@pytest.fixture
def context(browser):
    """Its tabs share their storage."""
    errors, own = [], browser.new_context()
    own.set_default_timeout(10_000)
    own.on("weberror", lambda error: errors.append(error.error))
    yield own
    own.close()
    assert not errors


def written(path, count=4, results=(), first=0):
    entries = EditorPage(["query"])
    for number in range(first, first + count):
        article = f'Story {number}. {MARKUP}\nThe end, "quoted".'
        cells = (("Query", ["=1+1", "b"]), ("pay", "61,000"))
        result = {"summary": f"Claim {number}.", "support": 0.9} | dict(results).get(number, {})
        entries.add(
            Row(number, article, ("theirs",), supported=True, cells=cells), result, [(0, 8)]
        )
    entries.write(path, 0o777)
    return path


def opened(context, path):
    page = context.new_page()
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(path.as_uri())
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def downloaded(page, path):
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(path)
    rows = Corpus(str(path), ReadOptions(), prompt="{query}").rows("train")
    return [(int(row.id), row.summary or row.rejected, row.supported) for row in rows]


def test_each_key_and_click_gives_the_verdict_that_was_meant(context, tmp_path):
    page = opened(context, written(tmp_path / "r.html", 9, {7: {"summary": "'=A1"}}))
    press(page, "e", "x")
    page.click("#reject")
    press(page, "j", "e", "x", "Escape")
    press(
        page,
        "j",
        "e",
        "Control+a",
        "m",
        "Control+Enter",
        "j",
        "e",
        "Control+a",
        "z",
        "Control+Enter",
    )
    press(page, "j", "u")
    assert page.inner_text("#state") == "Row 4 of 9: open"
    press(page, "r", "e", "Control+Enter", "e", "Control+a", "Delete", "Control+Enter")
    press(page, "j", "r", "e", "Control+a", "y", "Control+Enter", "j")
    page.dblclick("#accept")
    for _ in range(5):
        page.keyboard.down("a")
    page.keyboard.up("a")
    for key, code in (("о", "KeyJ"), ("ξ", "KeyJ"), ("ф", "KeyA")):
        page.dispatch_event("#source", "keydown", {"key": key, "code": code})
    assert downloaded(page, tmp_path / "reviewed.csv") == [
        (0, "Claim 0.", False),
        (0, "Claim 0.x", True),
        (2, "m", True),
        (3, "Claim 3.", False),
        (4, "Claim 4.", False),
        (4, "y", True),
        (5, "Claim 5.", True),
        (7, "'=A1", True),
    ]
    row = next(
        Corpus(str(tmp_path / "reviewed.csv"), ReadOptions(), prompt="{query}").rows("train")
    )
    assert (row.prompt, row.article) == ("=1+1\nb", f'Story 0. {MARKUP}\nThe end, "quoted".')


def test_work_is_kept_for_its_own_page_in_every_tab_and_is_not_left_unasked(context, tmp_path):
    path = written(tmp_path / "r.html")
    one, two = opened(context, path), opened(context, path)
    press(one, "a")
    press(two, "j", "r", "j", "e", "Control+a", "d")
    two.reload()
    assert two.input_value("#editor") == "d"
    expect(one.locator("#progress")).to_contain_text(
        "2 verdicts are not downloaded. 1 correction is not"
    )
    assert "0 of 3 reviewed" in opened(context, written(tmp_path / "other.html", 3)).inner_text(
        "#progress"
    )
    with two.expect_event("dialog") as asked:
        two.click("#cancel")
        two.close(run_before_unload=True)
    assert asked.value.type == "beforeunload"
    assert downloaded(one, tmp_path / "a.csv") == [(0, "Claim 0.", True), (1, "Claim 1.", False)]
    assert "not downloaded" not in one.inner_text("#progress")

    context.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    full = opened(context, path)
    press(full, "a", "j", "k")
    assert "cannot keep" in full.inner_text("#trouble") and "accepted" in full.inner_text("#state")


def test_two_editors_share_a_batch_and_train_reads_both_files(browser, tmp_path, caplog):
    path, folder = written(tmp_path / "r.html", 14), tmp_path / "reviewed"
    for name, keys in (("ann", "ajaj" * 3 + "r"), ("bob", "jjjjj" + "rj" * 2 + "aj" * 7)):
        with browser.new_context() as own:
            press(page := opened(own, path), *keys)
            downloaded(page, folder / f"{name}.csv")
    assert len({file.read_text().partition("\n")[0] for file in folder.iterdir()}) == 1
    warn_once.cache_clear()
    given = {"init_from": str(support.RELEASED / "run"), "target": str(folder)}
    prepared, _ = support.prepare(given | {"run_dir": str(tmp_path / "run")})
    assert len(prepared.examples["target"]) + len(prepared.validation["target"]) == 12
    assert (
        "skipped 1 train rows that an editor rejected" in caplog.text
        and "left out 1 row" in caplog.text
    )

    with browser.new_context() as own:
        page = opened(own, path)
        page.set_input_files("#files", sorted(folder.iterdir()))
        expect(page.locator("#progress")).to_contain_text("14 of 14 reviewed")
        assert page.inner_text(
            "#state"
        ) == "Row 6 of 14: accepted" and "rejected" in page.inner_text("#dispute")
        page.click("text=Take theirs")
        assert (5, "Claim 5.", False) in downloaded(page, tmp_path / "all.csv")


def long_note(path):
    """Sixty sentences, each written twice. All but the first are doubted, and the last most."""
    texts = [f"Mr. Li saw U.S. ship {number}." for number in range(30)] * 2
    checked = [
        {
            "text": text,
            "support": 0.6 if not n else 0.4 - n / 200,
            "is_doubtful": n > 0,
            "evidence": text,
        }
        for n, text in enumerate(texts)
    ]
    entries, result = EditorPage(["query"]), {"summary": "\n".join(texts), "support": 0.1}
    article = "\0\n".join(texts[:30]).replace("\n", "\nIt rained.\n" * 3)
    entries.add(Row(0, article, cells=(("query", "q"),)), result | {"sentences": checked}, None)
    entries.write(path, 0o777)
    return path


def test_a_long_note_keeps_its_doubt_marks_and_its_place(context, tmp_path):
    page = opened(context, long_note(tmp_path / "r.html"))
    sentences, doubts = page.locator("#summary .sentence"), page.locator("#summary .doubt")
    expect(sentences.last).to_have_attribute("aria-current", "true")
    assert page.inner_text("#article .closest") == "Mr. Li saw U.S. ship 29."
    expect(page.locator("#article .closest")).to_be_in_viewport()
    sentences.nth(25).click()
    top = page.evaluate("work.scrollTop")
    page.click("#edit-sentence")
    expect(page.locator("#editor")).to_be_in_viewport()
    page.fill("#editor", "Dr. Ho saw none.")
    page.click("#save")
    assert (sentences.count(), doubts.count()) == (60, 58) and page.evaluate(
        "work.scrollTop"
    ) == top > 0
    sentences.nth(26).click()
    page.click("#edit-sentence")
    page.fill("#editor", "")
    page.click("#save")
    sentences.nth(26).click()
    page.click("#strike")
    ((_, text, _),) = downloaded(page, tmp_path / "a.csv")
    assert "ship 24.\nDr. Ho saw none.\nMr. Li saw U.S. ship 28." in text and text.count("\n") == 57


def test_a_row_that_is_rejected_after_a_strike_teaches_nothing(context, tmp_path):
    page = opened(context, long_note(tmp_path / "r.html"))
    page.click("#strike")
    press(page, "r")
    assert [supported for *_, supported in downloaded(page, tmp_path / "a.csv")] == [False]
    assert page.inner_text("#outcome") == "Training learns nothing of it."


def test_keys_act_on_the_row_after_a_filter_is_chosen_and_a_missing_row_is_named(context, tmp_path):
    page = opened(context, written(tmp_path / "r.html"))
    page.focus("#filter")
    press(page, "r", "j", "a")
    assert page.input_value("#filter") == "all" and "2 of 4 reviewed" in page.inner_text(
        "#progress"
    )
    page.fill("#number", "9")
    press(page, "Enter")
    assert "no such row" in page.inner_text("#message")


def test_a_tap_on_a_phone_brings_the_evidence_into_sight(context, tmp_path):
    page = opened(context, long_note(tmp_path / "r.html"))
    page.set_viewport_size({"width": 360, "height": 640})
    page.locator("#summary .sentence").nth(20).dispatch_event("click")
    expect(page.locator("#article .closest")).to_be_in_viewport(ratio=1)


def test_work_survives_a_rerun_that_puts_the_rows_in_another_order(context, tmp_path):
    for name, order in (("a.html", "xyz"), ("b.html", "zyx")):
        entries = EditorPage([])
        for number, letter in enumerate(order):
            entries.add(Row(number, f"Story {letter}."), {"summary": f"Claim {letter}."}, None)
        entries.write(tmp_path / name, 0o777)
    press(opened(context, tmp_path / "a.html"), "r")
    marked = opened(context, tmp_path / "b.html").locator("#list [data-state=rejected]")
    expect(marked).to_have_text("3. Claim x.")


@pytest.mark.release
def test_firefox_keeps_work_and_opens_its_file_over_file_urls(tmp_path):
    if not (firefox := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs firefox on PATH")
    from marionette_driver.marionette import Marionette

    # Firefox calls its maker's services as it starts, so it gets a proxy that leads nowhere.
    settings = {"network.proxy.type": 1, "browser.download.folderList": 2}
    settings |= {f"network.proxy.{kind}": "127.0.0.1" for kind in ("http", "ssl")}
    settings |= {f"network.proxy.{kind}_port": 9 for kind in ("http", "ssl")}
    settings |= {"browser.download.dir": str(tmp_path), "network.dns.disabled": True}
    driver = Marionette(bin=firefox, headless=True, prefs=settings, gecko_log=str(tmp_path / "log"))

    def progress(path):
        driver.navigate(path.as_uri())
        return driver.find_element("id", "progress").text

    try:
        driver.start_session()
        assert "0 of 4" in progress(path := written(tmp_path / "r.html"))
        for name in ("reject", "next", "accept", "download"):
            driver.find_element("id", name).click()
        support.wait_for(lambda: any(file.stat().st_size for file in tmp_path.glob("reviewed.csv")))
        assert "2 of 4" in progress(path)
        assert "0 of 5" in progress(written(tmp_path / "other.html", 5))
        driver.execute_script("document.getElementById('files').hidden = false")
        driver.find_element("id", "files").send_keys(str(tmp_path / "reviewed.csv"))
        support.wait_for(lambda: "2 of 5" in driver.find_element("id", "progress").text)
    finally:
        driver.cleanup()


def test_2000_rows_open_quickly_and_can_be_searched_and_filtered(context, tmp_path):
    doubt = {
        "support": 0.1,
        "sentences": [
            {"text": "Claim 1500.", "support": 0.1, "evidence": MARKUP, "is_doubtful": True}
        ],
    }
    path, requests = written(tmp_path / "r.html", 2000, {1500: doubt}), []
    context.on("request", lambda request: requests.append(request.url))
    page = opened(context, path)
    # The page's own processor time, which other programs do not lengthen as they do the clock's.
    tools = context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.reload()
    assert page.inner_text("#summary .doubt") == "Claim 1500."
    spent = {
        each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]
    }
    assert 0 < spent["TaskDuration"] < 2
    page.click("#summary .doubt")
    assert "".join(
        page.locator(".evidence").all_inner_texts()
    ) == MARKUP and not page.query_selector("img")
    assert page.title() == "Review summaries" and "61,000" not in path.read_text()
    assert all(url.startswith("file:") for url in requests)
    listed = page.locator("#list button:not([hidden])")
    page.fill("#search", "story 199")
    assert listed.count() == 11 and page.inner_text("#summary") == "Claim 199."
    press(page, "Enter", "j", "a")
    page.select_option("#filter", "done")
    assert listed.all_text_contents() == ["1991. Claim 1990."]
    page.fill("#number", "7")
    press(page, "Enter")
    assert page.inner_text("#state").startswith("Row 7 of")


@pytest.mark.parametrize("width", [1300, 360])
def test_a_sentence_shows_its_passage_and_is_struck_out_alone(context, tmp_path, width):
    article = (
        "😀 It rained.\n" * 200 + "Ann: My knee hurts.\nBob: Rest it.\n" + "It rained.\n" * 200
    )
    start = article.index("Ann:")
    sources = [
        {"text": "It rained.", "start": 0, "end": 12},
        {"text": "Her knee hurts.", "start": start, "end": start + 33},
    ]
    entries = EditorPage([])
    entries.add(
        Row(0, article),
        {"summary": "PLAN\n- It rained.\n- Her knee hurts.", "sources": sources},
        None,
    )
    entries.write(tmp_path / "r.html", 0o777)
    page = opened(context, tmp_path / "r.html")
    page.set_viewport_size({"width": width, "height": 700})
    press(page, "ArrowDown")
    page.wait_for_function("() => document.getElementById('source').scrollTop > 0")
    page.wait_for_timeout(300)  # the key's scrolling is animated
    page.focus(".sentence >> nth=2")
    press(page, "Enter")
    assert (
        "".join(page.locator(".evidence").all_text_contents())
        == "Ann: My knee hurts.\nBob: Rest it."
    )
    pane, mark, summary = (
        page.locator(each).bounding_box() for each in ("#source", ".closest", "#work")
    )
    assert pane["y"] < mark["y"] < pane["y"] + pane["height"] and (pane["y"] == summary["y"]) == (
        width > 1000
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.click("#strike")
    assert page.inner_text("#summary") == "PLAN\n- It rained."
    press(page, "e")
    height = page.locator("#editor").bounding_box()["height"]
    press(page, *["Enter"] * 9)
    assert page.locator("#editor").bounding_box()["height"] > height + 100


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
    data = [{"article": "It cost 15 or 1.5 in May, Junebug.", "summary": "The cost"}]
    ours = [
        {"summary": "It cost 5, not 15 or 1.5, on June 5th, Junebug & May.", "supported": False}
    ]
    data, ours = map(support.write_rows, (tmp_path / "d.jsonl", tmp_path / "p.jsonl"), (data, ours))
    api.evaluate(data, predictions=ours, report=tmp_path / "page.html")
    page = browser.new_page()
    page.goto((tmp_path / "page.html").as_uri())
    assert page.locator("#summary mark").all_inner_texts() == ["5", "June", "5th"]
    assert page.inner_text("#references p") == "The cost" and "ROUGE-L 13" in page.inner_text(
        "#facts"
    )
    assert page.inner_text("#state") == "Row 1 of 1: rejected"
    page.set_viewport_size({"width": 1280, "height": 800})
    expect(page.locator("#scores th").last).to_be_in_viewport(ratio=1)
    assert page.evaluate("scores.scrollWidth <= scores.clientWidth")
