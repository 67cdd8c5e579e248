"""Defines the inputs and the results of beam search."""

from typing import Any, NamedTuple

import tensorflow as tf

from tfsumm.model.compute import top_k
from tfsumm.text.vocabulary import PAD, STOP

VOID = float("-inf")  # the log-probability of a hypothesis that does not exist
CUT_PENALTY = 1e6  # a summary that was cut ranks below every whole one


class Limits(NamedTuple):
    """Each row's limits on search. Each field is [batch]."""

    min_length: tf.Tensor
    max_length: tf.Tensor  # most steps, that of STOP included
    length_penalty: tf.Tensor
    # Both are empty tuples where no row has a limit in characters.
    max_chars: Any = ()
    widths: Any = ()  # [batch, ids], as `Tokenizer.widths` gives them
    allowed: Any = ()  # a `repeats.AllowedRepeats`; with none, nothing may be repeated
    banned: Any = ()  # [batch, n]; ids that the article's summary may not have, or PAD


class Hypotheses(NamedTuple):
    """Each article's best summaries, best first. A missing one has score -inf and length 0."""

    ids: tf.Tensor  # [batch, beam, steps]
    peaks: tf.Tensor  # [batch, beam, steps]; the position attended to most
    p_gen: tf.Tensor  # [batch, beam, steps]
    diverted: tf.Tensor  # [batch, beam, steps]; the likeliest id was banned, deep into a loop
    lengths: tf.Tensor  # [batch, beam]; without STOP
    scores: tf.Tensor  # [batch, beam]; log-probability / steps ** length_penalty
    cut: tf.Tensor  # [batch, beam]; ended by the length limit or by a loop, not by STOP


class Finished(NamedTuple):
    """The best hypotheses that have ended, best first.

    A token history is [batch, beam, most steps, 4]: each step's id, peak, p_gen and `diverted`.
    """

    ranks: tf.Tensor  # [batch, beam] float64; the score, less any cut penalty
    history: tf.Tensor

    def joined(self, others: "Finished") -> "Finished":
        """Returns the best of both, as many as there are here."""
        ranks, history = (tf.concat(pair, axis=1) for pair in zip(self, others, strict=True))
        ranks, kept = top_k(ranks, tf.shape(self.ranks)[1])
        return Finished(ranks, pick(history, kept))

    def as_hypotheses(self) -> Hypotheses:
        exists = self.ranks > VOID
        cut = exists & (self.ranks < -CUT_PENALTY)
        scores = tf.cast(tf.where(cut, self.ranks + CUT_PENALTY, self.ranks), tf.float32)
        is_token = tf.cast(self.history[..., 0] > STOP, tf.int32)
        lengths = tf.where(exists, tf.reduce_sum(is_token, axis=2), 0)
        steps = tf.maximum(tf.reduce_max(lengths), 1)
        ids, peaks, p_gen, diverted = tf.unstack(self.history[:, :, :steps], 4, axis=3)
        mask = tf.sequence_mask(lengths, steps)
        ids = tf.where(mask, tf.cast(ids, tf.int32), PAD)
        peaks, p_gen = tf.where(mask, tf.cast(peaks, tf.int32), 0), tf.where(mask, p_gen, 0.0)
        return Hypotheses(ids, peaks, p_gen, mask & (diverted > 0), lengths, scores, cut)


def pick(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """Gathers from each article's `values` [batch, n, ...] its own `indices` [batch, m]."""
    return tf.gather(values, indices, batch_dims=1)


def void_unless(condition: tf.Tensor, ranks: tf.Tensor) -> tf.Tensor:
    return tf.where(condition, ranks, tf.constant(VOID, ranks.dtype))
