"""Risk, the page that is ordered by it, and choosing sentences."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tfsumm import api
from tfsumm.data.rows import Row
from tfsumm.decoding import calibration
from tfsumm.decoding.ranking import risk
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.text import excerpts


def test_risk_follows_the_sign_that_tells_on_validation_rows():
    dice, count = np.random.default_rng(0), len(calibration.usual_weights()) - 1
    signs = dice.normal(size=(2000, count)).astype(np.float32)
    rouge = -signs[:, 5] + 0.3 * dice.normal(size=2000)  # the usual weights ignore this sign
    weights = tf.constant([calibration.fit(signs[:1000].tolist(), rouge[:1000])])
    sound, flawed = (
        risk.risk(signs[None, 1000:], tf.fill([1, 1000], flaw), weights).numpy()[0]
        for flaw in (False, True)
    )
    worst = rouge[1000:] < np.quantile(rouge, 0.2)
    assert (sound[worst, None] > sound[~worst]).mean() > 0.9 and (flawed > sound).all()
    assert calibration.fit(signs[:19].tolist(), rouge[:19]) == ()


def test_the_page_is_not_written_over_an_input(tmp_path):
    data = support.write_rows(
        tmp_path / "d.jsonl", [{"article": "It cost 15 in May.", "summary": "x"}]
    )
    ours = support.write_rows(
        tmp_path / "p.jsonl", [{"summary": "It cost 5, not 15, in June & May."}]
    )
    for read in (data, ours):
        with pytest.raises(api.UserError, match="would overwrite an input"):
            api.evaluate(data, predictions=ours, report=read)


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. J. Smith came, e.g. by car. ", "“Why?” ", "Nobody\nknows.\n\n", "A heading\n", "End"],
        ["今日は晴れ。", "明日は雨。"],
        [" ... "],
        [""],
    ],
)
def test_a_documents_sentences_join_to_the_document(expected):
    found = excerpts.sentences(tf.constant("".join(expected)))
    assert [text.decode() for text in found.text.numpy()] == expected
    assert np.isfinite(found.traits).all()


def test_the_page_is_told_which_sentences_were_selected(model):
    trained = model._summarizer.trained
    scorer = np.zeros(excerpts.TRAITS + excerpts.CUES)
    scorer[[4, excerpts.TRAITS - 1]] = 1, 10  # for a late place, and for having a number
    style = trained.styles["target"].replace(scorer=tuple(scorer), strategy="select")
    selecting = Summarizer(dataclasses.replace(trained, styles={"target": style}))
    row = Row(0, "Café shut. " * 40 + "It cost 15. " + "It rained. " * 40)
    (found,) = selecting.summarize([row])
    spans = selecting.read_spans(row, "target", found.read_share)
    assert any(row.article[start:end].startswith("It cost 15.") for start, end in spans)
    assert (
        all(any(a <= start < b for a, b in spans) for start, _ in found.spans) and len(spans) < 15
    )
