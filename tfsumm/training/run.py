"""Runs all of training, from corpora to an export. Running it again resumes it."""

import contextlib
import dataclasses
import errno
import logging
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfsumm import files
from tfsumm.decoding.summarizer import Summarizer, SummarizerPool
from tfsumm.errors import TrainingError, UserError
from tfsumm.evaluation.scoring import RecentValidations
from tfsumm.model.frozen_outputs import FrozenOutputs
from tfsumm.model.roles import with_deltas
from tfsumm.options.training import PHASES, RunOptions
from tfsumm.serving import exporter
from tfsumm.storage import arrays, seen
from tfsumm.storage.run_folder import FINAL, Checkpoint, RunFolder, refuse_changed_lengths
from tfsumm.storage.trained import TrainedModel
from tfsumm.training import hooks as hook_rules
from tfsumm.training.cluster import Cluster
from tfsumm.training.finishing import Finisher
from tfsumm.training.hooks import Hooks
from tfsumm.training.loop import PhaseLoop
from tfsumm.training.phases import Phase, plan
from tfsumm.training.progress.board import Board
from tfsumm.training.progress.callbacks import Callbacks
from tfsumm.training.progress.closing_report import (
    closing_report,
    warn_of_poor_results,
    what_was_kept,
)
from tfsumm.training.progress.forecast import Forecast
from tfsumm.training.progress.selection import Selector
from tfsumm.training.progress.support_report import support_report
from tfsumm.training.progress.validation import Validator
from tfsumm.training.rewards.rewarded_samples import RewardedSamples
from tfsumm.training.rewards.text_rewards import TextRewards
from tfsumm.training.setup import inheritance, preparation
from tfsumm.training.setup.preparation import Prepared
from tfsumm.training.setup.style_fitting import StyleFitter
from tfsumm.training.trainer import PhaseTrainer, TrainStepCache

log = logging.getLogger(__name__)

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LOST_WORKER = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


@dataclass(frozen=True)
class Outcome:
    export: Path | None  # None if not asked for, and on any worker but the chief
    report: str


class Traces:
    """Traced graphs, for runs in one process to share."""

    def __init__(self, keeps_steps: bool = True) -> None:
        """Unless it `keeps_steps`, a phase's variables are dropped when it ends."""
        self.frozen_outputs = FrozenOutputs()
        self.summarizers = SummarizerPool(self.frozen_outputs)
        self.steps = TrainStepCache(self.frozen_outputs, keeps_steps)


def train(
    given: Mapping[str, Any],
    traces: Traces | None = None,
    report: bool = False,
    export: bool = True,
    takes_recipe: bool = True,
) -> Outcome:
    """Runs or resumes training with the `given` options. `report` asks for a closing table.

    With `takes_recipe`, a new run has the flagfile of its starting model's network under `given`.
    """
    began, (given, hooks) = time.perf_counter(), hook_rules.taken_from(given)
    folder = RunFolder(RunOptions.pick(given).run_dir)
    folder.config_for(given)  # a wrong flag is refused before the folder is touched
    cluster = Cluster()
    with folder.locked() if cluster.is_chief else contextlib.nullcontext():
        try:
            if cluster.is_chief:
                _begin(given, hooks, folder, takes_recipe)
            cluster.any()
            traces = traces or Traces(keeps_steps=False)
            with traces.frozen_outputs.opened(folder.path):
                finisher, phases = _Training(folder, cluster, traces, hooks).run(given)
                if not finisher:
                    return Outcome(None, "")
                return _finish(finisher, phases, report, export, began)
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise _disk_is_full(folder) from None
        except (tf.errors.ResourceExhaustedError, MemoryError) as error:
            if any(os.strerror(number) in str(error) for number in _NO_ROOM):
                raise _disk_is_full(folder) from None
            raise TrainingError("Out of memory; raise --accumulate to split each batch") from None
        except _LOST_WORKER:
            if cluster.workers == 1:
                raise
            raise TrainingError("Lost a worker. Start every worker again to resume") from None


def _disk_is_full(folder: RunFolder) -> TrainingError:
    advice = "The last checkpoint is whole; make room and run again"
    return TrainingError(f"No space left for {folder.path}. {advice}")


def _begin(given: Mapping[str, Any], hooks: Hooks, folder: RunFolder, takes_recipe: bool) -> None:
    config = folder.config_for(given)
    if folder.has_begun:
        preparation.refuse_changed_corpora(config, folder)
        return
    parent = inheritance.open_parent({**given, "init_from": config.run.init_from})
    if parent:
        given = inheritance.with_recipe(given, parent) if takes_recipe else given
        config = inheritance.inherit(folder.config_for(given), given, parent)
    preparation.prepare(config, folder, parent)
    hooks.record(folder)
    folder.record(config.as_dict())


@dataclass(frozen=True)
class _Training:
    """A run's phases, on one worker."""

    folder: RunFolder
    cluster: Cluster
    traces: Traces
    hooks: Hooks
    validations: RecentValidations = dataclasses.field(default_factory=RecentValidations)

    def run(self, given: Mapping[str, Any]) -> tuple[Finisher | None, list[Phase]]:
        """Runs the phases. Only the chief gets a `Finisher` back."""
        folder, cluster = self.folder, self.cluster
        config, prepared = folder.config_for(given), preparation.load(folder)
        self.hooks.refuse_missing(config, folder)
        phases = plan(config, prepared.examples, prepared.start.model_config)
        phases = [
            dataclasses.replace(planned, schedules=self.hooks.schedules) for planned in phases
        ]
        if not phases and not (config.run.init_from and config.run.target):
            hint = "; --init_from skips pre-training, so give --target or --self_critic_steps"
            raise UserError(
                "Every phase has zero steps, so there is nothing to train"
                + hint * bool(config.run.init_from)
            )
        checkpoint = folder.newest_checkpoint()
        if checkpoint:
            folder.refuse_missing_best(checkpoint)
            refuse_changed_lengths(checkpoint, {phase.name: phase.steps for phase in phases})
        cluster.any()  # every worker has read the checkpoint before the chief writes another
        if not cluster.is_chief:
            self._run_phases(phases, checkpoint, prepared, None)
            return None, phases

        allowed = preparation.permissions_to_quote(config, folder)
        files.restrict(folder.prepared, allowed)  # formats 1 and 2 left it open
        seen.write(folder, seen.read(folder.path), allowed)  # and had this in another place
        folder.record(config.as_dict())
        log.info("Training in %s on %s", folder.path, cluster.devices())
        with contextlib.closing(Board(folder.path / "tensorboard", allowed)) as board:
            board.options(config.as_dict())
            rates = {
                r: preparation.unknown_rate(role_examples)
                for r, role_examples in prepared.examples.items()
            }
            board.scalars(0, {f"unknown_rate/{role}": rate for role, rate in rates.items()})
            self._run_phases(phases, checkpoint, prepared, board)
        fitter = StyleFitter(config, prepared, self.traces.summarizers, self.validations)
        return Finisher(folder, fitter), phases

    def _run_phases(
        self,
        phases: list[Phase],
        checkpoint: Checkpoint | None,
        prepared: Prepared,
        board: Board | None,
    ) -> None:
        folder, pool = self.folder, self.traces.summarizers
        lengths, forecast = {p.name: p.steps for p in phases}, Forecast(phases) if board else None
        if board and any(
            planned.learns_deltas for planned in phases
        ):  # one trace then serves them all
            last = dataclasses.replace(prepared.start, weights=with_deltas(prepared.start.weights))
            pool.get(last, with_coverage="coverage" in lengths)
        for previous, phase in zip([None, *phases], phases, strict=False):
            resumed = checkpoint if checkpoint and checkpoint.phase == phase.name else None
            is_past = checkpoint and phase.number < PHASES.index(checkpoint.phase)
            if is_past or (resumed and (resumed.stopped_early or resumed.step == phase.steps)):
                continue
            phase, config = phase.resuming(resumed) if resumed else phase, phase.config
            self.traces.frozen_outputs.make_room()
            start, before = self._start_of(phase, previous, prepared)
            rewards, selector = TextRewards(config, self.hooks.rewards, start), None
            if board:
                folder.best(FINAL).unlink(missing_ok=True)  # the run has been made longer
                folder.record(config.as_dict())
                board.first_step = sum(
                    planned.steps for planned in phases if planned.number < phase.number
                )
                summarizer = pool.get(start, with_coverage=phase.name == "coverage")
                rows = {role: prepared.validation[role] for role in phase.watched}
                is_rewarded = phase.tasks[-1].objective.self_critic
                samples = RewardedSamples(config.objective, rewards) if is_rewarded else None
                # A researcher's callbacks may read ROUGE, whatever selects the step.
                searches = bool(phase.select_by != "loss" or self.hooks.callbacks or samples)
                shared = (rewards.checker, samples, self.validations)
                validator = Validator(summarizer, rows, board, config.run, *shared, searches)
                selector = Selector(phase, start, folder.best(phase.name), validator, before)
            trainer = PhaseTrainer(start, phase, self.cluster.strategy, self.traces.steps, rewards)
            callbacks = None
            if board and self.hooks.callbacks:
                callbacks = Callbacks(
                    self.hooks.callbacks, trainer.network, phase.name, phase.steps
                )
            watchers = (selector, board, forecast, callbacks)
            PhaseLoop(phase, trainer, self.cluster, folder, lengths, *watchers).run(resumed)

    def _start_of(
        self, phase: Phase, previous: Phase | None, prepared: Prepared
    ) -> tuple[TrainedModel, dict[str, Any]]:
        """Returns the model that `phase` starts from, and the metadata of the best file that holds
        it.
        """
        start = prepared.start
        before: dict[str, Any] = {}
        if previous:
            weights, before = arrays.load(self.folder.best(previous.name))
            start = dataclasses.replace(start, weights=weights)
        is_kept = start.latest in start.styles and "target" not in prepared.examples
        if phase.learns_deltas or is_kept:
            start = dataclasses.replace(start, weights=with_deltas(start.weights))
        if "target" in prepared.examples and "target" not in phase.judged_on:
            # A run's model has no target style until a phase has learned one.
            styles = {name: style for name, style in start.styles.items() if name != start.latest}
            start = dataclasses.replace(start, styles=styles)
        return start, before


def _finish(
    finisher: Finisher, phases: list[Phase], report: bool, export: bool, began: float
) -> Outcome:
    folder, config, names = finisher.folder, finisher.fitter.config, [p.name for p in phases]
    final, exported = finisher.final(names), None
    folder.record(config.as_dict())
    if export:
        pool, destination = finisher.fitter.pool, folder.path / "export"
        try:
            checker = exporter.checker_to_export(config.checking.as_dict(), final)
        except UserError as error:  # the model is trained, and must not be lost to this
            log.warning("warning: the export will give no verdicts. %s", error)
            checker = None
        if not (exported := exporter.holding(final, checker, destination)):
            graph = pool.get(final, for_export=True).graph
            exported = exporter.export(Summarizer(final, graph=graph, checker=checker), destination)
        log.info("Exported %s", exported)
    warn_of_poor_results(finisher, phases)
    parts = [what_was_kept(finisher, phases)] if report else []
    if report and config.run.report_split != "none":
        parts.append(closing_report(finisher, names, final))
    if (report or export) and config.checking.is_on:
        parts.append(support_report(finisher.fitter, final, time.perf_counter() - began))
    return Outcome(exported, "\n\n".join(parts))
