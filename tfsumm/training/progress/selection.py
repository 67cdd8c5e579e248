"""Keeps a phase's best model, and decides when the phase has stopped gaining."""

import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tfsumm.errors import TrainingError
from tfsumm.evaluation.metrics import REPORTED
from tfsumm.evaluation.scoring import selection_score
from tfsumm.model import roles
from tfsumm.model.roles import Weights
from tfsumm.storage import arrays, trained
from tfsumm.storage.trained import TrainedModel
from tfsumm.training.phases import Phase

log = logging.getLogger(__name__)

# What a checker's support, from 0 to 1, counts for beside each kind of score.
_SUPPORT_WORTH = {"rouge": 10.0, "loss": 1.0, "last": 0.0}
_LOSS_WORTH = 10.0  # in points of ROUGE
# The loss goes on falling slowly long after the summaries have stopped getting better. A fall of
# less than this, which is 1% of the perplexity, does not renew the patience.
_MIN_LOSS_GAIN = 0.01

# From weights and a step to the measures of each validation set that the phase watches.
Validate = Callable[[Weights, int], dict[str, dict[str, float]]]


def refuse_non_finite(weights: Weights) -> None:
    for name, values in weights.items():
        if not np.isfinite(values).all():
            raise TrainingError(f"{name} is no longer finite; the last checkpoint is whole")


class Selector:
    """Selects the best checkpoint.

    The phase's best file is its only state, so a resumed run decides as an unbroken one does.
    """

    def __init__(
        self,
        phase: Phase,
        start: TrainedModel,
        path: Path,
        validate: Validate,
        before: dict[str, Any],
    ) -> None:
        """`before` holds the metadata of the best file that this phase starts from."""
        self._phase, self._start, self._path, self._validate = phase, start, path, validate
        self._starts_at_random = not before and not phase.config.run.init_from
        self._best = arrays.load_metadata(path) if path.is_file() else {}
        self._source_at_start = (self._best or before).get("source_at_start")
        if shares := self._best.pop("right_speaker", None):
            # Format 4 added this share to a stopped run's score, which no new step could then beat.
            worth = _SUPPORT_WORTH[phase.select_by]
            self._best["score"] -= worth * shares[1] / len(phase.judged_on)
        self.measures: dict[str, dict[str, float]] = {}  # those of the last validation

    @property
    def kept(self) -> dict[str, float]:
        """Returns the step that is the best so far, and its ROUGE on each validation set."""
        return {"step": self._best["step"], **self._best.get("kept", {})}

    def _last_gain(self) -> list[Any]:
        """Returns the step and the score from which the patience is counted."""
        return self._best.get("last_gain") or [self._best["step"], self._best["score"]]

    def consider(self, weights: Weights, step: int) -> bool:
        """Keeps `weights` if they are the best so far. Returns whether patience has run out."""
        phase, schedule = self._phase, self._phase.config.schedule
        refuse_non_finite(weights)
        self.measures = measures = self._validate(weights, step)
        scores = {role: selection_score(m, phase.select_by) for role, m in measures.items()}
        for role, role_measures in measures.items():
            scores[role] += _SUPPORT_WORTH[phase.select_by] * role_measures.get("support", 0)
            # By passages, ROUGE has only a few rows, and mostly shows how much was written.
            is_by_passages = self._start.styles[
                phase.config.run.style_name(role)
            ].reading.by_passages
            if is_by_passages and phase.select_by == "rouge":
                scores[role] -= _LOSS_WORTH * role_measures["loss"]
        keeps_source = True
        if phase.interleaves:
            if self._source_at_start is None:
                self._source_at_start = scores["source"]
            keeps_source = scores["source"] >= self._source_at_start - schedule.source_tolerance
        score = float(np.mean([scores[role] for role in phase.judged_on]))
        # Random weights are no model, whatever they happen to score.
        has_model = self._best and (self._best["step"] or not self._starts_at_random)
        is_better = has_model and keeps_source and score > self._best["score"]
        is_best = not has_model or phase.select_by == "last" or is_better
        if is_best:
            last_gain = self._last_gain() if has_model else None
            if not last_gain or phase.select_by != "loss" or score > last_gain[1] + _MIN_LOSS_GAIN:
                last_gain = [step, score]
            self._best = {"score": score, "step": step, "source_at_start": self._source_at_start}
            self._best["last_gain"] = last_gain
            self._best["kept"] = {
                f"{kind}/{role}": values[kind]
                for role, values in measures.items()
                for kind in values.keys() & {*REPORTED, "loss"}
            }
            searched = {role: values for role, values in measures.items() if "rouge1" in values}
            self._best["rouge"] = {role: selection_score(m) for role, m in searched.items()}
            # Styles that nothing here validates stay as they were.
            kept = roles.earlier_styles(weights)
            if self._start.latest in self._start.styles and "target" not in phase.judged_on:
                kept += ("",)
            weights = roles.keeping(weights, self._start.weights, kept)
            model = dataclasses.replace(self._start, weights=weights)
            trained.save_best(self._path, model, **self._best)
        remark = " (best)" if is_best else "" if keeps_source else " (forgets the source)"
        shown = "; ".join(f"{role} {_shown(values)}" for role, values in measures.items())
        log.info("%s %d/%d: %s%s", phase.name, step, phase.steps, shown, remark)
        waited = step - max(self._last_gain()[0], phase.patience_starts())
        return bool(schedule.patience) and waited >= schedule.patience * phase.eval_every


def _shown(measures: dict[str, float]) -> str:
    formats = {"rouge1": "ROUGE {rouge1:.1f} / {rouge2:.1f} / {rougeLsum:.1f}"}
    formats |= {"loss": "loss {loss:.3f}", "length_ratio": "length {length_ratio:.2f}"}
    formats |= {"support": "support {support:.2f}"}
    return ", ".join(form.format(**measures) for key, form in formats.items() if key in measures)
