"""No score is of something else than it says."""

import csv
import re

import pytest

from tests import support
from tfsumm import api
from tfsumm.evaluation.baselines import baseline
from tfsumm.options.train_config import TrainConfig

CASES = support.ROOT / "tests" / "cases"
MODEL = support.RELEASED / "run"


def rouge1(data, **options):
    return api.evaluate(data, **options)["corpora"][0]["rouge1"]


@pytest.mark.parametrize("kind", ["jsonl", "csv", "tsv", "xlsx", "parquet"])
def test_what_summarize_writes_scores_as_the_model_does(kind, tmp_path):
    data, output = CASES / "checked.csv", tmp_path / f"p.{kind}"
    support.run_here("summarize", model=MODEL, style="source", input=data, output=output)
    assert rouge1(data, predictions=output) == rouge1(data, model=MODEL, style="source") < 50


@pytest.mark.parametrize("ours", [["guess"], ["model_summary", "model_summary_2"]])
def test_a_copy_of_the_data_with_other_predictions_needs_their_name(ours, tmp_path):
    rows = support.stories(3)
    with (path := tmp_path / "p.csv").open("w", newline="") as file:
        lines = ([*row.values(), *["no idea"] * len(ours)] for row in rows)
        csv.writer(file).writerows([[*rows[0], *ours], *lines])
    with pytest.raises(api.UserError, match="--predictions_field"):
        rouge1(path, predictions=path)
    assert rouge1(path, predictions=path, predictions_field=ours[-1]) == 0


def test_predictions_have_an_encoding_of_their_own():
    data, ours = (CASES / "windows_text" / name for name in ("data.csv", "predictions.jsonl"))
    assert rouge1(data, predictions=ours, encoding="cp1252") == 100
    assert rouge1(data, predictions=data, encoding="cp1252", predictions_encoding="cp1252") == 100


@pytest.mark.parametrize(
    ("casing", "share"), [(str, 1), (str.upper, None), (str.title, None), (str.lower, None)]
)
def test_unsupported_names_are_counted_or_not_claimed(casing, share, tmp_path):
    data = support.write_rows(tmp_path / "d.jsonl", support.stories(2))
    invented = [{"summary": casing("The owl went north with Gerald")}] * 2
    ours = support.write_rows(tmp_path / "p.jsonl", invented)
    scores = api.evaluate(data, predictions=ours, report=tmp_path / "page.html")
    assert scores["corpora"][0]["unsupported_share"] == share


def test_first_words_are_characters_in_a_script_with_no_spaces():
    assert baseline("first4")("今天，天气很好。") == "今天，天气"
    assert baseline("first3")("It's  cold,\nnot warm.") == "It's cold, not"


def test_the_papers_flagfile_leaves_the_source_to_the_objective():
    config = TrainConfig.from_options(support.flagfile("paper_transferrl.cfg"))
    assert config.schedule.source_tolerance >= 100


@pytest.mark.release
def test_the_source_only_model_gets_the_same_fitting_as_an_adapted_one(corpora, tmp_path, caplog):
    still = {"transfer_steps": 1, "transfer_lr": 0, "eta_start": 0, "eta_end": 0}
    rows = [row | {"summary": row["article"].split(". ")[1]} for row in support.stories(40, seed=7)]
    data = corpora | {"target": support.write_rows(tmp_path / "long.jsonl", rows)}
    given = support.TINY | data | still | {"tune_lengths": True, "report_split": "validation"}
    given |= {"pretrain_steps": 60, "run_dir": tmp_path / "run"}
    report = support.train_here(given, report=True).report
    assert re.search("source style: length penalty", caplog.text.partition("In the end")[2])
    source_only, transferred = (line.split("|")[2:] for line in report.splitlines()[-2:])
    assert source_only == transferred


def test_number_precision_is_the_share_of_amounts_that_the_document_has(tmp_path):
    rows = [
        {"article": "It cost two hundred dollars and took 3 days.", "summary": "It took 72 hours."}
    ]
    ours = [{"summary": "1. It cost $200, took 3 weeks, and used 4 men and 200 kg."}]
    data, ours = map(support.write_rows, (tmp_path / "d.jsonl", tmp_path / "p.jsonl"), (rows, ours))
    (found,) = api.evaluate(data, predictions=ours)["corpora"]
    assert (found["number_precision"], found["reference_number_precision"]) == (0.25, 1)
