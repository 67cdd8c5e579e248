"""docs/living.md: its commands, run in order, and what it says of them."""

import csv
import json
import random
import re
import shlex
import shutil

import numpy as np
import openpyxl
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests import support
from tfsumm import api
from tfsumm.data.rows import article_hash
from tfsumm.data.splits import Use
from tfsumm.serving.versions import Version
from tfsumm.storage import opening, seen
from tfsumm.storage.formats import FORMAT_VERSION
from tfsumm.training import run

pytestmark = pytest.mark.release  # each test needs several whole runs

ARTICLES = [row["article"] for row in support.stories(8, seed=77)]
QUICK = {"transfer_steps": 25, "eta_start": 0, "eta_end": 0, "transfer_lr": 0.03, "dropout": 0}
QUICK |= {"word_dropout": 0, "jit_compile": False, "tune_lengths": False, "eval_size": 24}
STUDENT = {k: support.TINY[k] for k in ("emb_dim", "hidden_dim", "attention_dim", "max_enc_steps")}
STUDENT |= {
    "distill_steps": 60,
    "batch_size": 16,
    "lr": 0.03,
    "max_dec_steps": 10,
    "transfer_steps": 0,
}


def legal(count, seed=3):
    rows = support.stories(count, seed=seed)
    return [r | {"summary": " ".join(r["article"].lower().split()[-5:-2])} for r in rows]


def reports(count, seed=4):
    """The one sentence that matters lies anywhere in a document that is far too long."""
    dice, rows = random.Random(seed), support.stories(count, seed=seed)
    filler = ["It was cold.", "The rain had stopped by noon.", "Few people saw it.", "Café shut."]
    for row in rows:
        sentences = dice.choices(filler, k=30)
        sentences.insert(dice.randint(12, 30), row["article"].split(". ")[1])
        row["article"] = " ".join(sentences)
    return rows


def write_table(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture(scope="module")
def walked(tmp_path_factory):
    """The folder in which the page's commands ran, and what each printed, by run or by command."""
    folder = tmp_path_factory.mktemp("living")
    shutil.copytree(support.RELEASED / "run", folder / "runs" / "mine")
    tables = {"legal": legal(40), "legal_more": legal(130), "reports": reports(60)}
    tables |= {"new": [{"id": "007", "text": a, "note": "=1+1"} for a in ARTICLES]}
    tables |= {"checked": legal(9, 5), "archive": legal(130) + support.stories(150, seed=6)}
    tables["checked"][0]["article"] += " <script>alert(1)</script>"
    for name, rows in tables.items():
        write_table(folder / f"{name}.csv", rows)
    page = (support.ROOT / "docs" / "living.md").read_text().replace("\\\n", "")
    printed, train = {}, run.train

    def train_quickly(given, report):  # only the last teacher is exported
        return train(given, support.traces(), report, export="four" in given["run_dir"])

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(run, "train", train_quickly)
        for name, flags in re.findall(r"(?m)^python -m tfsumm\.(\w+) (.*)$", page):
            sizes = QUICK | (STUDENT if "teacher" in flags else {}) if name == "train" else {}
            sizes |= {"max_chars": 22} if "brief" in flags else {}
            done = support.run_here(name, *shlex.split(flags), **sizes)
            printed[flags.rpartition("runs/")[2] if name == "train" else name] = done
    return folder, printed


def summaries(model, style, articles=ARTICLES):
    summarizer = support.traces().summarizers.get(opening.load_model(str(model)))
    return list(summarizer.summarize(articles, style))


def test_a_new_style_is_learned_and_changes_no_summary_of_the_others(walked):
    runs = walked[0] / "runs"
    for style, first in (("source", "mine"), ("target", "mine"), ("legal", "three")):
        before, after = (summaries(runs / name, style) for name in (first, "four"))
        assert [(s.text, s.score) for s in after] == [(s.text, s.score) for s in before]
    assert all(s.text.startswith("to the ") for s in summaries(runs / "four", "legal"))
    with pytest.raises(api.UserError, match="styles are source, target, legal, brief"):
        summaries(runs / "four", "legl")


def test_one_export_serves_every_style_and_selects_as_python_does(walked):
    model, long = walked[0] / "runs" / "four", reports(2, 9)
    names = ["brief", "legal", "source", "", "target", "brief"]
    articles = [long[0]["article"], *ARTICLES[:4], long[1]["article"]]
    inputs = {"article": articles, "style": names, "min_length": [0] * 6, "max_length": [0] * 6}
    found = Version(model / "export" / "1").run("detailed", inputs)
    names[3] = "target"
    expected = [summaries(model, n, [a])[0] for n, a in zip(names, articles, strict=True)]
    assert [text.decode() for text in found["summary"][:, 0]] == [s.text for s in expected]
    assert [name.decode() for name in found["style"]] == names
    assert found["styles"][0] == b"source, target, legal, brief"
    for key in ("risk", "read_share"):
        np.testing.assert_allclose(found[key][:, 0], [getattr(s, key) for s in expected], atol=1e-4)
    support.assert_stock_ops(model / "export" / "1", b"NFKC")  # as the model of format 1 has it
    assert support.run_in_c(model / "export" / "1", ARTICLES[:1]) == [
        summaries(model, None)[0].text
    ]


def test_select_finds_the_sentence_that_matters_and_leaves_short_documents_alone(walked):
    assert re.search(r"(\d+) of \1 documents do not fit.*best sentences", walked[1]["four"].stderr)
    model, rows = opening.load_model(str(walked[0] / "runs" / "four")), reports(8, 9)
    articles, found = [row["article"] for row in rows] + ARTICLES, {}
    for way in ("select", "truncate"):
        summarizer = support.traces().summarizers.get(model.with_overrides({"long_documents": way}))
        found[way] = list(summarizer.summarize(articles, "brief"))
    assert [s.text for s in found["select"][8:]] == [s.text for s in found["truncate"][8:]]
    assert {s.read_share for s in found["select"][8:]} == {1}
    for row, ours, theirs in zip(rows, found["select"], found["truncate"], strict=False):
        name, (start, end) = row["summary"].split()[0], ours.spans[0]
        assert name == ours.tokens[0] == row["article"][start:end] and name not in theirs.text
        assert 0.1 < ours.read_share < 0.3 and 0.1 < theirs.read_share < 0.3


def test_a_model_with_no_scorer_refuses_to_select():
    with pytest.raises(api.UserError, match="has not learned which sentences"):
        api.load(support.RELEASED / "run", long_documents="select")


def test_rows_once_held_out_stay_held_out(walked):
    two, three = (walked[0] / "runs" / name for name in ("two", "three"))
    held, later = (
        {
            article_hash(r[1])
            for r in json.loads((f / "prepared/validation.json").read_text())["target"]
        }
        for f in (two, three)
    )
    assert len(held) == 8
    for run_dir, hashes in ((three, held), (two, later)):
        assert not seen.read(run_dir).having(np.fromiter(hashes, np.uint64), Use.TRAINED).size


def test_a_continued_style_is_kept_only_if_it_validates_as_well(walked, tmp_path, caplog):
    before = walked[0] / "runs" / "three"
    data = {"init_from": before, "target": walked[0] / "legal_more.csv", "target_style": "legal"}
    support.train_here(
        QUICK | data | {"run_dir": tmp_path, "min_dec_steps": 8, "transfer_steps": 1}
    )
    assert "keeping the model of --init_from" in caplog.text
    assert (
        opening.load_model(str(tmp_path)).fingerprint()
        == opening.load_model(str(before)).fingerprint()
    )


def test_describe_tells_each_styles_origin_and_an_export_holds_no_path(walked):
    folder, printed = walked
    assert re.search(
        r"Style legal\n.*\n.*: 32 rows of legal.csv, from mine", printed["describe"].stdout
    )
    export = folder / "runs" / "four" / "export"
    found = json.loads(support.run_here("describe", "--json", model=export).stdout)
    weights = support.arrays(folder / "runs" / "four" / "best" / "final.npz")
    assert found["parameters"] == sum(values.size for values in weights.values())
    assert (found["network"], found["format_version"]) == ("pointer_generator", FORMAT_VERSION)
    assert [(each["style"], each["started_from"]) for each in found["history"]] == [
        ("legal", "mine"),
        ("legal", "two"),
        ("brief", "three"),
    ]
    assert found["styles"]["brief"]["long_documents"] == "select"
    for path in filter(lambda p: p.is_file(), export.rglob("*")):
        assert str(folder).encode() not in path.read_bytes()


def test_the_table_keeps_its_cells(walked):
    header, *rows = openpyxl.load_workbook(walked[0] / "summaries.xlsx").active.iter_rows()
    added = ["model_summary", "model_score", "unsupported", "cut", "read_share", "risk"]
    assert [cell.value for cell in header] == ["id", "text", "note", *added]
    expected = summaries(walked[0] / "runs" / "three", "legal")
    for cells, article, summary in zip(rows, ARTICLES, expected, strict=True):
        assert [cell.value for cell in cells[:4]] == ["007", article, "=1+1", summary.text]
        assert cells[2].data_type == "s" and 0 < cells[8].value < 1


def test_a_limit_is_stored_holds_says_when_it_cuts_and_can_be_lifted(walked, tmp_path):
    four, articles = walked[0] / "runs" / "four", [row["article"] for row in reports(8, 9)]
    model = opening.load_model(str(four))
    limited = summaries(four, "brief", articles)
    unlimited = support.traces().summarizers.get(model.with_overrides({"max_chars": 0}))
    free = list(unlimited.summarize(articles, "brief"))
    assert max(len(s.text) for s in limited) <= 22 < max(len(s.text) for s in free)
    # The place is the last word of every reference, so a summary without one has not ended.
    places = ("Harbour", "Orchard", "Market", "Bridge", "Library")
    unended = [s for s in limited if not s.text.endswith(places)]
    assert unended and all(s.cut for s in unended)
    more = {"target": walked[0] / "reports.csv", "target_style": "brief", "max_chars": 0}
    prepared, _ = support.prepare(more | {"init_from": four, "run_dir": tmp_path})
    assert prepared.start.styles["brief"].generation.max_chars == 0


def test_the_report_has_the_riskiest_first_and_text_as_text(walked):
    page = (walked[0] / "review.html").read_text()
    entries = json.loads(re.search(r'type="application/json">(.*)</script>', page)[1])["entries"]
    risks = [entry["risk"] for entry in entries]
    assert len(risks) == 9 and risks == sorted(risks, reverse=True) and risks[0] > risks[-1]
    assert "<script>alert" not in page and "<script>alert(1)" in str(entries)


def test_tensorboard_has_the_lead_baseline_under_the_same_tag(walked):
    board = walked[0] / "runs" / "two" / "tensorboard"
    ours, lead = (EventAccumulator(str(f)).Reload() for f in (board, board / "lead_baseline"))
    steps = [[e.step for e in each.Tensors("validation_rouge1/target")] for each in (ours, lead)]
    assert steps == [[0, 25]] * 2


def test_the_student_learns_its_teachers_style_from_other_articles(walked):
    folder, printed = walked
    student = folder / "runs" / "fast"
    (kept,) = student.glob("teacher-*-legal.jsonl")
    taught = {entry["article_hash"] for entry in support.json_lines(kept.read_text())}
    own = {article_hash(row["article"]) for row in legal(130)}
    assert taught == {article_hash(r["article"]) for r in support.stories(150, seed=6)} - own
    assert list(opening.load_model(str(student)).styles) == ["legal"]
    assert all(s.text.startswith("to the ") for s in summaries(student, None))
    assert re.search(
        r"documents a second.*\n(.*\n)+\| teacher.*\n\| student", printed["fast"].stdout
    )
