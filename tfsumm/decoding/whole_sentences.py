"""Dropping the sentences of a summary that search, and not the model, has spoiled. In graph."""

import tensorflow as tf

from tfsumm.decoding.beam import Hypotheses
from tfsumm.model.seam.codec import Codec
from tfsumm.text.encoding import Articles, following, previous
from tfsumm.text.vocabulary import PAD


def only_whole(codec: Codec, found: Hypotheses, articles: Articles) -> Hypotheses:
    """Without a last sentence that was cut off, or one that was forced out of a loop.

    The first says half of something, and the second repeats another sentence with a word changed. A
    summary that has no other sentence stays as it is. Tensors here are [batch, beam, steps].
    """
    steps = tf.range(tf.shape(found.ids)[2])
    real = steps < found.lengths[..., None]
    ends, breaks = codec.sentence_ends(found.ids, articles)
    ends, breaks = (ends | breaks) & real, breaks & real
    is_unended = found.cut[..., None] & ~_any_within(ends, ends)
    words = real & ~breaks & ~is_unended & ~_any_within(found.forced & real, ends)
    # A line break goes only with the whole of its line. One after another makes a paragraph.
    lines = breaks & ~following(breaks)
    kept = words | (breaks & _any_within(words, lines))
    kept = tf.where(tf.reduce_any(words, axis=2, keepdims=True), kept, real)

    size = tf.size(steps)
    order = tf.math.top_k(-(steps + tf.where(kept, 0, size)), size).indices
    kept, ids, peaks, p_gen, forced = (
        tf.gather(part, order, batch_dims=2)
        for part in (kept, found.ids, found.peaks, found.p_gen, found.forced)
    )
    lengths = tf.reduce_sum(tf.cast(kept, tf.int32), axis=2)
    return found._replace(
        ids=tf.where(kept, ids, PAD),
        peaks=peaks,
        p_gen=p_gen,
        forced=forced & kept,
        lengths=lengths,
    )


def _any_within(marks: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
    """Whether any of `marks` is in each step's stretch, which goes up to one of `ends`."""
    opens = previous(ends) | (tf.range(tf.shape(ends)[2]) == 0)
    stretch = tf.cumsum(tf.cast(tf.reshape(opens, [-1]), tf.int32)) - 1
    counts = tf.math.unsorted_segment_sum(
        tf.cast(tf.reshape(marks, [-1]), tf.int32), stretch, tf.size(ends)
    )
    return tf.ensure_shape(tf.reshape(tf.gather(counts, stretch) > 0, tf.shape(ends)), [None] * 3)
