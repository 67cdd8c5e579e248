"""The training step: every corpus's gradient, summed over replicas, clipped, then applied."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfsumm.config import TrainConfig
from tfsumm.data import tokenizer
from tfsumm.data.batches import Batch
from tfsumm.data.vocabulary import STOP, UNK
from tfsumm.model import offsets
from tfsumm.model.compute import Compute
from tfsumm.model.noise import Noise
from tfsumm.model.pointer_generator import PointerGenerator, Weights
from tfsumm.model.trained import TrainedModel
from tfsumm.training.objective import Measures, Mix, Objective
from tfsumm.training.optimizer import Optimizer
from tfsumm.training.phases import Phase


class Controls(NamedTuple):
    """What the schedule decides for one step."""

    step: tf.Tensor  # int64
    learning_rate: tf.Tensor
    mixes: tf.Tensor  # [corpora, 4]: a `Mix` for each
    stop: tf.Tensor  # 1.0 on a worker that was told to stop


class Trainer:
    """A phase's model and optimizer, mirrored on the strategy's devices."""

    def __init__(
        self,
        start: TrainedModel,
        phase: Phase,
        config: TrainConfig,
        strategy: tf.distribute.Strategy,
    ) -> None:
        self._phase, self._config, self._strategy = phase, config, strategy
        on_gpu = "GPU" in strategy.extended.worker_devices[0]
        compute = Compute(config.operation.jit_compile, on_gpu, config.optimizer.mixed_precision)
        with strategy.scope():
            self.model = PointerGenerator.of(start.options, start.weights, compute)
            self.model.use_coverage |= phase.name == "coverage"
            self._learned = {
                name: variable
                for name, variable in self.model.named_variables().items()
                if self._learns(name)
            }
            self._optimizer = Optimizer(self._learned, config.optimizer)
        is_word = tokenizer.is_word(start.vocabulary.words).numpy()
        is_word[UNK + 1 : STOP + 1] = False
        self._objectives = [
            Objective(
                self.model, config.objective, feed.terms, tf.constant(is_word), feed.rollout_steps
            )
            for feed in phase.feeds
        ]
        self._traced: Any = None

    def _learns(self, name: str) -> bool:
        shared = name.removeprefix(offsets.PREFIX)
        return (
            shared.split("/")[0] not in self._phase.frozen
            and (shared != "attention/coverage" or self.model.use_coverage)
            and (shared == name or self._phase.learns_offsets)
        )

    def weights(self) -> Weights:
        """The weights to validate and keep: the moving average, if there is one."""
        variables = self.model.named_variables() | self._optimizer.averages
        return {name: variable.numpy() for name, variable in variables.items()}

    def state(self) -> dict[str, tf.Variable]:
        return self.model.named_variables() | self._optimizer.named_variables()

    def run(self, inputs: Any, spec: Any, step: int, stop: bool = False) -> dict[str, float]:
        """Takes step number `step` on distributed `inputs`, whose structure is `spec`."""
        if self._traced is None:
            scalar, mixes = tf.TensorSpec([]), tf.TensorSpec([len(self._objectives), 4])
            signature = [spec, Controls(tf.TensorSpec([], tf.int64), scalar, mixes, scalar)]
            self._traced = tf.function(
                self._on_replicas, input_signature=signature, autograph=False
            )
        rate, mixes = self._phase.learning_rate(step), self._phase.mixes(step)
        controls = Controls(
            np.int64(step), np.float32(rate), np.array(mixes, np.float32), np.float32(stop)
        )
        return {name: float(value) for name, value in self._traced(inputs, controls).items()}

    def _on_replicas(self, inputs: Any, controls: Controls) -> Measures:
        measures = self._strategy.run(self.train_step, args=(inputs, controls))
        return self._strategy.experimental_local_results(measures)[0]

    def train_step(self, parts: Sequence[Sequence[Batch]], controls: Controls) -> Measures:
        """One replica's step. `parts` are accumulated in turn; each has a batch of every corpus."""
        part_gradients = self._gradients
        if len(parts) > 1:
            part_gradients = tf.function(part_gradients, autograph=False)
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
        limit = self._config.optimizer.max_grad_norm
        gradients = {name: g * (limit / tf.maximum(norm, limit)) for name, g in gradients.items()}
        context.merge_call(self._apply, args=(gradients, controls))
        return {**measures, "gradient_norm": norm}

    def _apply(self, strategy: tf.distribute.Strategy, gradients: Any, controls: Controls) -> None:
        # Every replica holds the same values; the first one's go to each copy of a weight.
        gradients, controls = strategy.experimental_local_results((gradients, controls))[0]
        self._optimizer.apply(strategy, gradients, controls.learning_rate, controls.step)

    def _gradients(self, batches: Sequence[Batch], controls: Controls) -> tuple[Any, Measures]:
        options, phase = self._config.objective, self._phase
        longest = max(self.model.options.max_enc_steps, self.model.options.max_dec_steps)
        measures: Measures = {"loss": tf.constant(0.0)}
        with tf.GradientTape() as tape:
            for index, (feed, batch) in enumerate(zip(phase.feeds, batches, strict=True)):
                place = controls.step * 64 + phase.number * 4 + index
                seed = tf.stack([tf.constant(self._config.run.seed, tf.int64), place])
                noise = Noise(
                    seed,
                    batch.row,
                    phase.batch_size,
                    longest,
                    options.dropout,
                    options.word_dropout,
                )
                mix = Mix(*tf.unstack(controls.mixes[index]))
                with self.model.in_style(feed.name == "target"):
                    loss, own = self._objectives[index].loss(batch, mix, noise, tape)
                measures["loss"] += loss
                measures |= {f"{name}/{feed.name}": value for name, value in own.items()}
        gradients = tape.gradient(measures["loss"], self._learned)
        # Dense, because a sparse gradient with a repeated id has the wrong norm and square.
        return {name: tf.convert_to_tensor(g) for name, g in gradients.items()}, measures
