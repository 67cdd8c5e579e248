"""Choosing a style's length settings on validation rows."""

import dataclasses
from functools import partial

import pytest

from tests import support
from tfsumm.data.rows import Row
from tfsumm.decoding.summarizer import Decoded
from tfsumm.evaluation.scoring import validate
from tfsumm.storage import opening
from tfsumm.training.setup.style_fitting import tune_lengths

WORDS = [f"w{n}" for n in range(30)]
START = support.style("plain", 2, 30, 1.0)


@dataclasses.dataclass
class Copier:
    """Writes an article's first words: `usual` of them, more if it must, and as it is paid."""

    usual: int
    cut_from: int = 99

    def summarize(self, articles, style, settings, on_batch):
        count = max(settings.generation.min_length, self.usual) + round(
            2 * settings.generation.length_penalty - 2
        )
        blank = dict.fromkeys(field.name for field in dataclasses.fields(Decoded))
        for row in articles:
            text = " ".join(row.article.split()[:count])
            yield Decoded(**blank | {"text": text, "cut": count >= self.cut_from})


@pytest.mark.parametrize(
    ("copier", "reference", "penalty"),
    [
        (Copier(3), WORDS[:10], 2.0),
        (Copier(10), WORDS[:10], 1.0),
        (Copier(11), WORDS[:9], 0.0),
        (Copier(3, cut_from=5), WORDS[:10], 1.5),
        # ROUGE would gain from 7 words, which is too long.
        (Copier(5), WORDS[2:7], 1.5),
    ],
)
def test_the_best_rouge_whose_text_stays_in_shape_wins_and_no_minimum_pads(
    copier, reference, penalty
):
    rows = [Row(0, " ".join(WORDS), (" ".join(reference),))]
    tuned = tune_lengths(partial(validate, copier, rows, "target"), START)
    assert (tuned.generation.min_length, tuned.generation.length_penalty) == (2, penalty)


@pytest.mark.parametrize(("usual", "penalty"), [(9, 1.0), (3, 1.0), (13, 0.0)])
def test_a_trusted_start_is_tuned_only_if_it_writes_too_much(usual, penalty):
    rows = [Row(0, " ".join(WORDS), (" ".join(WORDS[:10]),))]
    assert (
        tune_lengths(
            partial(validate, Copier(usual), rows, "target"), START, True
        ).generation.length_penalty
        == penalty
    )


def test_a_run_stores_its_tuned_lengths_with_the_model(tmp_path, monkeypatch):
    asked = []

    def tune(trials, start, trusts_start):
        assert not trusts_start  # an LSTM
        asked.append((start.format.casing, len(trials(start).summaries)))
        return start.replace(length_penalty=1.5)

    monkeypatch.setattr("tfsumm.training.setup.style_fitting.tune_lengths", tune)
    target = support.write_rows(tmp_path / "rows.jsonl", support.stories(20, "target", 5))
    still = {"transfer_steps": 1, "transfer_lr": 0, "eta_start": 0, "eta_end": 0}
    data = {"init_from": support.RELEASED / "run", "target": target, "run_dir": tmp_path / "run"}
    for _ in range(2):
        support.train_here(support.TINY | data | {"tune_lengths": True, **still})
    assert asked == [("capitals", 4)]  # once, in the target's style, on its held-out rows
    styles = opening.load_model(str(tmp_path / "run")).styles
    assert (
        styles["source"].generation.length_penalty,
        styles["target"].generation.length_penalty,
    ) == (1, 1.5)
