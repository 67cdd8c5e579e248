"""Defines what a network computes once it is bound to a style: teacher forcing, and one decoding
step.
"""

from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from tfsumm.model.random_streams import RandomStreams
from tfsumm.text.encoding import Articles

Encoded = Any  # a nest of tensors, each [batch, ...]; an article's hypotheses share it
State = Any  # a nest of tensors, which only the network knows; see `BoundNetwork.select`


class Pointing(NamedTuple):
    """What a pointer did at one step. Both are [batch, hypotheses]."""

    peak: tf.Tensor  # the article position attended to most
    p_gen: tf.Tensor


class Next(Protocol):
    """The distribution of each hypothesis's next id."""

    @property
    def pointing(self) -> Pointing | None:
        """Returns what the pointer did, or None if the network has no pointer."""

    def of_first(self) -> "Next":
        """Returns the distribution of each article's first hypothesis alone."""

    def best(self, count: int, banned: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the `count` highest probabilities and their ids, both [batch, hypotheses, count].

        `banned` [batch, n] are ids that get none. A result with probability 0 is void.
        """

    def probability(self, listed: int) -> tf.Tensor:
        """Returns the probability of the vocabulary id `listed`, [batch, hypotheses]."""

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        """Draws ids [batch, hypotheses], using `uniform` [batch, hypotheses, 3]."""


class TokenScores(NamedTuple):
    """The results of teacher forcing. Fields with no comment are [batch, hypotheses, steps]."""

    likelihood: tf.Tensor  # []; sum(weights * log_probs), which carries their gradient
    log_probs: tf.Tensor  # 0 where the weight is 0
    p_gen: tf.Tensor | None = None  # both are None if the network has no pointer
    attention: tf.Tensor | None = None  # [batch, hypotheses, steps, positions]

    def coverage_loss(self) -> tf.Tensor:
        """Returns each step's sum_i min(attention_i, coverage_i), [batch, hypotheses, steps]."""
        coverage = tf.cumsum(self.attention, axis=2, exclusive=True)
        return tf.reduce_sum(tf.minimum(self.attention, coverage), axis=3)


class BoundNetwork(Protocol):
    """A network that is bound to one style. Passing `streams` turns dropout on."""

    def encode(self, articles: Articles, streams: RandomStreams | None = None) -> Encoded: ...

    def score(
        self,
        encoded: Encoded,
        ids: tf.Tensor,
        weights: tf.Tensor,
        fed: tf.Tensor | None = None,
        streams: RandomStreams | None = None,
    ) -> TokenScores:
        """Predicts each of `ids` from those of `fed` (by default, `ids`) that come before it.

        They and `weights` are [batch, hypotheses, steps].
        """

    def start(self, encoded: Encoded, hypotheses: int) -> State: ...

    def step(self, encoded: Encoded, state: State, previous: tf.Tensor) -> tuple[State, Next]:
        """Feeds the `previous` ids [batch, hypotheses], and returns the new state and the next
        distribution.
        """

    def select(self, state: State, rows: tf.Tensor, articles: tf.Tensor | None = None) -> State:
        """Reorders the state by `rows` [batch * hypotheses]. A row stays within its own article.

        If they leave some articles out, `articles` [batch] are the numbers of the others.
        """
