import csv
import gzip
import io
import json
import random
import socket
import struct
import time

import pyarrow
import pyarrow.parquet
import pytest
import tensorflow as tf

from tests import support
from tfsumm.data.corpus import Corpus, draw
from tfsumm.data.rows import MAX_DOCUMENT_CHARACTERS
from tfsumm.errors import UserError
from tfsumm.options.reading import ReadOptions


def read(spec, split="test", needs=("article", "summary"), **options):
    return list(Corpus(str(spec), ReadOptions(**options)).rows(split, needs))


def pairs(spec, **options):
    return [(row.article, row.summary) for row in read(spec, **options)]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([("Text", "Highlights"), *rows])
    return text.getvalue().encode()


def examples(rows):
    for article, summary in rows:
        example = tf.train.Example()
        tagged = " ".join(f"<s> {line} </s>" for line in summary.split("\n"))
        for name, text in (("article", article), ("abstract", tagged)):
            example.features.feature[name].bytes_list.value.append(text.encode())
        yield example.SerializeToString()


def write_every_format(folder, rows):
    records = [{"document": a, "ABSTRACT": s.split("\n")} for a, s in rows]
    lines = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()
    contents = {
        "a.jsonl": lines,
        "b.jsonl.gz": gzip.compress(lines),
        "c.jsonl": b"\xef\xbb\xbf" + lines.replace(b"\n", b"\r\n\r\n"),
        "a.json": json.dumps(records).encode(),
        "b.json": json.dumps(records, indent=2, ensure_ascii=False).encode("utf-8-sig"),
        "a.csv": table(rows),
        "b.csv": b"\xef\xbb\xbfMy export, 2024\r\n\r\n" + table(rows, delimiter=";") + b";\r\n\r\n",
        "a.tsv": table(rows, delimiter="\t"),
        "a.bin": b"".join(struct.pack("<q", len(each)) + each for each in examples(rows)),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), folder / "a.parquet")
    with tf.io.TFRecordWriter(str(folder / "a.tfrecord")) as writer:
        for example in examples(rows):
            writer.write(example)
    return [folder / name for name in (*contents, "a.parquet", "a.tfrecord")]


@pytest.mark.parametrize("seed", range(8))
def test_every_format_gives_the_same_rows(seed, tmp_path):
    dice = random.Random(seed)

    def text(extra):
        chunks = [
            "word",
            "é",
            "你好",
            '"',
            '""',
            ",",
            ";",
            "\t",
            " ",
            "\\",
            "=1+1",
            "\u2028",
            *extra,
        ]
        return dice.choice('"xé') + "".join(dice.choices(chunks, k=dice.randrange(12))) + "z"

    rows = [
        (text(["\n", "\n\n"]), "\n".join(text([]) for _ in range(dice.randint(1, 3))))
        for _ in range(15)
    ]
    rows.append(("long " * 40_000 + "z", "end"))
    for path in write_every_format(tmp_path, rows):
        assert pairs(path) == rows, path.name


def test_unquoted_tsv_keeps_its_quote_marks(tmp_path):
    (tmp_path / "a.tsv").write_text('text\tsummary\n"Go," she said.\tShe said "go"\n')
    assert pairs(tmp_path / "a.tsv") == [('"Go," she said.', 'She said "go"')]


def test_parallel_files_with_several_references(tmp_path):
    for name, text in {"source": "a\nb\n", "target": "x\ny\n\n", "target.1": "p\nq\n"}.items():
        (tmp_path / f"test.{name}").write_text(text)
    assert [(r.article, r.references) for r in read(tmp_path)] == [
        ("a", ("x", "p")),
        ("b", ("y", "q")),
    ]
    (tmp_path / "test.target.1").write_text("p\n")
    with pytest.raises(UserError, match=r"test\.target\.1 ends before line 2"):
        read(tmp_path)


def test_stories_and_text_files(tmp_path):
    (tmp_path / "a.story").write_bytes(
        b"One.\r\n\r\nTwo.\r\n\r\n@highlight\r\n\r\nA\r\n\r\n@highlight\r\n\r\nB"
    )
    assert pairs(tmp_path / "a.story") == [("One.\nTwo.", "A\nB")]
    (tmp_path / "notes").mkdir()
    for name in ("b.txt", "a.txt"):
        (tmp_path / "notes" / name).write_text(name[0] * 2)
    assert [(r.id, r.article) for r in read(tmp_path / "notes", needs=("article",))] == [
        ("a.txt", "aa"),
        ("b.txt", "bb"),
    ]


@pytest.mark.parametrize(
    ("place", "split", "count"),
    [("cnndm_story", "train", 10), ("cnndm_story", "validation", 10), ("source_target", "test", 2)],
)
def test_real_samples(shared, place, split, count):
    rows = read(shared / "corpora" / "formats" / place, split)
    assert len(rows) == count
    assert all(row.article and row.summary and "@highlight" not in row.article for row in rows)


def test_real_bin_and_csv_samples(shared):
    corpora = shared / "corpora"
    ours, theirs = read(corpora / "formats" / "see_bin")[0], read(corpora / "cnndm")[0]
    assert ours.summary == theirs.summary and ours.article.startswith(theirs.article)
    assert (
        read(corpora / "formats" / "kaggle_csv", "train")[0].id
        == "0001d1afc246a7964130f43ae940af6bc6c57f01"
    )


GOOD = b'{"article": "a", "summary": "b"}\n'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", GOOD + b'{"article": "a", "summ', r"a\.jsonl:2: not one JSON object"),
        ("a.jsonl", GOOD + b'{"article": 3, "summary": "b"}', r":2: the article must be text"),
        (
            "a.jsonl",
            GOOD + b'{"article": "caf\xe9", "summary": "b"}',
            r":2: not utf-8 .*--encoding",
        ),
        ("a.jsonl", b'{"body": "a", "summary": "b"}', r"'body', 'summary'.*--article_field"),
        ("a.jsonl", b'{"text": "a", "article": "a", "summary": "b"}', r"any of 'text', 'article'"),
        ("a.jsonl.gz", gzip.compress(GOOD * 999)[:-20], "cut short"),
        ("a.json", b"[\n" + GOOD + b",\n{oops}]", r"a\.json:4: not a JSON array"),
        ("a.csv", b"text,summary\na,b\na,b,c\n", r"a\.csv:3: 3 fields"),
        ("a.csv", b'text,summary\na,b\na,"b\n', r"a\.csv:3: broken quoting"),
        ("a.csv", "text,summary\n".encode("utf-16"), "--encoding"),
        ("a.bin", struct.pack("<q", 99) + b"abc", "cut short"),
        ("a.parquet", b"PAR1", "not a whole Parquet file"),
        ("a.tfrecord", b"0123456789abcdef", "cut short or damaged"),
        ("a.odt", b"", "unknown format"),
    ],
)
def test_a_bad_file_names_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / name)


def test_flags_name_fields_and_the_encoding(tmp_path):
    (tmp_path / "a.csv").write_bytes("abstract,title\ncafé,thé\n".encode("utf-16"))
    assert pairs(
        tmp_path / "a.csv", encoding="utf-16", article_field="Abstract", summary_field="title"
    ) == [("café", "thé")]


def test_a_document_past_the_limit_is_refused_quickly(tmp_path):
    path = support.write_rows(
        tmp_path / "a.jsonl", [{"text": "x" * (MAX_DOCUMENT_CHARACTERS + 1), "summary": "y"}]
    )
    began = time.process_time()
    with pytest.raises(UserError, match="over the limit of 10,000,000 characters"):
        read(path)
    assert time.process_time() - began < 5


def test_an_empty_glob_is_an_error(tmp_path):
    with pytest.raises(UserError, match="No corpus file"):
        read(tmp_path / "*.jsonl")


def test_smaller_draws_lie_inside_larger_ones(corpora):
    rows = read(corpora["source"], "train")
    assert set(draw(rows, 10, 1)) < set(draw(rows, 50, 1)) != set(draw(rows, 50, 2))


def test_demo_corpus_is_made_from_docstrings(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    train, test = (read("demo:numpy", split) for split in ("train", "test"))
    assert len(train) > 400 and len(test) > 50
    assert not {row.summary for row in train} & {row.summary for row in test}


@pytest.fixture(scope="module")
def tfds_sets():
    import tensorflow_datasets as tfds

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unused.getsockname()[1]}/data.zip"

    class TinyNotes(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = tfds.features.FeaturesDict(
                {"body": tfds.features.Text(), "gist": tfds.features.Text()}
            )
            return tfds.core.DatasetInfo(
                builder=self, features=features, supervised_keys=("body", "gist")
            )

        def _split_generators(self, manager):
            return {"test": self._generate_examples()}

        def _generate_examples(self):
            yield 0, {"body": "café", "gist": "short"}

    class OddNotes(TinyNotes):
        def _info(self):
            text = tfds.features.Text()
            features = {"body": text, "summaries": tfds.features.Sequence(text)}
            return tfds.core.DatasetInfo(
                builder=self,
                features=tfds.features.FeaturesDict(features),
                supervised_keys=tuple(features),
            )

        def _generate_examples(self):
            yield 0, {"body": b"caf\xe9", "summaries": ["One.", "Another."]}

    class BeamNotes(TinyNotes):
        def _split_generators(self, manager):
            return tfds.core.lazy_imports.apache_beam.Create([])

    class ManualNotes(TinyNotes):
        MANUAL_DOWNLOAD_INSTRUCTIONS = "Ask for\n notes.zip."

        def _split_generators(self, manager):
            return manager.download(address), manager.manual_dir  # in this order, as xsum has it

    class RemoteNotes(TinyNotes):
        def _split_generators(self, manager):
            return manager.download(address)

    return tfds


def test_tfds(tfds_sets, tmp_path):
    assert pairs("tfds:tiny_notes", data_dir=tmp_path) == [("café", "short")]
    with pytest.raises(UserError, match=r"needs a manual download into .*: Ask for notes\.zip"):
        read("tfds:manual_notes", data_dir=tmp_path)
    with pytest.raises(UserError, match="needs the Python package apache_beam"):
        read("tfds:beam_notes", data_dir=tmp_path)
    with pytest.raises(UserError, match=r"row 1: not utf-8 text; .*--encoding"):
        read("tfds:odd_notes", data_dir=tmp_path)
    (odd,) = read("tfds:odd_notes", data_dir=tmp_path, encoding="cp1252")
    assert (odd.article, odd.references) == ("café", ("One.", "Another."))
    assert tfds_sets.core.lazy_imports.bs4  # cnn_dailymail's download needs it
    with pytest.raises(UserError, match=r"could not be downloaded.*--data_dir"):
        read("tfds:remote_notes", data_dir=tmp_path)
