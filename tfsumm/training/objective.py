"""Defines what a training step optimizes: which terms each corpus has, and how they
are weighted.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfsumm.data.pipeline.order import BatchOrder
from tfsumm.model import networks
from tfsumm.options.training import ROUGE_REWARDS, ObjectiveOptions
from tfsumm.storage.trained import TrainedModel
from tfsumm.training.rewards.rouge import common_words


@dataclass(frozen=True)
class SelfCritic:
    """The settings of the self-critic term."""

    rouges: tuple[tuple[str, float], ...]  # each kind of ROUGE, with its weight
    samples: int
    baseline: str
    reads_texts: bool = False  # whether Python gives the samples, with their other rewards

    @classmethod
    def of(cls, options: ObjectiveOptions) -> "SelfCritic":
        rouges = tuple(item for item in options.reward_shares.items() if item[0] in ROUGE_REWARDS)
        return cls(rouges, options.rl_samples, options.rl_baseline, bool(options.text_rewards))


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


class LossWeights(NamedTuple):
    """A corpus's weight in each term at one step, and its rate of scheduled sampling."""

    cross_entropy: Any
    self_critic: Any
    coverage: Any
    sampling: Any


def loss_weights(eta: Any, zeta: Any, corpora: int, options: ObjectiveOptions) -> list[LossWeights]:
    """Weighs the terms of one corpus, or of a source and a target, as TransferRL does.

    loss = (1 - eta) CE + eta ((1 - zeta) RL(source) + zeta RL(target)) + cov_loss_wt coverage
    """
    shares = [1 - zeta, zeta] if corpora == 2 else [1.0]
    ce_shares = shares if options.ce_corpus == "both" else [1.0, 0.0]
    return [
        LossWeights((1 - eta) * ce_share, eta * share, options.cov_loss_wt * ce_share, zeta)
        for share, ce_share in zip(shares, ce_shares, strict=False)
    ]


class CorpusStats(NamedTuple):
    """What the loss takes from a corpus's references."""

    rollout_steps: tf.Tensor
    common_words: tf.Tensor
    usual_length: tf.Tensor  # a row's sum over tokens is divided by this, or if 0 by its own length

    @classmethod
    def of(cls, order: BatchOrder, model: TrainedModel, filler_share: float) -> "CorpusStats":
        # A rollout that is far longer than the references only costs time.
        longest = int(1.25 * np.percentile(order.summary_lengths, 95)) + 2
        common = common_words(
            order.corpora[0], networks.tokenizer_for(model.model_config), filler_share
        )
        weighs_tokens = model.family.knows_when_to_end and model.options.weighs_tokens
        usual = np.float32(np.mean(order.summary_lengths) if weighs_tokens else 0)
        return cls(np.int32(min(longest, model.options.max_dec_steps)), common, usual)


class RewardedRollouts(NamedTuple):
    """A global batch's rollouts, and the weighted sum of the rewards that read their texts."""

    ids: tf.Tensor  # [global batch, 1 + samples, most steps]
    lengths: tf.Tensor  # [global batch, 1 + samples]
    rewards: tf.Tensor  # [global batch, 1 + samples]


class Controls(NamedTuple):
    """What the schedules decide for one step. Each tuple has an entry for each corpus."""

    seeds: tf.Tensor  # [corpora, 2] int64; they decide dropout and the samples
    loss_weights: tuple[LossWeights, ...]
    stats: tuple[CorpusStats, ...]
    rewarded: tuple[Any, ...] = ()  # `RewardedRollouts`, if a reward reads texts


def step_seeds(run_seed: int, phase_seed: int, step: Any, corpora: int) -> Any:
    """Returns `Controls.seeds`, which differ for each run, phase, step and corpus."""
    counters = [step * 64 + phase_seed * 4 + corpus for corpus in range(corpora)]
    return [[run_seed + 0 * counter, counter] for counter in counters]
