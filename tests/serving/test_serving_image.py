"""Exports in the TensorFlow of the image that export/compose.yaml names. It installs that wheel."""

import os
import re
import subprocess
import sys

import pytest

from tests import support
from tests.model.test_contract import ARTICLES, NETWORKS
from tfsumm import api
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.serving.exporter import export

pytestmark = pytest.mark.skipif(
    not os.environ.get("TFSUMM_TEST_IMAGE"),
    reason="installs an older TensorFlow: set TFSUMM_TEST_IMAGE=1",
)


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    compose = (support.ROOT / "export" / "compose.yaml").read_text()
    version = re.search(r"image: tensorflow/serving:(\S+)", compose)[1]
    folder = tmp_path_factory.mktemp("image")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    wheels = [f"tensorflow=={version}", f"tensorflow-text=={version.rpartition('.')[0]}.*"]
    install = [folder / "bin" / "pip", "install", "-q", "--no-compile", "--no-deps", *wheels]
    subprocess.run(install, check=True)
    return folder / "bin" / "python"


@pytest.mark.parametrize("network", NETWORKS)
def test_a_new_export_runs(network, python, tmp_path):
    summarizer = Summarizer(NETWORKS[network]())
    expected = [summary.text for summary in summarizer.summarize(ARTICLES)]
    assert support.run_in_c(export(summarizer, tmp_path), ARTICLES, python) == expected


def test_a_released_export_runs(python):
    folder, articles = support.RELEASED / "run" / "export" / "1", [support.stories(1)[0]["article"]]
    expected = [summary.text for summary in api.load(folder).summarize(articles)]
    assert support.run_in_c(folder, articles, python) == expected
