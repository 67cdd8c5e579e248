"""One corpus's share of the loss (Keneshloo, Ramakrishnan and Reddy 2019; docs/method.md)."""

from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from tfsumm.config import ObjectiveOptions
from tfsumm.data.batches import Batch
from tfsumm.decoding.rollouts import mix_in_samples, roll_out
from tfsumm.model.attention import coverage_loss
from tfsumm.model.noise import Noise
from tfsumm.model.pointer_generator import Encoded, PointerGenerator
from tfsumm.training.reward import rouge_reward, words_among

Measures = dict[str, tf.Tensor]


@dataclass(frozen=True)
class Terms:
    """Which terms a corpus has in a phase. This decides what is traced."""

    cross_entropy: bool = True
    self_critic: bool = False
    coverage: bool = False
    scheduled_sampling: bool = False


class Mix(NamedTuple):
    """A corpus's weight in each term at one step, and its rate of scheduled sampling."""

    cross_entropy: tf.Tensor
    self_critic: tf.Tensor
    coverage: tf.Tensor
    sampling: tf.Tensor


@dataclass(frozen=True)
class Objective:
    model: PointerGenerator
    options: ObjectiveOptions
    terms: Terms
    vocabulary_is_word: tf.Tensor  # [vocabulary]
    rollout_steps: int

    def loss(
        self, batch: Batch, mix: Mix, noise: Noise, tape: tf.GradientTape
    ) -> tuple[tf.Tensor, Measures]:
        """The loss and what to log. Each sums over shards to its value for the global batch."""
        encoded = self.model.call(batch.articles, batch.style, noise)
        # Every term of a row is a sum over tokens, divided by the same number.
        per_token = batch.weight / tf.cast(batch.summaries.lengths, tf.float32)
        measures: Measures = {}
        if self.terms.cross_entropy:
            measures |= self._teacher_forced(encoded, batch, per_token, mix, noise, tape)
        if self.terms.self_critic:
            measures |= self._self_critic(encoded, batch, per_token, noise, tape)
        terms = ("cross_entropy", "self_critic", "coverage")
        loss = tf.add_n([getattr(mix, name) * measures[name] for name in terms if name in measures])
        return loss, measures

    def _teacher_forced(
        self,
        encoded: Encoded,
        batch: Batch,
        per_token: tf.Tensor,
        mix: Mix,
        noise: Noise,
        tape: tf.GradientTape,
    ) -> Measures:
        inputs = targets = batch.summaries.ids
        if self.terms.scheduled_sampling:
            uniform = noise.uniform("scheduled sampling", noise.longest, 4)
            with tape.stop_recording():
                inputs = mix_in_samples(self.model, encoded, targets, uniform, mix.sampling)
        forced = self.model.teacher_force(encoded, inputs, noise=noise)
        real = tf.sequence_mask(batch.summaries.lengths, tf.shape(targets)[1], tf.float32)
        weights = per_token[:, None] * real
        measures = {
            "cross_entropy": -self.model.likelihood(encoded, forced, targets, weights)[0],
            "p_gen": tf.reduce_sum(tf.transpose(weights) * tf.sigmoid(forced.gate)),
        }
        if self.terms.coverage:
            overlap = coverage_loss(forced.attention)
            measures["coverage"] = tf.reduce_sum(tf.transpose(weights) * overlap)
        return measures

    def _self_critic(
        self,
        encoded: Encoded,
        batch: Batch,
        per_token: tf.Tensor,
        noise: Noise,
        tape: tf.GradientTape,
    ) -> Measures:
        samples = self.options.rl_samples
        uniform = noise.uniform("samples", samples, self.rollout_steps, 3)
        reference = batch.summaries
        with tape.stop_recording():
            ids, lengths = roll_out(self.model, encoded, uniform)
            is_word = words_among(ids, batch.articles, self.vocabulary_is_word)
            rewards = rouge_reward(
                ids, is_word, reference.ids, reference.is_word, self.options.reward
            )
        greedy, sampled = rewards[:, :1], rewards[:, 1:]  # [batch, 1], [batch, samples]
        baseline = greedy
        if self.options.rl_baseline == "leave_one_out":
            baseline = (tf.reduce_sum(sampled, axis=1, keepdims=True) - sampled) / (samples - 1)

        steps = tf.reduce_max(lengths[:, 1:])
        ids = tf.reshape(ids[:, 1:, :steps], [-1, steps])
        advantage = (sampled - baseline) * per_token[:, None] / samples
        weights = advantage[..., None] * tf.sequence_mask(lengths[:, 1:], steps, tf.float32)
        forced = self.model.teacher_force(encoded, ids, samples)
        gain, _ = self.model.likelihood(encoded, forced, ids, tf.reshape(weights, [-1, steps]))
        return {
            "self_critic": -gain,
            "sampled_reward": tf.reduce_sum(batch.weight[:, None] * sampled) / samples,
            "greedy_reward": tf.reduce_sum(batch.weight[:, None] * greedy),
        }
