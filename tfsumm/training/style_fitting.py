"""Choosing on validation rows how a style searches, reads and rates risk. No weight changes."""

import dataclasses
import logging
from dataclasses import dataclass

from tfsumm.decoding import risk
from tfsumm.decoding.summarizer import SummarizerPool
from tfsumm.evaluation import metrics
from tfsumm.options.train_config import TrainConfig
from tfsumm.storage.trained import Style, TrainedModel
from tfsumm.training import validation
from tfsumm.training.preparation import Prepared
from tfsumm.training.selection import selection_score

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StyleFitter:
    config: TrainConfig
    prepared: Prepared
    pool: SummarizerPool

    def fit(
        self, model: TrainedModel, role: str, name: str
    ) -> tuple[TrainedModel, dict[str, float]]:
        """`model` with its style `name` fitted to the rows of `role`, and its scores on them."""
        rows, summarizer = self.prepared.validation[role], self.pool.get(model)
        trials = validation.Trials(summarizer, rows, name)
        style = self._reading(trials, self._lengths(trials, model, role))
        result = trials.of(style)
        texts = [each.text for each in result.summaries]
        rouge = metrics.rouge_by_row(rows, texts, ["rougeL"])["rougeL"]
        style = dataclasses.replace(
            style, risk=risk.fit([s.signs for s in result.summaries], rouge)
        )
        return dataclasses.replace(model, styles=model.styles | {name: style}), result.measures

    def _lengths(self, trials: validation.Trials, model: TrainedModel, role: str) -> Style:
        style, decode = model.styles[trials.style], self.config.decode
        if not self.config.schedule.tune_lengths:
            return style
        untuned = dataclasses.replace(
            style, min_length=decode.min_dec_steps, length_penalty=decode.length_penalty
        )
        lengths = self.prepared.examples[role].index["summary"]
        style = validation.tune_lengths(trials, untuned, lengths, model.family.is_pretrained)
        message = "%s style, on the %s: at least %d tokens, length penalty %.1f"
        log.info(message, trials.style, role, style.min_length, style.length_penalty)
        return style

    def _reading(self, trials: validation.Trials, style: Style) -> Style:
        if not style.selects or self.config.limits.long_documents != "auto":
            return style
        ways = [dataclasses.replace(style, selects=False), style]
        scores = [selection_score(trials.of(way).measures, "rouge") for way in ways]
        message = "%s style: mean ROUGE is %.1f reading the start, and %.1f the best sentences"
        log.info(message, trials.style, *scores)
        return ways[scores.index(max(scores))]
