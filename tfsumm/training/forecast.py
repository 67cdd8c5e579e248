"""How long the whole command still has to run, from the time that its first steps take."""

import logging
import statistics
from collections.abc import Sequence

from tfsumm.training.phases import Phase

log = logging.getLogger(__name__)

_TIMED_STEPS = 5  # after the first, which traces
# Fitting a style and the closing table each go over the validation rows about this often.
_LAST_VALIDATIONS = 3
_SELF_CRITIC_COST = 3  # of a row, against cross-entropy alone


class Forecast:
    """It speaks once, in the first phase that takes enough steps."""

    def __init__(self, phases: Sequence[Phase]) -> None:
        self._phases, self._has_spoken = phases, False
        self._steps: list[float] = []
        self._validation = 0.0

    def note_validation(self, seconds: float) -> None:
        self._validation = seconds

    def note_step(self, phase: Phase, step: int, seconds: float) -> None:
        """`step` counts the steps that `phase` has taken."""
        self._steps.append(seconds)
        if not self._has_spoken and len(self._steps) > _TIMED_STEPS:
            self._has_spoken = True
            log.info("About %s left, the export included", _spoken(self.seconds_left(phase, step)))

    def seconds_left(self, now: Phase, step: int) -> float:
        tracing, usual = self._steps[0], statistics.median(self._steps[1:])
        # A resumed run has not validated yet. A row costs about as much there as in training.
        rows = now.config.schedule.eval_size
        validation = self._validation or usual * rows / now.batch_size
        total = _LAST_VALIDATIONS * validation + tracing  # the export is traced too
        for phase in (each for each in self._phases if each.number >= now.number):
            left = phase.steps - step * (phase.number == now.number)
            total += left * usual * _cost(phase) / _cost(now) + tracing * (
                phase.number > now.number
            )
            total += (
                -(-left // phase.eval_every) * validation * len(phase.watched) / len(now.watched)
            )
        return total


def _cost(phase: Phase) -> int:
    by_lesson = (_SELF_CRITIC_COST if each.objective.self_critic else 1 for each in phase.lessons)
    return phase.batch_size * sum(by_lesson)


def _spoken(seconds: float) -> str:
    minutes = max(round(seconds / 60), 1)
    return (
        f"{minutes} minute{'s' * (minutes > 1)}" if minutes < 100 else f"{minutes / 60:.1f} hours"
    )
