"""Conversations, mail and the papers' corpora, in the forms in which people have them."""

import csv
import json
import mailbox
import zipfile

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import tensorflow as tf

from tests import support
from tfsumm import api
from tfsumm.data.corpus import PAIRS, Corpus
from tfsumm.data.rows import make_row, warn_once
from tfsumm.data.splits import Seen
from tfsumm.errors import UserError
from tfsumm.options.reading import ReadOptions
from tfsumm.text import speakers

FILES = support.ROOT / "tests" / "cases" / "files"
TURNS = [("Ann", "Who has the van?"), ("Bob", "I do, at 8."), ("Ann", "Thanks")]
LINES = "\n".join(f"{name}: {text}" for name, text in TURNS)


def rows_of(path, needs=("article",), **options):
    corpus = Corpus(str(path), ReadOptions(**options), as_documents=needs != PAIRS)
    return list(corpus.rows("test", needs, cells=True))


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    "case", json.loads((FILES / "expect.json").read_text()), ids=lambda case: case["kind"]
)
def test_each_kind_of_file_reads_as_expected(case):
    rows = rows_of(FILES / case["file"], PAIRS if "summary_has" in case else ("article",))
    articles = " ".join(" ".join(row.article for row in rows).split())
    assert len(rows) == case["rows"]
    assert [text for text in case["has"] if text not in articles] == []
    assert [text for text in case["lacks"] if text in articles] == []
    assert all(any(text in row.summary for row in rows) for text in case.get("summary_has", ()))


@pytest.mark.parametrize("case", support.cases("speakers.jsonl"), ids=lambda case: case["id"])
def test_pasted_chats_have_their_speakers_and_no_times(case):
    article = make_row("", None, case["article"]).article
    assert len(speakers.in_order(tf.constant(article))) == case["speakers"]
    assert not any(map(str.isdigit, article))


@pytest.mark.parametrize(
    "form",
    [
        "3/11/25, 9:0{n}\u202fAM - {name}: {text}",
        "\u200e[11.03.25, 09:0{n}:12] {name}: {text}",
        "[9:0{n} a. m., 11/3/2025] {name}: {text}",
        "11/03/2025 09.0{n} - {name}: {text}",
        "00:00:0{n}.000 --> 00:00:0{n}.900\r\n{name}\r\n{text}\r\n",
        "{name}\n  9:0{n} AM\n{text}",
        "{name}\n{text}\n",
    ],
)
def test_a_pasted_chat_is_the_same_in_every_layout(form):
    text = "\n".join(form.format(n=n, name=a, text=b) for n, (a, b) in enumerate(TURNS))
    assert make_row("", None, text).article == LINES


def test_a_speakers_second_message_in_slack_has_only_a_time():
    text = "Ann\n  9:00 AM\nThanks\n9:01\nSee you.\nBob\n  9:02 AM\nYes.\nAnn\n  9:03 AM\nBye."
    assert make_row("", None, text).article == "Ann: Thanks See you.\nBob: Yes.\nAnn: Bye."


@pytest.mark.parametrize(
    "text",
    [
        "[2025-03-11 09:00:12] ERROR: the disk is full\n[2025-03-11 09:00:14] INFO: cleaning",
        "Welcome\n9:00 AM\nThe chair opens.\nKeynote\n10:00 AM\nAnn speaks.",
        "Summary\nIt rained.\nDetails\nAll day.\nOutlook\nDry.",
        '[{"sku": 1}] is what the service returns.',
        "Write <p> before a paragraph, and </p> after it.",
    ],
)
def test_a_log_an_agenda_or_a_text_about_markup_stays_as_it_is(text, tmp_path):
    assert rows_of(support.write_rows(tmp_path / "a.jsonl", [{"text": text}]))[0].article == text


@pytest.mark.parametrize("keys", [("speaker", "text"), ("role", "content"), ("from", "value")])
@pytest.mark.parametrize("field", ["dialogue", "messages", "transcript"])
def test_a_list_of_turns_is_the_same_however_it_is_stored(keys, field, tmp_path):
    turns = [dict(zip(keys, turn, strict=True)) for turn in TURNS]
    record = {field: turns, "summary": "Bob has it."}
    paths = [support.write_rows(tmp_path / "a.jsonl", [record]), tmp_path / "a.parquet"]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([record]), paths[1])
    for number, cell in enumerate([json.dumps(turns), str(turns), str(np.array(turns))]):
        paths.append(tmp_path / f"{number}.csv")
        with paths[-1].open("w", newline="") as file:
            csv.writer(file).writerows([[field, "summary"], [cell, "Bob has it."]])
    assert {(row.article, row.summary) for p in paths for row in rows_of(p, PAIRS)} == {
        (LINES, "Bob has it.")
    }


@pytest.mark.parametrize("key", ["ts", "timestamp_ms"])
def test_turns_that_are_stored_newest_first_are_read_in_order_without_their_pictures(key):
    turns = [{"sender_name": name, "content": text} for name, text in TURNS]
    turns.insert(1, {"sender_name": "Bob", "photos": [{"uri": "van.jpg"}]})
    turns = [turn | {key: 100 + number} for number, turn in enumerate(turns)]
    assert [make_row("", None, each).article for each in (turns, turns[::-1])] == [LINES] * 2
    with pytest.raises(UserError, match="one has no `text`"):
        make_row("", None, [*turns, {"sender_name": "Bob", "said": "No."}])


def test_a_list_that_a_spreadsheet_has_cut_short_is_refused():
    with pytest.raises(UserError, match=r"a\.csv:2: .*cut short"):
        make_row("a.csv:2", None, '[{"speaker": "Ann", "text": "Who has')


def test_a_row_for_each_turn_needs_a_flag_and_is_joined_by_its_conversation(tmp_path):
    lines = [
        f"{call},{name},{text.replace(',', '')},S{call}" for call in "12" for name, text in TURNS
    ]
    path = save(tmp_path / "a.csv", "\n".join(["call_id,speaker,text,summary", *lines]))
    with pytest.raises(UserError, match=r"--speaker_field=speaker.*--article_field=text"):
        rows_of(path)
    joined = [(r.id, r.article, r.summary) for r in rows_of(path, PAIRS, speaker_field="speaker")]
    assert joined == [(call, LINES.replace(",", ""), f"S{call}") for call in "12"]
    assert len(rows_of(path, article_field="text")) == 6


def test_a_chat_of_several_turns_and_no_summary_names_the_flag(tmp_path):
    turns = [{"role": role, "content": "Hi."} for role in ("system", "user", "assistant", "user")]
    path = support.write_rows(tmp_path / "a.jsonl", [{"messages": turns}])
    with pytest.raises(UserError, match="--article_field=messages"):
        rows_of(path)
    (row,) = rows_of(path, article_field="messages")
    assert row.article == "User: Hi.\nAssistant: Hi.\nUser: Hi."


def test_whisperx_files_are_documents_that_may_have_summaries(tmp_path):
    segments = [{"start": 1.5, "text": f" {text}", "speaker": name} for name, text in TURNS]
    save(tmp_path / "calls/a.json", json.dumps({"segments": segments, "word_segments": segments}))
    save(tmp_path / "summaries/a.txt", "Bob has it.")
    assert [(r.article, r.summary) for r in rows_of(tmp_path, PAIRS)] == [(LINES, "Bob has it.")]


def test_a_whole_slack_export_gives_a_row_for_each_day_of_each_channel(tmp_path):
    save(tmp_path / "users.json", '[{"id": "U1", "profile": {"real_name": "Ann"}}]')
    save(tmp_path / "channels.json", '[{"id": "C1", "name": "vans"}]')
    texts = [("U1", "See <https://a.example|the plan> in <#C1|vans>, <@U2>"), ("U2", "1 &lt; 2")]
    day = [{"type": "message", "ts": "1.0", "user": user, "text": text} for user, text in texts]
    for channel in ("vans", "boxes"):
        save(tmp_path / channel / "2025-03-11.json", json.dumps(day))
    rows = rows_of(tmp_path)
    assert [row.id for row in rows] == ["boxes/2025-03-11.json", "vans/2025-03-11.json"]
    assert rows[0].article == "Ann: See the plan in #vans, @Speaker 1\nSpeaker 1: 1 < 2"


def test_a_mailbox_keeps_a_line_that_starts_as_a_message_does(tmp_path):
    box = mailbox.mbox(tmp_path / "a.mbox")
    box.add("Subject: Vans\n\nFrom Monday we have two.\n")
    box.close()
    assert rows_of(tmp_path / "a.mbox")[0].article == "Subject: Vans\nFrom Monday we have two."


def test_word_equations_keep_their_structure_and_what_is_not_read_is_named(tmp_path, caplog):
    def part(name, text):
        return f"<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>"

    equation = f"<m:f>{part('num', 'a+b')}{part('den', 2)}</m:f><m:r><m:t>=</m:t></m:r>"
    equation += f"<m:sSup>{part('e', 10)}{part('sup', 6)}</m:sSup>"
    with (
        zipfile.ZipFile(FILES / "word-equation.docx") as old,
        zipfile.ZipFile(tmp_path / "a.docx", "w") as new,
    ):
        for name in old.namelist():
            text = old.read(name).decode().replace("<m:r><m:t>5 mg</m:t></m:r>", equation)
            new.writestr(name, text.replace("</w:body>", '<w:altChunk r:id="x"/></w:body>'))
    warn_once.cache_clear()
    assert rows_of(tmp_path / "a.docx")[0].article == "The dose is (a+b)/2=10^6 a day."
    assert "embedded documents are not read" in caplog.text


def test_duc_documents_get_each_persons_summary_and_no_systems(tmp_path):
    document = "<DOC>\n<DOCNO> {} </DOCNO>\n<TEXT>\n A storm broke\nthe wall.\n It fell.</TEXT>"
    for number in ("APW19981016.0240", "AP880911-0016"):
        save(tmp_path / "docs/d30001t" / number, document.format(number))
    for writer, text in {"A": "Wall breaks", "B": "Storm hits", "7": "A system's"}.items():
        save(tmp_path / f"models/D30001.P.10.T.{writer}.APW19981016.0240", f"{text}\n")
    perdocs = '<SUM\nTYPE="PERDOC"\nDOCREF="AP880911-0016"\nSUMMARIZER="B">\nThe wall\nfell.</SUM>'
    save(tmp_path / "summaries/d061jb/perdocs", perdocs)
    assert {row.id: (row.article, row.references) for row in rows_of(tmp_path, PAIRS)} == {
        "APW19981016.0240": ("A storm broke the wall.\nIt fell.", ("Wall breaks", "Storm hits")),
        "AP880911-0016": ("A storm broke the wall.\nIt fell.", ("The wall fell.",)),
    }


def test_the_nyt_corpus_splits_into_news_and_opinion_as_hua_and_wang_split_it(tmp_path):
    tags = [["Top/Features/Travel", "Top/News/Sports"], ["Top/Opinion"], ["Top/Classifieds"]]
    for number, taxonomy in enumerate(tags):
        head = "".join(
            f'<classifier type="taxonomic_classifier">{t}</classifier>' for t in taxonomy
        )
        body = (
            f'<abstract><p>{"fares rise " * 6}; photo (M)</p></abstract><block class="full_text">'
        )
        body += f"<p>LEAD: Twice.</p><p>{'The ferry sails. ' * 6}</p></block>"
        save(
            tmp_path / f"2001/0{number}.xml", f"<nitf><head>{head}</head><body>{body}</body></nitf>"
        )
    (news,), (opinion,) = (rows_of(f"nyt-{kind}:{tmp_path}", PAIRS) for kind in ("news", "opinion"))
    assert (news.id, opinion.id, len(rows_of(tmp_path, PAIRS))) == ("00", "01", 3)
    assert news.summary == ("fares rise " * 6).strip() and "Twice" not in news.article
    assert dict(news.cells)["taxonomy"] == "Top/Features/Travel; Top/News/Sports"


def test_predictions_may_be_a_summary_on_each_line(tmp_path):
    data, lines = (
        FILES / "predictions-lines/data.jsonl",
        FILES / "predictions-lines/generated_predictions.txt",
    )
    assert api.evaluate(data, predictions=lines)["average"]["rouge1"] == 100
    with_an_empty_one = save(tmp_path / "hyps.txt", "\r\nBus 14 skips Mill Lane.\r\n\r\n")
    assert api.evaluate(data, predictions=with_an_empty_one)["average"]["rouge1"] == 50


def test_an_older_run_cannot_rule_out_rows_that_are_read_otherwise_now():
    for name, is_known in {"html-in-field.jsonl": False, "tuning-layout.jsonl": True}.items():
        corpus = Corpus(str(FILES / name), ReadOptions())
        list(corpus.pairs("test"))
        assert Seen(reader_version=4).rules_out_overlap(corpus) == is_known
        assert Seen().rules_out_overlap(corpus)
