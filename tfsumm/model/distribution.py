"""Finds the best next words, and samples, from the distribution over the vocabulary and the
article.

The two parts are never merged into one [rows, vocabulary + positions] tensor.
"""

import dataclasses
from typing import NamedTuple, Self

import tensorflow as tf

from tfsumm.model.base.bound_network import Pointing
from tfsumm.model.compute import top_k, wide
from tfsumm.text.encoding import Articles, word_groups

IMPOSSIBLE = -1e4  # a log-probability whose exponential is 0, and which stays finite
BLOCK = 100  # the vocabulary is searched a block at a time, then within the block


class ArticleWords(NamedTuple):
    """An article's words, grouped for copying. Each field is [batch, positions]."""

    ids: tf.Tensor
    first: tf.Tensor  # the first position of the id at each position
    leads: tf.Tensor  # true at first positions, padding aside

    @classmethod
    def of(cls, articles: Articles) -> Self:
        first, _ = word_groups(articles.ids)
        positions = tf.range(tf.shape(first)[1])
        leads = (first == positions) & (positions < articles.lengths[:, None])
        return cls(wide(articles.ids), wide(first), leads)


class Shortlist(NamedTuple):
    """Ids that are searched in the place of the vocabulary's first ones."""

    ids: tf.Tensor  # [searched]
    columns: tf.Tensor  # [vocabulary + 1]; each id's place among them, or else `searched`


@dataclasses.dataclass(frozen=True)
class Mixture:
    """A `Next` that mixes the vocabulary's distribution, weighted by p_gen, with the attention."""

    p_gen: tf.Tensor  # [batch, hypotheses]
    vocabulary: tf.Tensor  # [batch, hypotheses, `searched` up to a whole number of blocks]
    attention: tf.Tensor  # [batch, hypotheses, positions]
    beyond: tf.Tensor  # the same; p_vocab of article words past the `searched` ones
    words: ArticleWords
    searched: int
    shortlist: Shortlist | None = None

    def _columns(self, ids: tf.Tensor) -> tf.Tensor:
        """Returns the column of `vocabulary` for each of `ids`, or at least `searched` if it has
        none.
        """
        if not self.shortlist:
            return ids
        columns = self.shortlist.columns
        return tf.gather(columns, tf.minimum(ids, columns.shape[0] - 1))

    def _ids(self, columns: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.shortlist.ids, columns) if self.shortlist else columns

    @property
    def pointing(self) -> Pointing:
        return Pointing(tf.argmax(self.attention, axis=2), self.p_gen)

    def of_first(self) -> "Mixture":
        parts = ("p_gen", "vocabulary", "attention", "beyond")
        return dataclasses.replace(self, **{name: getattr(self, name)[:, :1] for name in parts})

    def best(self, count: int, banned: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        words, p_gen, width = self.words, self.p_gen[..., None], self.vocabulary.shape[2]
        shape = tf.shape(self.attention)
        columns = self._columns(words.ids)
        listed = columns < self.searched
        columns = tf.where(listed, columns, 0)
        generated = tf.gather(self.vocabulary, columns, axis=2, batch_dims=1)
        generated = tf.where(listed[:, None], generated, self.beyond)
        rows = tf.reshape(tf.range(0, tf.size(self.attention), shape[2]), [shape[0], shape[1], 1])
        slots = wide(rows) + words.first[:, None]
        copied = tf.math.unsorted_segment_sum(self.attention, slots, tf.size(self.attention))
        copyable_probs = p_gen * generated + (1 - p_gen) * tf.reshape(copied, shape)
        copyable_probs = tf.where(words.leads[:, None], copyable_probs, 0.0)

        vocabulary = self.vocabulary
        if banned is not None:
            copyable_probs = tf.where(
                tf.reduce_any(words.ids[..., None] == banned[:, None], 2)[:, None],
                0.0,
                copyable_probs,
            )
            # Each of these is [batch, hypotheses, bans].
            columns = self._columns(banned)[:, None] + tf.zeros([shape[1], 1], tf.int64)
            ceilings = tf.cast(columns >= self.searched, tf.float32)  # 1 changes nothing
            article = wide(tf.range(shape[0]))[:, None, None] + 0 * columns
            hypothesis = wide(tf.range(shape[1]))[:, None] + 0 * columns
            indices = tf.stack([article, hypothesis, tf.minimum(columns, width - 1)], axis=3)
            with tf.control_dependencies(
                [copyable_probs]
            ):  # once it has been read, it can change in place
                vocabulary = tf.tensor_scatter_nd_min(vocabulary, indices, ceilings)

        # An article's word stands among `own` with at least its vocabulary share, so dropping it
        # from the vocabulary's best loses nothing.
        count = min(count, width)
        others, columns = _top(vocabulary, count, width)
        ids = self._ids(columns)
        unmasked_ids = tf.where(words.leads, words.ids, -1)
        in_article = tf.reduce_any(ids[..., None] == unmasked_ids[:, None, None, :], axis=-1)
        others = tf.where(in_article, 0.0, p_gen * others)
        probs, indices = top_k(tf.concat([others, copyable_probs], axis=2), count)
        ids = tf.concat([ids, tf.broadcast_to(words.ids[:, None], shape)], axis=2)
        return probs, tf.gather(ids, indices, batch_dims=2)

    def probability(self, listed: int) -> tf.Tensor:
        held = tf.where((self.words.ids == listed)[:, None], self.attention, 0.0)
        column = self._columns(wide(listed))
        generated = tf.gather(self.vocabulary, tf.minimum(column, self.searched - 1), axis=2)
        generated *= tf.cast(column < self.searched, tf.float32)
        return self.p_gen * generated + (1 - self.p_gen) * tf.reduce_sum(held, axis=2)

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        words, width = self.words, self.vocabulary.shape[2]
        gate, coarse, fine = tf.split(uniform, 3, axis=2)
        blocks = _blocks(self.vocabulary, width)
        block = _draw(tf.reduce_sum(blocks, axis=3), coarse)
        generated = self._ids(block * BLOCK + _draw(tf.gather(blocks, block, batch_dims=2), fine))
        copied = tf.gather(words.ids, _draw(self.attention, fine), batch_dims=1)
        return tf.where(gate[..., 0] < self.p_gen, generated, copied)


def _blocks(probs: tf.Tensor, width: int) -> tf.Tensor:
    return tf.reshape(probs, [tf.shape(probs)[0], -1, width // BLOCK, BLOCK])


def _top(probs: tf.Tensor, count: int, width: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Computes `top_k` several times faster, by searching only the blocks with the
    highest maxima.
    """
    if width <= 2 * count * BLOCK:
        return top_k(probs, count)
    blocks = _blocks(probs, width)
    _, best = top_k(tf.reduce_max(blocks, axis=3), count)
    within = tf.gather(blocks, best, batch_dims=2)
    within = tf.reshape(within, [tf.shape(probs)[0], -1, count * BLOCK])
    values, indices = top_k(within, count)
    return values, tf.gather(best, indices // BLOCK, batch_dims=2) * BLOCK + indices % BLOCK


def _draw(masses: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """Samples an index along the last axis, in proportion to `masses`."""
    edges = tf.cumsum(masses, axis=2)
    return tf.reduce_sum(wide(edges < (1 - uniform) * edges[..., -1:]), axis=2)
