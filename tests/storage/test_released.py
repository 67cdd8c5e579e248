"""What a released tfsumm wrote must open in every later one. Never regenerate these folders."""

import json
import shutil

import pytest

from tests import support
from tfsumm import api
from tfsumm.data.splits import Use
from tfsumm.options.train_config import TrainConfig
from tfsumm.serving.versions import Version
from tfsumm.storage import formats, seen
from tfsumm.storage.opening import load_model

FORMATS = sorted(support.RELEASED.parent.glob("format-*"))
by_format = pytest.mark.parametrize("released", FORMATS, ids=lambda folder: folder.name)


# Teacher-forced log-probabilities of `pairs`, by run and style. No rule of search can move them.
RECORD = json.loads((support.RELEASED.parent / "log_probs.json").read_text())
PLACES = [
    (run, folder)
    for run in RECORD["runs"]
    for folder in (".", "export")
    if (support.RELEASED.parent / run / folder).is_dir()
]


def assert_scores_as(model, expected, tolerance):
    assert set(model.styles) == set(expected)
    summarizer = support.traces().summarizers.get(model)
    for style, rows in expected.items():
        scored = summarizer.score(RECORD["pairs"], style)
        assert [pytest.approx(each.log_probs, abs=tolerance) for each in scored] == rows


@pytest.mark.parametrize(("run", "folder"), PLACES)
def test_it_gives_each_token_the_probability_that_it_did(run, folder):
    model = load_model(str(support.RELEASED.parent / run / folder))
    assert_scores_as(model, RECORD["runs"][run], 2e-4)


@by_format
def test_it_summarizes_in_every_style(released):
    model = api.load(released / "run")
    articles = json.loads((released / "expected.json").read_text())["articles"]
    articles = list(filter(None, articles))
    for style in model.styles:
        assert all(-100 < each.score < 0 for each in model.summarize(articles, style))


@by_format
def test_the_server_loads_the_export(released):
    expected = json.loads((released / "expected.json").read_text())
    found = Version(released / "run" / "export" / "1").run(
        "serving_default", {"article": expected["articles"]}
    )
    assert [text.decode() for text in found["summary"]] == [text for text, _ in expected["target"]]


def test_a_run_of_format_1_is_made_longer_as_it_was(tmp_path, caplog):
    folder = shutil.copytree(support.RELEASED / "run", tmp_path / "run")
    support.train_here({"run_dir": folder, "tokenizer": "words", "coverage_steps": 9})
    assert "Resuming coverage at step 5" in caplog.text
    model = load_model(str(folder / "checkpoints" / "coverage-9.npz"))
    assert_scores_as(model, RECORD["format-1 after coverage step 9"], 1e-3)


@pytest.mark.parametrize(
    "name", ["format-2/stopped-lstm", "format-2/stopped-t5", "format-3/stopped-t5"]
)
def test_a_stopped_run_resumes_to_the_weights_that_its_own_version_reached(name, tmp_path):
    released = support.RELEASED.parent / name
    folder = shutil.copytree(released / "run", tmp_path / "run")
    before = seen.read(folder)
    support.train_here({"run_dir": folder})
    expected = support.arrays(released / "resumed.npz")
    state = support.arrays(folder / "checkpoints" / "transfer-8.npz")
    support.assert_same_arrays({name: state[name] for name in expected}, expected, 1e-4)
    unused = {Use.SET_ASIDE, Use.RESERVED} if "format-3" in name else set()
    assert {Use.TRAINED, Use.VALIDATED} == set(before.uses) - unused
    assert before.uses.tolist() == seen.read(folder).uses.tolist()


def test_every_later_option_has_a_value_for_format_1():
    stored = json.loads((support.RELEASED / "run" / "run.json").read_text())["options"]
    assert set(TrainConfig.from_options({}).as_dict()) == set(formats.run_options(stored))


@pytest.mark.parametrize(
    ("place", "record"), [("", "run.json"), ("export", "1/assets.extra/tfsumm.json")]
)
def test_a_newer_format_is_refused_by_name(place, record, tmp_path):
    folder = shutil.copytree(support.RELEASED / "run" / place, tmp_path / "model")
    (folder / record).write_text('{"format_version": 99}')
    with pytest.raises(api.UserError, match="format version 99"):
        api.load(folder)


@pytest.mark.parametrize("flag", ["run_dir", "init_from"])
def test_a_checkers_run_is_not_trained_on(flag, corpora, tmp_path):
    folder = shutil.copytree(
        support.RELEASED.parent / "format-3" / "checker" / "run", tmp_path / "a"
    )
    given = {"run_dir": tmp_path / "new", flag: folder}
    with pytest.raises(api.UserError, match=r"no longer trained.*--checker=default"):
        api.train(**given, target=corpora["target"])
