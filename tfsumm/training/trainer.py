"""Runs `TransferRL.train_step` on every replica, with a phase's batches and schedules."""

import itertools
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfsumm.data.pipeline.interleave import STRETCH_ROWS, distribute
from tfsumm.decoding.search.rollouts import as_texts
from tfsumm.model import networks, roles
from tfsumm.model.base.network import Network
from tfsumm.model.compute import ComputeOptions
from tfsumm.model.frozen_outputs import FrozenOutputs
from tfsumm.model.model_config import ModelConfig
from tfsumm.model.roles import Weights
from tfsumm.storage.trained import TrainedModel
from tfsumm.text.vocabulary import PAD
from tfsumm.training.cluster import has_bfloat16
from tfsumm.training.objective import Controls, CorpusStats, RewardedRollouts, step_seeds
from tfsumm.training.optimizer import Optimizer, Rates, Update, UpdateRule
from tfsumm.training.phases import Phase, Task
from tfsumm.training.rewards.text_rewards import TextRewards
from tfsumm.training.transfer_rl import Learner, StepConfig, TransferRL

_PART_TOKENS = 4096  # of articles in windows, which take a GB or more for each thousand


@dataclass(frozen=True)
class _TraceKey:
    """All that a traced step depends on. Runs with equal keys can share the trace."""

    model_config: ModelConfig
    compute: ComputeOptions
    weights: tuple[str, ...]  # their names
    use_coverage: bool
    step: StepConfig
    rule: UpdateRule
    parts: int
    strategy: tf.distribute.Strategy


class _Replicated:
    """A `TransferRL` and its optimizer, mirrored on the strategy's devices."""

    def __init__(self, key: _TraceKey, weights: Weights) -> None:
        self._strategy = key.strategy
        network = networks.network_for(
            key.model_config, weights, key.compute, key.use_coverage, key.strategy
        )
        variables = network.named_variables()
        with key.strategy.scope():
            self.model = TransferRL(
                Learner(network, networks.tokenizer_for(key.model_config), key.step)
            )
            self.model.optimizer = Optimizer({n: variables[n] for n in key.step.learned}, key.rule)
        self._traces: dict[str, Callable] = {}

    def run(self, method: Callable, data: dict[str, Any], batch_signature: Any) -> Any:
        """Calls `method(data)` on every replica. Returns the results of this worker's replicas."""

        def on_replicas(data: dict[str, Any]) -> Any:
            return self._strategy.experimental_local_results(self._strategy.run(method, (data,)))

        if method.__name__ not in self._traces:
            signature = {"batches": batch_signature} | tf.nest.map_structure(
                lambda value: tf.TensorSpec(value.shape, value.dtype),
                {name: value for name, value in data.items() if name != "batches"},
            )
            self._traces[method.__name__] = tf.function(on_replicas, [signature], autograph=False)
        return self._traces[method.__name__](data)

    def sample_step(self, data: dict[str, Any]) -> list[dict[int, Any]]:
        """Returns, for each part and each corpus with text rewards, the rows and their rollouts."""
        objectives = self.model.learner.config.objectives
        return [
            {
                corpus: (batch.row, self.model.sample(corpus, batch, data["controls"]))
                for corpus, batch in enumerate(batches)
                if objectives[corpus].reads_texts
            }
            for batches in data["batches"]
        ]


class TrainStepCache:
    """Caches traced training steps, so that runs with the same shapes trace only once."""

    def __init__(self, frozen_outputs: FrozenOutputs | None = None, keeps: bool = True) -> None:
        self.frozen_outputs, self._keeps = frozen_outputs, keeps
        self._traced: dict[_TraceKey, _Replicated] = {}

    def get(self, key: _TraceKey, weights: Weights) -> _Replicated:
        """Returns a step that trains from `weights`, with a new optimizer, until the next call."""
        if step := self._traced.get(key):
            step.model.network.assign_weights(weights)
            step.model.optimizer.reset()
            return step
        step = _Replicated(key, weights)
        if self._keeps:
            self._traced[key] = step
        return step


class PhaseTrainer:
    """Takes the steps of one phase."""

    def __init__(
        self,
        start: TrainedModel,
        phase: Phase,
        strategy: tf.distribute.Strategy,
        cache: TrainStepCache | None = None,
        rewards: TextRewards | None = None,
    ) -> None:
        self._start, self._phase, self._strategy, self._rewards = start, phase, strategy, rewards
        cache, on_gpu = cache or TrainStepCache(), "GPU" in strategy.extended.worker_devices[0]
        self.parts = _parts(start, phase, strategy.num_replicas_in_sync)
        config = phase.config
        bfloat16 = config.optimizer.mixed_precision and has_bfloat16()
        # A GPU computes the frozen layers again sooner than it would be sent their output.
        store = None if on_gpu else cache.frozen_outputs
        compute = ComputeOptions(
            config.operation.jit_compile, on_gpu, bfloat16, frozen_outputs=store
        )
        key = _trace_key(start, phase, self.parts, compute, strategy)
        self._step = cache.get(key, start.weights)
        filler_share = config.objective.filler_share
        self._corpus_stats = tuple(
            CorpusStats.of(task.order, start, filler_share * bool(task.objective.self_critic))
            for task in phase.tasks
        )
        self._inputs: Any = None
        self._steps_left = range(0)  # those that `_inputs` still holds

    @property
    def network(self) -> Network:
        return self._step.model.network

    def weights(self) -> Weights:
        """Returns the weights to validate and keep: the moving average, if there is one."""
        variables = self.network.named_variables() | self._step.model.optimizer.averages
        return {name: variable.numpy() for name, variable in variables.items()}

    def state(self) -> Weights:
        """Returns all that a checkpoint holds."""
        return {name: variable.numpy() for name, variable in self._variables().items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, variable in self._variables().items():
            variable.assign(state[name])

    def take_step(self, step: int, stop: bool = False) -> dict[str, float]:
        """Returns what to log, the seconds `waited` for input, and any worker's `stop`."""
        phase, began = self._phase, time.perf_counter()
        if step not in self._steps_left[:1]:
            end = min(step + max(STRETCH_ROWS // phase.batch_size, 1), phase.steps)
            self._steps_left = range(step, max(end, step + 1))
            orders = [task.order for task in phase.tasks]
            self._inputs = distribute(orders, self._steps_left, self._strategy, self.parts)
        batches, self._steps_left = next(self._inputs), self._steps_left[1:]
        waited = time.perf_counter() - began
        controls, signature = self._controls(step), self._inputs.element_spec
        data = {"batches": batches, "controls": controls, "update": self._update(step, stop)}
        logs = {"waited": waited}
        if any(task.objective.reads_texts for task in phase.tasks):
            shards = list(itertools.chain(*self._step.run(self._step.sample_step, data, signature)))
            rewarded = []
            for corpus, task in enumerate(phase.tasks):
                rollouts = [shard[corpus] for shard in shards if corpus in shard]
                rewards, means = self._rewarded(task, step, rollouts) if rollouts else ((), {})
                rewarded.append(rewards)
                logs |= means
            data["controls"] = controls._replace(rewarded=tuple(rewarded))
        summed = self._step.run(self._step.model.train_step, data, signature)[0]
        return {name: float(value) for name, value in summed.items()} | logs

    def _rewarded(
        self, task: Task, step: int, shards: list[Any]
    ) -> tuple[RewardedRollouts, dict[str, float]]:
        """Returns the `shards`' rollouts with their rewards, and each reward's mean over the
        samples.
        """
        assert self._rewards
        config, order, (role,) = self._phase.config, task.order, task.objective.roles
        shape = (order.batch_size, 1 + config.objective.rl_samples)
        ids = np.full((*shape, self._start.options.max_dec_steps), PAD, np.int32)
        lengths, total = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        for indices, rollouts in shards:
            ids[indices, :, : rollouts.ids.shape[2]], lengths[indices] = rollouts
        local_rows = np.flatnonzero(lengths[:, 0])  # other workers judge the other rows
        rows = list(order.corpora[0].rows(order.examples_in(range(step, step + 1))[0, local_rows]))
        style = self._start.styles[config.run.style_name(role)]
        tokenizer = networks.tokenizer_for(self._start.model_config)
        texts = as_texts(
            tokenizer, rows, style, tf.constant(ids[local_rows, :, : lengths.max()]), often=True
        )
        each_row = [row for row in rows for _ in range(shape[1])]
        means = {}
        for name, values in self._rewards(
            each_row, list(itertools.chain(*texts)), role != "unlabelled"
        ).items():
            values = values.reshape(len(rows), -1)
            total[local_rows] += config.objective.reward_shares[name] * values
            means[f"reward_{name.rpartition(':')[2]}/{role}"] = float(values[:, 1:].mean())
        return RewardedRollouts(ids, lengths, total), means

    def _variables(self) -> dict[str, tf.Variable]:
        return self.network.named_variables() | self._step.model.optimizer.named_variables()

    def _controls(self, step: int) -> Controls:
        phase = self._phase
        seeds = step_seeds(phase.config.run.seed, phase.seed, step, len(phase.tasks))
        weights = tf.nest.map_structure(np.float32, tuple(phase.loss_weights(step)))
        return Controls(np.array(seeds, np.int64), weights, self._corpus_stats)

    def _update(self, step: int, stop: bool) -> Update:
        options, rate = self._phase.config.optimizer, np.float32(self._phase.learning_rate(step))
        scales = (1, options.shared_lr_scale, options.style_lr_scale)
        rates = Rates(*(rate * np.float32(scale) for scale in scales))
        return Update(np.int64(step), rates, np.float32(options.max_grad_norm), np.float32(stop))


def _parts(start: TrainedModel, phase: Phase, devices: int) -> int:
    """Returns how many parts each device's batch is split into.

    A flagfile chose its number for one window.
    """
    given = phase.config.operation.accumulate
    longest = max(int(task.order.article_lengths.max()) for task in phase.tasks)
    if longest <= start.options.max_enc_steps:
        return given
    return max(given, math.ceil(phase.batch_size / devices / max(_PART_TOKENS // longest, 1)))


def _trace_key(
    start: TrainedModel, phase: Phase, parts: int, compute: ComputeOptions, strategy: Any
) -> _TraceKey:
    options, names = phase.config.objective, tuple(sorted(start.weights))
    use_coverage = phase.name == "coverage" or roles.has_coverage(start.weights)
    learned = tuple(
        name
        for name in names
        if phase.learns(name) and (use_coverage or roles.shared_name(name) != roles.COVERAGE)
    )
    objectives = tuple(task.objective for task in phase.tasks)
    step = StepConfig(objectives, learned, phase.batch_size, options.dropout, options.word_dropout)
    rule = UpdateRule.of(phase.config.optimizer)
    return _TraceKey(start.model_config, compute, names, use_coverage, step, rule, parts, strategy)
