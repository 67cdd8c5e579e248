"""Chooses cheaper search for `export --fast`, on validation rows."""

import itertools
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfsumm.data.rows import Row
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.evaluation import metrics, paired
from tfsumm.options.declaration import show
from tfsumm.storage.trained import TrainedModel

log = logging.getLogger(__name__)

MOST_COST = 0.5  # in ROUGE-1
# Two searches of one model differ widely on each row, which fewer rows do not average out.
LEAST_ROWS, MOST_ROWS = 200, 1000
_SHORTLISTS, _BEAMS, _READ_SHARES = (8000, 2000), (2, 1), (0.5, 0.25)


@dataclass(frozen=True)
class _Trial:
    flags: dict[str, Any]
    rouge: np.ndarray  # [rows]
    seconds: float  # of processor time, which other programs disturb less than they do the clock


def choose(model: TrainedModel, style: str, rows: Sequence[Row]) -> dict[str, Any]:
    """Returns the flags of the fastest settings that cost under `MOST_COST` on `rows`.

    Each kind of saving is taken as far as it goes, on top of those that were kept before it.
    """
    if len(rows) < LEAST_ROWS:
        log.warning(
            "warning: %d validation rows are too few to tell what a cheaper search costs, so "
            "search stays as it is; give --data with %d or more pairs that were not trained on",
            *(len(rows), LEAST_ROWS),
        )
        return {}
    full = best = _tried(model, style, rows, {})
    for steps in _cheaper(model, style):
        trials = (_tried(model, style, rows, best.flags | step, full) for step in steps)
        harmless = itertools.takewhile(lambda t: (full.rouge - t.rouge).mean() < MOST_COST, trials)
        best = min([best, *harmless], key=lambda trial: trial.seconds)
    change = paired.difference(best.rouge, full.rouge)
    log.info(
        "Chose %s: %.1f times as fast, and ROUGE-1 changes by %+.1f (%+.1f to %+.1f) on %d rows",
        *(_shown(best.flags), full.seconds / best.seconds, change["mean"], *change["interval"]),
        len(rows),
    )
    return best.flags


def _cheaper(model: TrainedModel, style: str) -> list[list[dict[str, Any]]]:
    """Lists each kind of saving, from its mildest step to its boldest."""
    decode, most_read = model.decode, model.options.max_enc_steps
    has_words = model.family.has_vocabulary_to_extend
    size = decode.shortlist or (len(model.vocabulary) if has_words else np.inf)
    windows = [max(int(share * most_read), 1) for share in _READ_SHARES]
    reading: list[dict[str, Any]] = [{"max_enc_steps": size} for size in windows]
    if model.styles[style].reading.in_windows:  # smaller windows would still read it all
        reading = [
            {"long_documents": "select" if model.styles[style].reading.scorer else "truncate"}
        ]
    shortlists = [{"shortlist": count} for count in _SHORTLISTS if count < size]
    beams = [{"beam_size": beam} for beam in _BEAMS if beam < decode.beam_size]
    return [reading, shortlists, beams]


def _tried(
    model: TrainedModel,
    style: str,
    rows: Sequence[Row],
    flags: dict[str, Any],
    full: _Trial | None = None,
) -> _Trial:
    summarizer = Summarizer.of_style(model.with_overrides(flags), style)
    list(summarizer.summarize(rows[:1], style))  # the first call traces
    began = time.process_time()
    texts = [result.text for result in summarizer.summarize(rows, style)]
    seconds = time.process_time() - began
    trial = _Trial(flags, metrics.rouge_by_row(rows, texts, ["rouge1"])["rouge1"], seconds)
    speed = (full or trial).seconds / seconds
    log.info("%s: ROUGE-1 %.1f, %.1f times as fast", _shown(flags), trial.rouge.mean(), speed)
    return trial


def _shown(flags: dict[str, Any]) -> str:
    return " ".join(itertools.starmap(show, flags.items())) or "the model's own search"
