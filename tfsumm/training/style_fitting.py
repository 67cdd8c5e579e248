"""Choosing on validation rows how a style searches, reads and rates risk. No weight changes."""

import dataclasses
import logging
from dataclasses import dataclass
from typing import NamedTuple

from tfsumm.data.rows import Row
from tfsumm.decoding import risk
from tfsumm.decoding.summarizer import SummarizerPool
from tfsumm.evaluation import metrics, scoring
from tfsumm.model.roles import Weights
from tfsumm.options.train_config import TrainConfig
from tfsumm.storage.trained import Style, TrainedModel
from tfsumm.training import validation
from tfsumm.training.preparation import Prepared
from tfsumm.training.selection import selection_score

log = logging.getLogger(__name__)

_TIE = 0.3  # in mean ROUGE


class _Fitted(NamedTuple):
    weights: Weights
    style: Style
    texts: dict[Row, str]  # its summaries of the validation rows


@dataclass(frozen=True)
class StyleFitter:
    config: TrainConfig
    prepared: Prepared
    pool: SummarizerPool
    _fitted: list[_Fitted] = dataclasses.field(default_factory=list)

    def fit(
        self, model: TrainedModel, role: str, name: str
    ) -> tuple[TrainedModel, dict[str, float]]:
        """`model` with its style `name` fitted to the rows of `role`, and its scores on them."""
        rows, summarizer = self.prepared.validation[role], self.pool.get(model)
        trials = validation.Trials(summarizer, rows, name)
        style = self._lengths(trials, self._reading(trials, model.styles[name]), model)
        result = trials.of(style)
        texts = [each.text for each in result.summaries]
        rouge = metrics.rouge_by_row(rows, texts, ["rougeL"])["rougeL"]
        style = dataclasses.replace(
            style, risk=risk.fit([s.signs for s in result.summaries], rouge)
        )
        self._fitted.append(_Fitted(model.weights, style, dict(zip(rows, texts, strict=True))))
        return dataclasses.replace(model, styles=model.styles | {name: style}), result.measures

    def texts(self, model: TrainedModel, name: str, rows: list[Row]) -> list[str]:
        """`model`'s summaries of `rows`. Search is slow, so those that `fit` made are used."""
        for weights, style, texts in self._fitted:
            if weights is model.weights and style is model.styles[name] and set(rows) <= set(texts):
                return [texts[row] for row in rows]
        return [each.text for each in scoring.model_outputs(self.pool.get(model), rows, name)]

    def _lengths(self, trials: validation.Trials, style: Style, model: TrainedModel) -> Style:
        if not self.config.schedule.tune_lengths:
            return style
        untuned = dataclasses.replace(style, length_penalty=self.config.decode.length_penalty)
        style = validation.tune_lengths(trials, untuned, model.family.is_pretrained)
        log.info("%s style: length penalty %.1f", trials.style, style.length_penalty)
        return style

    def _reading(self, trials: validation.Trials, style: Style) -> Style:
        """The cheapest of the ways that tie, up to the one that the style was trained with."""
        if self.config.limits.long_documents != "auto" or style.long_documents == "truncate":
            return style
        names = ("truncate", "select", "windows")[: 2 + style.windows]
        ways = {way.long_documents: way for way in map(style.reading, names)}
        scores = {n: selection_score(trials.of(w).measures, "rouge") for n, w in ways.items()}
        shown = ", ".join(f"{score:.1f} with {name}" for name, score in scores.items())
        log.info("%s style: mean ROUGE is %s", trials.style, shown)
        return next(ways[n] for n, score in scores.items() if score >= max(scores.values()) - _TIE)
