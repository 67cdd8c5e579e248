"""Runs the loop around the traced step: it logs, validates, saves checkpoints, and stops when told
to.
"""

import collections
import contextlib
import logging
import math
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tfsumm.errors import Interrupted, RewardError, TrainingError
from tfsumm.progress import progress
from tfsumm.storage.run_folder import Checkpoint, RunFolder
from tfsumm.training.cluster import Cluster
from tfsumm.training.phases import Phase
from tfsumm.training.progress.board import Board
from tfsumm.training.progress.callbacks import Callbacks
from tfsumm.training.progress.forecast import Forecast
from tfsumm.training.progress.selection import Selector, refuse_non_finite
from tfsumm.training.trainer import PhaseTrainer

log = logging.getLogger(__name__)

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def _catching_signals() -> Iterator[list[int]]:
    """Notes SIGINT and SIGTERM in a list. A second one of a kind acts as it usually does."""
    caught: list[int] = []
    usual: dict[int, Any] = {}

    def note(number: int, _: Any) -> None:
        caught.append(number)
        signal.signal(number, usual[number])

    if threading.current_thread() is threading.main_thread():
        # A handler that was set outside Python could not be put back.
        ours = [n for n in _SIGNALS if signal.getsignal(n) is not None]
        usual.update({number: signal.signal(number, note) for number in ours})
    try:
        yield caught
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
        for number in caught:  # the host program's own handler hears of it, now that all is saved
            if callable(usual[number]) and usual[number] is not signal.default_int_handler:
                usual[number](number, None)


@dataclass(frozen=True)
class PhaseLoop:
    """One phase's loop, which every worker runs.

    Only the chief has a selector and a board, and only it writes.
    """

    phase: Phase
    trainer: PhaseTrainer
    cluster: Cluster
    folder: RunFolder
    lengths: dict[str, int]  # the steps of every phase
    selector: Selector | None
    board: Board | None
    forecast: Forecast | None = None
    callbacks: Callbacks | None = None

    def run(self, resumed: Checkpoint | None) -> None:
        shown = self.callbacks.training() if self.callbacks else contextlib.nullcontext()
        with _catching_signals() as signals, shown:
            if resumed:
                self.trainer.restore(resumed.arrays)
                rate = self.phase.learning_rate(resumed.step)
                message = "Resuming %s at step %d, with a learning rate of %.2g"
                log.info(message, self.phase.name, resumed.step, rate)
            else:
                self._validate(0)
                self._save(0, stopped_early=False)
            step, told_to_stop = self._train(resumed.step if resumed else 0, signals)
            if self.cluster.any(told_to_stop or bool(signals)):
                position = f"{self.phase.name} step {step}"
                message = f"Stopped at {position} and saved; the same command resumes."
                raise Interrupted(message, signals[0] if signals else signal.SIGTERM)

    def _train(self, step: int, signals: list[int]) -> tuple[int, bool]:
        phase, operation = self.phase, self.phase.config.operation
        window: dict[str, list[float]] = collections.defaultdict(list)
        told_to_stop = out_of_patience = False
        with progress(None, phase.name, "step", total=phase.steps, initial=step) as bar:
            while step < phase.steps and not (told_to_stop or out_of_patience):
                began = time.perf_counter()
                measures = self._take_step(step, stop=bool(signals))
                window["took"].append(time.perf_counter() - began)
                if not math.isfinite(measures["loss"] + measures["gradient_norm"]):
                    raise TrainingError(
                        f"The loss is not finite at {phase.name} step {step + 1}; the last "
                        "checkpoint is whole. A lower learning rate may help"
                    )
                # Any worker's signal comes back with the sums, so that all stop at the same step.
                told_to_stop = measures.pop("stop") > 0
                for name, value in measures.items():
                    window[name].append(value)
                step += 1
                if self.forecast:
                    self.forecast.note_step(phase, step, window["took"][-1])
                bar.set_postfix(loss=f"{measures['loss']:.3f}", refresh=False)
                bar.update()

                last = step == phase.steps
                if step % operation.log_every == 0 or last:
                    self._log(step, window)
                # Several workers hear of a callback's wish only at a validation.
                is_alone = self.cluster.workers == 1
                is_stopped = self.callbacks and self.callbacks.want_to_stop and is_alone
                if step % phase.eval_every == 0 or last or is_stopped:
                    bar.clear()
                    out_of_patience = self._validate(step)
                if (
                    step % operation.checkpoint_every == 0
                    or last
                    or told_to_stop
                    or out_of_patience
                ):
                    self._save(step, out_of_patience)
        if out_of_patience and not last:
            by_callback = self.callbacks and self.callbacks.want_to_stop
            cause = "a callback has asked" if by_callback else "no gain on validation"
            log.info("%s stops early at step %d: %s", phase.name, step, cause)
        return step, told_to_stop

    def _take_step(self, step: int, stop: bool) -> dict[str, float]:
        if self.callbacks:
            self.callbacks.before_step(step)
        try:
            measures = self.trainer.take_step(step, stop=stop)
        except RewardError as error:
            self._save(step, stopped_early=False)
            raise RewardError(
                f"{error}. Step {step} is saved, and the same command resumes"
            ) from error.__cause__
        if self.callbacks:
            logs = {k: v for k, v in measures.items() if k not in ("stop", "waited")}
            self.callbacks.after_step(step, logs)
        return measures

    def _log(self, step: int, window: dict[str, list[float]]) -> None:
        phase = self.phase
        means = {name: sum(values) / len(values) for name, values in window.items()}
        window.clear()
        took, waited = means.pop("took"), means.pop("waited")
        means["speed/examples_per_second"] = phase.batch_size * len(phase.tasks) / took
        means["speed/input_wait_share"] = waited / took
        means["schedule/learning_rate"] = phase.learning_rate(step - 1)
        means["schedule/eta"], means["schedule/zeta"] = phase.eta(step - 1), phase.zeta(step - 1)
        if self.board:
            self.board.scalars(step, means)

    def _validate(self, step: int) -> bool:
        began = time.perf_counter()
        stops = self.selector is not None and self.selector.consider(self.trainer.weights(), step)
        if self.forecast:
            self.forecast.note_validation(time.perf_counter() - began)
        if self.selector and self.board:  # HParams shows a scalar's last value
            self.board.scalars(step, {f"kept_{k}": v for k, v in self.selector.kept.items()})
        if self.selector and self.callbacks:
            self.callbacks.after_validation(step, self.selector.measures)
            stops |= self.callbacks.want_to_stop and step > 0
        return self.cluster.any(stops)

    def _save(self, step: int, stopped_early: bool) -> None:
        if self.cluster.is_chief:
            arrays = self.trainer.state()
            refuse_non_finite(arrays)
            position = (self.phase.name, step, stopped_early, self.lengths)
            checkpoint = Checkpoint(*position, arrays, self.phase.raised)
            self.folder.save_checkpoint(checkpoint, self.phase.config.operation.keep_checkpoints)
