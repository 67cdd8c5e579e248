"""The next word's distribution over the vocabulary and the article: its best words, and samples.

The two parts are never merged into one [rows, vocabulary + positions] tensor.
"""

from typing import NamedTuple

import tensorflow as tf

from tfsumm.data.encoding import word_groups
from tfsumm.model.output import IMPOSSIBLE
from tfsumm.model.pointer_generator import Encoded, PointerGenerator, Prediction

_BLOCK = 100  # the vocabulary is searched a block at a time, then within the block


class ArticleWords(NamedTuple):
    """What a search needs to know of each article's words. All start [batch, ...]."""

    ids: tf.Tensor  # [batch, positions]
    first: tf.Tensor  # [batch, positions]; the first position of the word at each position
    leads: tf.Tensor  # [batch, positions]; true at real first positions
    kernel: tf.Tensor  # [batch, positions, D]; with a shortlist, the output weights of other words
    bias: tf.Tensor  # [batch, 1, positions]


class Distribution(NamedTuple):
    """Grouped by article: [batch, hypotheses, ...]."""

    p_gen: tf.Tensor  # [batch, hypotheses, 1]
    vocabulary: tf.Tensor  # [batch, hypotheses, searched words]; not yet scaled by p_gen
    attention: tf.Tensor  # [batch, hypotheses, positions]
    beyond: tf.Tensor  # the same; p_vocab of article words outside the shortlist


class Predictor:
    """Turns a step's `Prediction` into words. Make it before the loop: it reads the weights."""

    def __init__(self, model: PointerGenerator, shortlist: int = 0) -> None:
        self._compute, self._size = model.compute, model.options.vocab_size
        self._whole = kernel, bias = model.vocabulary_layer()
        self._searched = min(shortlist or self._size, self._size)
        self._shortened = self._searched < self._size
        if self._shortened:
            kernel, bias = kernel[:, : self._searched], bias[: self._searched]
        if padding := -self._searched % _BLOCK:
            kernel = tf.pad(kernel, [[0, 0], [0, padding]])
            bias = tf.pad(bias, [[0, padding]], constant_values=IMPOSSIBLE)
        self._kernel, self._bias, self._width = kernel, bias, self._searched + padding

    def article_words(self, encoded: Encoded) -> ArticleWords:
        ids = encoded.ids
        first, _ = word_groups(ids)
        leads = (first == tf.range(tf.shape(ids)[1])) & encoded.memory.real[:, 0]
        if not self._shortened:
            nothing = tf.zeros([tf.shape(ids)[0], 0, 0])
            return ArticleWords(ids, first, leads, nothing, nothing)
        beyond = leads & (ids >= self._searched) & (ids < self._size)
        columns = tf.where(beyond, ids, 0)
        kernel = tf.transpose(tf.gather(self._whole[0], columns, axis=1), [1, 2, 0])
        bias = tf.where(beyond, tf.gather(self._whole[1], columns), IMPOSSIBLE)
        return ArticleWords(ids, first, leads, kernel, bias[:, None, :])

    def distribution(self, prediction: Prediction, words: ArticleWords) -> Distribution:
        batch, positions = tf.unstack(tf.shape(words.ids))
        logits = self._compute.dense(prediction.readout, self._kernel, self._bias)
        attention = tf.reshape(prediction.attention, [batch, -1, positions])
        p_gen = tf.reshape(tf.sigmoid(prediction.gate), [batch, -1, 1])
        if not self._shortened:
            probs = tf.reshape(tf.nn.softmax(logits), [batch, -1, self._width])
            return Distribution(p_gen, probs, attention, tf.zeros_like(attention))
        readout = tf.reshape(prediction.readout, [batch, -1, prediction.readout.shape[-1]])
        own = tf.matmul(readout, words.kernel, transpose_b=True) + words.bias
        probs = tf.nn.softmax(tf.concat([tf.reshape(logits, [batch, -1, self._width]), own], 2))
        return Distribution(p_gen, probs[..., : self._width], attention, probs[..., self._width :])

    def best(
        self, dist: Distribution, words: ArticleWords, count: int, banned: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The `count` most probable words' probabilities and ids, [batch, hypotheses, count].

        `banned` [bans, 3] lists (article, hypothesis, id). A result with probability 0 is void.
        """
        shape = tf.shape(dist.attention)
        listed = words.ids < self._searched
        columns = tf.where(listed, words.ids, 0)
        generated = tf.gather(dist.vocabulary, columns, axis=2, batch_dims=1)
        generated = tf.where(listed[:, None], generated, dist.beyond)
        rows = tf.reshape(tf.range(shape[0] * shape[1]), [shape[0], shape[1], 1])
        slots = rows * shape[2] + words.first[:, None]
        copied = tf.math.unsorted_segment_sum(dist.attention, slots, tf.size(slots))
        own = dist.p_gen * generated + (1 - dist.p_gen) * tf.reshape(copied, shape)
        own = tf.where(words.leads[:, None], own, 0.0)

        vocabulary = dist.vocabulary
        if banned is not None:
            hits = tf.gather(words.ids, banned[:, 0]) == banned[:, 2:]  # [bans, positions]
            own *= tf.cast(
                tf.scatter_nd(banned[:, :2], tf.cast(hits, tf.int32), shape) == 0, own.dtype
            )
            banned = tf.boolean_mask(banned, banned[:, 2] < self._searched)
            with tf.control_dependencies([own]):  # once it has been read, it can change in place
                vocabulary = tf.tensor_scatter_nd_update(
                    vocabulary, banned, tf.zeros(tf.shape(banned)[:1])
                )

        # An article's word stands among `own` with at least its vocabulary share, so dropping it
        # from the vocabulary's best loses nothing.
        count = min(count, self._width)
        others, ids = _top(vocabulary, count, self._width)
        real_ids = tf.where(words.leads, words.ids, -1)
        in_article = tf.reduce_any(ids[..., None] == real_ids[:, None, None, :], axis=-1)
        others = tf.where(in_article, 0.0, dist.p_gen * others)
        probs, places = tf.math.top_k(tf.concat([others, own], axis=2), count)
        ids = tf.concat([ids, tf.broadcast_to(words.ids[:, None], shape)], axis=2)
        return probs, tf.gather(ids, places, batch_dims=2)

    def sample(self, dist: Distribution, words: ArticleWords, uniform: tf.Tensor) -> tf.Tensor:
        """Draws ids [batch, hypotheses], using `uniform` [batch, hypotheses, 3]."""
        gate, coarse, fine = tf.split(uniform, 3, axis=2)
        blocks = _blocks(dist.vocabulary, self._width)
        block = _draw(tf.reduce_sum(blocks, axis=3), coarse)
        generated = block * _BLOCK + _draw(tf.gather(blocks, block, batch_dims=2), fine)
        copied = tf.gather(words.ids, _draw(dist.attention, fine), batch_dims=1)
        return tf.where((gate < dist.p_gen)[..., 0], generated, copied)


def _blocks(probs: tf.Tensor, width: int) -> tf.Tensor:
    return tf.reshape(probs, [tf.shape(probs)[0], -1, width // _BLOCK, _BLOCK])


def _top(probs: tf.Tensor, count: int, width: int) -> tuple[tf.Tensor, tf.Tensor]:
    """`top_k`, several times faster: the best words lie in the blocks with the best maxima."""
    if width <= 2 * count * _BLOCK:
        return tf.math.top_k(probs, count)
    blocks = _blocks(probs, width)
    _, best = tf.math.top_k(tf.reduce_max(blocks, axis=3), count)
    within = tf.reshape(
        tf.gather(blocks, best, batch_dims=2), [tf.shape(probs)[0], -1, count * _BLOCK]
    )
    values, places = tf.math.top_k(within, count)
    return values, tf.gather(best, places // _BLOCK, batch_dims=2) * _BLOCK + places % _BLOCK


def _draw(masses: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """An index along the last axis, in proportion to `masses`."""
    edges = tf.cumsum(masses, axis=2)
    return tf.reduce_sum(tf.cast(edges < (1 - uniform) * edges[..., -1:], tf.int32), axis=2)
