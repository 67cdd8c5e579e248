"""PDF, Word, HTML and subtitles, each written by another library than reads it, or as text."""

import json
import re
import time
import zipfile
import zlib

import docx
import pytest
from matplotlib.figure import Figure

from tests import support
from tests.data.test_readers import pairs, read
from tests.data.test_real_files import write
from tfsumm.data.rows import warn_once
from tfsumm.errors import UserError

VTT = """WEBVTT

NOTE not said

1
00:00:01.000 --> 00:00:02.000
<v Ann Lee>We ship on
Friday &amp; no later.</v>

00:00:02.000 --> 00:00:03.000
<v Ann Lee>Is 3 < 4?

00:00:03.000 --> 00:00:04.000
<v.loud Bob><i>Agreed.</i>
"""
SRT = "1\r\n00:00:01,000 --> 00:00:02,000\r\nAnn: We ship\r\n\r\n"
SRT += "2\r\n00:00:02,000 --> 00:00:03,000\r\non Friday.\r\nBob: Agreed.\r\n"
HTML = """<html><head><title>t</title><style>p {}</style></head><body><nav>Home</nav><h1>The
roof</h1><!-- no --><p>It was <b>mend</b>ed &amp; dry.<br>Really.</p><script>x()</script>
<table><tr><td>a</td><td>b</td></tr></table></body></html>"""


def article(path):
    (row,) = read(path, needs=("article",))
    return row.article


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.vtt", VTT, "Ann Lee: We ship on Friday & no later. Is 3 < 4?\nBob: Agreed."),
        ("a.srt", "\ufeff" + SRT, "Ann: We ship on Friday.\nBob: Agreed."),
        ("a.html", HTML, "The roof\nIt was mended & dry.\nReally.\na | b"),
    ],
)
def test_markup_and_timings_go_and_speakers_stay(name, content, expected, tmp_path):
    assert article(write(tmp_path, {name: content}) / name) == expected


def test_word_and_pdf(tmp_path):
    document = docx.Document()
    document.add_heading("The roof")
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, "ab", strict=True):
        cell.text = text
    document.add_paragraph("It is ").add_run("dry.").bold = True
    document.save(tmp_path / "a.docx")
    assert article(tmp_path / "a.docx") == "The roof\na | b\nIt is dry."
    figure = Figure()
    figure.savefig(tmp_path / "scan.pdf")
    figure.text(0.1, 0.5, "The roof is dry.")
    figure.savefig(tmp_path / "a.pdf")
    assert article(tmp_path / "a.pdf") == "The roof is dry."
    with pytest.raises(UserError, match="has no text; if it is a scan"):
        article(tmp_path / "scan.pdf")


@pytest.mark.parametrize("name", ["a.pdf", "a.docx", "a.vtt"])
def test_a_damaged_document_is_named(name, tmp_path):
    with pytest.raises(UserError, match=rf"{name}: not a \.\w+ file that can be read"):
        article(write(tmp_path, {name: "Hello"}) / name)


def test_a_document_past_the_limit_is_refused_before_it_is_unpacked(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "a.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("word/document.xml", "w") as part,
    ):
        for _ in range(40):
            part.write(bytes(2**20))
    with (tmp_path / "a.html").open("wb") as file:
        file.truncate(2**33)
    (tmp_path / "a.pdf").write_bytes(b"1 0 obj stream\n%b\nendstream" % zlib.compress(bytes(2**25)))
    began = time.process_time()
    for name in ("a.docx", "a.html", "a.pdf"):
        with pytest.raises(UserError, match="which is the limit"):
            article(tmp_path / name)
    assert time.process_time() - began < 1


def test_a_folder_of_documents_beside_one_of_summaries_is_a_corpus_of_pairs(tmp_path):
    files = {"calls/a.srt": SRT, "calls/b.txt": "B.", "calls/test.txt": "C."}
    write(tmp_path, files | {"summaries/a.txt": "Friday.", "summaries/b.md": "Bee."})
    expected = [("Ann: We ship on Friday.\nBob: Agreed.", "Friday."), ("B.", "Bee."), ("C.", "")]
    assert pairs(tmp_path) == pairs(tmp_path / "calls") == expected


CASES = support.ROOT / "tests" / "cases" / "documents"


@pytest.mark.parametrize(
    ("name", "expected"), json.loads((CASES / "expect.json").read_text()).items()
)
def test_a_document_is_read_as_its_reader_sees_it(name, expected, caplog):
    warn_once.cache_clear()
    text = "\n".join(row.article for row in read(CASES / name, needs=("article",)))
    flat = " ".join(text.split())
    assert [each for each in expected.get("has", ()) if each not in flat] == []
    assert [each for each in expected.get("lacks", ()) if each in flat] == []
    assert [each for each in expected.get("once", ()) if flat.count(each) != 1] == []
    assert [each for each in expected.get("matches", ()) if not re.search(each, text)] == []
    assert re.search(expected.get("message", "^$"), caplog.text)
    if "pairs" in expected:
        assert sum(bool(summary) for _, summary in pairs(CASES / name)) == expected["pairs"]


STORY = "The bridge will close for six weeks, the county said, so that its deck can be replaced."
MENU = "<div class=menu>" + "<a href=/sport>Sport</a> " * 20 + "</div>"


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<ol start=3><li><p>A</p><li value=7>B</ol><ol type=i><li>C</ol>", "3. A\n7. B\ni. C"),
        (
            "<table><tr><td rowspan=2>N<td colspan=2>1<td>2<tr><td>3<td>4<td>5",
            "N | 1 | | 2\nN | 3 | 4 | 5",
        ),
        ("<table><tr><td><p>Only layout.<p>Two lines.</table>", "Only layout.\nTwo lines."),
        ("<p>On the 4<sup>th</sup>, 10<sup>-3</sup> g", "On the 4th, 10^-3 g"),
        (
            "<style>.a,.b{display:none}.b.on{display:block}@media print{.c{display:none}}"
            "#d{display:none}</style><p class=a>A<p class='b on'>B<p class=c>C<p id=d>D",
            "B\nC",
        ),
        ("<meta charset=windows-1252><p>Café</p><pre>a\nb</pre>", "Café\na\nb"),
        (
            f"{MENU}<div><p>{STORY} Yes.</p><p>{STORY} {STORY}</p></div>",
            f"{STORY} Yes.\n{STORY} {STORY}",
        ),
        ("", ""),
    ],
)
def test_what_a_pages_layout_says_is_in_its_text(page, expected, tmp_path):
    assert article(write(tmp_path, {"a.html": page}) / "a.html") == expected


def test_a_page_ten_times_as_large_takes_about_ten_times_as_long(tmp_path):
    def seconds(count):
        page = "<p>It <b>was</b> dry.<del>x</del></p><br>" * count
        began = time.process_time()
        assert article(write(tmp_path, {"a.html": page}) / "a.html").count("dry") == count
        return time.process_time() - began

    assert seconds(10_000) < 25 * min(seconds(1000), seconds(1000))  # with its square, 100


def test_a_list_in_word_counts_on_after_a_paragraph(tmp_path):
    document = docx.Document()
    listed = document.styles["List Number"].element.pPr.numPr.numId.val
    for text in ("Pay.", "A remark.", "Leave."):
        paragraph = document.add_paragraph(text)
        if text != "A remark.":
            paragraph._p.get_or_add_pPr().get_or_add_numPr().get_or_add_numId().val = listed
    paragraph.add_run(" Or stay.").font.strike = True
    document.save(tmp_path / "a.docx")
    assert article(tmp_path / "a.docx") == "1. Pay.\nA remark.\n2. Leave."


def test_a_raised_digit_in_a_pdf_is_a_power(tmp_path):
    figure = Figure()
    figure.text(0.1, 0.5, r"It held $10^6$ cells in 2030.")
    figure.savefig(tmp_path / "a.pdf")
    assert article(tmp_path / "a.pdf") == "It held 10^6 cells in 2030."
