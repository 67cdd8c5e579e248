"""Computes the ROUGE F1 reward in graph, on ids.

With no common words, it equals rouge-score's without stemming.
"""

import collections
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfsumm.data.pipeline.prepared import PreparedExamples
from tfsumm.data.pipeline.settings import without_autotuning
from tfsumm.model.base.tokenizer import Tokenizer, Words
from tfsumm.text.vocabulary import UNK

_MOST_COMMON, _SAMPLED_ROWS, _FEWEST_ROWS = 256, 2000, 5
_NO_WORD = -4


def common_words(examples: PreparedExamples, tokenizer: Tokenizer, share: float) -> np.ndarray:
    """Returns the keys of the words that over `share` of the references hold, padded to a fixed
    size.
    """
    counts: collections.Counter[int] = collections.Counter()
    numbers = np.arange(0, len(examples), -(-len(examples) // _SAMPLED_ROWS))
    if share:
        batch = examples.read(numbers).padded_batch(len(numbers))
        articles, summaries = next(iter(without_autotuning(batch)))
        keys, is_word = (
            part.numpy()[:, 0] for part in tokenizer.reference_words(summaries, articles)
        )
        for row, listed in zip(keys, is_word & (keys < tokenizer.size), strict=True):
            counts.update(set(row[listed].tolist()))
    least = max(share * len(numbers), _FEWEST_ROWS)
    common = [key for key, count in counts.most_common(_MOST_COMMON) if count > least]
    return np.array(common + [_NO_WORD] * (_MOST_COMMON - len(common)), np.int32)


def rouge_rewards(
    words: Words, reference: Words, kinds: Sequence[str], common: tf.Tensor | None = None
) -> list[tf.Tensor]:
    """Returns the F1 of each of `kinds` against each article's one `reference`, [batch,
    hypotheses].

    Most references hold the `common` words, so padding with them would pay. One of those matches
    only in its place: beside a word that is not common, and that matches too.
    """
    # Two unknown words are never the same word.
    ours = _compact(tf.where(words.keys == UNK, -1, words.keys), words.is_word, -2)
    theirs = _compact(reference.keys, reference.is_word, -3)
    # [batch, hypotheses, steps, reference steps]
    across = ours.keys[..., :, None] == theirs.keys[..., None, :]
    within = ours.keys[..., :, None] == ours.keys[..., None, :]
    if common is not None:
        rare = ~tf.reduce_any(ours.keys[..., None] == common, axis=-1, keepdims=True)
        anchors = tf.pad(across & rare, [[0, 0], [0, 0], [1, 1], [1, 1]])
        across &= rare | anchors[..., :-2, :-2] | anchors[..., 2:, 2:]
    counts = [tf.reduce_sum(tf.cast(side.is_word, tf.float32), axis=-1) for side in (ours, theirs)]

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
    return scores


def _compact(ids: tf.Tensor, is_word: tf.Tensor, padding: int) -> Words:
    """Moves the words to the front, and fills the rest with `padding`."""
    steps = tf.shape(ids)[2]
    order = tf.argsort(tf.range(steps) + tf.where(is_word, 0, steps), axis=2)
    mask = tf.gather(is_word, order, batch_dims=2)
    return Words(tf.where(mask, tf.gather(ids, order, batch_dims=2), padding), mask)


def _pairs(equal: tf.Tensor) -> tf.Tensor:
    """Turns equality of words into equality of the bigrams that start at them."""
    return equal[..., :-1, :-1] & equal[..., 1:, 1:]


def _clipped_hits(across: tf.Tensor, within: tf.Tensor) -> tf.Tensor:
    """Counts clipped hits: the k-th use of an n-gram is a hit if the reference has at least k."""
    indices = tf.range(tf.shape(within)[-1])
    available = tf.reduce_sum(tf.cast(across, tf.float32), axis=-1)
    earlier = within & (indices[:, None] > indices) & (available[..., None, :] > 0)
    used = tf.reduce_sum(tf.cast(earlier, tf.float32), axis=-1)
    return tf.reduce_sum(tf.cast(used < available, tf.float32), axis=-1)


def _longest_common_subsequence(equal: tf.Tensor) -> tf.Tensor:
    matches = tf.cast(tf.ensure_shape(equal, [None] * 4), tf.float32)
    indices = tf.range(tf.shape(equal)[-1])
    up_to = tf.cast(indices[:, None] >= indices, tf.float32)

    def add_word(i: tf.Tensor, row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        diagonal = tf.pad(row[..., :-1], [[0, 0], [0, 0], [1, 0]]) + matches[:, :, i]
        running = tf.reduce_max(tf.maximum(row, diagonal)[..., None, :] * up_to, axis=-1)
        return i + 1, tf.ensure_shape(running, [None] * 3)

    start = (0, tf.zeros_like(matches[:, :, 0]))
    shapes = (tf.TensorShape([]), tf.TensorShape([None] * 3))
    return tf.while_loop(lambda i, _: i < tf.shape(equal)[2], add_word, start, shapes)[1][..., -1]
