"""Files as people really have them: each is read right, or refused with its cause."""

import csv
import io
import json
import os
import random
import time

import pyarrow
import pyarrow.parquet
import pytest

from tests import support
from tests.data.test_readers import pairs, read
from tfsumm import api
from tfsumm.data.rows import MAX_DOCUMENT_CHARACTERS
from tfsumm.errors import UserError
from tfsumm.evaluation.settings import EvaluateOptions
from tfsumm.options import flagfiles
from tfsumm.options.train_config import TrainConfig
from tfsumm.text.sentence_splitter import split_sentences
from tfsumm.training.setup.corpora import RunCorpora, open_corpus

CASES = support.ROOT / "tests" / "cases"
ARTICLES = ("article",)
TWO = [("a, b", "x"), ("c", "y")]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize(
    ("case", "count", "options"),
    [
        ("split_suffix", 1, {}),
        ("alternative_targets.jsonl", 1, {"summary_list": "alternatives"}),
        ("numbered_summaries.jsonl", 1, {}),
        ("lone_cr", 2, {}),
        ("markup.jsonl", 2, {}),
        ("first_sentence.jsonl", 4, {}),
        ("alpaca_with_text.jsonl", 3, {}),
        ("chat_messages.jsonl", 3, {}),
        ("saved_to_disk", 3, {}),
        ("list_in_cell.csv", 3, {}),
        ("upper_s_tags", 3, {}),
        ("literal_tags.jsonl", 1, {}),
        *(
            ("label_studio.json", 3, {"article_field": "data.text", "summary_field": path})
            for path in ("annotations.result.value.text", "annotations.0.result.0.value.text.0")
        ),
    ],
)
def test_the_first_sentence_is_the_reference(case, count, options):
    (scores,) = api.evaluate(CASES / case, baseline="lead1", **options)["corpora"]
    assert (scores["count"], scores["rouge1"]) == (count, 100)


def test_a_list_of_summaries_is_refused_until_a_flag_or_its_name_settles_it(tmp_path):
    for case in ("alternative_targets.jsonl", "alternatives.jsonl"):
        with pytest.raises(UserError, match="--summary_list=alternatives"):
            read(CASES / case)
    (row,) = read(CASES / "alternative_targets.jsonl", summary_list="sentences")
    assert row.references == ("Owls hunt mice.\nNight birds eat small rodents.",)
    path = support.write_rows(tmp_path / "a.jsonl", [{"text": "x", "ABSTRACT": ["A.", "B."]}])
    assert pairs(path) == [("x", "A.\nB.")]


def predicted(case):
    folder = CASES / case
    scores = api.evaluate(folder / "references.jsonl", predictions=folder / "predictions.jsonl")
    return scores["corpora"][0]


def test_sentences_on_one_line_count_apart_for_rouge_lsum():
    assert predicted("one_line")["rougeLsum"] == 100


@pytest.mark.parametrize(
    ("line", "key", "least"), [(0, "bleu2", 30), (1, "bleu2", 60), (2, "rouge1", 100)]
)
def test_thai_chinese_and_turkish_are_scored(line, key, least, tmp_path):
    for path in (CASES / "scripts").iterdir():
        write(tmp_path, {path.name: path.read_text().splitlines()[line]})
    assert predicted(tmp_path)[key] >= least


def test_files_of_one_name_get_two_ids():
    ids = [row.id for row in read(CASES / "same_names", needs=ARTICLES)]
    assert ids == ["sport/001.txt", "tech/001.txt"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("One .<q>Two.<n>Three<BR>Four", "One .\nTwo.\nThree\nFour"),
        ("<s> One </s> <s> Two </s>", "One\nTwo"),
        ('Press "<q>" or `<br>`, as the <br> tag does.', None),
        ("<S> One </S> <S> Two </S>", "One\nTwo"),
        ("Run head -n <n> on a List<t>.", None),
        ("He said.<q>No</q> and <s>struck</s> it", None),
    ],
)
def test_tags_are_line_breaks_and_what_only_looks_like_one_is_text(text, expected, tmp_path):
    path = support.write_rows(tmp_path / "a.jsonl", [{"text": text, "summary": text}])
    assert pairs(path) == [(expected or text,) * 2]


@pytest.mark.parametrize(
    "sentences",
    [
        ["It ended in 1999.", "200 came.", "We met approx. five of them."],
        ["He scored 12.", "Then he left."],
        ["1. Mix it well.", "Bake."],
        ["هل جاء؟", "نعم."],
        ["The committee, which had waited all through the week for\nMary Smith, met.", "It voted."],
    ],
)
def test_sentence_ends(sentences):
    assert split_sentences(" ".join(sentences)) == [s.replace("\n", " ") for s in sentences]


TABLE = "text,summary\na,b\n"


@pytest.mark.parametrize("third", ["testimonials.csv", "blood_test.csv", "developers.csv"])
def test_a_splits_name_is_a_whole_word_and_hidden_folders_are_left_out(third, tmp_path):
    names = ("jan.csv", "feb.csv", third, ".ipynb_checkpoints/jan-checkpoint.csv")
    assert len(read(write(tmp_path, dict.fromkeys(names, TABLE)))) == 3


def test_text_files_name_no_splits(tmp_path):
    write(tmp_path, dict.fromkeys(("testimony.txt", "development.txt", "test.txt", "dev.txt"), "x"))
    assert len(read(tmp_path / "*.txt", needs=ARTICLES)) == 4


def test_files_that_are_passed_over_are_counted(tmp_path, caplog):
    names = ("a.odt", "b.rtf", "notes.txt", "README.md", "extra.csv", "train.csv", "test.csv")
    assert len(read(write(tmp_path, dict.fromkeys(names, TABLE) | {"notes.txt": "Hello"}))) == 1
    for said in (
        "2 file(s) (a.odt, b.rtf): tfsumm reads",
        "(notes.txt): documents",
        "(extra.csv): their",
    ):
        assert said in caplog.text


RECORDS = [{"article": article, "summary": summary} for article, summary in TWO]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("sheet.txt", "text\tsummary\na, b\tx\nc\ty\n", TWO),
        ("sheet", 'text,summary\n"a, b",x\nc,y\n', TWO),
        ("lines", "\n".join(map(json.dumps, RECORDS)), TWO),
        ("a.tsv", 'text\tsummary\n"Go\tx\nc\ty\n', [('"Go', "x"), ("c", "y")]),
        ("a.csv", '"Notes\n(any)",text,summary\n,"a, b",x\n,c,y\n', TWO),
        ("a.json", json.dumps({"article": ["a, b", "c"], "summary": ["x", "y"]}), TWO),
        (
            "a.json",
            json.dumps({"article": {"0": "a, b", "1": "c"}, "summary": {"0": "x", "1": "y"}}),
            TWO,
        ),
        ("a.json", json.dumps({"version": 1, "data": RECORDS}, indent=1), TWO),
        ("a.json", json.dumps(dict(zip("pq", RECORDS, strict=True)), indent=1), TWO),
        ("a.json", json.dumps(RECORDS[0], indent=1), TWO[:1]),
        ("a.json", json.dumps({"article": ["a", "b"], "summary": "x"}), [("a\nb", "x")]),
        ("a.jsonl", '{"article": "a"}\n' + json.dumps(RECORDS[1]), [("a", ""), ("c", "y")]),
    ],
)
def test_ordinary_files_are_read(name, content, expected, tmp_path):
    assert pairs(write(tmp_path, {name: content}) / name) == expected


def test_keys_are_ids_and_a_flag_names_another_id(tmp_path):
    path = write(tmp_path, {"a.json": json.dumps({"p": RECORDS[0] | {"no": "007"}})}) / "a.json"
    assert [read(path)[0].id, read(path, id_field="no")[0].id] == ["p", "007"]
    with pytest.raises(UserError, match=r"no id among .*--id_field"):
        read(path, id_field="number")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.tsv", "text\na, b\nc\n", ["a, b", "c"]),
        ("a.txt", "Dear all, the text, as agreed\nfollows.", None),
        ("a.txt", "Ann\tWe ship on Friday.\nBob\tAgreed.\nAnn\tGood.\n", None),
        ("a.txt", "\tIndented.\n\tSo is this.\n", None),
    ],
)
def test_one_column_is_a_table_and_prose_is_not(name, content, expected, tmp_path):
    rows = read(write(tmp_path, {name: content}) / name, needs=ARTICLES)
    assert [row.article for row in rows] == (expected or [content.rstrip()])


def test_a_quote_mark_that_reads_both_ways_needs_a_flag(tmp_path):
    path = write(tmp_path, {"a.tsv": 'text\tsummary\n"Go\tx\nnow"\ty\n'}) / "a.tsv"
    with pytest.raises(UserError, match=r"a\.tsv:2: .*--quotes=text or --quotes=csv"):
        read(path)
    assert pairs(path, quotes="text") == [('"Go', "x"), ('now"', "y")]
    assert pairs(path, quotes="csv") == [("Go\tx\nnow", "y")]


@pytest.mark.parametrize("seed", range(10))
def test_a_table_that_a_library_wrote_reads_back_as_it_was(seed, tmp_path):
    dice = random.Random(seed)
    bits = ["a", "É", '"', "'", ",", ";", "|", "\t", "\n", " ", "{", "[", "007", "text", "\\", "<"]

    def cell():
        return dice.choice('"x{') + "".join(dice.choices(bits, k=dice.randrange(9))) + "z"

    names = dice.sample(["id", "article", "summary", "note\nto self"], 4)
    records = [{name: cell() for name in names} for _ in range(12)]
    columns = {name: [record[name] for record in records] for name in names}
    files = {
        "columns.json": json.dumps(columns),
        "data.json": json.dumps({"data": records}, indent=2),
    }
    for name, dialect in (("a.csv", "excel"), ("b.csv", "unix"), ("a.tsv", "excel-tab")):
        text = io.StringIO()
        csv.writer(text, dialect).writerows([names, *map(dict.values, records)])
        files[name] = text.getvalue()
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    for path in write(tmp_path, files).iterdir():
        found = [(row.id, row.article, row.summary) for row in read(path)]
        assert found == [(r["id"], r["article"], r["summary"]) for r in records], path.name


def test_a_comma_within_quotes_does_not_split_it(tmp_path):
    first, second = (write(tmp_path, {name: TABLE}) / name for name in ("Smith, J.csv", "b.csv"))
    given = flagfiles.parse([f'--data="{first}",{second}', "--baseline=lead1"], [EvaluateOptions])
    assert EvaluateOptions.pick(given).data == (str(first), str(second))


def test_each_corpus_has_its_own_encoding_and_errors_name_its_own_flags(tmp_path):
    corpora = {"source": tmp_path / "s.csv", "target": tmp_path / "t.csv"}
    for path, encoding in zip(corpora.values(), ("utf-8", "cp1252"), strict=True):
        path.write_text("text,summary\ncafé,a\nthé,b\nnoël,c\n", encoding)
    with pytest.raises(UserError, match="with --target_encoding"):
        RunCorpora(TrainConfig.from_options(corpora))
    config = TrainConfig.from_options(corpora | {"target_encoding": "cp1252"})
    source, target = (list(open_corpus(config, role).rows("train")) for role in corpora)
    assert source == target and source
    with pytest.raises(UserError, match="with --source_article_field"):
        RunCorpora(TrainConfig.from_options(corpora | {"source_article_field": "x"}))


@pytest.mark.parametrize(
    "content",
    [
        "[" * 100_000 + "]" * 100_000,
        '{"a":' * 100_000 + "1" + "}" * 100_000,
        '{"summary": "x", "article": ' + "[" * 600 + '"a"' + "]" * 600 + "}",
    ],
    ids=["array", "object", "article"],
)
def test_deep_nesting_is_refused_quickly(content, tmp_path):
    began = time.process_time()
    with pytest.raises(UserError, match="nested too deeply; the limit is"):
        read(write(tmp_path, {"a.json": content}) / "a.json")
    assert time.process_time() - began < 2


def test_parquet_past_the_limit_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    table = pyarrow.table({"text": ["x" * (MAX_DOCUMENT_CHARACTERS + 200)], "summary": ["y"]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    monkeypatch.delattr(pyarrow.parquet.ParquetFile, "iter_batches")
    with pytest.raises(UserError, match="over the limit"):
        read(tmp_path / "a.parquet")


@pytest.mark.parametrize("filler", [".", " ", "\n ", "a. ", '."', "1.\n"])
def test_sentences_are_split_in_linear_time(filler):
    began = time.process_time()
    assert split_sentences("Contents" + filler * 40_000 + "1")
    assert time.process_time() - began < 3


def scored(tmp_path, data, predictions):
    paths = [support.write_rows(tmp_path / f"{n}.jsonl", rows) for n, rows in enumerate(data)]
    ours = support.write_rows(tmp_path / "ours.jsonl", predictions)
    return [corpus["rouge1"] for corpus in api.evaluate(paths, predictions=ours)["corpora"]]


def test_predictions_with_no_ids_go_in_order_across_corpora_and_must_be_as_many(tmp_path):
    first, second = ([{"text": "t", "summary": word} for word in own] for own in ("ab", "cd"))
    assert scored(tmp_path, [first, second], first + second) == [100, 100]
    numbered = [row | {"id": n % 2} for n, row in enumerate(first + second)]
    assert scored(tmp_path, [first, second], numbered) == [100, 100]
    with pytest.raises(UserError, match="cannot be joined by id"):
        scored(tmp_path, [first, second], numbered[:2])
    for predictions in (first[:1], second + first):
        with pytest.raises(UserError, match=r"has no ids, and \d summaries for 2 rows"):
            scored(tmp_path, [first], predictions)


@pytest.mark.parametrize(
    ("case", "count"),
    [("header_stolen.csv", 5), ("title_document.xlsx", 2), ("title_summary.xlsx", 1)],
)
def test_a_title_or_a_row_with_a_usual_name_is_not_the_header(case, count):
    rows = read(CASES / case, needs=ARTICLES)
    assert len(rows) == count and all(" called " in row.article for row in rows)


@pytest.mark.parametrize("seed", range(40))
def test_the_header_is_found_below_any_title_and_above_any_rows(seed, tmp_path):
    dice, text = random.Random(seed), io.StringIO()
    usual = ["article", "Text", "Document", "Summary", "abstract", "id"]
    titles = [[dice.choice(usual)], [dice.choice(usual), "Q3"], ["Owner", "Ann"], []]
    names = dice.sample(["text", "kind", "day"], 3)
    articles = [row["article"] for row in support.stories(4, seed=seed)]
    lines = [[a if name == "text" else dice.choice(usual) for name in names] for a in articles]
    csv.writer(text).writerows([*dice.sample(titles, dice.randrange(5)), names, *lines])
    path = write(tmp_path, {"a.csv": text.getvalue()}) / "a.csv"
    assert [row.article for row in read(path, needs=ARTICLES)] == articles


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("formula_uncached.xlsx", "row 2: 'article' is a formula with no stored value"),
        ("renamed_field.jsonl", r"jsonl:2: this row has no article, and has 'body'"),
        ("label_studio.json", r"'data\.text'; name it with --article_field"),
    ],
)
def test_what_would_give_empty_articles_is_refused(case, cause):
    with pytest.raises(UserError, match=cause):
        read(CASES / case, needs=ARTICLES)


def test_articles_that_end_in_their_summary_are_remarked_on(caplog):
    read(CASES / "alpaca_with_text.jsonl", article_field="text")
    assert "end in their own summary" in caplog.text


@pytest.mark.parametrize("cell", ["['a b' 'c']", '["a b", "c"]', "['a b',\n 'c']"])
def test_a_list_in_a_cell_is_a_list_however_it_was_printed(cell, tmp_path):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["text"], [cell], ["[sic] 'a'"]])
    assert [r.article for r in read(tmp_path / "a.csv", needs=ARTICLES)] == ["a b\nc", "[sic] 'a'"]


def summarized_ids(path, **options):
    done = support.run_here("summarize", model=support.RELEASED / "run", input=path, **options)
    return [row["id"] for row in support.json_lines(done.stdout)]


def test_a_folder_of_documents_is_summarized_whole_and_a_corpus_by_its_test_split(corpora):
    assert summarized_ids(CASES / "monthly") == ["all_claims", "feb", "jan", "test_results"]
    assert summarized_ids(CASES / "monthly", split="test") == ["test_results"]
    assert len(summarized_ids(corpora["target"])) == 12
    options = {"model": support.RELEASED / "run", "input": CASES / "notes_and_index"}
    assert "both texts, such as a.txt" in support.run_here("summarize", status=2, **options).stderr


def test_a_name_that_is_not_utf_8_or_has_brackets_is_read(tmp_path):
    folder = write(tmp_path / "Projekt [2026]", {os.fsdecode(b"caf\xe9.txt"): "The owl went."})
    assert summarized_ids(folder / "*.txt") == [os.fsdecode(b"caf\xe9.txt")]
