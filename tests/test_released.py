"""What a released tfsumm wrote must open in every later one. Never regenerate these folders."""

import json
import shutil

import pytest

from tests import support
from tfsumm import api
from tfsumm.serving.versions import Version

EXPECTED = json.loads((support.RELEASED / "expected.json").read_text())


@pytest.mark.parametrize("place", ["run", "run/export"])
def test_it_summarizes_as_it_did(place):
    model = api.load(support.RELEASED / place)
    for style in model.styles:
        found = model.summarize(EXPECTED["articles"], style)
        assert [[s.text, pytest.approx(s.score, abs=1e-4)] for s in found] == EXPECTED[style]


def test_the_server_loads_the_export():
    found = Version(support.RELEASED / "run" / "export" / "1").run(
        "serving_default", {"article": EXPECTED["articles"]}
    )
    assert [text.decode() for text in found["summary"]] == [text for text, _ in EXPECTED["target"]]


def test_the_run_resumes(tmp_path, caplog):
    folder = shutil.copytree(support.RELEASED / "run", tmp_path / "run")
    api.train(run_dir=folder, coverage_steps=6)
    assert "Resuming coverage at step 5" in caplog.text
    assert (folder / "checkpoints" / "coverage-6.npz").is_file()


@pytest.mark.parametrize(
    ("place", "record"), [("", "run.json"), ("export", "1/assets.extra/tfsumm.json")]
)
def test_a_newer_format_is_refused_by_name(place, record, tmp_path):
    folder = shutil.copytree(support.RELEASED / "run" / place, tmp_path / "model")
    (folder / record).write_text('{"format_version": 99}')
    with pytest.raises(api.UserError, match="format version 99"):
        api.load(folder)
