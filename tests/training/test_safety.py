"""Nothing of the user's is lost, no score is on training rows, and a host program is left alone."""

import json
import os
import random
import shutil
import sys

import numpy as np
import pytest

from tests import support
from tfsumm import analyze, api, command, files, summarize
from tfsumm.data.rows import article_hash
from tfsumm.data.splits import Use
from tfsumm.experiments.comparison import Comparison
from tfsumm.storage import seen
from tfsumm.storage.opening import load_model

PARENT = support.RELEASED / "run"
ROWS = support.stories(3, seed=9)


@pytest.fixture(autouse=True)
def no_command_line(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["tfsumm"])
    monkeypatch.setattr("tfsumm.runtime.start_tensorflow", lambda: None)


@pytest.mark.parametrize(
    "output", ["p.source", "p.target", "link", "hard", "no/../p.source", "run/run.json", "a.cfg"]
)
def test_summarize_writes_over_nothing_that_it_reads(output, tmp_path):
    for name in ("p.source", "p.target", "a.cfg"):
        (tmp_path / name).write_text("# text\n")
    (tmp_path / "link").symlink_to("p.target")
    os.link(tmp_path / "p.source", tmp_path / "hard")
    sys.argv.append(f"--flagfile={tmp_path / 'a.cfg'}")
    model = shutil.copytree(PARENT, tmp_path / "run")
    before = (tmp_path / output).resolve().read_bytes()
    with pytest.raises(api.UserError, match="would overwrite an input"):
        summarize.main(
            {"model": model, "input": tmp_path / "p.source", "output": tmp_path / output}
        )
    assert (tmp_path / output).resolve().read_bytes() == before


def test_analyze_and_compare_do_not_either(corpora, tmp_path):
    data = support.write_rows(tmp_path / "results.json", support.stories(30))
    with pytest.raises(api.UserError, match=r"--html: .* would overwrite an input"):
        analyze.main({"data": [data], "html": data})
    with pytest.raises(api.UserError, match=r"--run_dir: .* would overwrite an input"):
        Comparison(corpora | {"target": data, "run_dir": tmp_path})


def test_an_output_behind_a_link_survives_a_failure_and_keeps_its_mode(tmp_path):
    kept, link = tmp_path / "kept", tmp_path / "out.jsonl"
    kept.write_text("mine")
    kept.chmod(0o600)
    link.symlink_to(kept)
    data = support.write_rows(tmp_path / "in.jsonl", ROWS)
    with pytest.raises(api.UserError, match="--style=taget"):
        summarize.main({"model": PARENT, "input": data, "output": link, "style": "taget"})
    assert kept.read_text() == "mine"
    files.write_text(link, "new")
    assert link.is_symlink() and kept.read_text() == "new" and kept.stat().st_mode & 0o777 == 0o600


def test_train_leaves_an_unrelated_folder_alone(corpora, tmp_path):
    mine = support.write_rows(tmp_path / "prepared" / "validation.json", ROWS)
    with pytest.raises(api.UserError, match="is no run folder"):
        support.train_here(support.TINY | corpora | {"run_dir": tmp_path})
    assert support.json_lines(mine.read_text()) == ROWS


@pytest.fixture(scope="module")
def on_one_file(corpora, tmp_path_factory):
    """A run on a corpus with no splits, made while the host's generators were in known states."""
    folder = tmp_path_factory.mktemp("one_file")
    data = support.write_rows(folder / "all.jsonl", support.stories(200))
    random.seed(5), np.random.seed(5)
    support.train_here(support.TINY | {"source": data, "run_dir": folder / "run"})
    return data, folder / "run", (random.random(), np.random.random())


def test_training_leaves_the_hosts_generators_alone(on_one_file):
    assert on_one_file[2] == (random.Random(5).random(), np.random.RandomState(5).random())


def test_rows_that_a_model_has_met_are_no_test(on_one_file, corpora, tmp_path, caplog):
    data, run, _ = on_one_file
    with pytest.raises(api.UserError, match=r"has met all 2 rows .*--split=validation"):
        rows = json.loads((run / "prepared" / "validation.json").read_text())["source"][:2]
        held = [{"article": article, "summary": "x"} for _, article, *_ in rows]
        api.evaluate(support.write_rows(tmp_path / "held.jsonl", held), model=run)
    # Of the 40 rows that were held out, 8 chose the checkpoint.
    (scores,) = api.evaluate(data, model=run)["corpora"]
    assert scores["count"] == 32 and scores["overlap_ruled_out"]
    assert "168 of 200 test articles of all.jsonl are not scored" in caplog.text

    # A model also knows the rows of the one that it started from.
    child = {"init_from": run, "target": corpora["target"], "run_dir": tmp_path / "child"}
    support.prepare(support.TINY | child)
    trained = [(seen.read(f).uses == Use.TRAINED).sum() for f in (run, tmp_path / "child")]
    assert trained == [160, 200]


def test_compare_scores_no_test_row_that_is_a_training_row_too(corpora, tmp_path):
    target = shutil.copytree(corpora["target"], tmp_path / "target")
    support.write_rows(target / "test.jsonl", support.stories(2, "target"))
    with pytest.raises(api.UserError, match="has met all 2 rows of target"):
        Comparison(corpora | {"target": target, "run_dir": tmp_path})


def test_a_sweep_can_be_scored_with_no_test_row(corpora, tmp_path):
    given = support.TINY | corpora | {"run_dir": tmp_path, "split": "validation", "experiments": ""}
    results = api.compare(**given | {"source": "", "init_from": PARENT})
    path = tmp_path / results["systems"][-1]["corpora"][0]["predictions"]
    (again,) = api.evaluate(corpora["target"], predictions=path, split="validation")["corpora"]
    assert again["rouge1"] == results["systems"][-1]["corpora"][0]["rouge1"] > 0
    assert "validation rows" in (tmp_path / "results.tex").read_text()
    with pytest.raises(api.UserError, match="jsonl has no such split"):
        Comparison(given | {"unseen": [f"{corpora['source']}/test.jsonl"]})


def test_an_export_knows_its_rows_only_within_its_run(exported, tmp_path, caplog):
    data = support.write_rows(tmp_path / "a.jsonl", support.stories(2, "target") + ROWS)
    for model, count in ((PARENT / "export", 3), (exported, 5)):
        assert "cannot rule out overlap" not in caplog.text
        (scores,) = api.evaluate(data, model=model)["corpora"]
        assert (scores["count"], scores["overlap_ruled_out"]) == (count, count == 3)
    assert "cannot rule out overlap" in caplog.text
    key = article_hash(support.stories(1, "target")[0]["article"]).to_bytes(8, "little")
    assert not any(key in p.read_bytes() for p in exported.rglob("*") if p.is_file())


def test_a_changed_corpus_is_noticed(on_one_file):
    data, run, _ = on_one_file
    text = data.read_text()
    data.write_text(text)  # the same rows, saved again
    support.train_here({"run_dir": run})
    data.write_text(text.replace("fox", "cat"))
    with pytest.raises(api.UserError, match=r"all\.jsonl has changed .* another --run_dir"):
        support.train_here({"run_dir": run})
    data.write_text(text)


def test_training_on_the_source_alone_leaves_the_target_style_as_it_was(corpora, tmp_path):
    more = {"self_critic_steps": 6, "eta_start": 0, "eta_end": 0, "select_by": "loss"}
    more |= {"init_from": PARENT, "source": corpora["target"], "transfer_lr": 0.02}
    support.train_here(support.TINY | more | {"run_dir": tmp_path})
    before, after = (load_model(str(path)).weights for path in (PARENT, tmp_path))
    assert np.abs(after["readout/kernel"] - before["readout/kernel"]).max() > 0.01
    for name in before:
        own = [w[name] + w.get(f"offset/{name}", 0) for w in (before, after)]
        assert name.startswith("offset/") or np.allclose(*own, atol=1e-6), name


def test_a_transfer_that_keeps_step_0_and_loses_to_the_lead_says_so(corpora, tmp_path, caplog):
    rows = [row | {"summary": row["article"].split(".")[0]} for row in support.stories(20, seed=7)]
    still = {"transfer_steps": 1, "transfer_lr": 0, "eta_start": 0, "eta_end": 0}
    target = support.write_rows(tmp_path / "leads.jsonl", rows)
    data = corpora | {"target": target, "init_from": PARENT, "run_dir": tmp_path / "run"}
    support.train_here(support.TINY | still | data)
    assert "the target style is the starting model" in caplog.text
    assert "loses to a baseline: on the target's" in caplog.text
    assert "loses to a baseline: on the source's" not in caplog.text


def test_the_api_has_interrupted():
    assert "Interrupted" in api.__all__ and issubclass(api.Interrupted, KeyboardInterrupt)


def test_terminal_escapes_are_spelled_out(capsys):
    command.show("a\x1b]0;title\x07\x9b2J\r\u202eb\né")
    assert capsys.readouterr().out == "a\\u001b]0;title\\u0007\\u009b2J\\u000d\\u202eb\né\n"
