"""PDF, Word, HTML and subtitles, each written by another library than reads it, or as text."""

import time
import zipfile

import docx
import pytest
from matplotlib.figure import Figure

from tests.test_readers import pairs, read
from tests.test_real_files import write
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
        ("a.html", HTML, "The roof\nIt was mended & dry.\nReally.\na  b"),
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
    began = time.process_time()
    for name in ("a.docx", "a.html"):
        with pytest.raises(UserError, match="which is the limit"):
            article(tmp_path / name)
    assert time.process_time() - began < 1


def test_a_folder_of_documents_beside_one_of_summaries_is_a_corpus_of_pairs(tmp_path):
    files = {"calls/a.srt": SRT, "calls/b.txt": "B.", "calls/test.txt": "C."}
    write(tmp_path, files | {"summaries/a.txt": "Friday.", "summaries/b.md": "Bee."})
    expected = [("Ann: We ship on Friday.\nBob: Agreed.", "Friday."), ("B.", "Bee."), ("C.", "")]
    assert pairs(tmp_path) == pairs(tmp_path / "calls") == expected
