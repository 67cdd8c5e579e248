"""One corpus's share of the loss (Keneshloo, Ramakrishnan and Reddy 2019; docs/method.md)."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.data.pipeline.batches import Batch
from tfsumm.decoding.search.rollouts import Rollouts, mix_in_samples, roll_out
from tfsumm.model.noise import Noise
from tfsumm.model.seam.codec import Codec
from tfsumm.model.seam.network import Network
from tfsumm.model.seam.styled import Encoded, Styled
from tfsumm.options.training import TARGET_ROLES
from tfsumm.training.rewards.rouge import rouge_rewards

Measures = dict[str, tf.Tensor]

_ENTROPY_EVERY = 8  # rows


@dataclass(frozen=True)
class SelfCritic:
    rouges: tuple[tuple[str, float], ...]  # each kind, with its weight
    samples: int
    baseline: str
    reads_texts: bool = False  # whether Python gives the samples, with their other rewards


class RewardedRollouts(NamedTuple):
    """A global batch's rollouts, and the weighted sum of the rewards that read their texts."""

    ids: tf.Tensor  # [global batch, 1 + samples, most steps]
    lengths: tf.Tensor  # [global batch, 1 + samples]
    rewards: tf.Tensor  # the same


class LossWeights(NamedTuple):
    """A corpus's weight in each term at one step, and its rate of scheduled sampling."""

    cross_entropy: tf.Tensor
    self_critic: tf.Tensor
    coverage: tf.Tensor
    sampling: tf.Tensor


class CorpusStats(NamedTuple):
    """What the loss takes from a corpus's references."""

    rollout_steps: tf.Tensor
    common_words: tf.Tensor
    usual_length: tf.Tensor  # a row's sum over tokens is divided by this, or if 0 by its own length


@dataclass(frozen=True)
class Objective:
    """The terms that one batch of each step trains."""

    roles: tuple[str, ...]  # the corpora that the batch is drawn from
    cross_entropy: bool = True
    self_critic: SelfCritic | None = None
    coverage: bool = False
    scheduled_sampling: bool = False

    @property
    def name(self) -> str:
        return "+".join(self.roles)

    @property
    def reads_texts(self) -> bool:
        return bool(self.self_critic and self.self_critic.reads_texts)

    def loss(
        self,
        network: Network,
        codec: Codec,
        batch: Batch,
        weights: LossWeights,
        stats: CorpusStats,
        noise: Noise,
        tape: tf.GradientTape,
        rewarded: Any = (),
    ) -> tuple[tf.Tensor, Measures]:
        """The loss and what to log. Each sums over shards to its value for the global batch.

        `rewarded` is a `RewardedRollouts`, if a reward reads texts.
        """
        styled = self._styled(network, batch)
        encoded = styled.encode(batch.articles, noise)
        measures: Measures = {}
        # [batch, 1]. Every term of a row is a sum over tokens, divided by the same number.
        own = tf.cast(batch.summaries.lengths, tf.float32)
        divisor = tf.where(stats.usual_length > 0, stats.usual_length, own)
        per_token = (batch.weight / divisor)[:, None]
        if self.cross_entropy:
            fed = None
            if self.scheduled_sampling:
                uniform = noise.uniform("scheduled sampling", noise.longest, 4)
                with tape.stop_recording():
                    ids = batch.summaries.ids
                    fed = mix_in_samples(styled, encoded, ids, uniform, weights.sampling)[:, None]
            measures |= self._teacher_forced(styled, encoded, batch, per_token, fed, noise)
        if critic := self.self_critic:
            with tape.stop_recording():
                if critic.reads_texts:
                    ids, lengths, rewards = (tf.gather(part, batch.row) for part in rewarded)
                    rollouts = Rollouts(ids[:, :, : tf.reduce_max(lengths)], lengths)
                else:
                    rollouts, rewards = self._roll_out(styled, encoded, stats, noise), 0.0
                if critic.rouges:
                    words = codec.words(rollouts.ids, batch.articles)
                    reference = codec.reference_words(batch.summaries, batch.articles)
                    kinds = [kind for kind, _ in critic.rouges]
                    scores = rouge_rewards(words, reference, kinds, stats.common_words)
                    for (kind, share), score in zip(critic.rouges, scores, strict=True):
                        rewards += share * score
                        measures[f"reward_{kind}"] = _mean(batch, score[:, 1:])
            measures |= _self_critic(
                styled, encoded, batch, per_token, rollouts, rewards, critic, noise.global_batch
            )
        terms = [name for name in LossWeights._fields if name in measures]
        return tf.add_n([getattr(weights, name) * measures[name] for name in terms]), measures

    def sample(self, network: Network, batch: Batch, stats: CorpusStats, noise: Noise) -> Rollouts:
        """Those that `loss` would draw for itself."""
        styled = self._styled(network, batch)
        return self._roll_out(styled, styled.encode(batch.articles, noise), stats, noise)

    def _styled(self, network: Network, batch: Batch) -> Styled:
        styles = list(map(style_of, self.roles))
        return network.in_style(tf.gather(styles, batch.corpus) if styles[1:] else styles[0])

    def _roll_out(
        self, styled: Styled, encoded: Encoded, stats: CorpusStats, noise: Noise
    ) -> Rollouts:
        assert self.self_critic
        uniform = noise.uniform("samples", self.self_critic.samples, stats.rollout_steps, 3)
        return roll_out(styled, encoded, uniform)

    def _teacher_forced(
        self,
        styled: Styled,
        encoded: Encoded,
        batch: Batch,
        per_token: tf.Tensor,
        fed: tf.Tensor | None,
        noise: Noise,
    ) -> Measures:
        ids, _, lengths = batch.summaries
        real = tf.sequence_mask(lengths, tf.shape(ids)[1], tf.float32)
        weights = (per_token * real)[:, None]
        forced = styled.force(encoded, ids[:, None], weights, fed, noise)
        measures = {"cross_entropy": -forced.likelihood}
        if forced.p_gen is not None:
            measures["p_gen"] = tf.reduce_sum(weights * forced.p_gen)
        if self.coverage:
            measures["coverage"] = tf.reduce_sum(weights * forced.coverage_loss())
        return measures


def style_of(role: str) -> str:
    """The name that the network has for the style of a role's rows."""
    return "target" if role in TARGET_ROLES else "source"


def _self_critic(
    styled: Styled,
    encoded: Encoded,
    batch: Batch,
    per_token: tf.Tensor,
    rollouts: Rollouts,
    rewards: tf.Tensor,
    critic: SelfCritic,
    global_batch: int,
) -> Measures:
    """`rewards` is [batch, 1 + samples], the greedy summary's first."""
    samples, greedy, sampled = critic.samples, rewards[:, :1], rewards[:, 1:]
    baseline = greedy
    if critic.baseline == "leave_one_out":
        baseline = (tf.reduce_sum(sampled, axis=1, keepdims=True) - sampled) / (samples - 1)

    lengths = rollouts.lengths[:, 1:]
    steps = tf.reduce_max(lengths)
    ids = tf.ensure_shape(rollouts.ids[:, 1:, :steps], [None, samples, None])
    advantage, real = sampled - baseline, tf.sequence_mask(lengths, steps, tf.float32)
    weights = advantage * per_token / samples
    # A sample with no advantage has a weight of 0, and a network may save the time of scoring it.
    # The entropy must not depend on advantages, so a fixed few are always scored.
    is_watched = (batch.row % _ENTROPY_EVERY == 0) & (batch.weight > 0)
    watched = tf.cast(is_watched, tf.float32)[:, None] * tf.one_hot(0, samples)  # [batch, samples]
    weights = tf.where(weights == 0, 1e-20 * watched, weights)
    forced = styled.force(encoded, ids, weights[..., None] * real)
    mean_log_prob = tf.reduce_sum(forced.log_probs, axis=2) / tf.cast(lengths, tf.float32)
    watched_rows = math.ceil(global_batch / _ENTROPY_EVERY)
    return {
        "self_critic": -forced.likelihood,
        "sampled_reward": _mean(batch, sampled),
        "greedy_reward": _mean(batch, greedy),
        "entropy": -tf.reduce_sum(watched * mean_log_prob) / watched_rows,
        "advantage_spread": _mean(batch, tf.abs(advantage)),
        "beats_baseline": _mean(batch, tf.cast(advantage > 0, tf.float32)),
    }


def _mean(batch: Batch, values: tf.Tensor) -> tf.Tensor:
    """This shard's share of the mean of `values` [batch, hypotheses] over the global batch."""
    return tf.reduce_sum(batch.weight * tf.reduce_mean(values, axis=1))
