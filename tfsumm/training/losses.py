"""Computes the terms of the loss: cross-entropy, coverage and self-critic. docs/method.md derives
them.

Each function sees one shard of a batch. Its results sum over the shards to those of the whole.
"""

import math

import tensorflow as tf

from tfsumm.data.pipeline.interleave import Batch
from tfsumm.decoding.search.rollouts import Rollouts, mix_in_samples, roll_out
from tfsumm.model.base.bound_network import BoundNetwork, Encoded
from tfsumm.model.base.tokenizer import Tokenizer
from tfsumm.model.random_streams import RandomStreams
from tfsumm.training.objective import CorpusStats, RewardedRollouts, SelfCritic
from tfsumm.training.rewards.rouge import rouge_rewards

Logs = dict[str, tf.Tensor]  # scalars, by name

_ENTROPY_EVERY = 8  # rows


def token_weights(batch: Batch, stats: CorpusStats) -> tf.Tensor:
    """Returns the weight [batch, 1] of each of a row's tokens, which is the same in every term."""
    lengths = tf.cast(batch.summaries.lengths, tf.float32)
    return (batch.weight / tf.where(stats.usual_length > 0, stats.usual_length, lengths))[:, None]


def cross_entropy(
    network: BoundNetwork,
    encoded: Encoded,
    batch: Batch,
    stats: CorpusStats,
    streams: RandomStreams,
    inputs: tf.Tensor | None = None,
    with_coverage: bool = False,
) -> Logs:
    """Scores the references by teacher forcing.

    `inputs` [batch, 1, steps] are fed to the decoder in the references' place, if they are given.

    Returns:
      `cross_entropy`, the mean `p_gen` and, if asked for, See et al.'s `coverage` loss.
    """
    ids, _, lengths = batch.summaries
    mask = tf.sequence_mask(lengths, tf.shape(ids)[1], tf.float32)
    weights = (token_weights(batch, stats) * mask)[:, None]
    scores = network.score(encoded, ids[:, None], weights, inputs, streams)
    logs = {"cross_entropy": -scores.likelihood}
    if scores.p_gen is not None:
        logs["p_gen"] = tf.reduce_sum(weights * scores.p_gen)
    if with_coverage:
        logs["coverage"] = tf.reduce_sum(weights * scores.coverage_loss())
    return logs


def scheduled_inputs(
    network: BoundNetwork, encoded: Encoded, batch: Batch, rate: tf.Tensor, streams: RandomStreams
) -> tf.Tensor:
    """Returns the references [batch, 1, steps], with that `rate` of the model's own words."""
    uniform = streams.uniform("scheduled sampling", streams.longest, 4)
    return mix_in_samples(network, encoded, batch.summaries.ids, uniform, rate)[:, None]


def sample(
    network: BoundNetwork,
    encoded: Encoded,
    critic: SelfCritic,
    stats: CorpusStats,
    streams: RandomStreams,
) -> Rollouts:
    """Decodes each article's greedy summary and its samples, without the reference."""
    uniform = streams.uniform("samples", critic.samples, stats.rollout_steps, 3)
    return roll_out(network, encoded, uniform)


def given_rollouts(batch: Batch, rewarded: RewardedRollouts) -> tuple[Rollouts, tf.Tensor]:
    """Picks this shard's rollouts, and their rewards, from those that Python has rewarded."""
    ids, lengths, rewards = (tf.gather(part, batch.row) for part in rewarded)
    return Rollouts(ids[:, :, : tf.reduce_max(lengths)], lengths), rewards


def rouge_reward(
    tokenizer: Tokenizer, batch: Batch, rollouts: Rollouts, critic: SelfCritic, stats: CorpusStats
) -> tuple[tf.Tensor, Logs]:
    """Returns the rollouts' weighted ROUGE [batch, 1 + samples], and each kind's mean."""
    total, logs = tf.zeros_like(rollouts.lengths, tf.float32), {}
    if critic.rouges:
        words = tokenizer.words(rollouts.ids, batch.articles)
        reference = tokenizer.reference_words(batch.summaries, batch.articles)
        kinds = [kind for kind, _ in critic.rouges]
        scores = rouge_rewards(words, reference, kinds, stats.common_words)
        for (kind, share), score in zip(critic.rouges, scores, strict=True):
            total += share * score
            logs[f"reward_{kind}"] = _mean(batch, score[:, 1:])
    return total, logs


def self_critic(
    network: BoundNetwork,
    encoded: Encoded,
    batch: Batch,
    stats: CorpusStats,
    rollouts: Rollouts,
    rewards: tf.Tensor,
    critic: SelfCritic,
    global_batch: int,
) -> Logs:
    """Computes -(reward(sample) - baseline) log p(sample), as `self_critic` (Rennie et al. 2017).

    `rewards` is [batch, 1 + samples], with the greedy summary's first.
    """
    samples, greedy, sampled = critic.samples, rewards[:, :1], rewards[:, 1:]
    baseline = greedy
    if critic.baseline == "leave_one_out":
        baseline = (tf.reduce_sum(sampled, axis=1, keepdims=True) - sampled) / (samples - 1)

    lengths = rollouts.lengths[:, 1:]
    steps = tf.reduce_max(lengths)
    ids = tf.ensure_shape(rollouts.ids[:, 1:, :steps], [None, samples, None])
    advantage, mask = sampled - baseline, tf.sequence_mask(lengths, steps, tf.float32)
    weights = advantage * token_weights(batch, stats) / samples
    # A sample with no advantage has a weight of 0, and a network may save the time of scoring it.
    # The entropy must not depend on advantages, so a fixed few are always scored.
    is_watched = (batch.row % _ENTROPY_EVERY == 0) & (batch.weight > 0)
    watched = tf.cast(is_watched, tf.float32)[:, None] * tf.one_hot(0, samples)  # [batch, samples]
    weights = tf.where(weights == 0, 1e-20 * watched, weights)
    scores = network.score(encoded, ids, weights[..., None] * mask)
    mean_log_prob = tf.reduce_sum(scores.log_probs, axis=2) / tf.cast(lengths, tf.float32)
    watched_rows = math.ceil(global_batch / _ENTROPY_EVERY)
    return {
        "self_critic": -scores.likelihood,
        "sampled_reward": _mean(batch, sampled),
        "greedy_reward": _mean(batch, greedy),
        "entropy": -tf.reduce_sum(watched * mean_log_prob) / watched_rows,
        "advantage_spread": _mean(batch, tf.abs(advantage)),
        "beats_baseline": _mean(batch, tf.cast(advantage > 0, tf.float32)),
    }


def _mean(batch: Batch, values: tf.Tensor) -> tf.Tensor:
    """Returns this shard's share of the global mean of `values` [batch, hypotheses]."""
    return tf.reduce_sum(batch.weight * tf.reduce_mean(values, axis=1))
