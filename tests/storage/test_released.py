"""What a released tfsumm wrote must open in every later one. Never regenerate these folders."""

import dataclasses
import json
import shutil

import pytest

from tests import support
from tfsumm import api
from tfsumm.data.splits import Use
from tfsumm.options.train_config import TrainConfig
from tfsumm.serving.versions import Version
from tfsumm.storage import arrays, formats, seen
from tfsumm.storage.opening import load_model

FORMATS = sorted(support.RELEASED.parent.glob("format-*"))
by_format = pytest.mark.parametrize("released", FORMATS, ids=lambda folder: folder.name)


@by_format
@pytest.mark.parametrize("place", ["run", "run/export"])
def test_it_summarizes_as_it_did(released, place, replace_cut):
    # The records of untrained styles have words that loop, which today's search would cut off.
    replace_cut("_before_any_endless_word", lambda codec, found: True)
    # Today's search lets a pre-trained network repeat more words than that of format 2 did.
    search = {"block_ngram": 3} if released.name == "format-2" else {}
    model = api.load(released / place, **search)
    expected = json.loads((released / "expected.json").read_text())
    assert {"articles", *model.styles} == set(expected)
    for style in model.styles:
        found = model.summarize(expected["articles"], style)
        assert [[s.text, pytest.approx(s.score, abs=1e-4)] for s in found] == expected[style]


@by_format
def test_the_server_loads_the_export(released):
    expected = json.loads((released / "expected.json").read_text())
    found = Version(released / "run" / "export" / "1").run(
        "serving_default", {"article": expected["articles"]}
    )
    assert [text.decode() for text in found["summary"]] == [text for text, _ in expected["target"]]


def test_the_run_resumes_to_the_weights_that_its_own_version_reached(tmp_path, caplog):
    recorded = json.loads((support.RELEASED / "resumed.json").read_text())
    folder = shutil.copytree(support.RELEASED / "run", tmp_path / "run")
    # The record is of a phase of nine steps. Making one longer no longer winds its schedule back.
    state, facts = arrays.load(path := folder / "checkpoints" / "coverage-5.npz")
    arrays.save(path, state, facts | {"lengths": facts["lengths"] | {"coverage": 9}})
    support.train_here({"run_dir": folder, "tokenizer": "words", "coverage_steps": 9})
    assert "Resuming coverage at step 5" in caplog.text
    expected = support.arrays(support.RELEASED / "resumed.npz")
    state = support.arrays(folder / "checkpoints" / "coverage-9.npz")
    weights = {name: state[name] for name in expected}
    support.assert_same_arrays(weights, expected, 2e-5)  # the four steps move them by up to 0.02

    model = dataclasses.replace(load_model(str(folder)), weights=weights)
    summarizer = support.traces().summarizers.get(model)
    for style in model.styles:
        found = summarizer.summarize(recorded["articles"], style)
        assert [[s.text, pytest.approx(s.score, abs=1e-5)] for s in found] == recorded[style]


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


def test_a_checkers_run_checks_as_it_did():
    released = support.RELEASED.parent / "format-3" / "checker"
    expected = json.loads((released / "expected.json").read_text())
    found = api.check(expected["articles"], expected["summaries"], released / "run")
    copy, other_copy, wrong_amount, asked = (each.support for each in found)
    # Today's rules for a copied sentence and for an amount hold for every checker.
    assert (copy, other_copy) == (1, 1)
    assert [wrong_amount / 0.495, asked] == pytest.approx(expected["support"][2:], abs=1e-4)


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
