"""Chooses on validation rows how a style searches and rates risk. No weight changes."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tfsumm.data.rows import Row
from tfsumm.decoding import calibration
from tfsumm.decoding.summarizer import SummarizerPool
from tfsumm.evaluation import metrics, scoring
from tfsumm.evaluation.scoring import RecentValidations, Validation, selection_score
from tfsumm.model.roles import Weights
from tfsumm.options.train_config import TrainConfig
from tfsumm.storage.style import Style
from tfsumm.storage.trained import TrainedModel
from tfsumm.training.setup.preparation import Prepared

log = logging.getLogger(__name__)

_LENGTH_RATIOS = (0.8, 1.2)
_MOST_CUT = 0.03


class _Fitted(NamedTuple):
    weights: Weights
    style: Style
    texts: dict[Row, str]  # its summaries of the validation rows


@dataclass(frozen=True)
class StyleFitter:
    config: TrainConfig
    prepared: Prepared
    pool: SummarizerPool
    recent: RecentValidations = dataclasses.field(default_factory=RecentValidations)
    _fitted: list[_Fitted] = dataclasses.field(default_factory=list)

    def fit(
        self, model: TrainedModel, role: str, name: str
    ) -> tuple[TrainedModel, dict[str, float]]:
        """Returns `model` with its style `name` fitted to the rows of `role`, and its scores on
        them.
        """
        rows, summarizer = self.prepared.validation[role], self.pool.get(model)
        trials = functools.partial(self.recent.of, summarizer, model.weights, rows, name)
        style = model.styles[name]
        if self.config.schedule.tune_lengths:
            untuned = style.replace(length_penalty=self.config.decode.length_penalty)
            # Of a passage, even a pre-trained network ends early, with half of the facts unsaid.
            trusts_start = model.family.knows_when_to_end and not style.reading.by_passages
            style = tune_lengths(trials, untuned, trusts_start)
            log.info("%s style: length penalty %.1f", name, style.generation.length_penalty)
        result = trials(style)
        texts = [summary.text for summary in result.summaries]
        rouge = metrics.rouge_by_row(rows, texts, ["rougeL"])["rougeL"]
        signs = [summary.signs for summary in result.summaries]
        style = style.replace(risk=calibration.fit(signs, rouge))
        self._fitted.append(_Fitted(model.weights, style, dict(zip(rows, texts, strict=True))))
        return dataclasses.replace(model, styles=model.styles | {name: style}), result.measures

    def texts(self, model: TrainedModel, name: str, rows: list[Row]) -> list[str]:
        """Returns `model`'s summaries of `rows`.

        Search is slow, so those that `fit` made are used.
        """
        for weights, style, texts in self._fitted:
            if weights is model.weights and style is model.styles[name] and set(rows) <= set(texts):
                return [texts[row] for row in rows]
        return [output.text for output in scoring.model_outputs(self.pool.get(model), rows, name)]


def tune_lengths(
    trials: Callable[[Style], Validation], start: Style, trusts_start: bool = False
) -> Style:
    """Returns the length penalty that scores best with the text in shape.

    It only chooses among endings that the model offers. A minimum length would score more, by
    making the model say what it did not mean to. With `trusts_start`, a `start` stays unless it
    writes too much: few rows would choose by luck, and a pre-trained network that is pushed past
    its own ending says the same again, with a fact changed.
    """

    def excess(settings: Style) -> float:
        ratio, cut = (trials(settings).measures[key] for key in ("length_ratio", "cut_share"))
        return max(_LENGTH_RATIOS[0] - ratio, ratio - _LENGTH_RATIOS[1], cut - _MOST_CUT, 0)

    def merit(settings: Style) -> float:
        return selection_score(trials(settings).measures) - 100 * excess(settings)

    measures = trials(start).measures
    is_long = measures["length_ratio"] > _LENGTH_RATIOS[1]
    if trusts_start and not (is_long := is_long or measures["cut_share"] > _MOST_CUT):
        return start
    factors = (1, 0.5, 0) if is_long else (1, 1.5, 2)
    tried = (start.replace(length_penalty=start.generation.length_penalty * k) for k in factors)
    return max(tried, key=merit)
