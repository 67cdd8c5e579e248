"""What a newcomer meets: the demo, what a first run shows, and mistakes that are caught early."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import support, tiny_t5
from tfsumm import api
from tfsumm.evaluation.agreement import agreement

LSTM = support.RELEASED / "run"
CHECKER = support.RELEASED.parent / "format-3" / "checker" / "run"
NOTES = [{"note": row["article"], "summary": row["summary"]} for row in support.stories(40)]


@pytest.mark.parametrize(
    ("name", "flag", "options"),
    [
        ("train", "target", {"flagfile": "t5_base.cfg"}),
        ("summarize", "input", {"model": LSTM}),
        ("evaluate", "data", {"model": LSTM}),
        ("check", "input", {}),
    ],
)
def test_a_missing_column_is_reported_before_tensorflow_by_a_flag_that_help_lists(
    name, flag, options, tmp_path
):
    options = options | {flag: support.write_rows(tmp_path / "notes.jsonl", NOTES)}
    options |= {"run_dir": tmp_path / "run"} if name == "train" else {}
    line = [sys.executable, "-X", "importtime", *support.command_line(name, **options)[1:]]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 2 and "tensorflow" not in done.stderr
    named = re.search(r"--\w*article_field", done.stderr.splitlines()[-1])[0]
    assert named in support.run(name, "--help").stdout


def test_a_first_run_shows_its_work_and_the_model_remembers_its_column(tmp_path, caplog):
    notes, run = support.write_rows(tmp_path / "notes.jsonl", NOTES), tmp_path / "run"
    given = {"init_from": tiny_t5.checkpoint(), "target": notes, "article_field": "note"}
    given |= {"max_enc_steps": 40, "max_dec_steps": 8, "transfer_steps": 2, "accumulate": 1}
    outcome = support.train_here(given | {"run_dir": run, "checker": "none"}, report=True)
    assert caplog.text.count("pair as it was read") == 3
    assert [caplog.text.count(f", at step {step}\n") for step in (0, 2)] == [2, 2]
    assert re.search(r"kept step \d of 2", outcome.report)
    assert "32 pairs trained and 8 validated" in outcome.report

    assert list(json.loads(support.run_here("describe", "--json", model=run).stdout)["styles"]) == [
        "target"
    ]
    new = [{"note": row["article"], "summary": "A."} for row in support.stories(2, seed=5)]
    path = support.write_rows(tmp_path / "new.jsonl", new)
    assert len(support.run_here("summarize", model=run, input=path).stdout.splitlines()) == 2


def test_the_threshold_decides_what_is_doubtful_and_never_the_support():
    article = support.stories(1)[0]["article"]
    summaries = [article.split(". ")[1], "The fox paid 99."]
    lowest, highest = (api.check([article] * 2, summaries, CHECKER, t) for t in (1e-9, 1))
    assert [each.support for each in lowest] == [each.support for each in highest]
    assert [bool(each.doubtful) for each in (*lowest, *highest)] == [False, True, True, True]
    with pytest.raises(api.UserError, match="must be above 0"):
        api.check([article], summaries[:1], CHECKER, 0)


def test_the_suggested_threshold_is_the_lowest_that_keeps_nine_sound_in_ten():
    supports = [0.2, 0.3, 0.415, *[0.8] * 10]
    named = agreement(supports, [False, False, False, *[True] * 10], 0.5)["suggested_threshold"]
    assert (named["threshold"], named["kept"]) == (0.31, 11 / 13)
    assert agreement(supports, [True, False] * 6 + [True], 0.5)["suggested_threshold"] is None


def test_run_names_the_cause_when_no_python_is_supported(tmp_path):
    for name in ("python3", *(f"python3.{minor}" for minor in range(11, 15))):
        (tmp_path / name).write_text('#!/bin/sh\n[ "$1" = --version ] && echo Python 3.9.2\n')
        (tmp_path / name).chmod(0o755)
    given = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "VENV": str(tmp_path / "venv")}
    done = subprocess.run([support.ROOT / "run", "demo"], env=given, capture_output=True, text=True)
    assert done.returncode == 2 and "3.11 to 3.14; found: Python 3.9.2" in done.stderr


@pytest.mark.release
@pytest.mark.parametrize("is_offline", [False, True], ids=["online", "offline"])
def test_the_demo_goes_from_training_to_a_review_page(is_offline, tmp_path):
    given = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    given |= {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")} if is_offline else {}
    line = ["bash", support.ROOT / "examples" / "demo.sh"]
    done = subprocess.run(
        line, cwd=tmp_path, env=os.environ | given, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert ("could not be downloaded" in done.stdout) == is_offline
    run = tmp_path / "runs" / ("demo-offline" if is_offline else "demo")
    rows = list(csv.DictReader((run / "summaries.csv").open(encoding="utf-8-sig")))
    assert len(rows) == done.stdout.count("\nreference: ") == 10
    assert all(row["model_summary"] and ("support" in row) != is_offline for row in rows)
    assert "Review summaries" in (run / "review.html").read_text()
