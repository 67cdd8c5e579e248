"""Users' text reaches no file that more people can read than could read the text."""

import os

import pytest

from tests import support
from tfsumm import api, files

SECRETS = ("Quorvane", "quorvane77", "4111111111111111")


def test_words_of_one_or_two_documents_stay_out_of_the_vocabulary(tmp_path):
    private = {"article": f"{' '.join(SECRETS)} went to the MaRkEt. " * 3, "summary": SECRETS[0]}
    rows = [*support.stories(60), *[private] * 5, private | {"article": "Hello Quorvane."}]
    folder = support.write_corpus(tmp_path / "corpus", "source")
    support.write_rows(folder / "train.jsonl", rows)
    given = support.TINY | {"source": folder, "vocab_size": 5000, "run_dir": tmp_path / "run"}
    card = str(support.prepare(given)[0].start.metadata())
    assert "heron" in card and "MaRkEt" not in card
    assert not any(secret.lower() in card.lower() for secret in SECRETS)


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def test_what_quotes_a_private_corpus_is_private(tmp_path, usual_umask):
    rows = [row | {"article": f"{row['article']} {SECRETS[0]}"} for row in support.stories(30)]
    (data := support.write_rows(tmp_path / "private.jsonl", rows)).chmod(0o600)
    support.train_here(support.TINY | {"source": data, "run_dir": tmp_path / "run"})
    model = support.RELEASED / "run"
    support.run_here("summarize", model=model, input=data, output=tmp_path / "out.csv")
    api.evaluate(data, baseline="lead1", report=tmp_path / "page.html")
    quoting = [p for p in tmp_path.rglob("*") if p.is_file() and b"day. Quorvane" in p.read_bytes()]
    names = {"private.jsonl", "out.csv", "page.html"}
    own = [*tmp_path.glob("run/prepared/**/*"), *tmp_path.glob("run/tensorboard/**/*")]
    assert names <= {path.name for path in quoting} and len(own) > 8
    for path in (*quoting, *own, tmp_path / "run" / "seen.npz"):
        assert not path.stat().st_mode & 0o077, path
    assert (tmp_path / "run").stat().st_mode & 0o005 == 0o005  # a server must reach the export


@pytest.mark.parametrize(
    ("folder_mode", "file_mode", "allowed"),
    [(0o755, 0o644, 0o777), (0o755, 0o640, 0o770), (0o700, 0o644, 0o700), (0o755, 0o600, 0o700)],
)
def test_a_closed_folder_counts_too(folder_mode, file_mode, allowed, tmp_path):
    (path := support.write_rows(tmp_path / "in" / "a.jsonl", [])).chmod(file_mode)
    path.parent.chmod(folder_mode)
    assert files.permissions_to_quote([path], tmp_path / "out" / "b.jsonl") == allowed
