"""Implements TransferRL (Keneshloo, Ramakrishnan and Reddy 2019) as a Keras model with its own
`train_step`.

`Model.fit` and the `train` command both run that one method. The command has its own outer loop,
in trainer.py and loop.py, because `fit` cannot resume a run exactly.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfsumm.data.pipeline.interleave import Batch
from tfsumm.decoding.search.rollouts import Rollouts
from tfsumm.errors import UserError
from tfsumm.model import roles
from tfsumm.model.base.bound_network import BoundNetwork
from tfsumm.model.base.network import Network
from tfsumm.model.base.tokenizer import Tokenizer
from tfsumm.model.random_streams import RandomStreams
from tfsumm.options.training import TARGET_ROLES, ObjectiveOptions
from tfsumm.training import losses
from tfsumm.training.losses import Logs
from tfsumm.training.objective import Controls, Objective, SelfCritic, loss_weights, step_seeds
from tfsumm.training.optimizer import Optimizer
from tfsumm.training.phases import TRANSFER_SEED

Schedule = float | Callable[[int], float]

_EPOCH_MEANS = {"cross_entropy": "cross_entropy", "self_critic": "self_critic"}
_EPOCH_MEANS |= {"reward": "sampled_reward"}


@dataclass(frozen=True)
class StepConfig:
    """All that is fixed about the loss when a step is traced."""

    objectives: tuple[Objective, ...] = ()  # one for each batch of a step
    learned: tuple[str, ...] = ()  # the names of the weights that are updated
    batch_size: int = 0  # over all devices
    dropout: float = 0.0
    word_dropout: float = 0.0


@dataclass(frozen=True, eq=False)
class Learner:
    """A network that is to be trained. Under `fit`, the data decides its `config`."""

    network: Network
    tokenizer: Tokenizer
    config: StepConfig = StepConfig()
    target_style: str = "target"  # as the network names it


class TransferRL(keras.Model):
    """Adapts a summarizer by the mixed cross-entropy and self-critic loss.

    loss = (1 - eta) CE + eta ((1 - zeta) RL(source) + zeta RL(target))

    `compile` it with a Keras optimizer and no loss, and `fit` it on `Model.dataset`. That changes
    `model` itself, and logs the epoch's mean `loss`, `cross_entropy`, `self_critic` and `reward`.
    The reward is the mean of ROUGE-1 and ROUGE-2, and the baseline is the greedy summary's reward.
    To change the loss, override `corpus_terms` or `mixed_loss`.

    Args:
      model: An `api.Model`. The target's rows train its default style. The source's rows train the
        weights that its styles share, so they change its `source` style too.
      eta: The weight of the self-critic term, from 0 to 1, or a function from the step to that.
      zeta: The weight of the target against the source, likewise. It is unused with no source.
      seed: It decides the samples.
    """

    def __init__(
        self, model: Any, eta: Schedule = 0.5, zeta: Schedule = 0.5, seed: int = 1
    ) -> None:
        super().__init__(name="transfer_rl", autocast=False)
        self.learner = model if isinstance(model, Learner) else model.as_learner()
        self.network = self.learner.network
        self.eta, self.zeta, self.seed = eta, zeta, seed
        self.epoch_means: dict[str, keras.metrics.Mean] = {}
        self.built = True

    @tf.autograph.experimental.do_not_convert
    def train_step(self, data: Mapping[str, Any]) -> Logs:
        """Takes one step on this replica's share of a batch from each corpus.

        Args:
          data: `batches` holds, for each part that is accumulated, a `Batch` of each corpus.
            `Model.dataset` adds each corpus's `stats`. The `train` command adds its schedules'
            `controls`, and the `update` for its own optimizer.

        Returns:
          Scalars to log.
        """
        controls = data["controls"] if "controls" in data else self._controls(data)
        named = self.network.weights_by_name()
        variables = {name: named[name].value for name in self.learner.config.learned}

        def gradients_of(batches: Sequence[Batch], controls: Controls) -> tuple[Any, Logs]:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(variables)
                loss, logs = self.mixed_loss(batches, controls, tape)
            gradients = tape.gradient(loss, variables)
            # A sparse gradient with a repeated id would have the wrong norm and square.
            return tf.nest.map_structure(tf.convert_to_tensor, gradients), logs | {"loss": loss}

        gradients, logs = _accumulated(gradients_of, data["batches"], controls)
        if isinstance(self.optimizer, Optimizer):
            return self.optimizer.apply(gradients, logs, data["update"])
        self.optimizer.apply(list(gradients.values()), [named[name] for name in gradients])
        return self._epoch_logs(logs)

    def mixed_loss(
        self, batches: Sequence[Batch], controls: Controls, tape: tf.GradientTape
    ) -> tuple[tf.Tensor, Logs]:
        """Returns the weighted sum of the terms of `batches`, one from each corpus, and logs."""
        loss, logs = tf.constant(0.0), Logs()
        for corpus, objective in enumerate(self.learner.config.objectives):
            terms = self.corpus_terms(corpus, batches[corpus], controls, tape)
            weights = controls.loss_weights[corpus]
            loss += weights.cross_entropy * terms.get("cross_entropy", 0.0)
            loss += weights.self_critic * terms.get("self_critic", 0.0)
            loss += weights.coverage * terms.get("coverage", 0.0)
            logs |= {f"{name}/{objective.name}": value for name, value in terms.items()}
        return loss, logs

    def corpus_terms(
        self, corpus: int, batch: Batch, controls: Controls, tape: tf.GradientTape
    ) -> Logs:
        """Computes the unweighted terms of one `batch`, and other scalars to log.

        `corpus` counts from 0, and the target's is the last. Sampling is hidden from the `tape`.
        """
        objective, stats = self.learner.config.objectives[corpus], controls.stats[corpus]
        network, streams = self._bound(corpus, batch, controls)
        encoded, terms = network.encode(batch.articles, streams), Logs()
        if objective.cross_entropy:
            inputs, rate = None, controls.loss_weights[corpus].sampling
            if objective.scheduled_sampling:
                with tape.stop_recording():
                    inputs = losses.scheduled_inputs(network, encoded, batch, rate, streams)
            terms |= losses.cross_entropy(
                network, encoded, batch, stats, streams, inputs, objective.coverage
            )
        if critic := objective.self_critic:
            with tape.stop_recording():
                if critic.reads_texts:
                    rollouts, rewards = losses.given_rollouts(batch, controls.rewarded[corpus])
                else:
                    rollouts, rewards = losses.sample(network, encoded, critic, stats, streams), 0.0
                rouge, logs = losses.rouge_reward(
                    self.learner.tokenizer, batch, rollouts, critic, stats
                )
            terms |= logs | losses.self_critic(
                network,
                encoded,
                batch,
                stats,
                rollouts,
                rewards + rouge,
                critic,
                streams.global_batch,
            )
        return terms

    def sample(self, corpus: int, batch: Batch, controls: Controls) -> Rollouts:
        """Draws the rollouts that `corpus_terms` would, for a reward that Python computes."""
        network, streams = self._bound(corpus, batch, controls)
        critic, stats = self.learner.config.objectives[corpus].self_critic, controls.stats[corpus]
        assert critic
        return losses.sample(
            network, network.encode(batch.articles, streams), critic, stats, streams
        )

    def compile(self, optimizer: Any = "adam", **options: Any) -> None:
        """Takes the arguments of `keras.Model.compile`. XLA cannot compile the whole step."""
        super().compile(optimizer, **{"jit_compile": False} | options)
        self.epoch_means = {name: keras.metrics.Mean(name) for name in ("loss", *_EPOCH_MEANS)}

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return list(self.epoch_means.values())

    def fit(self, *arguments: Any, **options: Any) -> keras.callbacks.History:
        """Runs `keras.Model.fit`. Any other adapted style of the model writes as it did before."""
        before = self.network.read_weights()
        others = {"", *roles.earlier_styles(before)} if roles.has_deltas(before) else set()
        others -= {"" if self.learner.target_style == "target" else self.learner.target_style}
        try:
            return super().fit(*arguments, **{"shuffle": False} | options)
        finally:
            self.network.assign_weights(roles.keeping(self.network.read_weights(), before, others))

    def _bound(
        self, corpus: int, batch: Batch, controls: Controls
    ) -> tuple[BoundNetwork, RandomStreams]:
        """Returns the network in the style of the batch's rows, and their random streams."""
        config, options = self.learner.config, self.network.options
        styles = [
            self.learner.target_style if role in TARGET_ROLES else "source"
            for role in config.objectives[corpus].roles
        ]
        style = tf.gather(styles, batch.corpus) if styles[1:] else styles[0]
        longest = max(options.max_enc_steps, options.max_dec_steps)
        rates = (config.dropout, config.word_dropout)
        streams = RandomStreams(
            controls.seeds[corpus], batch.row, config.batch_size, longest, *rates
        )
        return self.network.bind_style(style), streams

    def _controls(self, data: Mapping[str, Any]) -> Controls:
        """Works out for `fit` what the `train` command takes from its flags."""
        options, step = ObjectiveOptions(), tf.cast(self.optimizer.iterations, tf.int64)
        corpora = ("source", "target")[-len(data["stats"]) :]
        critic = SelfCritic.of(options) if self.eta else None
        objectives = tuple(Objective((role,), self_critic=critic) for role in corpora)
        learned = self.network.learned_names(self.learner.target_style, "source" in corpora)
        config = StepConfig(objectives, learned, data["batches"][0][0].row.shape[0])
        self.learner = dataclasses.replace(self.learner, config=config)
        eta, zeta = _value_at(step, "eta", self.eta), _value_at(step, "zeta", self.zeta)
        seeds = tf.stack(step_seeds(self.seed, TRANSFER_SEED, step, len(corpora)))
        return Controls(seeds, tuple(loss_weights(eta, zeta, len(corpora), options)), data["stats"])

    def _epoch_logs(self, logs: Logs) -> Logs:
        """Averages each term over the corpora, and over the epoch so far."""
        self.epoch_means["loss"].update_state(logs["loss"])
        for name, term in _EPOCH_MEANS.items():
            values = [value for key, value in logs.items() if key.startswith(f"{term}/")]
            self.epoch_means[name].update_state(tf.stack(values or [0.0]))
        return {name: mean.result() for name, mean in self.epoch_means.items()}


def _accumulated(function: Callable, parts: Sequence[Any], controls: Controls) -> Any:
    """Sums `function(part, controls)` over `parts`, with one of them in memory at a time."""
    if len(parts) > 1:
        # If it were inlined, each part's copy of the graph would be optimized anew.
        once = {"_noinline": True}
        function = tf.function(function, autograph=False, experimental_attributes=once)
    totals = function(parts[0], controls)
    for part in parts[1:]:
        with tf.control_dependencies(tf.nest.flatten(totals)):
            more = function(tf.nest.map_structure(tf.identity, part), controls)
        totals = tf.nest.map_structure(tf.add, totals, more)
    return totals


def _value_at(step: tf.Tensor, name: str, schedule: Schedule) -> tf.Tensor:
    """Evaluates a schedule. A function is plain Python, and is given the step as an int."""

    def checked(step: Any) -> np.float32:
        value = schedule(int(step)) if callable(schedule) else schedule
        if not 0 <= value <= 1:
            raise UserError(f"{name} must be from 0 to 1, and is {value} at step {step}")
        return np.float32(value)

    if not callable(schedule):
        return tf.constant(checked(0))
    return tf.reshape(tf.numpy_function(checked, [step], tf.float32), [])
