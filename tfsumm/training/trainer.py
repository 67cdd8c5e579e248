"""A phase's trainer: it gives the traced step its batches and its schedule."""

import itertools
import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfsumm.data.pipeline.batches import distribute
from tfsumm.decoding.search.rollouts import as_texts
from tfsumm.model import networks, roles
from tfsumm.model.arithmetic import Arithmetic
from tfsumm.model.roles import Weights
from tfsumm.model.seam.network import Network
from tfsumm.storage.trained import TrainedModel
from tfsumm.text.vocabulary import PAD
from tfsumm.training.cluster import has_bfloat16
from tfsumm.training.objective import CorpusStats, LossWeights, RewardedRollouts
from tfsumm.training.optimizer import Rates, UpdateRule
from tfsumm.training.phases import Phase, Task
from tfsumm.training.rewards.rouge import common_words
from tfsumm.training.rewards.text_rewards import TextRewards
from tfsumm.training.train_step import Controls, StepShape, TrainStepPool

_STRETCH_ROWS = 2**15  # rows that are put in order, read and held at a time
_PART_TOKENS = 4096  # of articles in windows, which take a GB or more for each thousand


class PhaseTrainer:
    """A `loop.Trainer`."""

    def __init__(
        self,
        start: TrainedModel,
        phase: Phase,
        strategy: tf.distribute.Strategy,
        pool: TrainStepPool | None = None,
        rewards: TextRewards | None = None,
    ) -> None:
        self._start, self._phase, self._strategy, self._rewards = start, phase, strategy, rewards
        pool, on_gpu = pool or TrainStepPool(), "GPU" in strategy.extended.worker_devices[0]
        self.parts = _parts(start, phase, strategy.num_replicas_in_sync)
        config = phase.config
        bfloat16 = config.optimizer.mixed_precision and has_bfloat16()
        # A GPU computes the frozen layers again sooner than it would be sent their output.
        store = None if on_gpu else pool.frozen_outputs
        arithmetic = Arithmetic(
            config.operation.jit_compile, on_gpu, bfloat16, frozen_outputs=store
        )
        shape = _step_shape(start, phase, self.parts, arithmetic)
        self._step = pool.get(shape, start.weights, strategy)
        self._corpus_stats = tuple(_corpus_stats(task, start, phase) for task in phase.tasks)
        self._inputs: Any = None
        self._steps_left = range(0)  # those that `_inputs` still holds

    @property
    def network(self) -> Network:
        return self._step.network

    def weights(self) -> Weights:
        variables = self._step.network.named_variables() | self._step.optimizer.averages
        return {name: variable.numpy() for name, variable in variables.items()}

    def state(self) -> Weights:
        return {name: variable.numpy() for name, variable in self._variables().items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, variable in self._variables().items():
            variable.assign(state[name])

    def take_step(self, step: int, stop: bool = False) -> dict[str, float]:
        phase, began = self._phase, time.perf_counter()
        if step not in self._steps_left[:1]:
            end = min(step + max(_STRETCH_ROWS // phase.batch_size, 1), phase.steps)
            self._steps_left = range(step, max(end, step + 1))
            orders = [each.order for each in phase.tasks]
            self._inputs = distribute(orders, self._steps_left, self._strategy, self.parts)
        batches, self._steps_left = next(self._inputs), self._steps_left[1:]
        waited = time.perf_counter() - began
        inputs, controls = (batches, self._inputs.element_spec), self._controls(step, stop)
        measures: dict[str, float] = {}
        if any(task.objective.reads_texts for task in phase.tasks):
            shards, rewarded = self._step.sample(*inputs, controls), []
            for index, task in enumerate(phase.tasks):
                own = [shard[index] for shard in shards if index in shard]
                rewards, means = self._rewarded(task, step, own) if own else ((), {})
                rewarded.append(rewards)
                measures |= means
            controls = controls._replace(rewarded=tuple(rewarded))
        return {**self._step(*inputs, controls), **measures, "waited": waited}

    def _rewarded(
        self, task: Task, step: int, shards: list[Any]
    ) -> tuple[RewardedRollouts, dict[str, float]]:
        """The `shards`' rollouts with their rewards, and each reward's mean over the samples."""
        assert self._rewards
        config, order, (role,) = self._phase.config, task.order, task.objective.roles
        shape = (order.batch_size, 1 + config.objective.rl_samples)
        ids = np.full((*shape, self._start.options.max_dec_steps), PAD, np.int32)
        lengths, total = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        for places, rollouts in shards:
            ids[places, :, : rollouts.ids.shape[2]], lengths[places] = rollouts
        own = np.flatnonzero(lengths[:, 0])  # other workers judge the other rows
        rows = list(order.corpora[0].rows(order.examples_in(range(step, step + 1))[0, own]))
        style = self._start.styles[config.run.style_name(role)]
        codec = networks.codec_for(self._start.blueprint)
        texts = as_texts(codec, rows, style, tf.constant(ids[own, :, : lengths.max()]), often=True)
        each_row = [row for row in rows for _ in range(shape[1])]
        means = {}
        for name, values in self._rewards(
            each_row, list(itertools.chain(*texts)), role != "unlabelled"
        ).items():
            values = values.reshape(len(rows), -1)
            total[own] += config.objective.reward_shares[name] * values
            means[f"reward_{name.rpartition(':')[2]}/{role}"] = float(values[:, 1:].mean())
        return RewardedRollouts(ids, lengths, total), means

    def _variables(self) -> dict[str, tf.Variable]:
        return self._step.network.named_variables() | self._step.optimizer.named_variables()

    def _controls(self, step: int, stop: bool) -> Controls:
        phase, options = self._phase, self._phase.config.optimizer
        places = step * 64 + phase.seed * 4 + np.arange(len(phase.tasks))
        rate = np.float32(phase.learning_rate(step))
        scales = (1, options.shared_lr_scale, options.style_lr_scale)
        return Controls(
            np.int64(step),
            np.array([(phase.config.run.seed, place) for place in places], np.int64),
            Rates(*(rate * np.float32(scale) for scale in scales)),
            np.float32(options.max_grad_norm),
            tuple(LossWeights(*map(np.float32, each)) for each in phase.loss_weights(step)),
            self._corpus_stats,
            np.float32(stop),
        )


def _corpus_stats(task: Task, start: TrainedModel, phase: Phase) -> CorpusStats:
    # Far longer than the references, a rollout only costs time.
    longest = int(1.25 * np.percentile(task.order.summary_lengths, 95)) + 2
    share = phase.config.objective.filler_share if task.objective.self_critic else 0
    common = common_words(task.order.corpora[0], networks.codec_for(start.blueprint), share)
    weighs_tokens = start.family.knows_when_to_end and start.options.weighs_tokens
    usual = np.float32(np.mean(task.order.summary_lengths) if weighs_tokens else 0)
    return CorpusStats(np.int32(min(longest, start.options.max_dec_steps)), common, usual)


def _parts(start: TrainedModel, phase: Phase, devices: int) -> int:
    """How many each device's batch is split into. A flagfile chose its number for one window."""
    given = phase.config.operation.accumulate
    longest = max(int(task.order.article_lengths.max()) for task in phase.tasks)
    if longest <= start.options.max_enc_steps:
        return given
    return max(given, math.ceil(phase.batch_size / devices / max(_PART_TOKENS // longest, 1)))


def _step_shape(start: TrainedModel, phase: Phase, parts: int, arithmetic: Arithmetic) -> StepShape:
    config = phase.config
    use_coverage = phase.name == "coverage" or roles.has_coverage(start.weights)
    return StepShape(
        start.blueprint,
        arithmetic,
        tuple(sorted(start.weights)),
        use_coverage,
        tuple(
            name
            for name in sorted(start.weights)
            if phase.learns(name) and (use_coverage or roles.shared_name(name) != roles.COVERAGE)
        ),
        tuple(task.objective for task in phase.tasks),
        UpdateRule.of(config.optimizer),
        phase.batch_size,
        parts,
        config.objective.dropout,
        config.objective.word_dropout,
    )
