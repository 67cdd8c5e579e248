"""A model gives one summary and one verdict, whichever interface asks."""

import json
import re
import shutil

import pytest

from tests import support
from tests.chat import stand_in
from tests.serving.servers import request, serving
from tfsumm import api
from tfsumm.checking.checker import EMPTY_SUMMARY

CHECKER = support.RELEASED.parent / "format-3" / "checker" / "run"
PASSAGES = support.RELEASED.parent / "format-4" / "passages" / "run"
VISITS = [row["article"] for row in support.visits(3, ("Speaker B", "SPEAKER_07"))]
STORIES = [row["article"] for row in support.stories(4, "target", seed=22)]
MODELS = {
    "short": (support.RELEASED / "run", "checked", STORIES),
    "passages": (PASSAGES, "sources", VISITS),
}


@pytest.mark.parametrize("name", MODELS)
def test_summarize_python_grpc_and_rest_agree(name, tmp_path):
    released, signature, articles = MODELS[name]
    articles = [*articles, articles[0].replace("\n", "\r\n"), "Hm.", ""]
    run = shutil.copytree(released, tmp_path / "run")
    export = api.train(run_dir=run, checker=CHECKER)
    support.assert_stock_ops(export, b"NFKC" if name == "short" else b"NFC")
    for path in (export / "saved_model.pb", export / "assets.extra" / "tfsumm.json"):
        assert not re.search(b"FIRST|LAST", path.read_bytes())

    if name == "passages":  # its frozen weights are on disk once
        shards = (export / "variables").glob("*.data-*")
        assert any(shard.samefile(run / "pretrained.npz") for shard in shards)

    found = api.load(run).summarize(articles)
    expected = [(s.text, pytest.approx(s.support, abs=1e-4), s.doubtful) for s in found]
    assert any(s.doubtful for s in found) and found[-3].text == found[0].text
    assert [s.text for s in api.load(run, checker="none").summarize(articles)] == [
        s.text for s in found
    ]
    checked = api.check(articles, [s.text for s in found], CHECKER)
    for others in (checked, api.load(export).summarize(articles)):
        assert [(s.text, s.support, s.doubtful) for s in others] == expected

    path = support.write_rows(tmp_path / "new.jsonl", [{"article": each} for each in articles])
    with serving(export, tmp_path / "models", support.quick_command_line("serve")) as server:
        for given in ({"model": run}, {"server": server.address}):
            rows = support.json_lines(support.run_here("summarize", input=path, **given).stdout)
            assert [(r["summary"], r["support"], r["doubtful"]) for r in rows] == expected
        with api.Client(server.address) as client:
            served = client.summarize(articles)
        assert [(s.text, s.support, s.doubtful) for s in served] == expected
        assert [s.sources for s in served] == [s.sources for s in found]
        plain = server.stub.Predict(request(articles), timeout=60).outputs["summary"].string_val
        assert [text.decode() for text in plain] == [s.text for s in found]
        body = {
            "signature_name": signature,
            "instances": [{"article": a, "style": ""} for a in articles],
        }
        rows = server.rest("tfsumm:predict", body)[1]["predictions"]
        assert [(r["summary"], r["support"], r["doubtful"].splitlines()) for r in rows] == expected


def test_sources_are_offsets_into_the_callers_own_text():
    plain, windows = api.load(PASSAGES).summarize(
        [VISITS[0], text := VISITS[0].replace("\n", "\r\n")]
    )
    assert len(plain.sources) == 2
    for ours, theirs in zip(windows.sources, plain.sources, strict=True):
        passage = VISITS[0][theirs["start"] : theirs["end"]]
        assert text[ours["start"] : ours["end"]] == passage.replace("\n", "\r\n")


def test_an_empty_summary_is_doubtful_with_no_checker_too(tmp_path):
    articles = [VISITS[0], "Hm.", " "]
    found = api.load(PASSAGES).summarize(articles)
    assert [s.doubtful for s in found] == [None, [EMPTY_SUMMARY], None]
    path = support.write_rows(tmp_path / "new.jsonl", [{"article": each} for each in articles])
    done = support.run_here("summarize", model=PASSAGES, input=path)
    assert [row.get("support") for row in support.json_lines(done.stdout)] == [None, 0, None]
    assert "1 of 3 documents got an empty summary" in done.stderr


@pytest.mark.parametrize("missing", [None, float("nan"), {"article": None}])
def test_a_missing_article_is_refused(model, missing):
    with pytest.raises(api.UserError, match="article 1: the article must be text"):
        model.summarize(["It was cold.", missing])


@pytest.mark.release
def test_a_chat_checker_is_left_out_of_an_export_with_a_message(tmp_path):
    run = shutil.copytree(support.RELEASED / "run", tmp_path / "run")
    with stand_in.running() as server:
        done = support.run_here("train", run_dir=run, checker=server.name)
    assert "the export will give no verdicts" in done.stderr
    assert "checked" not in support.meta_graph(run / "export" / "2").signature_def


@pytest.mark.release
def test_a_checked_export_by_passages_gives_one_summary_in_every_signature_of_the_cpp_loader():
    released = support.RELEASED.parent / "format-5"
    expected = json.loads((released / "expected.json").read_text())
    export = released / "run" / "export" / "1"
    assert {"checked", "sources"} < set(support.meta_graph(export).signature_def)
    assert support.run_in_c(export, expected["articles"]) == [t for t, _ in expected["target"]]
