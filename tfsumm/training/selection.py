"""Validating a phase's model as it trains, and keeping its best."""

import dataclasses
import logging
from typing import Any

import numpy as np

from tfsumm.decoding.summarizer import Summarizer
from tfsumm.errors import TrainingError
from tfsumm.model import trained
from tfsumm.model.pointer_generator import Weights
from tfsumm.model.trained import TrainedModel
from tfsumm.training.board import Board
from tfsumm.training.phases import Phase
from tfsumm.training.preparation import Prepared
from tfsumm.training.run_folder import RunFolder
from tfsumm.training.validation import style_of, validate, validation_loss

log = logging.getLogger(__name__)


def refuse_non_finite(arrays: Weights) -> None:
    for name, values in arrays.items():
        if not np.isfinite(values).all():
            raise TrainingError(f"{name} is no longer finite; the last checkpoint is whole")


class Selector:
    """The phase's best file is its only state, so a resumed run decides as an unbroken one does."""

    def __init__(
        self,
        phase: Phase,
        prepared: Prepared,
        folder: RunFolder,
        summarizer: Summarizer,
        board: Board,
        before: dict[str, Any],
    ) -> None:
        """`before` holds the facts of the best file that this phase starts from."""
        self._phase, self._prepared, self._summarizer, self._board = (
            phase,
            prepared,
            summarizer,
            board,
        )
        self._path = folder.best(phase.name)
        self._best = trained.load_arrays(self._path)[1] if self._path.is_file() else {}
        self._source_at_start = (self._best or before).get("source_at_start")

    def validate(self, weights: Weights, step: int, board_step: int) -> bool:
        """Keeps `weights` if they are the best so far. Returns whether patience has run out."""
        phase, schedule = self._phase, self._phase.config.schedule
        refuse_non_finite(weights)
        self._summarizer.graph.model.assign_weights(weights)
        scores, shown = {}, []
        for role in phase.watched:
            rows, style = self._prepared.validation[role], style_of(role)
            result = validate(self._summarizer, rows, style)
            result.measures["loss"] = validation_loss(self._summarizer, rows, style)
            scores[role] = result.score(schedule.select_by)
            self._board.scalars(
                board_step, {f"validation_{k}/{role}": v for k, v in result.measures.items()}
            )
            self._board.samples(board_step, role, rows, result.summaries)
            self._board.attention(
                board_step, role, self._summarizer, style, rows[0].article, result.summaries[0]
            )
            shown.append(
                "{role} ROUGE {rouge1:.1f} / {rouge2:.1f} / {rougeLsum:.1f}, loss {loss:.3f}, "
                "length {length_ratio:.2f}".format(role=role, **result.measures)
            )

        keeps_source = True
        if phase.interleaves:
            if self._source_at_start is None:
                self._source_at_start = scores["source"]
            keeps_source = scores["source"] >= self._source_at_start - schedule.source_tolerance
        score = float(np.mean([scores[role] for role in phase.judged_on]))
        is_best = not self._best or (keeps_source and score > self._best["score"])
        if is_best:
            self._best = {"score": score, "step": step, "source_at_start": self._source_at_start}
            trained.save_best(self._path, self._model(weights), **self._best)
        remark = " (best)" if is_best else "" if keeps_source else " (forgets the source)"
        log.info("%s %d/%d: %s%s", phase.name, step, phase.steps, "; ".join(shown), remark)
        waited = step - max(self._best["step"], phase.patience_starts())
        return bool(schedule.patience) and waited >= schedule.patience * phase.eval_every

    def _model(self, weights: Weights) -> TrainedModel:
        start = self._prepared.start
        # A run's model has no target style until a phase has learned one.
        untrained = "target" in self._prepared.examples and "target" not in self._phase.judged_on
        styles = {k: v for k, v in start.styles.items() if not (untrained and k == "target")}
        return dataclasses.replace(start, weights=weights, styles=styles)
