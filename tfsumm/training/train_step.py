"""The training step: every corpus's gradient, summed over replicas, clipped, then applied."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.data.pipeline.batches import Batch
from tfsumm.model import networks
from tfsumm.model.arithmetic import Arithmetic
from tfsumm.model.blueprint import Blueprint
from tfsumm.model.frozen_outputs import FrozenOutputs
from tfsumm.model.noise import Noise
from tfsumm.model.roles import Weights
from tfsumm.training.objective import CorpusStats, LossWeights, Measures, Objective
from tfsumm.training.optimizer import Optimizer, Rates, UpdateRule


@dataclass(frozen=True)
class StepShape:
    """All that is fixed when a step is traced. Runs of one shape can share the trace."""

    blueprint: Blueprint
    arithmetic: Arithmetic
    weights: tuple[str, ...]  # their names
    use_coverage: bool
    learned: tuple[str, ...]
    objectives: tuple[Objective, ...]  # one for each batch of a step
    rule: UpdateRule
    batch_size: int
    parts: int
    dropout: float
    word_dropout: float


class Controls(NamedTuple):
    """What the run and its schedule decide for one step."""

    step: tf.Tensor  # int64
    seeds: tf.Tensor  # [objectives, 2] int64
    rates: Rates
    max_grad_norm: tf.Tensor
    loss_weights: tuple[LossWeights, ...]
    stats: tuple[CorpusStats, ...]
    stop: tf.Tensor  # 1.0 on a worker that was told to stop
    rewarded: tuple[Any, ...] = ()  # by objective: `RewardedRollouts`, if a reward reads texts


class TrainStep:
    """A network and its optimizer, mirrored on the strategy's devices."""

    def __init__(
        self, shape: StepShape, weights: Weights, strategy: tf.distribute.Strategy
    ) -> None:
        self._shape, self._strategy = shape, strategy
        self._codec = networks.codec_for(shape.blueprint)
        self.network = networks.network_for(
            shape.blueprint, weights, shape.arithmetic, shape.use_coverage, strategy
        )
        variables = self.network.named_variables()
        self._learned = {name: variables[name] for name in shape.learned}
        with strategy.scope():
            self.optimizer = Optimizer(self._learned, shape.rule)
        self._traced: Any = None
        self._traced_sampling: Any = None

    def start_from(self, weights: Weights) -> None:
        self.network.assign_weights(weights)
        self.optimizer.reset()

    def __call__(self, inputs: Any, spec: Any, controls: Controls) -> dict[str, float]:
        """Takes a step on distributed `inputs`, whose structure is `spec`."""
        if self._traced is None:
            self._traced = _traced(self._on_replicas, spec, controls)
        return {name: float(value) for name, value in self._traced(inputs, controls).items()}

    def sample(self, inputs: Any, spec: Any, controls: Controls) -> list[dict[int, Any]]:
        """For each of this worker's shards, by objective: its rows' places, and their rollouts."""
        if self._traced_sampling is None:
            self._traced_sampling = _traced(self._sample_on_replicas, spec, controls)
        return list(itertools.chain(*self._traced_sampling(inputs, controls)))

    def _sample_on_replicas(self, inputs: Any, controls: Controls) -> Any:
        def sample(parts: Sequence[Sequence[Batch]], controls: Controls) -> Any:
            found: list[dict[int, Any]] = [{} for _ in parts]
            for own, batches in zip(found, parts, strict=True):
                for n, objective in enumerate(self._shape.objectives):
                    if objective.reads_texts:
                        batch, stats = batches[n], controls.stats[n]
                        noise = self._noise(batch, n, controls)
                        own[n] = batch.row, objective.sample(self.network, batch, stats, noise)
            return found

        by_replica = self._strategy.run(sample, args=(inputs, controls))
        return self._strategy.experimental_local_results(by_replica)

    def _noise(self, batch: Batch, index: int, controls: Controls) -> Noise:
        shape, options = self._shape, self._shape.blueprint.options
        longest = max(options.max_enc_steps, options.max_dec_steps)
        rates = (shape.dropout, shape.word_dropout)
        return Noise(controls.seeds[index], batch.row, shape.batch_size, longest, *rates)

    def _on_replicas(self, inputs: Any, controls: Controls) -> Measures:
        measures = self._strategy.run(self._replica_step, args=(inputs, controls))
        return self._strategy.experimental_local_results(measures)[0]

    def _replica_step(self, parts: Sequence[Sequence[Batch]], controls: Controls) -> Measures:
        """`parts` are accumulated in turn; each has a batch for every objective."""
        part_gradients = self._gradients
        if len(parts) > 1:
            # Inlined, each part's copy of the graph would be optimized anew.
            once = {"_noinline": True}
            part_gradients = tf.function(
                part_gradients, autograph=False, experimental_attributes=once
            )
        totals = part_gradients(parts[0], controls)
        for part in parts[1:]:
            with tf.control_dependencies(tf.nest.flatten(totals)):  # one part in memory at a time
                more = part_gradients(tf.nest.map_structure(tf.identity, part), controls)
            totals = tf.nest.map_structure(tf.add, totals, more)

        # The sum comes before the clipping, or the update would depend on the number of devices.
        context = tf.distribute.get_replica_context()
        gradients, measures = totals
        measures["stop"] = tf.identity(controls.stop)
        if context.num_replicas_in_sync > 1:
            gradients, measures = context.all_reduce("sum", (gradients, measures))
        norm = tf.linalg.global_norm(list(gradients.values()))
        shrink = controls.max_grad_norm / tf.maximum(norm, controls.max_grad_norm)
        gradients = {name: gradient * shrink for name, gradient in gradients.items()}
        self.optimizer.apply(gradients, controls.rates, controls.step)
        return {**measures, "gradient_norm": norm}

    def _gradients(self, batches: Sequence[Batch], controls: Controls) -> tuple[Any, Measures]:
        measures: Measures = {"loss": tf.constant(0.0)}
        with tf.GradientTape() as tape:
            for index, (objective, batch) in enumerate(
                zip(self._shape.objectives, batches, strict=True)
            ):
                schedule = (controls.loss_weights[index], controls.stats[index])
                noise = self._noise(batch, index, controls)
                rewarded = controls.rewarded[index : index + 1]
                loss, own = objective.loss(
                    self.network, self._codec, batch, *schedule, noise, tape, *rewarded
                )
                measures["loss"] += loss
                measures |= {f"{name}/{objective.name}": value for name, value in own.items()}
        gradients = tape.gradient(measures["loss"], self._learned)
        # Dense, because a sparse gradient with a repeated id has the wrong norm and square.
        return {name: tf.convert_to_tensor(g) for name, g in gradients.items()}, measures


def _traced(function: Callable, spec: Any, controls: Controls) -> Any:
    own = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), controls)
    return tf.function(function, [spec, own], autograph=False)


class TrainStepPool:
    """Lends a traced step. TensorFlow never frees a trace, so many runs should share few."""

    def __init__(self, frozen_outputs: FrozenOutputs | None = None, keeps: bool = True) -> None:
        self.frozen_outputs, self._keeps = frozen_outputs, keeps
        self._traced: dict[tuple[StepShape, tf.distribute.Strategy], TrainStep] = {}

    def get(
        self, shape: StepShape, weights: Weights, strategy: tf.distribute.Strategy
    ) -> TrainStep:
        """It trains from `weights`, with a new optimizer, until the next call."""
        if step := self._traced.get((shape, strategy)):
            step.start_from(weights)
            return step
        step = TrainStep(shape, weights, strategy)
        if self._keeps:
            self._traced[shape, strategy] = step
        return step
