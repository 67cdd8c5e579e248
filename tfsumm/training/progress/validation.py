"""Validates a phase's weights as it trains."""

import functools
import logging
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tfsumm.checking.checker import Checker
from tfsumm.data.corpus import draw
from tfsumm.data.rows import Row
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.evaluation import scoring
from tfsumm.evaluation.metrics import REPORTED
from tfsumm.model.roles import Weights
from tfsumm.options.training import RunOptions
from tfsumm.progress import example
from tfsumm.training.progress.board import Board
from tfsumm.training.rewards.rewarded_samples import RewardedSamples
from tfsumm.training.rewards.text_rewards import support_reward
from tfsumm.training.setup.alignment import Aligner

log = logging.getLogger(__name__)

_SHOWN = 2  # summaries that each validation prints
_MOST_PASSAGES = 32  # whose loss is taken


@dataclass(frozen=True)
class Validator:
    """A `selection.Validate` that also shows its results in TensorBoard."""

    summarizer: Summarizer
    rows: dict[str, list[Row]]  # by role
    board: Board
    run: RunOptions
    checker: Checker | None = None  # that of --reward=support
    samples: RewardedSamples | None = None
    recent: scoring.RecentValidations = field(default_factory=scoring.RecentValidations)
    searches: bool = True  # if not, only the loss is measured, and only the shown rows are searched

    @functools.cached_property
    def _leads(self) -> dict[str, dict[str, Any]]:
        return {role: scoring.lead_scores(rows) for role, rows in self.rows.items()}

    @functools.cached_property
    def _examples(self) -> dict[str, list[Row]]:
        """Returns the validation rows as training examples.

        By passages, those are some of their passages.
        """
        rows_by_role = dict(self.rows)
        for role, rows in self.rows.items():
            style = self.summarizer.trained.styles[self.run.style_name(role)]
            if style.reading.by_passages:
                passages = draw(Aligner(style, rows).examples(rows), _MOST_PASSAGES, 0)
                rows_by_role[role] = [
                    replace(row, article=row.excerpt or "") for row in passages
                ] or rows
        return rows_by_role

    def __call__(self, weights: Weights, step: int) -> dict[str, dict[str, float]]:
        summarizer, measures = self.summarizer, {}
        summarizer.graph.assign(weights)
        for role, rows in self.rows.items():
            style, examples = self.run.style_name(role), self._examples[role]
            if self.searches:
                settings = summarizer.trained.styles[style]
                result = self.recent.of(summarizer, weights, rows, style, settings)
            else:
                result = scoring.Validation({}, list(summarizer.summarize(rows[:_SHOWN], style)))
            scored = summarizer.score(((row, row.summary) for row in examples), style)
            loss = -float(np.mean([np.mean(scored_row.log_probs) for scored_row in scored]))
            measures[role] = result.measures | {"loss": loss}
            if self.checker:
                texts = [summary.text for summary in result.summaries]
                measures[role]["support"] = float(support_reward(self.checker, rows, texts).mean())
            if self.samples:
                self.board.rewarded(
                    step, role, examples[0], self.samples(summarizer, examples[0], style)
                )
            tagged = {f"validation_{kind}/{role}": value for kind, value in measures[role].items()}
            self.board.scalars(step, tagged)
            leads = {f"validation_{kind}/{role}": self._leads[role][kind] for kind in REPORTED}
            self.board.baseline(step, leads if self.searches else {})
            if role == list(self.rows)[-1]:
                for row, summary in zip(rows[:_SHOWN], result.summaries, strict=False):
                    shown = {"reference": row.summary, "summary": summary.text}
                    log.info("%s", example(f"{role} id {row.id}, at step {step}", shown))
            self.board.samples(step, role, rows, result.summaries)
            if examples is rows:
                self.board.attention(step, role, summarizer, style, rows[0], result.summaries[0])
        return measures
