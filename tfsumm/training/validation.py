"""Scoring a model on validation rows, and choosing its length settings there."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfsumm.checking.checker import Checker
from tfsumm.data.rows import Row
from tfsumm.decoding.summarizer import Decoded, Summarizer
from tfsumm.evaluation import metrics, scoring
from tfsumm.evaluation.metrics import REPORTED
from tfsumm.model.roles import Weights
from tfsumm.options.training import RunOptions
from tfsumm.storage.trained import Style
from tfsumm.training.board import Board
from tfsumm.training.rewarded_samples import RewardedSamples
from tfsumm.training.selection import selection_score
from tfsumm.training.text_rewards import support_reward

_LENGTH_RATIOS = (0.8, 1.2)
_MOST_CUT = 0.03


@dataclass(frozen=True)
class Validation:
    measures: dict[str, float]
    summaries: list[Decoded]


@dataclass(frozen=True)
class Validator:
    """A `selection.Validate` that also shows its results in TensorBoard."""

    summarizer: Summarizer
    rows: dict[str, list[Row]]  # by role
    board: Board
    run: RunOptions
    checker: Checker | None = None  # that of --reward=support
    samples: RewardedSamples | None = None

    @functools.cached_property
    def _leads(self) -> dict[str, dict[str, Any]]:
        return {role: scoring.lead_scores(rows) for role, rows in self.rows.items()}

    def __call__(self, weights: Weights, step: int) -> dict[str, dict[str, float]]:
        summarizer, measures = self.summarizer, {}
        summarizer.graph.assign(weights)
        for role, rows in self.rows.items():
            style = self.run.style_name(role)
            result = validate(summarizer, rows, style)
            measures[role] = result.measures | {"loss": _loss(summarizer, rows, style)}
            if self.checker:
                texts = [summary.text for summary in result.summaries]
                measures[role]["support"] = float(support_reward(self.checker, rows, texts).mean())
            if self.samples:
                self.board.rewarded(step, role, rows[0], self.samples(summarizer, rows[0], style))
            self.board.scalars(
                step, {f"validation_{k}/{role}": v for k, v in measures[role].items()}
            )
            leads = {f"validation_{kind}/{role}": self._leads[role][kind] for kind in REPORTED}
            self.board.baseline(step, leads)
            self.board.samples(step, role, rows, result.summaries)
            self.board.attention(step, role, summarizer, style, rows[0], result.summaries[0])
        return measures


def validate(
    summarizer: Summarizer, rows: Sequence[Row], style: str, settings: Style | None = None
) -> Validation:
    summaries = list(summarizer.summarize(rows, style, settings))
    texts = [summary.text for summary in summaries]
    by_row = metrics.rouge_by_row(rows, texts, REPORTED)
    measures = {kind: float(by_row[kind].mean()) for kind in REPORTED}
    measures["length_ratio"] = metrics.length_ratio(rows, texts)
    measures["cut_share"] = float(np.mean([summary.cut for summary in summaries]))
    return Validation(measures, summaries)


class Trials:
    """Validates one style under several settings, each of them once."""

    def __init__(self, summarizer: Summarizer, rows: Sequence[Row], style: str) -> None:
        self.style = style
        self.of = functools.cache(functools.partial(validate, summarizer, rows, style))


def _loss(summarizer: Summarizer, rows: Sequence[Row], style: str) -> float:
    scored = summarizer.score(((row, row.summary) for row in rows), style)
    return -float(np.mean([np.mean(each.log_probs) for each in scored]))


def tune_lengths(trials: Trials, start: Style, trusts_start: bool = False) -> Style:
    """The length penalty that scores best with the text in shape.

    It only chooses among endings that the model offers. A minimum length would score more, by
    making the model say what it did not mean to. With `trusts_start`, a `start` stays unless it
    writes too much: few rows would choose by luck, and a pre-trained network that is pushed past
    its own ending says the same again, with a fact changed.
    """

    def excess(settings: Style) -> float:
        ratio, cut = (trials.of(settings).measures[key] for key in ("length_ratio", "cut_share"))
        return max(_LENGTH_RATIOS[0] - ratio, ratio - _LENGTH_RATIOS[1], cut - _MOST_CUT, 0)

    def merit(settings: Style) -> float:
        return selection_score(trials.of(settings).measures, "rouge") - 100 * excess(settings)

    measures = trials.of(start).measures
    is_long = measures["length_ratio"] > _LENGTH_RATIOS[1]
    if trusts_start and not (is_long := is_long or measures["cut_share"] > _MOST_CUT):
        return start
    factors = (1, 0.5, 0) if is_long else (1, 1.5, 2)
    tried = (dataclasses.replace(start, length_penalty=start.length_penalty * k) for k in factors)
    return max(tried, key=merit)
