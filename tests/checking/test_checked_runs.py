"""A tiny checker, which a released version trained on `ROWS`, in every place that takes one."""

import csv
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests import support, tiny_t5
from tfsumm import api
from tfsumm.checking.checker import Checked, Sentence
from tfsumm.data.pipeline.prepared import PreparedExamples
from tfsumm.storage import hub, opening

LSTM = support.RELEASED / "run"
ROWS = [row | {"summary": row["article"].split(". ")[1]} for row in support.stories(40, seed=21)]
NEW = support.stories(6, "target", seed=22)


@pytest.fixture
def checker():
    return str(support.RELEASED.parent / "format-3" / "checker" / "run")


def test_a_network_that_does_not_answer_the_question_is_refused():
    for name, message in (
        (tiny_t5.checkpoint(), "does not answer Yes or No"),
        (LSTM, "cannot check"),
    ):
        with pytest.raises(api.UserError, match=message):
            api.check(["a"], ["b"], name)


def test_check_reads_a_table_from_summarize_and_compares_only_with_verdicts_that_it_has_not_met(
    checker, tmp_path
):
    true = [row | {"summary": row["article"], "supported": True} for row in NEW]
    false = [row | {"summary": "Bob paid 99 to Acme.", "supported": "no"} for row in NEW]
    met = [row | {"supported": False} for row in ROWS[:5]]
    path = support.write_rows(tmp_path / "judged.jsonl", true + false + met)
    done = support.run_here(
        "check", "--json", input=path, checker=checker, output=tmp_path / "out.jsonl"
    )
    totals, written = (
        json.loads(done.stdout),
        support.json_lines((tmp_path / "out.jsonl").read_text()),
    )
    assert (totals["count"], totals["auc"], totals["thresholds"][0]["sound"]) == (17, 1, 0.5)
    assert "5 verdicts are not compared" in done.stderr and len(written[0]["sentences"]) == 2
    assert written[6]["doubtful"] == ["Bob paid 99 to Acme."] and written[6]["evidence"] == [
        NEW[0]["article"]
    ]

    table, path = tmp_path / "ours.csv", support.write_rows(tmp_path / "new.jsonl", NEW)
    support.run_here("summarize", model=LSTM, input=path, output=table)
    assert "support" not in next(csv.reader(table.open(encoding="utf-8-sig")))
    for given in ({"input": table}, {"input": path, "predictions": table}):
        support.run_here("check", checker=checker, output=tmp_path / "out.jsonl", **given)
        checked = [
            row["summary"] for row in support.json_lines((tmp_path / "out.jsonl").read_text())
        ]
        assert checked == [each.text for each in api.load(LSTM).summarize(NEW)]


def test_check_takes_one_column_and_lets_an_empty_summary_be_empty(checker, tmp_path):
    row = NEW[0] | {"summary": "", "references": [NEW[0]["article"]]}
    given = {"checker": checker, "output": tmp_path / "out.jsonl"}
    support.run_here("check", input=support.write_rows(tmp_path / "a.jsonl", [row]), **given)
    assert json.loads(given["output"].read_text())["support"] == 0
    twice = [row | {"model_summary": "Old.", "model_summary_2": "New."}]
    given["input"] = support.write_rows(tmp_path / "b.jsonl", twice)
    assert "choose with --summary_field" in support.run_here("check", status=2, **given).stderr
    support.run_here("check", summary_field="model_summary_2", **given)
    assert json.loads(given["output"].read_text())["summary"] == "New."


@pytest.mark.release
def test_a_run_is_rewarded_on_unlabelled_documents_and_keeps_its_checker(
    checker, corpora, tmp_path, monkeypatch
):
    archive = support.write_rows(
        tmp_path / "archive.jsonl", [{"text": row["article"]} for row in ROWS[:12]]
    )
    given = (
        support.flagfile("faithful.cfg")
        | support.QUICK
        | {"init_from": LSTM, "target": corpora["target"]}
    )
    given |= {"checker": checker, "unlabelled": [archive], "transfer_steps": 2, "select_by": "last"}
    report = support.train_here(
        given | {"run_dir": tmp_path / "run", "eta_start": 1, "eta_end": 1}, True
    ).report
    assert "of 4 validation summaries" in report and "The least supported summary" in report
    before, after = (opening.load_model(str(place)).weights for place in (LSTM, tmp_path / "run"))
    assert (
        before["offset/readout/kernel"] != after["offset/readout/kernel"]
    ).any()  # with no CE term

    done = support.run_here("summarize", model=tmp_path / "run", input=archive)
    assert all(0 < row["support"] < 1 for row in support.json_lines(done.stdout))
    assert "Checking took" in done.stderr
    scores = api.evaluate(corpora["target"], model=tmp_path / "run")["corpora"][0]
    rows = support.json_lines(Path(corpora["target"], "test.jsonl").read_text())
    supports = [each.support for each in api.load(tmp_path / "run").summarize(rows)]
    assert scores["supported_share"] == np.mean(np.array(supports) >= 0.5)
    given = {"model": tmp_path / "run", "support_threshold": float(np.median(supports))}
    scores = api.evaluate(corpora["target"], **given)["corpora"][0]
    assert scores["supported_share"] == 0.5

    def offline(*_):
        raise hub.Offline("could not be downloaded")

    monkeypatch.setattr("tfsumm.training.progress.support_report.open_checker", offline)
    assert (
        "No summary was checked" in support.train_here({"run_dir": tmp_path / "run"}, True).report
    )


def test_given_summaries_are_filtered_and_only_a_chat_checker_may_doubt_them(
    corpora, tmp_path, monkeypatch
):
    good = [row | {"summary": row["article"]} for row in ROWS[:6]]
    named = [row | {"summary": "The owl met Bob."} for row in ROWS[6:9]]
    unrelated = [row | {"summary": "Prices keep rising fast."} for row in ROWS[9:12]]
    rejected = [row | {"summary": row["article"], "supported": False} for row in ROWS[12:15]]
    theirs = support.write_rows(tmp_path / "llm.jsonl", good + named + unrelated + rejected)
    given = support.QUICK | {
        "init_from": LSTM,
        "target": corpora["target"],
        "teacher": "given",
        "teacher_input": [theirs],
    }

    def verdict(text):
        support = float("called" in text)
        return Checked(support, [Sentence(text, support, "", support < 0.5)])

    careful = SimpleNamespace(
        check=lambda pairs: (verdict(text) for _, text in pairs),
        parameter_count=lambda: 1,
        recipients=(),
    )
    monkeypatch.setattr(
        "tfsumm.training.setup.teacher.open_checker",
        lambda name: careful if name != "none" else None,
    )
    for name, count in (("default", 9), ("chat:large@http://127.0.0.1:9/v1", 6)):
        folder = tmp_path / str(count)
        support.prepare(given | {"checker": name, "run_dir": folder})
        assert len(PreparedExamples(folder / "prepared" / "taught")) == count
