"""The reward: ROUGE F1 in graph, on ids. It equals rouge-score's, unstemmed, on the same words."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tfsumm.data.encoding import PUNCTUATION, Articles
from tfsumm.data.vocabulary import UNK


class _Words(NamedTuple):
    ids: tf.Tensor  # [..., steps]; the words first, then a filler
    real: tf.Tensor  # [..., steps]


def words_among(ids: tf.Tensor, articles: Articles, vocabulary_is_word: tf.Tensor) -> tf.Tensor:
    """Which of `ids` [batch, hypotheses, steps] are words, and not marks, STOP or padding."""
    known = ids < tf.size(vocabulary_is_word)
    marks = tf.where(articles.shapes // 2 == PUNCTUATION, articles.ids, -1)
    copied_mark = tf.reduce_any(ids[..., None] == marks[:, None, None, :], axis=-1)
    return tf.where(known, tf.gather(vocabulary_is_word, tf.where(known, ids, 0)), ~copied_mark)


def rouge_reward(
    ids: tf.Tensor,
    is_word: tf.Tensor,
    reference: tf.Tensor,
    reference_is_word: tf.Tensor,
    kinds: Sequence[str],
) -> tf.Tensor:
    """The mean F1 of `kinds`, [batch, hypotheses].

    `ids` is [batch, hypotheses, steps] and `reference` is [batch, reference steps].
    """
    # Two unknown words are never the same word.
    ours = _compact(tf.where(ids == UNK, -1, ids), is_word, -2)
    theirs = _compact(reference[:, None], reference_is_word[:, None], -3)
    across = (
        ours.ids[..., :, None] == theirs.ids[..., None, :]
    )  # [batch, hypotheses, steps, reference steps]
    within = ours.ids[..., :, None] == ours.ids[..., None, :]
    counts = [tf.reduce_sum(tf.cast(words.real, tf.float32), axis=-1) for words in (ours, theirs)]

    scores = []
    for kind in kinds:
        if kind == "rouge1":
            hits, sizes = _clipped_hits(across, within), counts
        elif kind == "rouge2":
            hits = _clipped_hits(_pairs(across), _pairs(within))
            sizes = [tf.maximum(count - 1, 0) for count in counts]
        else:
            hits, sizes = _longest_common_subsequence(across), counts
        scores.append(tf.math.divide_no_nan(2 * hits, sizes[0] + sizes[1]))
    return tf.add_n(scores) / len(scores)


def _compact(ids: tf.Tensor, is_word: tf.Tensor, filler: int) -> _Words:
    steps = tf.shape(ids)[2]
    order = tf.argsort(tf.range(steps) + tf.where(is_word, 0, steps), axis=2)
    real = tf.gather(is_word, order, batch_dims=2)
    return _Words(tf.where(real, tf.gather(ids, order, batch_dims=2), filler), real)


def _pairs(equal: tf.Tensor) -> tf.Tensor:
    """Equality of words -> equality of the bigrams that start at them."""
    return equal[..., :-1, :-1] & equal[..., 1:, 1:]


def _clipped_hits(across: tf.Tensor, within: tf.Tensor) -> tf.Tensor:
    """The k-th use of an n-gram is a hit if the reference has at least k."""
    places = tf.range(tf.shape(within)[-1])
    use = tf.reduce_sum(tf.cast(within & (places[:, None] >= places), tf.float32), axis=-1)
    available = tf.reduce_sum(tf.cast(across, tf.float32), axis=-1)
    return tf.reduce_sum(tf.cast(use <= available, tf.float32), axis=-1)


def _longest_common_subsequence(equal: tf.Tensor) -> tf.Tensor:
    matches = tf.cast(tf.ensure_shape(equal, [None] * 4), tf.float32)
    places = tf.range(tf.shape(equal)[-1])
    up_to = tf.cast(places[:, None] >= places, tf.float32)

    def add_word(i: tf.Tensor, row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        diagonal = tf.pad(row[..., :-1], [[0, 0], [0, 0], [1, 0]]) + matches[:, :, i]
        running = tf.reduce_max(tf.maximum(row, diagonal)[..., None, :] * up_to, axis=-1)
        return i + 1, tf.ensure_shape(running, [None] * 3)

    start = (0, tf.zeros_like(matches[:, :, 0]))
    shapes = (tf.TensorShape([]), tf.TensorShape([None] * 3))
    return tf.while_loop(lambda i, _: i < tf.shape(equal)[2], add_word, start, shapes)[1][..., -1]
