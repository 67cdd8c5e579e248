"""Forecasts how long the command still has to run, from the time that its first steps take."""

import logging
from collections.abc import Sequence

import numpy as np

from tfsumm.training.phases import Phase

log = logging.getLogger(__name__)

_FEWEST_STEPS, _MOST_STEPS = 2, 100  # that are timed before the first forecast
_TIMED_SHARE = 0.05  # of the whole run's time
_FINAL_VALIDATIONS = 2  # fitting a style and checking its summaries take about this many
_SELF_CRITIC_COST = 3  # of a token, against cross-entropy alone
_SAMPLED_STEPS = 256  # whose batches stand for all that a phase has left


class Forecast:
    """Announces the time left, once a twentieth of the run has been timed.

    The first steps trace and compile, and would make the run look many times longer. An estimate
    that they inflate also puts off its own announcement, until enough ordinary steps outweigh them.

    A batch holds rows of like length, so one step can take ten times as long as the next. Time is
    therefore reckoned by the token, and not by the step.
    """

    def __init__(self, phases: Sequence[Phase]) -> None:
        self._phases, self._elapsed = phases, 0.0
        self._steps: list[tuple[float, float]] = []  # the seconds and the work of each
        self._validation, self._has_spoken = 0.0, False

    def note_validation(self, seconds: float) -> None:
        self._validation = seconds
        self._elapsed += seconds

    def note_step(self, phase: Phase, step: int, seconds: float) -> None:
        """`step` counts the steps that `phase` has taken."""
        if self._has_spoken:
            return
        self._steps.append((seconds, _mean_work(phase, range(step - 1, step))))
        self._elapsed += seconds
        is_last = phase.number == self._phases[-1].number and step == phase.steps
        if len(self._steps) < _FEWEST_STEPS and not is_last:
            return
        left = self._seconds_left(phase, step)
        if self._elapsed >= _TIMED_SHARE * left or len(self._steps) == _MOST_STEPS:
            self._has_spoken = True
            log.info("About %s left, the export included", _spoken(left))

    def _seconds_left(self, now: Phase, step: int) -> float:
        seconds, work = np.transpose(self._steps)
        # The lower quartile leaves out steps that were traced or compiled, or had a busy machine.
        pace = float(np.quantile(seconds / work, 0.25, method="lower"))
        tracing = max(seconds.sum() - pace * work.sum(), 0)
        # A resumed run has not validated yet. A row costs about as much there as in training.
        batches = now.config.schedule.eval_size / now.batch_size
        one_pass = pace * work.mean() * batches
        validation = search = self._validation or one_pass
        if now.select_by == "loss":  # the first was mostly tracing, and later ones only run forward
            validation, search = min(validation, one_pass / 2), 2 * one_pass
        total = _FINAL_VALIDATIONS * search + tracing  # the export is traced too
        for phase in (phase for phase in self._phases if phase.number >= now.number):
            left = range(step * (phase.number == now.number), phase.steps)
            if left:
                total += len(left) * pace * _mean_work(phase, left[:_SAMPLED_STEPS])
                total += tracing * (phase.number > now.number)
            validations = -(-len(left) // phase.eval_every)
            total += validations * validation * len(phase.watched) / len(now.watched)
        return total


def _mean_work(phase: Phase, steps: range) -> float:
    """Returns the tokens in one of `steps`, with their padding, and with samples counted at their
    cost.
    """
    work = 0.0
    for task in phase.tasks:
        order = task.order
        examples = order.examples_in(steps)  # [steps, batch size]
        articles = order.article_widths(examples).max(axis=1)
        widths = articles + order.summary_lengths[examples].max(axis=1)
        cost = _SELF_CRITIC_COST if task.objective.self_critic else 1
        work += cost * order.batch_size * float(widths.mean())
    return work


def _spoken(seconds: float) -> str:
    minutes = max(round(seconds / 60), 1)
    in_minutes = f"{minutes} minute{'s' * (minutes > 1)}"
    return in_minutes if minutes < 100 else f"{minutes / 60:.1f} hours"
